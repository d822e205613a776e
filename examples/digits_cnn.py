"""Write an untrained CNN and scikit-learn's digits into this folder, for `descant train`."""

import numpy as np
import onnx
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

NETWORK = """
<ir_version: 10, opset_import: ["": 18]>
digits (float[N,1,8,8] x) => (float[N,10] y) {
    [conv1] a = Conv<pads=[1,1,1,1]>(x, filters1)
    [norm] b = BatchNormalization(a, gain, shift, mean, variance)
    c = Relu(b)
    [conv2] d = Conv<pads=[1,1,1,1]>(c, filters2, bias2)
    e = Relu(d)
    [pool] f = MaxPool<kernel_shape=[2,2], strides=[2,2]>(e)
    g = Flatten(f)
    [classify] y = Gemm(g, weights, bias)
}
"""

random = np.random.default_rng(0)
initial = {
    "filters1": random.normal(0, (2 / 9) ** 0.5, (16, 1, 3, 3)),
    "filters2": random.normal(0, (2 / 144) ** 0.5, (16, 16, 3, 3)),
    "weights": random.normal(0, (1 / 256) ** 0.5, (256, 10)),
    "bias": np.zeros(10),
    **{name: np.zeros(16) for name in ("shift", "mean", "bias2")},
    **{name: np.ones(16) for name in ("gain", "variance")},
}
model = onnx.parser.parse_model(NETWORK)
for name, array in initial.items():
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(array), name))
onnx.save(model, "cnn.onnx")

pixels, labels = load_digits(return_X_y=True)
images = np.float32(pixels / 16).reshape(-1, 1, 8, 8)
x, held_x, target, held_target = train_test_split(images, labels, test_size=0.3, random_state=0)
np.savez("digits.npz", x=x, target=target)
np.savez("held_out.npz", x=held_x, target=held_target)
np.savez("image.npz", x=held_x[:1])
