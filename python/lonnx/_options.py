"""Settings for a session, named as onnxruntime's are."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, fields, replace
from enum import IntEnum
from typing import Any

import numpy as np

from lonnx import _core
from lonnx._absent import refuse
from lonnx._errors import Misuse
from lonnx._operators import Operator
from lonnx._providers import CPU
from lonnx._values import OrtValue

ADAPTER_ADVICE = "feed the adapter's parameters as inputs of the run"
_BY_NAME, _BY_DENOTATION = 0, 1
_EXTERNAL_FOLDER = "session.model_external_initializers_file_folder_path"
_SHRINKAGE = "memory.enable_memory_arena_shrinkage"


@dataclass
class _Process:
    """Settings for the sessions that are made later."""

    seed: int | None = None
    threads: int = 0


_process = _Process()


def set_seed(seed: int) -> None:
    """Seed the random operators that have no seed, in the sessions that are made from now on."""
    _process.seed = int(seed)


def set_global_thread_pool_sizes(
    intra_op_num_threads: int = 0,
    inter_op_num_threads: int = 0,  # noqa: ARG001
) -> None:
    """Set the threads of later sessions whose options have use_per_session_threads off."""
    _process.threads = intra_op_num_threads


def _config_entry(entries: Mapping[str, str], key: str) -> str:
    if key not in entries:
        raise Misuse(f"there is no config entry {key!r}")
    return entries[key]


class GraphOptimizationLevel(IntEnum):
    """Every level optimizes fully. SessionOptions.reference runs a model as it is written."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass(slots=True, kw_only=True)
class SessionOptions:
    """Read once, when a session is made."""

    intra_op_num_threads: int = 0
    """The threads that work on one run. 0 or less means the cores that the process may use."""

    reference: bool = False
    """Run the model as it is written, on the reference evaluator, which is very slow."""

    map_files: bool = False
    """Map the model's files in place of reading them. Nothing may then write into them."""

    plugins: list[Operator | str | os.PathLike[str]] = field(default_factory=list)
    """Decorated functions, and paths of shared libraries, that add operators."""

    # For each limit, 0 means the default and math.inf none. lonnx.h has the defaults.
    memory_limit: float = 0
    """The bytes that opening the model may hold, and that each concurrent run may."""

    time_limit: float = 0
    """The seconds that one run may take."""

    expansion_limit: float = 0
    """The nodes that calls of the model's functions may expand to."""

    folding_limit: float = 0
    """The work on constants that is done while compiling. The rest is done in each run."""

    enable_profiling: bool = False
    """Time each run's steps, for the trace file that the session's end_profiling() writes."""

    profile_file_prefix: str = "onnxruntime_profile_"

    optimized_model_filepath: str = ""
    """Where to save an equivalent model. lonnx optimizes a model whenever it opens one."""

    use_per_session_threads: bool = True

    # These change nothing: the model is optimized, steps run in order, memory is reused, results
    # repeat, and only errors are reported.
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    inter_op_num_threads: int = 0
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    logid: str = ""
    log_severity_level: int = -1
    log_verbosity_level: int = 0

    _config_entries: dict[str, str] = field(default_factory=dict, repr=False)
    _fixed_dims: dict[tuple[int, str], int] = field(default_factory=dict, repr=False)
    _initializers: dict[str, OrtValue] = field(default_factory=dict, repr=False)
    _external_files: dict[str, OrtValue] = field(default_factory=dict, repr=False)
    _providers: list[str] = field(default_factory=list, repr=False)
    _is_cancelled: bool = field(default=False, repr=False)
    _seed: int | None = field(default=None, repr=False)
    _last_row: bool = field(default=False, repr=False)  # As lnx_options_set_last_row.

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._config_entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _config_entry(self._config_entries, key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Fix the size of the inputs' dimensions with that name."""
        self._fixed_dims[_BY_NAME, name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        self._fixed_dims[_BY_DENOTATION, denotation] = size

    def add_initializer(self, name: str, value: OrtValue) -> None:
        """Replace the model's initializer of that name. The value must not change afterwards."""
        value._numbers()
        self._initializers[name] = value

    def add_external_initializers(self, names: Sequence[str], values: Sequence[OrtValue]) -> None:
        """Give initializers whose data is external, so that their files are not needed."""
        for name, value in zip(names, values, strict=True):
            self.add_initializer(name, value)

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: Sequence[Any], lengths: Sequence[int]
    ) -> None:
        """Give the contents of files of external data, by the locations that the model has."""
        for name, buffer, length in zip(names, buffers, lengths, strict=True):
            content = np.frombuffer(buffer, np.uint8, length)
            self._external_files[name] = OrtValue.ortvalue_from_numpy(content)

    def add_provider(self, name: str, _options: Mapping[str, str], /) -> None:
        self._providers.append(name)

    def add_provider_for_devices(self, _devices: object, _options: Mapping[str, str], /) -> None:
        self._providers.append(CPU)

    def set_provider_selection_policy(self, _policy: object, /) -> None:
        """Any policy chooses the CPU, which is the only device."""
        self._providers.append(CPU)

    set_provider_selection_policy_delegate = set_provider_selection_policy

    def has_providers(self) -> bool:
        return bool(self._providers)

    def set_load_cancellation_flag(self, value: bool) -> None:
        """Make the opening of a session with these options fail, when it begins or ends."""
        self._is_cancelled = value

    def register_custom_ops_library(self, path: str, /) -> None:
        refuse(
            f"onnxruntime's libraries of custom operators, such as {path}",
            "write the operators as plugins, and list those in SessionOptions.plugins",
        )

    def set_ep_context_data_read_func(self, *_: object, **__: object) -> None:
        refuse("models that a provider has compiled", "open the original model")

    def clear_ep_context_data_read_func(self) -> None:
        """None can have been set."""

    def _copy(self) -> "SessionOptions":
        containers = ((each.name, getattr(self, each.name)) for each in fields(self))
        copies: Any = {name: copy(v) for name, v in containers if isinstance(v, list | dict)}
        return replace(self, **copies)


@dataclass(slots=True, kw_only=True)
class RunOptions:
    """Setting terminate, from any thread, stops the runs that have been given these options.

    The other fields change nothing. The config entry "memory.enable_memory_arena_shrinkage", with
    the value "cpu:0", gives the session's working memory back to the system after a run.
    """

    logid: str = ""
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    only_execute_path_to_fetches: bool = False
    _config_entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    _running: set[object] = field(default_factory=set, init=False, repr=False, compare=False)
    terminate: bool = False

    def __setattr__(self, name: str, value: object) -> None:
        object.__setattr__(self, name, bool(value) if name == "terminate" else value)
        if name == "terminate" and value:
            _core.cancel(self._running)

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._config_entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _config_entry(self._config_entries, key)

    def add_active_adapter(self, _adapter: object, /) -> None:
        refuse("LoRA adapters", ADAPTER_ADVICE)

    def _shrinks(self) -> bool:
        return "cpu" in self._config_entries.get(_SHRINKAGE, "")


def adopt(options: object) -> SessionOptions:
    """Take None for the defaults, and onnxruntime's own options too."""
    if isinstance(options, SessionOptions):
        return options
    if not options:
        return SessionOptions()
    if not hasattr(options, "intra_op_num_threads"):
        raise TypeError(f"sess_options must be SessionOptions, not {type(options).__name__}")
    names = [each.name for each in fields(SessionOptions) if hasattr(options, each.name)]
    adopted = SessionOptions(**{name: getattr(options, name) for name in names})
    adopted.execution_mode = ExecutionMode(int(adopted.execution_mode))
    adopted.execution_order = ExecutionOrder(int(adopted.execution_order))
    adopted.graph_optimization_level = GraphOptimizationLevel(int(adopted.graph_optimization_level))
    return adopted


def frozen(options: SessionOptions) -> SessionOptions:
    """Return a copy for a session to keep, with the process's settings as they are now."""
    kept = options._copy()
    kept._seed = _process.seed
    if not kept.use_per_session_threads:
        kept.intra_op_num_threads = _process.threads
    return kept


def unmet(options: SessionOptions) -> Iterator[str]:
    """Say of each option whose effect the user would miss what happens instead."""
    if 0 <= options.log_severity_level < 2:
        yield "log_severity_level is ignored: there is no log, but see lonnx.inspect"
    if os.fspath(options.optimized_model_filepath).endswith(".ort"):
        yield "optimized_model_filepath gets an ONNX model: only onnxruntime writes its own format"


def encode(name: str) -> bytes:
    return name.encode(errors="surrogateescape")


def settings(options: SessionOptions, outputs: Iterable[str] = ()) -> "_core.Settings":
    """The options as the extension takes them. They point into the Operators among the plugins."""
    threads = max(options.intra_op_num_threads, 0)
    plugins = (
        p._plugin() if isinstance(p, Operator) else (os.fsencode(p),) for p in options.plugins
    )
    limits = (
        options.memory_limit,
        options.time_limit,
        options.expansion_limit,
        options.folding_limit,
    )
    folder = options._config_entries.get(_EXTERNAL_FOLDER)
    lists = (
        tuple(plugins),
        tuple(map(encode, outputs)),
        tuple(enumerate(limits)),
        tuple((label, encode(text), size) for (label, text), size in options._fixed_dims.items()),
        tuple((encode(name), value._numbers()) for name, value in options._initializers.items()),
        tuple((encode(name), file._bytes().data) for name, file in options._external_files.items()),
        (os.fsencode(folder),) if folder else (),
        () if options._seed is None else (options._seed,),
    )
    return threads, options.reference, options.map_files, options._last_row, lists
