import warnings

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from skl2onnx import to_onnx
from sklearn import (
    cluster,
    ensemble,
    linear_model,
    naive_bayes,
    neighbors,
    preprocessing,
    svm,
    tree,
)
from sklearn.datasets import load_iris
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, Normalizer, StandardScaler
from support import oracles
from support.levels import as_arrays, check_import_and_export, through_file

import descant

X, Y = load_iris(return_X_y=True)
X = X.astype(np.float32)
TARGETS = {"three": Y, "two": Y > 1, "odd": Y * 5 - 3, "named": np.array(["a", "b", "ç"])[Y]}
TARGETS |= {"two": TARGETS["two"].astype(int), "real": X @ [1, -2, 0.5, 3]}
LINEAR = [
    ([StandardScaler(), linear_model.LogisticRegression()], "three"),
    ([MinMaxScaler(), linear_model.LogisticRegression()], "two"),
    ([linear_model.LogisticRegression()], "named"),
    ([linear_model.RidgeClassifier()], "odd"),
    ([Normalizer(), linear_model.LinearRegression()], "real"),
    ([PCA(2), linear_model.Ridge()], "real"),
    ([svm.LinearSVC()], "three"),
    ([svm.LinearSVR()], "real"),
    ([svm.SVR(kernel="linear")], "real"),
    ([svm.SVC(kernel="linear")], "two"),
]
OTHERS = [
    ([StandardScaler(), svm.SVC()], "three"),
    ([svm.SVC(kernel="poly", decision_function_shape="ovo")], "named"),
    ([StandardScaler(), svm.SVC(kernel="sigmoid")], "two"),
    ([svm.SVC(probability=True, random_state=0)], "odd"),
    ([svm.SVC(probability=True, random_state=0)], "two"),
    ([SimpleImputer(), svm.SVR()], "real"),
    ([svm.OneClassSVM()], "real"),
    ([StandardScaler(), MLPClassifier(8, random_state=0)], "named"),
    ([Normalizer("max"), MLPClassifier(8, random_state=0)], "two"),
]
FEW = {"n_estimators": 5, "max_depth": 3, "random_state": 0}
TREES = [
    ([tree.DecisionTreeClassifier(max_depth=4)], "named"),
    ([ensemble.RandomForestClassifier(**FEW)], "two"),
    ([StandardScaler(), ensemble.GradientBoostingClassifier(**FEW)], "two"),
    ([ensemble.GradientBoostingClassifier(**FEW)], "odd"),
    ([ensemble.GradientBoostingRegressor(**FEW)], "real"),
]
OTHERS += [
    ([ensemble.ExtraTreesClassifier(20, random_state=0)], "three"),
    ([ensemble.RandomForestRegressor(9, random_state=0)], "real"),
    ([ensemble.AdaBoostClassifier(n_estimators=3)], "three"),
    ([ensemble.IsolationForest(n_estimators=2, random_state=0)], "real"),
    (
        [
            preprocessing.KBinsDiscretizer(3, encode="onehot-dense", strategy="uniform"),
            naive_bayes.BernoulliNB(),
        ],
        "named",
    ),
    (
        [
            preprocessing.PolynomialFeatures(),
            preprocessing.RobustScaler(),
            naive_bayes.GaussianNB(),
        ],
        "odd",
    ),
    (
        [
            preprocessing.Binarizer(threshold=3),
            preprocessing.OneHotEncoder(sparse_output=False),
            svm.LinearSVR(),
        ],
        "real",
    ),
    (
        [
            preprocessing.Binarizer(threshold=3),
            preprocessing.OrdinalEncoder(),
            linear_model.Ridge(),
        ],
        "real",
    ),
    ([cluster.KMeans(3, random_state=0)], "real"),
    ([neighbors.KNeighborsClassifier(1)], "three"),
]


def exported(steps, target):
    with warnings.catch_warnings(action="ignore"):
        estimator = make_pipeline(*steps) if len(steps) > 1 else steps[0]
        return to_onnx(
            estimator.fit(X, TARGETS[target]), X[:1], target_opset={"": 18, "ai.onnx.ml": 3}
        )


@pytest.mark.parametrize(("steps", "target"), LINEAR + TREES + OTHERS, ids=str)
@pytest.mark.slow
def test_pipeline_matches_onnxruntime(steps, target, tmp_path):
    proto, inputs = exported(steps, target), {"X": X[::7]}
    lowers = all(node.op_type != "TopK" for node in proto.graph.node)
    check_import_and_export(proto, inputs, tmp_path, lowers=lowers)


@pytest.mark.parametrize(("steps", "target"), LINEAR + TREES, ids=str)
def test_a_small_pipeline_reaches_tabla(steps, target, tmp_path):
    proto, inputs = exported(steps, target), {"X": X[::30]}
    model = through_file(descant.load(proto, {"X": (5, 4)}), tmp_path / "m.json")
    results = descant.compile(model)(inputs)
    for name, expected in as_arrays(oracles.run_onnxruntime(proto, inputs)).items():
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(results[name], expected, 1e-4, 1e-4)
        else:
            assert results[name].tolist() == expected.tolist()


@pytest.mark.parametrize("backend", ["interpreter", "cpu"])
def test_each_leaf_of_two_classes_votes_for_its_own(backend):
    """onnxruntime labels both samples 1, so ONNX's reference is the oracle."""
    proto = oracles.parse_onnx("""(float[n,1] x) => (int64[n] label, float[n,2] y) {
        label, y = ai.onnx.ml.TreeEnsembleClassifier<classlabels_int64s=[0,1],
            nodes_treeids=[0,0,0], nodes_nodeids=[0,1,2], nodes_featureids=[0,0,0],
            nodes_modes=["BRANCH_LT","LEAF","LEAF"], nodes_values=[3.0,0.0,0.0],
            nodes_truenodeids=[1,0,0], nodes_falsenodeids=[2,0,0],
            class_treeids=[0,0], class_nodeids=[1,2], class_ids=[0,1], class_weights=[0.75,0.5]>(x)
    }""")
    proto.opset_import.add(domain="ai.onnx.ml", version=3)
    inputs = {"x": np.float32([[2], [4]])}
    results = descant.compile(descant.load(proto), backend)(inputs)
    assert results["label"].tolist() == [0, 1]
    np.testing.assert_equal([*results.values()], ReferenceEvaluator(proto).run(None, inputs))
