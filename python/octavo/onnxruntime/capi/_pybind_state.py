"""What clients ask of ONNX Runtime's native module."""

from octavo.onnxruntime import get_all_providers, get_available_providers, get_device

__all__ = ["get_all_providers", "get_available_providers", "get_device"]
