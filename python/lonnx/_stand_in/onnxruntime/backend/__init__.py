"""onnxruntime as an `onnx.backend`."""

from .backend import is_compatible, prepare, run, supports_device
