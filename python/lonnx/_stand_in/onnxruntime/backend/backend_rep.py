"""The module in which onnxruntime keeps this class."""

from .backend import OnnxRuntimeBackendRep
