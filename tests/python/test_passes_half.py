"""float16 and bfloat16 models, which are computed in float32."""

import helpers
import ml_dtypes
import numpy as np
import pytest
from graphs import Graph
from onnx import TensorProto

f16 = np.float16


def run(g, *outputs):
    """Return the optimized results, the reference evaluator's, and the operators that ran."""
    model = helpers.make_model(
        g.nodes, g.inputs, outputs, g.constants, g.opset, {"com.microsoft": 1}
    )
    steps = " ".join(kernel.split(".")[0] for kernel in helpers.kernels(model))
    return helpers.run_lonnx(model, g.feed), helpers.run_lonnx(model, g.feed, reference=True), steps


def test_layers_fuse_between_two_casts():
    g = Graph()
    x = g.MatMul(g.input(g.floats(3, 8).astype(f16)), g.floats(8, 8).astype(f16))
    x = g.Add(x, g.floats(8).astype(f16))
    gelu = g.Mul(g.Mul(x, g.Add(g.Erf(g.Div(x, f16(2**0.5))), f16(1))), f16(0.5))
    results, literal, steps = run(g, g.Softmax(g.Transpose(gelu)))
    helpers.assert_same(results, literal, rtol=1e-2, atol=1e-3)
    assert steps == "cast matmul transpose softmax cast"


def test_fused_operators_need_no_casts_between_them():
    g = Graph()
    x, ones = g.input(g.floats(1, 3, 8).astype(f16)), np.ones(8, f16)
    y = g.BiasGelu(g.MatMul(x, g.floats(8, 8).astype(f16)), ones, domain="com.microsoft")
    y = g.MatMul(y, g.floats(8, 8).astype(f16))
    y = g.SkipLayerNormalization(y, x, ones, ones, ones, domain="com.microsoft")
    results, literal, steps = run(g, g.MatMul(y, g.floats(8, 8).astype(f16)))
    helpers.assert_same(results, literal, rtol=1e-2, atol=1e-2)
    assert steps == "cast matmul matmul norm matmul cast"


def test_casts_and_jumps_see_rounded_values():
    g = Graph()
    x = g.Add(g.input(np.array([2047, 3], f16)), f16(0.75))
    wide = g.Cast(x, to=TensorProto.FLOAT)
    narrowed = g.Cast(g.Add(wide, 0.25), to=TensorProto.FLOAT16)
    results, literal, _ = run(
        g, wide, g.Floor(x), g.Equal(x, f16(2048)), g.Sub(narrowed, f16(2048))
    )
    helpers.assert_same(results, literal, rtol=0, atol=0)
    assert [result[0] for result in results] == [2048, 2048, True, 0]


def test_bfloat16_keeps_every_rounding():
    g = Graph()
    large = np.array(256, ml_dtypes.bfloat16)
    x = g.input((g.floats(50) * 9).astype(ml_dtypes.bfloat16))
    results, literal, _ = run(g, g.Sub(g.Add(x, large), large))
    helpers.assert_same(results, literal, rtol=0, atol=0)


@pytest.mark.parametrize(
    "build",
    [
        lambda g, x: [g.Floor(x), g.Sign(x), g.Mod(x, f16(0.7), fmod=1), g.CumSum(x, np.int64(3))],
        lambda g, x: [*g.TopK(x, [2], outputs=2), g.ArgMax(x), g.GridSample(x, x)],
    ],
)
def test_what_keeps_its_roundings_has_kernels(build):
    g = Graph()
    outputs = build(g, g.input((g.floats(2, 5, 7, 2) * 3).astype(f16)))
    results, literal, _ = run(g, *outputs)
    helpers.assert_same(results, literal, rtol=0, atol=0)
    model = helpers.make_model(g.nodes, g.inputs, outputs, g.constants, g.opset)
    assert not any("reference" in kernel for kernel in helpers.kernels(model))


def test_a_table_stays_narrow():
    g = Graph()
    rows = g.Gather(g.floats(9, 4).astype(f16), g.input(np.array([8, 0])))
    results, literal, steps = run(g, g.Neg(rows))
    helpers.assert_same(results, literal, rtol=0, atol=0)
    assert steps == "gather cast neg cast"


@pytest.mark.parametrize(
    "rounded",
    [
        lambda g, y: g.Floor(y),
        lambda g, y: g.Floor(g.Add(g.Mul(y, f16(2)), f16(-1))),
        lambda g, y: g.Cast(g.Cast(y, to=TensorProto.FLOAT), to=TensorProto.FLOAT16),
        lambda g, y: g.TopK(y, [1], outputs=2)[0],
        lambda g, y: g.GatherElements(g.Reshape(g.Abs(y), [1, -1]), np.int64([[0]])),
        lambda g, y: g.Slice(g.Concat(y, g.input(f16([1])), axis=0), [0], [1]),
    ],
)
def test_all_readers_see_the_same_rounding(rounded):
    """10 * 0.1 is 1 in float16, and less before it is rounded."""
    g = Graph()
    y = g.Mul(g.input(f16([10])), f16(0.1))
    results, _, _ = run(g, g.Sqrt(g.Sub(y, rounded(g, y))))
    assert results[0].ravel().tolist() == [0]


def test_a_jump_sees_every_rounding_before_it():
    g = Graph()
    y = g.Sub(g.Add(g.input(f16([0.75])), f16(2047)), f16(2047))
    results, _, _ = run(g, g.Cast(y, to=TensorProto.INT32))
    assert results[0].tolist() == [1]
