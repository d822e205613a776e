"""Writing `graph` IR as ONNX."""
