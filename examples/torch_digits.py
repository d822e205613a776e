"""Export an untrained PyTorch network, and write scikit-learn's digits to train and to test it on.

Usage: python examples/torch_digits.py    It needs torch, onnxscript and scikit-learn.
"""

import numpy as np
import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(64, 32), torch.nn.ReLU(), torch.nn.Linear(32, 10))
names = {"input_names": ["x"], "output_names": ["y"]}
torch.onnx.export(model.eval(), (torch.zeros(1, 64),), "mlp.onnx", external_data=False, **names)

images, labels = load_digits(return_X_y=True)
x, unseen, target, truth = train_test_split(images / 16, labels, test_size=0.3, random_state=0)
np.savez("train.npz", x=x, target=target)
np.savez("test.npz", x=unseen)
np.save("truth.npy", truth)
