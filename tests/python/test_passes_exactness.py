"""Fusion changes no last bit that a later operator can tell, and no NaN or infinity."""

import helpers
import numpy as np
import pytest
from graphs import Graph, f32
from onnx import TensorProto, helper

MULTIPLES = 41 * np.arange(1, 33, dtype=f32).reshape(4, 8)  # 41 * (1 / 41) is below 1.
INF = f32(np.inf)


def product(g, x=MULTIPLES):
    """A layer whose result is x, if that is finite."""
    return g.MatMul(g.input(x), np.eye(x.shape[-1], dtype=f32))


def tipping(g):
    """1, but a little less if the constants are regrouped."""
    return g.Mul(g.Add(product(g, np.full((4, 8), 2, f32)), 23.0), 1 / 25)


def steps_if_exact(g, *outputs):
    model = helpers.make_model(g.nodes, g.inputs, outputs, g.constants, g.opset)
    literal = helpers.run_lonnx(model, g.feed, reference=True)
    helpers.assert_same(helpers.run_lonnx(model, g.feed), literal, rtol=0, atol=0)
    return " ".join(kernel.split(".")[0] for kernel in helpers.kernels(model))


def body(g, inputs, make):
    """A subgraph of the nodes that make adds. inputs is a list of (name, dtype, shape)."""
    outer, g.nodes = g.nodes, []
    start = len(g.constants)
    outputs = [helper.make_empty_tensor_value_info(name) for name in make()]
    nodes, g.nodes = g.nodes, outer
    names = {name: f"{name}_within_{start}" for node in nodes for name in node.output}
    for node in nodes:
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names[name] for name in node.output]
    for output in outputs:
        output.name = names[output.name]
    declared = [helpers.declare(name, (dtype, shape)) for name, dtype, shape in inputs]
    return helper.make_graph(nodes, "body", declared, outputs)


@pytest.mark.parametrize(
    "tell",
    [
        lambda g, y: g.Floor(y),
        lambda g, y: g.Ceil(g.Neg(y)),
        lambda g, y: g.Round(g.Add(y, 0.5)),
        lambda g, y: g.Sign(g.Sub(y, 1.0)),
        lambda g, y: g.Mod(y, 1.0, fmod=1),
        lambda g, y: g.Less(y, 1.0),
        lambda g, y: g.Cast(y, to=TensorProto.INT64),
        lambda g, y: g.Cast(g.Sub(y, 1.0), to=TensorProto.BOOL),
        lambda g, y: g.NonZero(g.Sub(y, 1.0)),
        lambda g, y: g.Floor(g.ReduceMin(g.Transpose(g.Relu(y)))),
        lambda g, y: g.Floor(g.MatMul(y, np.eye(8, dtype=f32))),
        lambda g, y: g.Floor(g.SequenceAt(g.SequenceConstruct(y), g.input(np.array(0)))),
        lambda g, y: g.Sqrt(g.Sub(y, 1.0)),
        lambda g, y: g.Div(1.0, g.Sub(y, 1.0)),
    ],
)
def test_a_result_is_exact_where_it_can_be_told(tell):
    g = Graph()
    steps_if_exact(g, tell(g, tipping(g)))


@pytest.mark.parametrize("is_integer", [False, True])
def test_a_quotient_is_no_product(is_integer):
    g = Graph()
    if is_integer:
        sums = g.MatMulInteger(g.input(np.uint8([[1], [2]])), np.uint8([[41]]))
        steps_if_exact(g, g.Floor(g.Div(g.Cast(sums, to=TensorProto.FLOAT), 41.0)))
    else:
        steps_if_exact(g, g.Div(product(g), 41.0))


@pytest.mark.parametrize(
    "regrouped",
    [
        lambda g, t: g.Mul(g.Mul(t, 0.1), 10 / 41),
        lambda g, t: g.Mul(g.Add(t, 41.0), 1 / 41),
        lambda g, t: g.Add(g.Add(t, 0.3), -0.30001),
        lambda g, t: g.Div(g.Relu(t), 41.0),
        lambda g, t: g.Add(g.Add(g.Mul(t, 1e6), g.input(MULTIPLES * f32(-1e6))), 1.0),
    ],
)
def test_constants_keep_their_order_before_a_jump(regrouped):
    g = Graph()
    y = regrouped(g, product(g))
    steps_if_exact(g, y, g.Floor(y))


@pytest.mark.parametrize("is_within", [False, True])
def test_a_jump_is_seen_across_a_branch(is_within):
    g = Graph()
    if is_within:
        y = tipping(g)
        branch = body(g, [], lambda: [g.Floor(y)])
    else:
        branch = body(g, [], lambda: [tipping(g)])
    y = g.If(g.input(np.array(True)), then_branch=branch, else_branch=branch)
    steps_if_exact(g, y if is_within else g.Floor(y))


def test_a_jump_is_seen_two_turns_later():
    g = Graph()
    ports = [("i", np.int64, ()), ("more", bool, ()), ("a", f32, (4, 8)), ("b", f32, (4, 8))]
    turn = body(
        g,
        ports,
        lambda: [g.Identity("more"), tipping(g), g.Identity("a"), g.Floor("b")],
    )
    steps_if_exact(g, g.Loop(np.int64(3), None, MULTIPLES, MULTIPLES, body=turn, outputs=3)[2])


def test_a_spelled_norm_divides_before_a_jump():
    g = Graph()
    x = g.input(f32([[41, -41]]))
    y = g.Div(x, g.Sqrt(g.Add(g.ReduceMean(g.Mul(x, x), axes=[-1]), 1e-12)))
    steps_if_exact(g, g.Floor(y))


def test_two_scales_stay_apart_before_a_jump():
    g = Graph()
    x = g.DequantizeLinear(g.input(np.arange(256, dtype=np.uint8).reshape(-1, 1)), 1 / 41)
    y = g.MatMul(x, g.DequantizeLinear(np.int8([[1]]), 41.0))
    steps_if_exact(g, g.Floor(y))


@pytest.mark.parametrize(
    ("x", "after"),
    [
        (101325.75, lambda g, t: g.Div(g.Sub(t, 101325.0), 1.7)),
        (101325.75, lambda g, t: g.Mul(g.Sub(t, 101325.0), 1e-7)),
        (1.25, lambda g, t: g.Sub(g.Add(t, 1e8), 1e8)),
        (3e38, lambda g, t: g.Mul(g.Sub(t, 3e38), 2.0)),
        (3e38, lambda g, t: g.Div(g.Mul(t, 2.0), 2.0)),
        (1e20, lambda g, t: g.Mul(g.Mul(t, np.full(1, 1e30, f32)), 1e-30)),
        (1e-20, lambda g, t: g.Mul(g.Mul(t, 1e-30), 1e30)),
        (INF, lambda g, t: g.Mul(g.Mul(t, 1e-30), 1e-30)),
        (0.0, lambda g, t: g.Mul(g.Mul(t, 1e30), 1e30)),
        (0.0, lambda g, t: g.Div(t, 1e-42)),
        (1e38, lambda g, t: g.Div(t, 3e38)),
        (INF, lambda g, t: g.Mul(g.Relu(g.Neg(t)), 0.0)),
        (0.0, lambda g, t: g.Div(1.0, g.Mul(t, -2.0))),
        (np.nan, lambda g, t: g.Clip(g.Relu(t), 1.0, 1.0)),
    ],
)
def test_large_and_small_constants_are_not_regrouped(x, after):
    g = Graph()
    steps_if_exact(g, after(g, product(g, f32([[x]]))))


@pytest.mark.parametrize(("mean", "scale"), [(101325, 1.7), (1, INF)])
def test_batch_normalization_subtracts_a_large_mean_first(mean, scale):
    g = Graph()
    x = f32([[101325.75]])
    y = g.BatchNormalization(product(g, x), *f32([[scale], [0], [mean], [1]]), epsilon=0.0)
    (result,) = helpers.run_lonnx(helpers.make_model(g.nodes, g.inputs, [y], g.constants), g.feed)
    assert result == (x - f32(mean)) * f32(scale)


def test_an_infinite_scale_stays_with_its_weights():
    g = Graph()
    w = g.DequantizeLinear(np.int8([[0, 1], [1, 1]]), f32([INF, 1]), axis=1)
    steps_if_exact(g, g.MatMul(g.input(f32([[1, 1]])), w))


def test_exact_parts_fuse_before_a_jump():
    g = Graph()
    y = g.Div(g.Relu(g.Add(g.Mul(product(g), 0.1), g.floats(8))), 8.0)
    assert steps_if_exact(g, g.Floor(y)) == "matmul floor"


@pytest.mark.parametrize(
    ("after", "steps"),
    [
        (lambda g, y: g.Greater(g.MatMul(y, g.floats(8, 8)), 0.0), "matmul less"),
        (lambda g, y: g.PRelu(y, g.floats(8)), ""),
        (lambda g, y: g.IsNaN(y), "equal not"),
        (lambda g, y: g.TopK(y, [2], outputs=2)[1], "topk"),
        (lambda g, y: g.QuantizeLinear(y, 0.1), "quantize"),
    ],
)
def test_ordinary_networks_keep_their_fusions(after, steps):
    g = Graph()
    y = g.Add(g.MatMul(g.input(g.floats(3, 8)), g.floats(8, 8)), g.floats(8))
    y = g.BatchNormalization(y, g.floats(8), g.floats(8), g.floats(8), g.floats(8) ** 2 + 1)
    assert g.steps(after(g, g.Mul(y, 0.3))) == f"matmul {steps}".strip()
