"""Of onnxruntime's tools for transformers, only what inference needs is served."""

from lonnx._absent import absent_names

__getattr__ = absent_names(__name__)
