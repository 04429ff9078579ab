"""Chooses the next token from its logits."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lonnx._core import Error


@dataclass(frozen=True)
class Sampler:
    temperature: float
    top_k: int | None
    top_p: float
    generator: "np.random.Generator"  # Quoted, since NumPy loads the module at its first mention.

    def __post_init__(self) -> None:
        if not 0 <= self.temperature < np.inf:
            raise Error(f"temperature must be 0 or more, not {self.temperature}")
        if self.top_k is not None and self.top_k < 1:
            raise Error(f"top_k must be 1 or more, not {self.top_k}")
        if not 0 < self.top_p <= 1:
            raise Error(f"top_p must be above 0 and at most 1, not {self.top_p}")

    def __call__(self, logits: NDArray[np.float32]) -> int:
        best = int(logits.argmax())  # That of the first NaN, if there is one.
        if not np.isfinite(logits[best]):
            raise Error(f"the model gave a logit of {logits[best]}")
        if not self.temperature:
            return best
        tokens = np.arange(len(logits))
        if self.top_k is not None and self.top_k < len(logits):
            tokens = np.flatnonzero(logits >= np.partition(logits, -self.top_k)[-self.top_k])
        if self.top_k is not None or self.top_p < 1:
            tokens = tokens[np.argsort(-logits[tokens], kind="stable")][: self.top_k]
        scaled = (logits[tokens].astype(np.float64) - logits[best]) / self.temperature
        totals = np.exp(scaled).cumsum()
        nucleus = totals[np.searchsorted(totals, self.top_p * totals[-1])]
        return int(tokens[np.searchsorted(totals, self.generator.random() * nucleus, "right")])
