"""Settings for a session."""

import os
from dataclasses import dataclass, field
from enum import IntEnum

from lonnx import _core
from lonnx._operators import Operator


class GraphOptimizationLevel(IntEnum):
    """ORT_DISABLE_ALL selects the slow reference evaluator. Every other level optimizes fully."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


@dataclass(slots=True, kw_only=True)
class SessionOptions:
    """Read once, when a session is made."""

    intra_op_num_threads: int = 0
    """The threads that work on one run. 0 means the cores that the process may use."""

    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL

    plugins: list[Operator | str | os.PathLike[str]] = field(default_factory=list)
    """Decorated functions, and paths of shared libraries, that add operators."""


def settings(options: SessionOptions) -> "_core.Settings":
    """The options as the extension takes them. They point into the Operators among the plugins."""
    threads = options.intra_op_num_threads
    if threads < 0:
        raise _core.Error(f"intra_op_num_threads must be 0 or more, not {threads}")
    reference = options.graph_optimization_level == GraphOptimizationLevel.ORT_DISABLE_ALL
    plugins = (
        p._plugin() if isinstance(p, Operator) else (os.fsencode(p),) for p in options.plugins
    )
    return threads, reference, tuple(plugins)
