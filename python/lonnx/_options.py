"""Settings for a session, named as onnxruntime's are."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, fields
from enum import IntEnum

from lonnx import _core
from lonnx._operators import Operator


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


@dataclass(slots=True, kw_only=True)
class SessionOptions:
    """Read once, when a session is made. It warns of each option that it cannot honour."""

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

    # These change nothing: the model is optimized, steps run in order, results repeat, and only
    # errors are reported.
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    inter_op_num_threads: int = 0
    use_deterministic_compute: bool = False
    logid: str = ""
    log_verbosity_level: int = 0

    # lonnx cannot honour every value of these. unmet() says what happens instead.
    log_severity_level: int = 2
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    profile_file_prefix: str = ""
    optimized_model_filepath: str = ""
    _config_entries: dict[str, str] = field(default_factory=dict, repr=False)

    _last_row: bool = field(default=False, repr=False)  # As lnx_options_set_last_row.

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._config_entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return self._config_entries[key]


@dataclass(slots=True, kw_only=True)
class RunOptions:
    """Setting terminate, from any thread, stops the runs that have been given these options.

    The others change nothing: a run logs nothing, and its results do not depend on them.
    """

    logid: str = ""
    log_severity_level: int = 2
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
        return self._config_entries[key]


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
    adopted.graph_optimization_level = GraphOptimizationLevel(int(adopted.graph_optimization_level))
    return adopted


def unmet(options: SessionOptions) -> Iterator[str]:
    """Say of each option that cannot be honoured what happens instead."""
    if 0 <= options.log_severity_level < 2:
        yield "log_severity_level is ignored: there is no log, but see lonnx.inspect"
    if options.execution_mode != ExecutionMode.ORT_SEQUENTIAL:
        yield "execution_mode is ignored: steps run in order, each on intra_op_num_threads"
    for name in ("enable_cpu_mem_arena", "enable_mem_pattern", "enable_mem_reuse"):
        if not getattr(options, name):
            yield f"{name}=False is ignored: a session always reuses its working memory"
    if options.enable_profiling:
        yield "enable_profiling is ignored: use `lonnx bench --profile` or `--trace`"
    if options.optimized_model_filepath:
        yield "optimized_model_filepath is ignored: use `lonnx compile`"
    for key in options._config_entries:
        yield f"the config entry {key!r} is ignored"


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
    names = tuple(map(encode, outputs))
    flags = options.reference, options.map_files, options._last_row
    return threads, *flags, tuple(plugins), names, limits
