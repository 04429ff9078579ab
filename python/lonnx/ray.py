"""A predictor for Ray Data. It needs the extra lonnx[ray].

>>> dataset.map_batches(Predictor, fn_constructor_args=["net.onnx"], batch_size=64, concurrency=4)
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import ray
from numpy.typing import NDArray

from lonnx import InferenceSession, SessionOptions


def _as_lists(value: object) -> object:
    """Ray gives Arrow's lists as arrays of arrays. A session stacks and converts Python's lists."""
    if isinstance(value, np.ndarray) and value.dtype == object and value.size:
        return [_as_lists(item) for item in value]
    return value


class Predictor:
    """Feeds a model the columns that are named as its inputs, and gives its outputs as columns.

    The other columns pass through. Each worker opens the model once, so a path must exist on every
    node, or else pass the model's bytes. Unless the options say otherwise, a worker uses a thread
    for each CPU that Ray gave it.
    """

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        options: SessionOptions | None = None,
        output_names: Sequence[str] | None = None,
    ) -> None:
        options = options or SessionOptions()
        if not options.intra_op_num_threads and ray.is_initialized():
            context = ray.get_runtime_context()
            if context.get_task_id() or context.get_actor_id():
                cpus = int(context.get_assigned_resources().get("CPU", 1))
                options = replace(options, intra_op_num_threads=max(cpus, 1))
        self.session = InferenceSession(path_or_bytes, options)
        self._inputs = {port.name for port in self.session.get_inputs()}
        self._outputs = output_names or [port.name for port in self.session.get_outputs()]

    def __call__(self, batch: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        feed = {name: _as_lists(batch[name]) for name in self._inputs & batch.keys()}
        others = {name: column for name, column in batch.items() if name not in self._inputs}
        return others | dict(zip(self._outputs, self.session.run(self._outputs, feed), strict=True))
