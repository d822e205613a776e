"""Small classifiers of scikit-learn's digits, as ONNX with a symbolic batch."""

import warnings
from functools import cache

import numpy as np
import onnx
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from support.oracles import parse_onnx, run_onnxruntime


def with_weights(text, opset=18, **weights):
    model = parse_onnx(text, opset)
    for name, array in weights.items():
        array = np.asarray(array)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return model


@cache
def data():
    """Training images, test images, training labels, test labels."""
    images, labels = load_digits(return_X_y=True)
    return train_test_split((images / 16).astype(np.float32), labels, test_size=0.3, random_state=0)


def fit(classifier, features):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return classifier.fit(features, data()[2])


@cache
def mlp(activation="Relu"):
    name = {"Relu": "relu", "Tanh": "tanh", "Sigmoid": "logistic"}[activation]
    options = {"learning_rate_init": 0.01, "max_iter": 40, "random_state": 0}
    fitted = fit(MLPClassifier((32,), name, **options), data()[0])
    (w1, w2), (b1, b2) = fitted.coefs_, fitted.intercepts_
    text = f"""(float[N,64] x) => (float[N,10] y) {{
        [fc1] a = Gemm<transB=1>(x, w1, b1)
        [act] h = {activation}(a)
        [fc2] y = Gemm(h, w2, b2)
    }}"""
    return with_weights(text, w1=w1.T, b1=b1, w2=w2, b2=b2)


@cache
def cnn():
    """Random filters with a batch norm and a residual sum, under a trained last layer."""
    rng = np.random.default_rng(0)
    weights = {
        "k1": rng.normal(size=(8, 1, 3, 3)),
        "k2": rng.normal(size=(8, 8, 3, 3)) / 8,
        "c2": rng.normal(size=8) / 4,
        **{name: rng.uniform(0.5, 1.5, 8) for name in ("gain", "variance")},
        **{name: rng.normal(size=8) / 4 for name in ("shift", "mean")},
        "image": [-1, 1, 8, 8],
    }
    body = """
        i = Reshape(x, image)
        [conv1] a = Conv<pads=[1,1,1,1]>(i, k1)
        [norm] b = BatchNormalization(a, gain, shift, mean, variance)
        c = Relu(b)
        [conv2] d = Conv<pads=[1,1,1,1]>(c, k2, c2)
        [residual] e = Add(c, d)
        f = Relu(e)
        p = MaxPool<kernel_shape=[2,2], strides=[2,2]>(f)
        v = Flatten(p)
    """
    features = with_weights(f"(float[N,64] x) => (float[N,128] v) {{ {body} }}", **weights)
    fitted = fit(LogisticRegression(), run_onnxruntime(features, {"x": data()[0]})["v"])
    text = f"(float[N,64] x) => (float[N,10] y) {{ {body} [fc] y = Gemm(v, w, bias) }}"
    return with_weights(text, **weights, w=fitted.coef_.T, bias=fitted.intercept_)


def accuracy(logits):
    return 100 * np.mean(logits.argmax(1) == data()[3])
