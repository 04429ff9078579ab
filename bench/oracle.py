"""Decides whether an output is right, from onnxruntime's results."""

from dataclasses import dataclass

import numpy as np

from bench.arrays import Array
from bench.engines import open_onnxruntime
from bench.models import MODELS, Model, free_sizes

RTOL = 1e-3
ATOL = 1e-4
MIN_COSINE = 0.999


@dataclass(frozen=True)
class Verdict:
    agrees: bool
    detail: str


def cosine(a: Array, b: Array) -> float:
    x, y = a.ravel().astype(np.float64), b.ravel().astype(np.float64)
    return float(x @ y / (np.linalg.norm(x) * np.linalg.norm(y)))


class Oracle:
    """onnxruntime's unoptimized and optimized outputs for each of a model's feeds.

    An int8 output must reach MIN_COSINE against one of them. Where the two are further apart than
    that on any feed, their own lowest cosine is the bar. Neither run may saturate, or the bar would
    let anything through: so the optimized one uses the widened kernels, and a QOperator model,
    which saturates even unoptimized, is judged by its QDQ twin. A model in a dialect is judged by
    its export.
    """

    def __init__(self, model: Model) -> None:
        path = (MODELS[model.qdq_twin] if model.qdq_twin else model).standard_path()
        self.quantized = model.quantized
        self.signal = model.signal
        self.feeds = model.feeds()
        self.unoptimized = list(map(open_onnxruntime(path, 0, optimized=False), self.feeds))
        self.optimized = list(map(open_onnxruntime(path, 0, widened=True), self.feeds))
        self.min_cosine = min(MIN_COSINE, *map(self.cosine, self.unoptimized, self.optimized))
        if self.min_cosine < MIN_COSINE:
            # The model amplifies rounding, and fixed shapes make onnxruntime fuse and round anew.
            for feed, expected in zip(self.feeds, self.unoptimized, strict=True):
                run = open_onnxruntime(path, 0, widened=True, sizes=free_sizes(path, feed))
                self.min_cosine = min(self.min_cosine, self.cosine(expected, run(feed)))

    def cosine(self, a: Array, b: Array) -> float:
        return cosine(self.signal(a), self.signal(b))

    def judge(self, feed_index: int, output: Array) -> Verdict:
        expected = self.unoptimized[feed_index]
        if (output.dtype, output.shape) != (expected.dtype, expected.shape):
            wanted = f"{expected.dtype}{list(expected.shape)}"
            return Verdict(agrees=False, detail=f"{output.dtype}{list(output.shape)}, not {wanted}")
        if not self.quantized:
            output, expected = self.signal(output), self.signal(expected)
            error = np.abs(output - expected)
            share = float(np.max(error / (ATOL + RTOL * np.abs(expected))))
            return Verdict(share <= 1, f"largest error {error.max():.1e}, {share:.0%} of tolerance")
        unoptimized = self.cosine(output, expected)
        optimized = self.cosine(output, self.optimized[feed_index])
        return Verdict(
            max(unoptimized, optimized) >= self.min_cosine,
            f"cosine {unoptimized:.5f} to unoptimized, {optimized:.5f} to optimized, "
            f"needs {self.min_cosine:.5f}",
        )
