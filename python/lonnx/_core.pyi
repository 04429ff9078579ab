from collections.abc import Callable
from typing import Any, Self, TypeAlias, final

from numpy.typing import NDArray

# Name, element type and shape.
_Port: TypeAlias = tuple[str, int, list[int | str | None]]
# Element type, shape, and a contiguous array or encoded strings.
_Input: TypeAlias = tuple[int, tuple[int, ...], NDArray[Any] | tuple[bytes, ...]]

__version__: str

class Error(Exception): ...

@final
class Model:
    def __new__(cls, path_or_content: str | bytes, threads: int, reference: bool, /) -> Self: ...
    def inputs(self) -> list[_Port]: ...
    def outputs(self) -> list[_Port]: ...
    def steps(self) -> list[tuple[str, str]]: ...
    def isa(self) -> str: ...
    def run(
        self,
        inputs: tuple[_Input, ...],
        output_indices: tuple[int, ...],
        allocate: Callable[[int, tuple[int, ...]], NDArray[Any]],
        /,
    ) -> list[NDArray[Any]]: ...
