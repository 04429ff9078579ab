from collections.abc import Callable
from typing import Any, Self, TypeAlias, final

from numpy.typing import NDArray

# Element type, and the types of a container's items.
_Type: TypeAlias = tuple[int, list[_Type]]
# Name, type and shape.
_Port: TypeAlias = tuple[str, _Type, list[int | str | None]]
# Element type, shape, and a contiguous array, memory or an address with C's layout, encoded strings
# or items.
_Input: TypeAlias = tuple[
    int, tuple[int, ...], NDArray[Any] | memoryview | int | tuple[bytes | _Input, ...]
]
_Lists: TypeAlias = tuple[
    tuple[tuple[bytes] | tuple[bytes, int], ...],  # Plugins: a path, or a name and an address.
    tuple[bytes, ...],  # The tensors that replace the outputs.
    tuple[tuple[int, float], ...],  # Each lnx_limit and its value.
    tuple[tuple[int, bytes, int], ...],  # Fixed dimensions: an lnx_dim_label, its text and a size.
    tuple[tuple[bytes, _Input], ...],  # Initializers, by name.
    tuple[tuple[bytes, memoryview], ...],  # External files, by location.
    tuple[bytes, ...],  # The folder of external data, if it is set.
    tuple[int, ...],  # The seed, if it is set.
]
# Threads, whether to use the reference evaluator, whether to map files, and whether to keep only
# the first output's last row.
Settings: TypeAlias = tuple[int, bool, bool, bool, _Lists]

__version__: str

class Error(Exception): ...

def cancel(running: set[object], /) -> None: ...
def compile(path: bytes, out_path: bytes, settings: Settings, /) -> None: ...
def export(path: bytes, out_path: bytes, settings: Settings, /) -> list[str]: ...
def inspect(
    path: bytes, settings: Settings, view: int, shapes: tuple[tuple[bytes, bytes], ...], /
) -> tuple[str, str]: ...
def diff(
    path: bytes,
    other: bytes | None,
    settings: Settings,
    inputs: tuple[_Input, ...],
    progress: Callable[[str], None],
    /,
) -> tuple[str, str]: ...
def quantize(
    path: bytes,
    out_path: bytes,
    settings: Settings,
    data: bytes | None,
    weight_bits: int,
    min_sqnr: float,
    report: bytes | None,
    progress: Callable[[str, float], None],
    exclude: Callable[[str, str], bool],
    /,
) -> tuple[str, str]: ...

@final
class Model:
    def __new__(cls, source: str | bytes | Model, settings: Settings, /) -> Self: ...
    def inputs(self) -> list[_Port]: ...
    def overridables(self) -> list[_Port]: ...
    def checksum(self) -> int: ...
    def outputs(self) -> list[_Port]: ...
    def steps(self) -> list[tuple[str, str]]: ...
    def metadata(self) -> tuple[tuple[str, str, str, str, str, int], list[tuple[str, str]]]: ...
    def save(self, path: bytes, /) -> None: ...
    def isa(self) -> str: ...
    def recompiled(self) -> str | None: ...
    def run(
        self,
        inputs: tuple[_Input | None, ...],
        output_indices: tuple[int, ...],
        allocate: Callable[[int, tuple[int, ...]], NDArray[Any]],
        run_options: object,
        is_main_thread: bool,
        # An output with a buffer gives None, or its type and shape if they are not the buffer's.
        buffers: tuple[_Input | None, ...] | None = None,
        # Gets each step's kernel, source and seconds.
        profile: list[tuple[str, str, float]] | None = None,
        /,
    ) -> list[Any]: ...
    def shrink(self) -> None: ...
    def start(self, pairs: tuple[tuple[bytes, int], ...], /) -> State: ...

@final
class State:
    def set(self, name: bytes, value: _Input, /) -> None: ...
    def get(
        self, name: bytes, allocate: Callable[[int, tuple[int, ...]], NDArray[Any]], /
    ) -> NDArray[Any]: ...
    def rewind(self, name: bytes, axis: int, length: int, /) -> None: ...
    def run(
        self,
        inputs: tuple[_Input | None, ...],
        output_indices: tuple[int, ...],
        allocate: Callable[[int, tuple[int, ...]], NDArray[Any]],
        run_options: object,
        is_main_thread: bool,
        /,
    ) -> list[Any]: ...
