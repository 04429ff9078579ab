"""A compiled model and its runs."""

import functools
import os
import sys
import threading
import time
import warnings
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field
from itertools import repeat
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from lonnx import _arrays, _options, _providers
from lonnx._absent import refuse
from lonnx._binding import IOBinding
from lonnx._core import Error, Model
from lonnx._devices import OrtEpDevice, OrtMemoryInfo
from lonnx._errors import InvalidArgument, ModelLoadCanceled
from lonnx._options import RunOptions, SessionOptions, settings
from lonnx._profile import Profile, Times
from lonnx._state import State
from lonnx._values import OrtValue

if TYPE_CHECKING:
    from concurrent.futures import Executor

_MAX_CHOICES = 4  # The sets of outputs to remember. A set with inner tensors holds its own weights.

_State: TypeAlias = tuple[str | bytes, SessionOptions, int | None]


@dataclass(frozen=True, repr=False)
class NodeArg:
    """A model's input or output."""

    name: str
    _shape: list[int | str | None] = field(hash=False)

    type: str
    """Such as "tensor(float)" or "seq(map(int64,tensor(float)))"."""

    @property
    def shape(self) -> list[int | str | None]:
        """A free size is its name, or None if it has none. Empty for a scalar or an unknown rank.

        It is a new list each time, since callers fill in the free sizes.
        """
        return self._shape.copy()

    def __repr__(self) -> str:
        return f"NodeArg(name={self.name!r}, type={self.type!r}, shape={self._shape})"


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


def _declared(shape: list[int | str | None]) -> list[int | str | None]:
    """An output's size that is only declared has its digits for a name. Callers want the number."""
    return [int(size) if isinstance(size, str) and size.isdecimal() else size for size in shape]


def _node_args(ports: Iterable[tuple[str, _arrays.Type, list[int | str | None]]]) -> list[NodeArg]:
    return [NodeArg(name, shape, _arrays.type_name(kind)) for name, kind, shape in ports]


def _check_cancelled(options: SessionOptions) -> None:
    if options._is_cancelled:
        raise ModelLoadCanceled("set_load_cancellation_flag has cancelled the opening of the model")


@functools.cache
def _executor(_pid: int) -> "Executor":
    """A forked process has none of its parent's threads, so each process has its own."""
    from concurrent.futures import ThreadPoolExecutor  # noqa: PLC0415 (Few programs need it.)

    return ThreadPoolExecutor(thread_name_prefix="lonnx")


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
        provider_options: _providers.ProviderOptions | None = None,  # noqa: ARG002
        **_: object,
    ) -> None:
        """Open an ONNX or .lnx file, or its bytes. Any other keyword is ignored."""
        options = _options.adopt(sess_options)
        chosen = providers or options._providers
        for message in (*_options.unmet(options), *_providers.unmet(chosen)):
            warnings.warn(message, stacklevel=2)
        is_content = isinstance(path_or_bytes, bytes | bytearray | memoryview)
        source = bytes(path_or_bytes) if is_content else os.fsdecode(path_or_bytes)  # type: ignore[arg-type]
        _check_cancelled(options)
        self._open(source, _options.frozen(options))
        _check_cancelled(options)
        if options.optimized_model_filepath:
            self._model.save(os.fsencode(options.optimized_model_filepath))

    def _open(self, source: str | bytes, options: SessionOptions) -> None:
        self._options = options  # The model calls into its plugins.
        self._profile = Profile(options.profile_file_prefix) if options.enable_profiling else None
        self._profile_start_ns = self._profile.start_ns if self._profile else 0
        self._write_profile = self._profile and weakref.finalize(self, self._profile.write)
        start = time.perf_counter()
        self._model = Model(source, settings(options))
        if self._profile:
            self._profile.add("session_initialization", start, [])
        self._source = source if isinstance(source, bytes) else str(Path(source).absolute())
        self._checksum: int | None = None
        inputs, outputs = self._model.inputs(), self._model.outputs()
        self._inputs_meta = _node_args(inputs)
        self._outputs_meta = _node_args((n, kind, _declared(shape)) for n, kind, shape in outputs)
        self._inputs = _arrays.Inputs((name, kind) for name, kind, _ in inputs)
        self._overridables = {name: kind for name, kind, _ in self._model.overridables()}
        self._input_names = {*(name for name, _, _ in inputs), *self._overridables}
        self._all_outputs = tuple(range(len(outputs)))
        self._output_indices = {name: index for index, (name, _, _) in enumerate(outputs)}
        self._output_types = {name: kind for name, kind, _ in outputs}
        self._choices: dict[tuple[str, ...], tuple[Model, tuple[int, ...]]] = {}

        # Other packages read these private attributes, and the ports', of onnxruntime's sessions.
        self._model_path = source if isinstance(source, str) else None
        self._model_bytes = source if isinstance(source, bytes) else None
        self._sess_options = options
        self._providers, self._provider_options = (
            [_providers.CPU],
            {_providers.CPU: dict[str, str]()},
        )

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
            model = Model(self._model, settings(self._options, names))
        except Error as error:
            inner = [name for name in names if name not in self._output_indices]
            outputs = list(self._output_indices)
            message = f"cannot fetch {inner}; the outputs are {outputs}: {error}"
            raise InvalidArgument(message) from None
        self._output_types |= {name: kind for name, kind, _ in model.outputs()}
        return model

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
        return self._run(output_names, input_feed, run_options)

    def _run(
        self,
        output_names: Sequence[str] | None,
        feed: Mapping[str, object],
        run_options: RunOptions | None,
        buffers: tuple[_arrays.Description | None, ...] | None = None,
    ) -> list[Any]:
        inputs = self._describe(feed)
        model, wanted = self._model, self._all_outputs
        if output_names:
            if isinstance(output_names, str):
                raise InvalidArgument(f"output_names must be a list, such as [{output_names!r}]")
            names = tuple(output_names)
            model, wanted = self._choices.get(names) or self._choose(names)
        is_main_thread = threading.get_ident() == threading.main_thread().ident
        options = run_options if isinstance(run_options, RunOptions) else None
        profile = self._profile
        if not options and not profile:
            return model.run(inputs, wanted, _arrays.allocate, None, is_main_thread, buffers)
        times: Times | None = [] if profile else None
        start = time.perf_counter()
        try:
            return model.run(
                inputs, wanted, _arrays.allocate, options, is_main_thread, buffers, times
            )
        finally:
            if profile:
                profile.add("model_run", start, times or [])
            if options and options._shrinks():
                model.shrink()

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, object],
        callback: Callable[[list[Any], Any, str], object],
        user_data: object,
        run_options: RunOptions | None = None,
    ) -> None:
        """Run on another thread, which then calls callback(outputs, user_data, error).

        error is empty after a success, and outputs after a failure. The arrays of the feed must
        not change until then.
        """
        self._inputs.check_complete(input_feed)
        names, feed = copy(output_names), dict(input_feed)

        def run_and_call_back() -> None:
            try:
                outputs, message = self._run(names, feed, run_options), ""
            except Exception as error:  # noqa: BLE001 (The caller is waiting to hear of any.)
                outputs, message = [], str(error) or repr(error)
            try:
                callback(outputs, user_data, message)
            except Exception as error:  # noqa: BLE001 (The executor would hide it.)
                sys.excepthook(type(error), error, error.__traceback__)

        _executor(os.getpid()).submit(run_and_call_back)

    def _as_value(self, name: str, result: object) -> OrtValue:
        return OrtValue._of(result, self._output_types[name])

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        results = self._run(output_names, input_dict_ort_values, run_options)
        names = output_names or [port.name for port in self._outputs_meta]
        return list(map(self._as_value, names, results))

    def run_with_ortvaluevector(
        self,
        run_options: RunOptions | None,
        feed_names: Sequence[str],
        feeds: Sequence[OrtValue],
        fetch_names: Sequence[str],
        fetches: list[OrtValue],
        fetch_devices: object,  # noqa: ARG002
    ) -> None:
        """Write into the values that fetches has, or else fill it with new ones."""
        binding = IOBinding(self)
        for name, value in zip(feed_names, feeds, strict=True):
            binding.bind_ortvalue_input(name, value)
        for name, value in zip(fetch_names, fetches or repeat(OrtValue(None)), strict=False):
            binding.bind_ortvalue_output(name, value)
        binding._run(run_options)
        fetches[:] = binding.get_outputs()

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        """Compute the bound outputs. One that has a buffer is written there, and must fit it."""
        if iobinding._session is not self:
            raise ValueError("the IOBinding belongs to another session")
        iobinding._run(run_options)

    create_ortvalue_from_shape_and_type = OrtValue.ortvalue_from_shape_and_type

    def end_profiling(self) -> str:
        """Write the trace file and return its path, or "" if the session is not profiling."""
        self._profile = None
        return (self._write_profile and self._write_profile()) or ""

    def get_profiling_start_time_ns(self) -> int:
        return self._profile_start_ns

    def _start(self, pairs: Mapping[str, str]) -> State:
        """Return a state with a slot for each input, which takes the paired output's value."""
        return State(self._model, pairs)

    def get_inputs(self) -> list[NodeArg]:
        """Return the graph's inputs that have no initializer."""
        return self._inputs_meta.copy()

    def get_overridable_initializers(self) -> list[NodeArg]:
        """Return the graph's inputs that have an initializer, from IR version 4 on."""
        return _node_args(self._model.overridables())

    def get_outputs(self) -> list[NodeArg]:
        return self._outputs_meta.copy()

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
        provider_options: _providers.ProviderOptions | None = None,  # noqa: ARG002
    ) -> None:
        for message in _providers.unmet(providers):
            warnings.warn(message, stacklevel=2)

    def enable_fallback(self, *_: object, **__: object) -> None:
        """Do nothing, as these calls do with onnxruntime's provider for the CPU."""

    disable_fallback = set_ep_dynamic_options = enable_fallback
    set_tuning_results = release_captured_graph = enable_fallback

    def get_tuning_results(self) -> list[object]:
        return []

    def get_input_memory_infos(self) -> list[OrtMemoryInfo]:
        return [OrtMemoryInfo() for _ in self._inputs_meta]

    def get_output_memory_infos(self) -> list[OrtMemoryInfo]:
        return [OrtMemoryInfo() for _ in self._outputs_meta]

    def get_input_epdevices(self) -> list[OrtEpDevice]:
        return [OrtEpDevice() for _ in self._inputs_meta]

    def get_provider_graph_assignment_info(self) -> None:
        refuse("a list of nodes by provider", "all run on the CPU, and get_steps() lists them")

    def get_session_options(self) -> SessionOptions:
        return self._options._copy()

    def get_steps(self) -> list[Step]:
        """Return each step's kernel, such as "qconv.gemm", and the nodes that it comes from."""
        return [Step(*step) for step in self._model.steps()]

    def get_recompiled(self) -> str | None:
        """Return why a .lnx file had to be compiled again, or None if that did not happen."""
        return self._model.recompiled()

    def get_isa(self) -> str:
        """Return the kernels' instruction set, named as in the variable LONNX_ISA."""
        return self._model.isa()
