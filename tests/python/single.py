"""Checks a model of one node against onnxruntime."""

import helpers
import numpy as np
from onnx import numpy_helper

rng = np.random.default_rng(0)


class Fixed:
    """An operand that is an initializer. Plain arrays are inputs."""

    def __init__(self, array):
        self.array = np.asarray(array)


def floats(*shape, dtype=np.float32):
    return rng.standard_normal(shape).astype(dtype)


def integers(dtype, *shape):
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def build(op, *operands, outputs=1, opset=21, free=None, **attributes):
    """Return a model and its feeds. The first `free` sizes of each input are left unknown.

    `outputs` is a count or a list of names. An operator "ms.X" is X of com.microsoft.
    """
    names = ["" if operand is None else f"x{i}" for i, operand in enumerate(operands)]
    given = {name: operand for name, operand in zip(names, operands, strict=True) if name}
    feeds = {name: np.asarray(x) for name, x in given.items() if not isinstance(x, Fixed)}
    results = [f"y{i}" for i in range(outputs)] if isinstance(outputs, int) else outputs
    domain = "com.microsoft" if op.startswith("ms.") else ""
    node = helpers.node(op.removeprefix("ms."), names, results, domain=domain, **attributes)
    inputs = {
        name: (x.dtype, [None if axis < (free or 0) else n for axis, n in enumerate(x.shape)])
        for name, x in feeds.items()
    }
    model = helpers.make_model(
        [node], inputs, [name for name in results if name], None, opset, {"com.microsoft": 1}
    )
    model.graph.initializer.extend(
        numpy_helper.from_array(x.array, name) for name, x in given.items() if name not in feeds
    )
    return model, feeds


def check(op, *operands, atol=1e-5, rtol=1e-4, **options):
    """Compare with fixed sizes, and with all of the inputs' sizes unknown."""
    for free in (0, 9):
        model, feeds = build(op, *operands, free=free, **options)
        helpers.assert_matches_onnxruntime(model, feeds, rtol=rtol, atol=atol)


def run(op, *operands, **options):
    return helpers.run_lonnx(*build(op, *operands, **options))
