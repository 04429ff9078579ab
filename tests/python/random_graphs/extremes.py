"""Extreme and non-finite values, and the cases in which they leave a result open.

Two correct results have their NaNs and infinities in the same places, unless the order of a sum or
a wider intermediate decides. A node at which one of those may decide gets an infinite bound, so
neither it nor what reads it is compared. Every other node is compared as strictly as ever.
"""

import numpy as np

from .rounding import finite_sizes

PRODUCTS = {"MatMul", "Conv", "ConvTranspose"}
SUMS = {"ReduceSum", "ReduceMean", "AveragePool", "GlobalAveragePool"}
LIMIT = float(np.finfo(np.float32).max) * (1 - 2**-12)  # With room for rounding.


def spoil(rng, array):
    """Changes one or two elements of a float array, now and then."""
    if array.size and rng.random() < 0.4:
        huge, tiny = (65504, 6e-8) if array.dtype == np.float16 else (3.4e38, 1e-42)
        sizes = np.inf, np.inf, np.inf, np.nan, np.nan, huge, huge, tiny, 0
        for at in rng.integers(array.size, size=rng.integers(1, 3)):
            array.flat[at] = rng.choice(sizes) * rng.choice([-1, 1])
    return array


def _has_doubtful_sign(x):
    return x.error > 0 and x.smallest <= 0


def _sizes(array, error):
    sizes = finite_sizes(array) + error
    return np.minimum(sizes, np.finfo(np.float32).max).astype(np.float32)


def _may_overflow(y, operands, evaluate):
    """evaluate gives the node's results for other arrays in its operands' places."""
    x = operands[0]
    if y.op in SUMS:
        return any(_sizes(array, x.error).sum(dtype=float) > LIMIT for array in x.arrays)
    if y.op in PRODUCTS and x.largest * operands[1].largest * len(x.numbers) > LIMIT:
        sums = evaluate([[_sizes(array, v.error) for array in v.arrays] for v in operands])
        return not all((array <= LIMIT).all() for array in sums)
    if y.op == "Pow":
        power = max(float(operands[1].numbers[0]), 1)
        return x.largest > (float(np.finfo(y.dtype).max) / 2) ** (1 / power)
    if y.op == "LogSoftmax":
        return x.largest > float(np.finfo(y.dtype).max) / 2
    return y.op in ("Add", "Sub", "Mul", "Div") and y.bulk + y.error > LIMIT


def is_open(y, operands, evaluate):
    """Whether correct results of this node may differ in where they are finite."""
    if y.op != "Shape" and any(x and x.error == np.inf for x in operands):
        return True
    if y.op in PRODUCTS | {"Mul"}:
        for a, b in (operands, operands[::-1]):
            if np.isinf(a.numbers).any() and _has_doubtful_sign(b):
                return True
    return y.is_real and _may_overflow(y, operands, evaluate)
