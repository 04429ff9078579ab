"""The public names of the package onnxruntime, which its inner modules have too."""

import lonnx as _lonnx
from lonnx import (
    ExecutionMode,
    GraphOptimizationLevel,
    InferenceSession,
    IOBinding,
    ModelMetadata,
    NodeArg,
    OrtValue,
    RunOptions,
    SessionOptions,
    disable_telemetry_events,
    get_available_providers,
    get_device,
    set_default_logger_severity,
    set_seed,
)
from lonnx._absent import all_absent as _all_absent
from lonnx._devices import (
    OrtAllocatorType,
    OrtArenaCfg,
    OrtDevice,
    OrtDeviceMemoryType,
    OrtDeviceVendorId,
    OrtEpDevice,
    OrtExecutionProviderDevicePolicy,
    OrtHardwareDevice,
    OrtHardwareDeviceType,
    OrtMemoryInfo,
    OrtMemoryInfoDeviceType,
    OrtMemType,
    get_ep_devices,
)
from lonnx._options import ADAPTER_ADVICE as _ADAPTER_ADVICE
from lonnx._options import ExecutionOrder, set_global_thread_pool_sizes
from lonnx._values import SPARSE_ADVICE as _SPARSE_ADVICE
from lonnx._values import copy_tensors

from .build_and_package_info import __version__

SessionIOBinding = IOBinding


def get_version_string() -> str:
    return __version__


def get_build_info() -> str:
    return f"lonnx {_lonnx.__version__}, standing in for onnxruntime {__version__}"


def print_debug_info() -> None:
    print(get_build_info())


def get_all_providers() -> list[str]:
    """Return the names that onnxruntime knows. Only those of get_available_providers() run."""
    names = (
        "Tensorrt CUDA MIGraphX OpenVINO Dnnl VitisAI QNN Nnapi VSINPU Js CoreML Dml Rknpu WebNN "
        "WebGpu Xnnpack CANN Azure CPU"
    )
    return [f"{name}ExecutionProvider" for name in names.split()]


def has_collective_ops() -> bool:
    return False


def set_default_logger_callback(callback: object, severity: int = 2) -> None:  # noqa: ARG001
    """Failures are raised, and lonnx has nothing else to log."""
    set_default_logger_severity(severity)


def _accept(*_: object, **__: object) -> None:
    """lonnx has no telemetry, log, CUDA libraries or arena for this call to set up."""


enable_telemetry_events = set_default_logger_verbosity = preload_dlls = _accept
create_and_register_allocator = create_and_register_allocator_v2 = _accept

_ABSENT = {
    "AdapterFormat LoraAdapter": _ADAPTER_ADVICE,
    "OrtSparseFormat SparseTensor": _SPARSE_ADVICE,
    "ModelCompiler OrtCompileApiFlags OrtEpContextData OrtEpContextDataBuffer "
    "OrtExternalInitializerInfo": "lonnx.compile writes a compiled model",
    "ModelPackage ModelPackageComponentContext ModelPackageContext ModelPackageOptions "
    "ModelPackageWriteMode": "open the package's .onnx file",
    "OrtEpAssignedNode OrtEpAssignedSubgraph OrtSyncStream register_execution_provider_library "
    "unregister_execution_provider_library": "lonnx runs on the CPU, so use CPUExecutionProvider",
}
globals().update(_all_absent(_ABSENT))
