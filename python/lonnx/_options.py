"""Settings for a session."""

from dataclasses import dataclass
from enum import IntEnum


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
