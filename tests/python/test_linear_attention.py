"""The linear attention of com.microsoft, and the convolutions, gates and rotations around it."""

import dialects
import helpers
import numpy as np
import pytest
from single import Fixed, build, floats, rng, run

import lonnx

f16, f32 = np.float16, np.float32
RULES = ["linear", "gated", "delta", "gated_delta"]


def check(op, *operands, tolerance=1e-5, exports=True, **options):
    """Compares with onnxruntime: with fixed sizes, with two free ones, and as an export."""
    model, feeds = build(f"ms.{op}", *operands, **options)
    expected = helpers.run_onnxruntime(model, feeds)
    free = build(f"ms.{op}", *operands, free=2, **options)[0]
    results = [helpers.run_lonnx(model, feeds, reference=True), helpers.run_lonnx(free, feeds)]
    if exports:
        results.append(helpers.run_onnxruntime(dialects.exported(model), feeds))
    for result in results:
        helpers.assert_same(result, expected, rtol=10 * tolerance, atol=tolerance)


def rates(*shape):
    return rng.random(shape, f32)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(
    ("q", "k", "v", "by_key"),
    [(2, 2, 2, 0), (4, 2, 2, 1), (2, 2, 4, 0), (1, 2, 4, 1), (4, 1, 2, 0)],
)
def test_linear_attention(rule, q, k, v, by_key):
    qkv = floats(2, 5, q * 4), floats(2, 5, k * 4) / 3, floats(2, 5, v * 3)
    past = floats(2, v, 4, 3) if q > 1 else None
    gates = -rates(2, 5, v * 4 if by_key else v), rates(2, 5, 1 if by_key else v)
    options = {"q_num_heads": q, "kv_num_heads": v, "update_rule": rule, "scale": by_key / 4}
    check("LinearAttention", *qkv, past, *gates, outputs=2, **options)


def test_linear_attention_without_tokens_keeps_its_state():
    past, x = floats(1, 2, 4, 4), floats(1, 0, 8)
    options = {"q_num_heads": 2, "kv_num_heads": 2, "update_rule": "linear", "free": 2}
    helpers.assert_same(run("ms.LinearAttention", x, x, x, past, outputs=2, **options), [x, past])


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("layout", ["batch", "uniform", "ragged", "ragged without a state"])
def test_gated_delta_net_layouts(rule, layout):
    tokens = (3, 2) if layout == "batch" else (6,)
    qkv = floats(*tokens, 2, 4), floats(*tokens, 2, 4) / 3, floats(*tokens, 4, 3)
    bounds = np.int32([0, 4, 4, 6]) if "ragged" in layout else None
    decay = -rates(*tokens, 4, *[4][: rule == "gated"]) if "gated" in rule else None
    beta = rates(*tokens, 4) if "delta" in rule else None
    past = None if "without" in layout else floats(3, 4, 3, 4)
    check("GatedDeltaNet", *qkv, bounds, decay, beta, past, outputs=3, update_rule=rule)


@pytest.mark.parametrize("dtype", [f32, f16])
@pytest.mark.parametrize(
    ("gate", "decay", "bias"),
    [("softplus", (), (4,)), ("qwen", (4,), (16,)), ("sigmoid", (4,), (4, 4)), ("kda", (4,), (4,))],
)
def test_gated_delta_net_gates_and_packed_heads(gate, decay, bias, dtype):
    packed = floats(2, 3, 2 * 2 * 4 + 4 * 3, dtype=dtype), None, None, None
    gates = floats(2, 3, 4, *decay, dtype=dtype), floats(2, 3, 4, dtype=dtype)
    rest = floats(2, 4, 3, 4), Fixed(floats(4)), Fixed(floats(*bias))
    options = {"gate_activation": gate, "gate_lower_bound": -2.0, "beta_activation": "sigmoid"}
    options |= {"qk_l2_norm": 1, "scale": 0.7, "tolerance": 1e-5 if dtype == f32 else 1e-3}
    check("GatedDeltaNet", *packed, *gates, *rest, outputs=2, **options)


@pytest.mark.parametrize("channels_last", [0, 1])
@pytest.mark.parametrize(
    ("length", "kernel", "dilation", "activation", "has_past"),
    [(7, 4, 1, "silu", 1), (1, 4, 1, "none", 1), (2, 3, 2, "swish", 0), (3, 1, 1, "none", 0)],
)
def test_causal_conv(length, kernel, dilation, activation, has_past, channels_last):
    def series(size):
        return floats(2, size, 2, 3) if channels_last else floats(2, 6, size)

    rest = (Fixed(floats(6)), series((kernel - 1) * dilation)) if has_past else ()
    options = {"dilation": dilation, "activation": activation, "channels_last": channels_last}
    weights = Fixed(floats(6, 1, kernel))
    check("CausalConvWithState", series(length), weights, *rest, outputs=2, **options)


@pytest.mark.parametrize(
    ("kernel", "dilation", "dtype"), [(4, 1, f32), (3, 2, f32), (2, 1, f16), (1, 1, f32)]
)
def test_varlen_causal_conv(kernel, dilation, dtype):
    x, past = floats(9, 5, dtype=dtype), floats(3, 5, (kernel - 1) * dilation, dtype=dtype)
    w, bias = (Fixed(floats(*shape, dtype=dtype)) for shape in ((5, 1, kernel), (5,)))
    operands = x, w, np.int32([0, 1, 7, 9]), bias if kernel > 2 else None, past
    options = {"dilation": dilation, "activation": "silu", "outputs": 3}
    options["tolerance"] = 1e-5 if dtype == f32 else 1e-3
    check("VarlenCausalConvWithState", *operands, **options)


@pytest.mark.parametrize("bounds", [[1, 4], [0, 3], [0, 5], [0, 3, 2, 4]])
def test_bounds_must_rise_from_0_to_the_tokens(bounds):
    x = floats(4, 1, 2)
    with pytest.raises(lonnx.Error, match=r"offset|length"):
        run("ms.GatedDeltaNet", x, x, x, np.int32(bounds), update_rule="linear")


@pytest.mark.parametrize("dtype", [f32, f16])
@pytest.mark.parametrize("layout", [0, 1])
@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((2, 3, 4, 16), {}),
        ((2, 4, 48), {"num_heads": 3, "interleaved": 1, "scale": 1.5}),
        ((2, 4, 60), {"num_heads": 3, "rotary_embedding_dim": 16, "is_packed_batching": 1}),
    ],
)
def test_multimodal_rotary(shape, options, layout, dtype):
    x, positions = floats(*shape, dtype=dtype), rng.integers(0, 9, (3, 2, 4))
    caches = [Fixed(floats(9, 8, dtype=dtype)) for _ in range(2)]
    options = options | {"mrope_section": [4, 3, 1], "mrope_layout": layout}
    options["tolerance"] = 1e-5 if dtype == f32 else 5e-3
    check("MRotaryEmbedding", x, positions, *caches, **options)


@pytest.mark.parametrize("position", [-1, 9])
def test_multimodal_position_must_be_in_the_caches(position):
    operands = floats(1, 1, 1, 6), np.int64([[[0]], [[position]], [[0]]]), *floats(2, 9, 3)
    with pytest.raises(lonnx.Error, match="index"):
        run("ms.MRotaryEmbedding", *operands, mrope_section=[1, 1, 1])


GROUPED, FLAT, BRANCHES = (2, 3, 4, 5), (2, 3, 20), {"num_branches": 4}


@pytest.mark.parametrize("dtype", [f32, f16])
@pytest.mark.parametrize(
    ("op", "shapes", "options"),
    [
        ("GatedRMSNorm", [FLAT, (5,), FLAT], {}),
        ("GatedRMSNorm", [FLAT, (20,), FLAT], {"activation": "sigmoid", "epsilon": 0.1}),
        ("GatedAdd", [FLAT, FLAT, (2, 3, 1)], {}),
        ("ScaledSiLU", [FLAT], {"alpha": 0.3}),
        ("ScaledSiLU", [FLAT, ()], {"alpha": 0.3}),
        ("EngramGate", [GROUPED, GROUPED, (2, 3, 5), *[(4, 5)] * 3], {"outputs": 2}),
        ("BranchwiseRMSNorm", [GROUPED], {"epsilon": 0.1}),
        ("BranchwiseRMSNorm", [GROUPED, (5,)], {}),
        ("BranchwiseRMSNorm", [FLAT, (20,)], BRANCHES),
        ("HyperConnectionPreMix", [GROUPED, (2, 3, 4)], {"reduction_scale": 0.25}),
        ("HyperConnectionPreMix", [GROUPED, (2, 3, 4, 1)], {}),
        ("HyperConnectionPreMix", [FLAT, FLAT], BRANCHES),
        ("HyperConnectionPostMix", [GROUPED, (2, 3, 5), GROUPED], {}),
        ("HyperConnectionPostMix", [FLAT, (2, 3, 5), (2, 3, 4), (2, 3, 4, 4)], BRANCHES),
    ],
)
def test_gates(op, shapes, options, dtype):
    operands = (floats(*shape, dtype=dtype) for shape in shapes)
    check(op, *operands, tolerance=1e-5 if dtype == f32 else 2e-3, **options)


@pytest.mark.parametrize("dtype", [f32, f16])
@pytest.mark.parametrize("outputs", [1, 2])
def test_linear_attention_gate(outputs, dtype):
    a, b = 30 * floats(2, 2, 3, 4, dtype=dtype)
    operands = a, Fixed(floats(4)), Fixed(-rates(4)), b if outputs == 2 else None
    check(
        "LinearAttentionGate", *operands, outputs=outputs, tolerance=1e-5 if dtype == f32 else 1e-3
    )


@pytest.mark.parametrize("op", ["BeamSearch", "GreedySearch", "Sampling", "WhisperBeamSearch"])
def test_searches_are_refused_with_the_remedy(op):
    with pytest.raises(lonnx.Error, match="without the search"):
        run(f"ms.{op}", np.int32([[1]]))
