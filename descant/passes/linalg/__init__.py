"""The parts of `convert-dataflow-to-linalg`, which builds ops of upstream MLIR."""
