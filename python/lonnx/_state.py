"""State slots: inputs that take an output's value after each run."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray


class State:
    """Runs a model with slots. Use it from one thread at a time."""

    def __init__(self, run: Callable[..., list[Any]], pairs: Mapping[str, str]) -> None:
        self._run = run
        self._pairs = dict(pairs)
        self._values: dict[str, NDArray[Any]] = {}

    def set(self, name: str, value: NDArray[Any]) -> None:
        self._values[name] = np.array(value)

    def get(self, name: str) -> NDArray[Any]:
        return self._values[name].copy()

    def rewind(self, name: str, axis: int, length: int) -> None:
        self._values[name] = self._values[name].take(range(length), axis)

    def run(self, output_names: Sequence[str], feed: Mapping[str, object]) -> list[Any]:
        outputs = self._run([*output_names, *self._pairs.values()], {**feed, **self._values})
        self._values = dict(zip(self._pairs, outputs[len(output_names) :], strict=True))
        return outputs[: len(output_names)]
