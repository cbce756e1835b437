"""ONNX Runtime's inner modules, from which clients import its errors."""
