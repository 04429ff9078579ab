"""A scale, a bias and a clamp that no layer absorbs become one step."""

import helpers
import numpy as np
import pytest
from graphs import Graph


def batch_norm(g, x):
    return g.BatchNormalization(x, g.floats(6), g.floats(6), g.floats(6), 1 + g.floats(6) ** 2)


@pytest.mark.parametrize(
    ("build", "steps"),
    [
        (batch_norm, "affine"),
        (lambda g, x: g.Relu(batch_norm(g, x)), "affine"),
        (lambda g, x: g.Add(g.floats(7), g.Mul(g.floats(5, 1), x)), "affine"),
        (lambda g, x: g.Relu(g.InstanceNormalization(x, g.floats(6), g.floats(6))), "norm affine"),
        (lambda g, x: g.Add(g.Mul(x, g.floats(3, 1, 1, 1, 1)), 1.0), "mul add"),
        (lambda g, x: g.Add(g.Mul(x, 2.0), g.floats(3, 1, 1, 1, 1)), "mul add"),
        (lambda g, x: g.Add(g.Mul(x, x), 1.0), "mul add"),
        (lambda g, x: g.Sub(y := batch_norm(g, x), g.Relu(y)), "affine clamp sub"),
    ],
)
def test_steps(build, steps):
    g = Graph()
    assert g.steps(build(g, g.input(g.floats(2, 6, 5, 7), ["n", 6, 5, 7]))) == steps


def test_the_bits_are_those_of_separate_steps():
    g = Graph()
    x = g.floats(40, 9)
    x[0, :5] = np.nan, np.inf, -np.inf, -0.0, 3e38
    y = g.Clip(g.Add(g.Mul(g.input(x), g.floats(9)), g.floats(9)), 0.0, 2.0)
    model = helpers.make_model(g.nodes, g.inputs, [y], g.constants)
    assert helpers.kernels(model) == ["affine.vector"]
    fused, apart = (helpers.run_lonnx(model, g.feed, reference=r)[0] for r in (False, True))
    assert fused.tobytes() == apart.tobytes()


@pytest.mark.parametrize(("step", "steps"), [(1.0, "affine"), (0.3, "mul quantize")])
def test_a_quantize_by_1_joins_a_product(step, steps):
    g = Graph()
    gate, x = g.input(50 * g.floats(2, 6, 1, 1)), g.input(g.floats(2, 6, 5, 7))
    assert g.steps(g.QuantizeLinear(g.Mul(gate, x), step, np.uint8(100))) == steps
