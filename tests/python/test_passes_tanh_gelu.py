"""GELU's tanh approximation is one step, or none after a layer, however it is written."""

import numpy as np
import pytest
from graphs import Graph

ROOT = 0.7978845608


def argument(g, x, cubic=0.044715, power=3.0):
    return g.Mul(g.Add(x, g.Mul(g.Pow(x, power), cubic)), ROOT)


def gated(g, x, u, half=0.5, one=1.0):
    return g.Mul(g.Mul(x, half), g.Add(g.Tanh(u), one))


def factored(g, x):
    return g.Mul(g.Mul(x, ROOT), g.Add(1.0, g.Mul(g.Mul(0.044715, x), x)))


FORMS = {
    "operator": lambda g, x: g.Gelu(x, approximate="tanh"),
    "power": lambda g, x: gated(g, x, argument(g, x)),
    "factored": lambda g, x: gated(g, x, factored(g, x)),
    "halved last": lambda g, x: g.Mul(0.5, g.Mul(x, g.Add(1.0, g.Tanh(argument(g, x))))),
    "another cubic": lambda g, x: gated(g, x, argument(g, x, cubic=0.5)),
}


@pytest.mark.parametrize("name", FORMS)
def test_forms(name):
    g = Graph(20)
    assert g.steps(FORMS[name](g, g.input(3 * g.floats(5, 37)))) == "activate"
    g = Graph(20)
    product = g.Add(g.MatMul(g.input(g.floats(5, 8)), g.floats(8, 37)), g.floats(37))
    assert g.steps(FORMS[name](g, product)) == "matmul"


@pytest.mark.parametrize("name", FORMS)
def test_special_values(name):
    g = Graph(20)
    x = np.array([np.nan, np.inf, -np.inf, 0, 1e-30, 1e13, -1e13, 1e30, -1e30], np.float32)
    assert g.steps(FORMS[name](g, g.input(x))) == "activate"


@pytest.mark.parametrize(
    "build",
    [
        lambda g, x: gated(g, x, argument(g, x), half=0.6),
        lambda g, x: gated(g, x, argument(g, x), one=2.0),
        lambda g, x: gated(g, x, argument(g, x, power=2.0)),
        lambda g, x: gated(g, x, argument(g, x, cubic=-0.5)),
        lambda g, x: gated(g, x, g.Add(argument(g, x), 1.0)),
        lambda g, x: gated(g, x, g.Mul(argument(g, x), x)),
        lambda g, x: gated(g, g.Neg(x), argument(g, x)),
        lambda g, x: g.Floor(gated(g, x, argument(g, x))),
    ],
)
def test_other_formulas_and_sensitive_results_stay(build):
    g = Graph()
    assert "tanh" in g.steps(build(g, g.input(g.floats(5, 37))))
