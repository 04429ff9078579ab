"""A compiled model and its runs."""

import os
import threading
import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from lonnx import _arrays, _options, _providers
from lonnx._core import Error, Model
from lonnx._options import RunOptions, SessionOptions, settings
from lonnx._state import State

_MAX_CHOICES = 4  # The sets of outputs to remember. A set with inner tensors holds its own weights.

_State: TypeAlias = tuple[str | bytes, SessionOptions, int | None]


@dataclass(frozen=True)
class NodeArg:
    """A model's input or output."""

    name: str

    shape: list[int | str | None]
    """A free size is its name, or None if it has none. Empty for a scalar or an unknown rank."""

    type: str
    """Such as "tensor(float)" or "seq(map(int64,tensor(float)))"."""


@dataclass(frozen=True)
class ModelMetadata:
    producer_name: str
    domain: str
    description: str
    graph_name: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


class Step(NamedTuple):
    """One step of a run. The strings are for people, and may change between releases."""

    kernel: str
    source: str


def _node_args(ports: Iterable[tuple[str, _arrays.Type, list[int | str | None]]]) -> list[NodeArg]:
    return [NodeArg(name, shape, _arrays.type_name(kind)) for name, kind, shape in ports]


class InferenceSession:
    """A compiled model. Threads may share it and run it at the same time, also after a fork.

    A pickle holds the options, and the model's absolute path or its bytes, whichever was given.
    With a path goes a checksum, and unpickling fails unless the files there match it.
    """

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: SessionOptions | None = None,
        providers: _providers.Providers | None = None,
        provider_options: _providers.ProviderOptions | None = None,
        **_: object,
    ) -> None:
        """Open an ONNX or .lnx file, or its bytes. Any other keyword is ignored."""
        options = _options.adopt(sess_options)
        for message in (*_options.unmet(options), *_providers.unmet(providers, provider_options)):
            warnings.warn(message, stacklevel=2)
        if isinstance(path_or_bytes, bytes | bytearray | memoryview):
            self._open(bytes(path_or_bytes), options)
        else:
            self._open(os.fsdecode(path_or_bytes), options)

    def _open(self, source: str | bytes, options: SessionOptions) -> None:
        self._options = replace(options, plugins=[*options.plugins])  # The model calls into them.
        self._model = Model(source, settings(options))
        self._source = source if isinstance(source, bytes) else str(Path(source).absolute())
        self._checksum: int | None = None
        self._inputs = _arrays.Inputs((name, kind) for name, kind, _ in self._model.inputs())
        self._overridables = {name: kind for name, kind, _ in self._model.overridables()}
        outputs = self._model.outputs()
        self._all_outputs = tuple(range(len(outputs)))
        self._output_indices = {name: index for index, (name, _, _) in enumerate(outputs)}
        self._choices: dict[tuple[str, ...], tuple[Model, tuple[int, ...]]] = {}

    def __getstate__(self) -> _State:
        """If the files have changed already there is no checksum, so unpickling will fail."""
        if self._checksum is None and isinstance(self._source, str):
            with suppress(Error):
                self._checksum = self._model.checksum()
        return self._source, self._options, self._checksum

    def __setstate__(self, state: _State) -> None:
        source, options, checksum = state
        self._open(source, options)
        if isinstance(source, str) and self._model.checksum() != checksum:
            raise Error(f"{source} or its external data has changed since the session was made")
        self._checksum = checksum

    def _with_outputs(self, names: tuple[str, ...]) -> Model:
        try:
            return Model(self._model, settings(self._options, names))
        except Error as error:
            inner = [name for name in names if name not in self._output_indices]
            outputs = list(self._output_indices)
            raise Error(f"cannot fetch {inner}; the outputs are {outputs}: {error}") from None

    def _describe(self, feed: Mapping[str, object]) -> tuple[_arrays.Description | None, ...]:
        """The inputs, and if any initializer is overridden, an entry for each that may be."""
        if not self._overridables or self._overridables.keys().isdisjoint(feed):
            return self._inputs.describe(feed)
        inputs = {name: value for name, value in feed.items() if name not in self._overridables}
        overrides = (
            None if feed.get(name) is None else _arrays.describe(name, feed[name], kind)
            for name, kind in self._overridables.items()
        )
        return (*self._inputs.describe(inputs), *overrides)

    def _choose(self, names: tuple[str, ...]) -> tuple[Model, tuple[int, ...]]:
        """A model that gives those tensors, and their indices, of which no two are equal."""
        if len(self._output_indices.keys() & names) == len(names):
            choice = self._model, tuple(self._output_indices[name] for name in names)
        else:
            choice = self._with_outputs(names), tuple(range(len(names)))
        self._choices = dict([*self._choices.items(), (names, choice)][-_MAX_CHOICES:])
        return choice

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, object],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Return the named tensors, or all outputs if none is named, as new arrays.

        Only what those tensors need is computed, but every input must be fed. A name may be that of
        any tensor in the main graph. The first run that asks for a list with an inner one compiles
        the model again. So does the first that feeds a set of overridable initializers. None for
        one of those, or for a name that the model lacks, is no feed.

        An array must have the model's element type, and a list is converted to it. Types that NumPy
        lacks are those of ml_dtypes, and strings come back in arrays of objects. A sequence is a
        list, a map a dict, and an empty optional None, which an input that is left out is too.
        """
        inputs = self._describe(input_feed)
        model, wanted = self._model, self._all_outputs
        if output_names:
            if isinstance(output_names, str):
                raise Error(f"output_names must be a list, such as [{output_names!r}]")
            names = tuple(output_names)
            model, wanted = self._choices.get(names) or self._choose(names)
        is_main_thread = threading.get_ident() == threading.main_thread().ident
        own_options = run_options if isinstance(run_options, RunOptions) else None
        return model.run(inputs, wanted, _arrays.allocate, own_options, is_main_thread)

    def _start(self, pairs: Mapping[str, str]) -> State:
        """Return a state with a slot for each input, which takes the paired output's value."""
        return State(self._model, pairs)

    def get_inputs(self) -> list[NodeArg]:
        """Return the graph's inputs that have no initializer."""
        return _node_args(self._model.inputs())

    def get_overridable_initializers(self) -> list[NodeArg]:
        """Return the graph's inputs that have an initializer, from IR version 4 on."""
        return _node_args(self._model.overridables())

    def get_outputs(self) -> list[NodeArg]:
        return _node_args(self._model.outputs())

    def get_modelmeta(self) -> ModelMetadata:
        fields, entries = self._model.metadata()
        return ModelMetadata(*fields, dict(entries))

    def get_providers(self) -> list[str]:
        return [_providers.CPU]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {_providers.CPU: {}}

    def set_providers(
        self,
        providers: _providers.Providers | None = None,
        provider_options: _providers.ProviderOptions | None = None,
    ) -> None:
        for message in _providers.unmet(providers, provider_options):
            warnings.warn(message, stacklevel=2)

    def enable_fallback(self) -> None:
        """There is no other provider to fall back from."""

    disable_fallback = enable_fallback

    def get_session_options(self) -> SessionOptions:
        return replace(self._options, plugins=[*self._options.plugins])

    def get_steps(self) -> list[Step]:
        """Return each step's kernel, such as "qconv.gemm", and the nodes that it comes from."""
        return [Step(*step) for step in self._model.steps()]

    def get_recompiled(self) -> str | None:
        """Return why a .lnx file had to be compiled again, or None if that did not happen."""
        return self._model.recompiled()

    def get_isa(self) -> str:
        """Return the kernels' instruction set, named as in the variable LONNX_ISA."""
        return self._model.isa()
