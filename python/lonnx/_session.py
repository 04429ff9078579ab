"""A compiled model and its runs."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from lonnx import _arrays
from lonnx._core import Error, Model
from lonnx._options import SessionOptions, settings


@dataclass(frozen=True)
class NodeArg:
    """A model's input or output."""

    name: str

    shape: list[int | str | None]
    """A free size is its name, or None if it has none. Empty for a scalar or an unknown rank."""

    type: str
    """Such as "tensor(float)" or "seq(map(int64,tensor(float)))"."""


class Step(NamedTuple):
    """One step of a run. The strings are for people, and may change between releases."""

    kernel: str
    source: str


def _node_args(ports: Iterable[tuple[str, _arrays.Type, list[int | str | None]]]) -> list[NodeArg]:
    return [NodeArg(name, shape, _arrays.type_name(kind)) for name, kind, shape in ports]


def _require_known(kind: str, names: Iterable[str], known: list[str]) -> None:
    for name in names:
        if name not in known:
            raise Error(f"the model has no {kind} {name!r}; its {kind}s are {known}")


class InferenceSession:
    """A compiled model. Threads may share it and run it at the same time."""

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: SessionOptions | None = None,
        providers: Sequence[object] | None = None,  # noqa: ARG002
    ) -> None:
        """Open an ONNX or .lnx file or its bytes. lonnx runs on the CPU, and ignores `providers`."""
        options = sess_options or SessionOptions()
        self._plugins = tuple(options.plugins)  # The model calls into them.
        source = path_or_bytes if isinstance(path_or_bytes, bytes) else os.fsdecode(path_or_bytes)
        self._model = Model(source, settings(options))
        self._input_types = {name: declared for name, declared, _ in self._model.inputs()}
        self._input_names = list(self._input_types)
        self._required = [n for n, t in self._input_types.items() if not _arrays.is_optional(t)]
        self._output_names = [port.name for port in self.get_outputs()]

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, object]
    ) -> list[Any]:
        """Return the named outputs, or all if none is named, as new arrays.

        Each input must have the model's element type. Types that NumPy lacks are those of
        ml_dtypes, and strings come back in arrays of objects. A sequence is a list, a map a dict,
        and an empty optional None, which an input that is left out is too.
        """
        _require_known("input", input_feed, self._input_names)
        if missing := [name for name in self._required if name not in input_feed]:
            raise Error(f"missing inputs: {missing}")
        inputs = tuple(
            _arrays.describe(name, input_feed.get(name), declared)
            for name, declared in self._input_types.items()
        )
        if output_names:
            _require_known("output", output_names, self._output_names)
            wanted = tuple(map(self._output_names.index, output_names))
        else:
            wanted = tuple(range(len(self._output_names)))
        return self._model.run(inputs, wanted, _arrays.allocate)

    def get_inputs(self) -> list[NodeArg]:
        """Return the graph's inputs that have no initializer."""
        return _node_args(self._model.inputs())

    def get_outputs(self) -> list[NodeArg]:
        return _node_args(self._model.outputs())

    def get_steps(self) -> list[Step]:
        """Return each step's kernel, such as "qconv.gemm", and the nodes that it comes from."""
        return [Step(*step) for step in self._model.steps()]

    def get_recompiled(self) -> str | None:
        """Return why a .lnx file had to be compiled again, or None if that did not happen."""
        return self._model.recompiled()

    def get_isa(self) -> str:
        """Return the kernels' instruction set, named as in the variable LONNX_ISA."""
        return self._model.isa()
