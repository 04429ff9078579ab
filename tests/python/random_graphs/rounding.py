"""Bounds on rounding, node by node, which are the comparisons' only tolerances.

Most data are small multiples of a power of two, and most scales are powers of two. Sums and
products of those are exact in any order, so the bound is 0, through any number of quantizations.
Otherwise it is the usual forward bound. Each rule gives a result's error and its bulk.
"""

import math

import numpy as np

EXACT_STEPS = {"f": 2.0**22, "e": 2.0**11}  # float32 keeps two bits for regrouped terms.
ULP = {"f": 2.0**-23, "e": 2.0**-10}  # Half a unit for each of the two results compared.
LEAST = {"f": 2.0**-126, "e": 2.0**-24}
APPROXIMATION = 2.0**-20  # Of exp, erf and their like, for results of up to 1.
WINOGRAD_GROWTH = 64  # Its transforms add four inputs and nine products, on a finer grid.

RULES = {}


def rule(ops):
    return lambda function: RULES.update(dict.fromkeys(ops.split(), function))


def rounding(y, bulk, grid=0.0, times=1):
    """The error of that many roundings, of multiples of grid that are no larger than bulk."""
    kind = y.dtype.char
    if kind not in ULP:
        return 0.0
    if kind == "e" and bulk > 65504:
        return math.inf
    if grid >= LEAST[kind] and bulk <= grid * EXACT_STEPS[kind]:
        return 0.0
    # Long sums are kept in float32, also of float16.
    return bulk * (ULP[kind] + (times - 1) * ULP["f"]) + LEAST[kind]


def approximation(y, bulk):
    return APPROXIMATION * max(bulk, 1) + 4 * rounding(y, bulk)


@rule("""Abs Clip Concat Expand Flatten Gather GatherElements GlobalMaxPool Identity Max MaxPool Min
         Neg Pad ReduceMax ReduceMin Relu Reshape Slice Split Squeeze Tile Transpose Unsqueeze Where
         DepthToSpace SpaceToDepth""")
def _selects(y, *operands):
    sources = [x for x in operands if x and x.dtype == y.dtype]
    return max(x.error for x in sources), max(x.bulk for x in sources)


@rule("Shape")
def _measures(y, _):
    return 0.0, y.largest


@rule("Equal Less Greater Not IsNaN Floor Round Sign DynamicQuantizeLinear")
def _jumps(y, *operands):
    is_exact = y.op == "IsNaN" or not any(x.error for x in operands)
    return 0.0 if is_exact else math.inf, y.largest


@rule("Cast")
def _cast(y, x):
    if not y.is_real:
        return math.inf if x.error else 0.0, y.largest
    return x.error + rounding(y, x.bulk, x.grid), x.bulk


@rule("Add Sub")
def _sum(y, a, b):
    bulk = a.bulk + b.bulk
    return a.error + b.error + rounding(y, bulk, min(a.grid, b.grid)), bulk


@rule("Mul")
def _product(y, a, b):
    bulk = a.bulk * b.bulk
    return a.error * b.largest + b.error * a.largest + rounding(y, bulk, a.grid * b.grid), bulk


@rule("LeakyRelu")
def _leak(y, x):
    """Its slope is 1/4."""
    return x.error + rounding(y, x.bulk, x.grid / 4), x.bulk


@rule("Div")
def _quotient(y, a, b):
    """It may become a product with the reciprocal, which rounds twice."""
    if b.smallest <= 0:
        return math.inf, math.inf
    bulk = a.bulk / b.smallest
    grid = a.grid / b.largest if b.is_power_of_two and b.largest else 0
    return (a.error + y.largest * b.error) / b.smallest + 2 * rounding(y, bulk, grid), bulk


@rule("Pow Sqrt Reciprocal")
def _power(y, x, exponent=None):
    power = float(exponent.numbers[0]) if exponent else {"Sqrt": 0.5, "Reciprocal": -1}[y.op]
    if power < 1 and x.smallest <= 0:
        return math.inf, math.inf
    slope = abs(power) * (x.largest if power >= 1 else x.smallest) ** (power - 1)
    return slope * x.error + 4 * rounding(y, y.largest), y.largest


@rule("Erf Gelu HardSigmoid HardSwish Sigmoid Softplus Tanh")
def _smooth(y, x):
    """No slope is above 1.5. The gates multiply their approximation by x."""
    is_gate = y.op in ("Gelu", "HardSwish", "Softplus")
    return 1.5 * x.error + approximation(y, x.largest + 1 if is_gate else 1), y.largest


@rule("Softmax LogSoftmax")
def _softmax(y, x):
    shift = 2 * (x.error + rounding(y, x.bulk))
    summing = rounding(y, 1, times=max(max(array.shape) for array in x.arrays) + 1)
    moved = shift if y.op == "LogSoftmax" else math.expm1(min(shift, 1)) * y.largest
    return moved + summing + approximation(y, y.largest), y.largest


def _terms(y, x):
    """How many elements a reduction takes for each result, in each run."""
    return [a.size // max(b.size, 1) for a, b in zip(x.arrays, y.arrays, strict=True)]


@rule("ReduceSum")
def _total(y, x, *_):
    terms = max(_terms(y, x))
    return terms * x.error + rounding(y, terms * x.largest, x.grid, terms + 1), y.largest


@rule("ReduceMean GlobalAveragePool")
def _mean(y, x, *_):
    counts = _terms(y, x)
    grid = x.grid / max(*counts, 1) if all(n & (n - 1) == 0 for n in counts) else 0
    return x.error + rounding(y, x.largest, grid, max(counts) + 2), x.largest


@rule("AveragePool Resize")
def _blend(y, x, *_):
    """Of at most 27 elements."""
    return x.error + rounding(y, x.largest, times=29), x.largest


def finite_sizes(array):
    return np.where(np.isfinite(array), np.abs(array.astype(float)), 0)


def _largest_norm(x, axes):
    arrays = x.arrays[:1] if x.initializer else x.arrays
    return max(float(finite_sizes(array).sum(axes).max(initial=0)) for array in arrays)


def _products(y, x, w, depth, norm, growth=1):
    """norm bounds the sum of the sizes of one result's weights."""
    norm += depth * w.error
    inherited = x.error * norm + w.error * depth * x.largest
    own = rounding(y, growth * x.largest * norm, x.grid * w.grid, depth + 3)
    return inherited + own, y.largest + inherited + own


@rule("MatMul")
def _matmul(y, x, w):
    depth = max(array.shape[-1] for array in x.arrays)
    return _products(y, x, w, depth, _largest_norm(w, -2 if w.rank > 1 else 0))


@rule("Conv")
def _conv(y, x, w):
    may_transform = w.dims[2:] == (3, 3) and min(w.dims[:2]) >= 16
    norm = _largest_norm(w, tuple(range(1, w.rank)))
    return _products(y, x, w, math.prod(w.dims[1:]), norm, WINOGRAD_GROWTH if may_transform else 1)


@rule("ConvTranspose")
def _conv_transpose(y, x, w):
    depth = w.dims[0] * math.prod(w.dims[2:])
    return _products(y, x, w, depth, _largest_norm(w, (0, *range(2, w.rank))))


@rule("DequantizeLinear")
def _dequantize(y, q, scale, *_):
    """An integer layer does not round this product, and multiplies two scales instead."""
    return q.error * scale.largest + 2 * rounding(y, y.largest, scale.grid), y.largest


@rule("QuantizeLinear")
def _quantize(y, x, scale, *_):
    """Rounding can move a result by one step, and only if it is near a tie."""
    if y.dtype.name.startswith("float8"):  # Its steps vary, so it gets exact quotients only.
        return 0.0 if scale.is_power_of_two and not x.error else math.inf, y.largest
    if not x.op and not x.error:
        return 0.0, y.largest  # There is nothing to fuse with, and QuantizeLinear divides.
    grid = x.grid if scale.is_power_of_two else 0
    steps = (x.error + 3 * rounding(x, x.bulk, grid)) / scale.smallest
    if 0 < steps < 0.5 and scale.numbers.size == 1:
        exact = np.float64(x.numbers) / float(scale.numbers[0])
        if (np.abs(exact - np.floor(exact) - 0.5) > steps).all():
            return 0.0, y.largest
    return float(np.ceil(steps)), y.largest
