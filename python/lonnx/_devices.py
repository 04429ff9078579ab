"""onnxruntime's descriptions of devices and memory. lonnx has one device, the CPU."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Self

from lonnx._errors import Misuse
from lonnx._providers import CPU


def check_device(name: str) -> None:
    if name.lower() != "cpu":
        raise Misuse(f"lonnx cannot use memory on the device {name!r}: keep the tensor on the CPU")


class OrtAllocatorType(IntEnum):
    INVALID = -1
    ORT_DEVICE_ALLOCATOR = 0
    ORT_ARENA_ALLOCATOR = 1


class OrtMemType(IntEnum):
    CPU_INPUT = -2
    CPU_OUTPUT = -1
    CPU = -1
    DEFAULT = 0


class OrtDeviceMemoryType(IntEnum):
    DEFAULT = 0
    HOST_ACCESSIBLE = 5


class OrtDeviceVendorId(IntEnum):
    NONE = 0
    AMD = 0x1002
    NVIDIA = 0x10DE
    ARM = 0x13B5
    MICROSOFT = 0x1414
    HUAWEI = 0x19E5
    QUALCOMM = 0x5143
    INTEL = 0x8086


class OrtHardwareDeviceType(IntEnum):
    CPU = 0
    GPU = 1
    NPU = 2


class OrtMemoryInfoDeviceType(IntEnum):
    CPU = 0
    GPU = 1
    FPGA = 2
    NPU = 3


class OrtExecutionProviderDevicePolicy(IntEnum):
    DEFAULT = 0
    PREFER_CPU = 1
    PREFER_NPU = 2
    PREFER_GPU = 3
    MAX_PERFORMANCE = 4
    MAX_EFFICIENCY = 5
    MIN_OVERALL_POWER = 6


class OrtDevice:
    """The CPU. It has the calls of both of onnxruntime's classes of this name."""

    def __init__(self, device_type: int = 0, *_: int) -> None:
        check_device(OrtMemoryInfoDeviceType(device_type).name)

    @classmethod
    def make(cls, ort_device_name: str, device_id: int, vendor_id: int = -1) -> Self:  # noqa: ARG003
        check_device(ort_device_name)
        return cls()

    @staticmethod
    def cpu() -> int:
        """Return 0, which stands for the CPU, for its index, and for the default of the rest."""
        return 0

    default_memory = device_type = device_id = device_vendor_id = device_mem_type = cpu

    @staticmethod
    def cuda() -> int:
        return OrtMemoryInfoDeviceType.GPU


@dataclass(frozen=True)
class OrtMemoryInfo:
    name: str = "Cpu"
    allocator_type: OrtAllocatorType = OrtAllocatorType.ORT_ARENA_ALLOCATOR
    device_id: int = 0
    mem_type: OrtMemType = OrtMemType.DEFAULT
    device_mem_type: OrtDeviceMemoryType = OrtDeviceMemoryType.DEFAULT
    device_vendor_id: int = 0

    @classmethod
    def create_v2(
        cls,
        name: str,
        _device_type: OrtMemoryInfoDeviceType,
        vendor_id: int,
        device_id: int,
        memory: OrtDeviceMemoryType,
        _alignment: int,
        allocator_type: OrtAllocatorType,
        /,
    ) -> Self:
        return cls(name, allocator_type, device_id, OrtMemType.DEFAULT, memory, vendor_id)


class OrtArenaCfg:
    """Holds settings of onnxruntime's arena, which lonnx does not have."""

    max_mem = 0
    arena_extend_strategy = initial_chunk_size_bytes = max_dead_bytes_per_chunk = -1
    initial_growth_chunk_size_bytes = max_power_of_two_extend_bytes = -1

    def __init__(self, first: int | Mapping[str, int], /, *others: int) -> None:
        names = "max_mem arena_extend_strategy initial_chunk_size_bytes max_dead_bytes_per_chunk"
        given = zip(names.split(), (first, *others), strict=True)
        vars(self).update(first if isinstance(first, Mapping) else given)


@dataclass(frozen=True)
class OrtHardwareDevice:
    type: OrtHardwareDeviceType = OrtHardwareDeviceType.CPU
    vendor: str = ""
    vendor_id: int = 0
    device_id: int = 0
    metadata: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class OrtEpDevice:
    ep_name: str = CPU
    ep_vendor: str = "lonnx"
    ep_metadata: dict[str, str] = field(default_factory=dict)
    ep_options: dict[str, str] = field(default_factory=dict)
    device: OrtHardwareDevice = field(default_factory=OrtHardwareDevice)

    def memory_info(self, memory_type: OrtDeviceMemoryType) -> OrtMemoryInfo:
        return OrtMemoryInfo(device_mem_type=memory_type)

    def create_sync_stream(self) -> None:
        raise Misuse("the CPU has no streams: pass None for one")


def get_ep_devices() -> list[OrtEpDevice]:
    return [OrtEpDevice()]
