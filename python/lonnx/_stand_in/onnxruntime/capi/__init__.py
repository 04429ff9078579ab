"""The modules in which onnxruntime keeps its native classes."""

from . import _pybind_state, onnxruntime_inference_collection, onnxruntime_pybind11_state
