"""The names of onnxruntime's extension module: the package's own, and the exceptions."""

from lonnx import SessionOptions
from lonnx._absent import all_absent as _all_absent
from lonnx._errors import *
from lonnx._values import SPARSE_ADVICE as _SPARSE_ADVICE
from lonnx._values import OrtValueVector

from ._public import *

get_default_session_options = SessionOptions

_ABSENT = {
    "get_all_operator_schema get_all_opkernel_def get_registered_ep_kernel_defs opkernel "
    "schemadef": "onnx.defs has the schemas, and `lonnx ops` lists the operators that run",
    "pack_fp4_weights_for_cuda_moe_gemm quantize_matmul_2bits quantize_matmul_4bits "
    "quantize_matmul_8bits quantize_matmul_bnb4 quantize_qdq_matmul_2bits "
    "quantize_qdq_matmul_4bits": "use lonnx.quantize",
    "SparseBlockSparseView SparseCooView SparseCsrView": _SPARSE_ADVICE,
    "OrtCompiledModelCompatibility OrtDeviceEpIncompatibilityReason "
    "get_compatibility_info_from_model get_compatibility_info_from_model_bytes "
    "get_hardware_device_ep_incompatibility_details get_hardware_devices "
    "get_model_compatibility_for_ep_devices": "lonnx runs every model that it opens on the CPU",
    "ArenaExtendStrategy kNextPowerOfTwo kSameAsRequested": "lonnx has no arena, so leave it unset",
    "SessionObjectInitializer get_session_initializer": "use InferenceSession",
}
globals().update(_all_absent(_ABSENT))
