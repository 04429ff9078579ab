"""The names of onnxruntime's extension module: the package's own, and the exceptions."""

from lonnx import SessionOptions
from lonnx._absent import absent as _absent
from lonnx._errors import *
from lonnx._values import OrtValueVector

from ._public import *

get_default_session_options = SessionOptions

_SCHEMAS = "onnx.defs has the schemas, and `lonnx ops` lists the operators that run"
get_all_operator_schema = _absent("get_all_operator_schema", _SCHEMAS)
get_all_opkernel_def = _absent("get_all_opkernel_def", _SCHEMAS)
get_registered_ep_kernel_defs = _absent("get_registered_ep_kernel_defs", _SCHEMAS)
