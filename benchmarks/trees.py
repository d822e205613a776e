"""scikit-learn's ensembles of trees on the `cpu` back end, beside onnxruntime, on one thread."""

import warnings
from functools import partial

import numpy as np
from measure import best_times, report_at_least, session_for
from skl2onnx import to_onnx
from sklearn import datasets, ensemble, tree

import descant

warnings.simplefilter("ignore")
X, Y = datasets.load_digits(return_X_y=True)
X = X.astype(np.float32)
ESTIMATORS = {
    "a random forest of 100 trees": ensemble.RandomForestClassifier(random_state=0),
    "the same for regression": ensemble.RandomForestRegressor(max_features=8, random_state=0),
    "gradient boosting, 300 trees": ensemble.GradientBoostingClassifier(
        n_estimators=30, max_features=8
    ),
    "one tree": tree.DecisionTreeClassifier(random_state=0),
}

for name, estimator in ESTIMATORS.items():
    # A ZipMap would have onnxruntime build a dict for each sample.
    options = {"zipmap": False} if hasattr(estimator, "predict_proba") else None
    proto = to_onnx(estimator.fit(X, Y), X[:1], options=options)
    run, session = (
        descant.compile(descant.load(proto), "cpu"),
        session_for(proto.SerializeToString()),
    )
    for batch in 1, 1000:
        inputs = {"X": X[:batch]}
        for ours, theirs in zip(run(inputs).values(), session.run(None, inputs), strict=True):
            np.testing.assert_allclose(ours, theirs, 1e-5, 1e-5)
        ours, theirs = best_times(
            5, partial(run, inputs), partial(session.run, None, inputs), calls=20
        )
        detail = f"{ours * 1e6:.0f} us / {theirs * 1e6:.0f} us"
        report_at_least(f"{name}, batch {batch}", theirs / ours, 1, detail)
