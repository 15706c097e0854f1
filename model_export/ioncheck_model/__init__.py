"""Training code: fits the models, exports them to ONNX and writes machine folders."""
