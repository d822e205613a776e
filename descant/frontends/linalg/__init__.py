"""Reading upstream MLIR: `linalg` on tensors, as torch-mlir and IREE write it."""
