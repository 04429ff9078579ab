"""A value of a random graph, with what it holds in each run."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

RUNS = 3
MASKED = np.finfo(np.float32).max  # It only masks attention scores, so no bound counts it.


def per_run(size):
    """A size is a number, or a tuple with a number for each run."""
    return size if isinstance(size, tuple) else (size,) * RUNS


def as_size(sizes):
    return sizes[0] if len(set(sizes)) == 1 else tuple(sizes)


def is_fixed(*dims):
    return all(isinstance(size, int) for size in dims)


def shapes_of(dims):
    return [tuple(per_run(size)[run] for size in dims) for run in range(RUNS)]


def most_elements(dims):
    return max(int(np.prod(shape)) for shape in shapes_of(dims))


@dataclass(eq=False)
class Value:
    """arrays is what the graph's literal form gives, node by node.

    error bounds how far two correct results can be apart: 0 means that they are equal. bulk bounds
    the size that the value would have if no terms cancelled, since a fusion may regroup them.
    """

    name: str
    arrays: list[np.ndarray]
    op: str = ""
    error: float = 0.0
    bulk: float = 0.0
    initializer: object = None
    operands: list | None = None

    def __post_init__(self):
        self.dtype, self.rank = self.arrays[0].dtype, self.arrays[0].ndim
        shapes = (array.shape for array in self.arrays)
        self.dims = tuple(map(as_size, zip(*shapes, strict=True)))
        self.is_real = self.dtype in (np.float32, np.float16)

    @cached_property
    def numbers(self):
        """The elements of all runs."""
        arrays = self.arrays[:1] if self.initializer else self.arrays
        return np.concatenate([array.ravel() for array in arrays]).astype(np.float32)

    @cached_property
    def sizes(self):
        sizes = np.abs(self.numbers)
        return sizes[sizes < MASKED] if self.is_wild else sizes

    @cached_property
    def is_wild(self):
        return not np.abs(self.numbers).max(initial=0) < MASKED

    @property
    def largest(self):
        return float(self.sizes.max(initial=0)) + self.error

    @property
    def smallest(self):
        return float(self.sizes.min(initial=np.inf)) - self.error

    @property
    def grid(self):
        """The largest power of two that divides every element, or 0 if they are not exact."""
        return 0.0 if self.error else self._divisor

    @cached_property
    def _divisor(self):
        fractions, exponents = np.frexp(self.sizes[self.sizes > 0])
        bits = (fractions * 2**24).astype(np.int32)
        return float(np.ldexp(np.float64(bits & -bits), exponents - 24).min(initial=2.0**30))

    @property
    def is_power_of_two(self):
        return not self.error and bool((np.frexp(self.sizes)[0] == 0.5).all())
