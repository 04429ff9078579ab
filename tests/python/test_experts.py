"""MoE, QMoE and MoEGroupRouter."""

import dialects
import helpers
import ml_dtypes
import numpy as np
import onnx
import pytest
from single import Fixed, build, floats, rng, run

import lonnx

f16, f32 = np.float16, np.float32
EXPERTS, HIDDEN, INNER = 4, 96, 32
SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1}
CLAMPED = SWIGLU | {"activation_alpha": 1.702, "activation_beta": 1.0, "swiglu_limit": 0.8}


def check(op, *operands, tolerance=1e-5, expected=None, **options):
    """Compares with onnxruntime: with fixed sizes, with a free one, and as an export."""
    model, feeds = build(f"ms.{op}", *operands, **options)
    expected = expected or helpers.run_onnxruntime(model, feeds)
    free = build(f"ms.{op}", *operands, free=1, **options)[0]
    for result in (
        helpers.run_lonnx(model, feeds, reference=True),
        helpers.run_lonnx(free, feeds, threads=2),
        helpers.run_onnxruntime(dialects.exported(model), feeds),
    ):
        helpers.assert_same(result, expected, rtol=tolerance, atol=tolerance)
    return helpers.kernels(free)


def tokens(*shape, dtype=f32):
    return floats(*shape, HIDDEN, dtype=dtype), floats(int(np.prod(shape)), EXPERTS, dtype=dtype)


def layer(columns, depth):
    return Fixed(floats(EXPERTS, columns, depth) / depth**0.5), Fixed(floats(EXPERTS, columns))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"activation_type": "gelu", "k": 2},
        {"activation_type": "silu", "k": 3, "normalize_routing_weights": 1},
        {"activation_type": "identity", "k": 4},
        SWIGLU | {"k": 2},
        CLAMPED | {"k": 2, "normalize_routing_weights": 1},
    ],
)
@pytest.mark.parametrize("shape", [(1,), (2, 5)])
def test_moe(shape, options):
    up = layer(INNER * (1 + ("swiglu_fusion" in options)), HIDDEN)
    kernels = check("MoE", *tokens(*shape), *up, *layer(HIDDEN, INNER), **options)
    assert kernels.count("grouped_matmul.packed") == 2


def test_moe_with_weights_as_inputs_or_in_the_older_shapes():
    up, down = (w.array for w, _ in (layer(INNER, HIDDEN), layer(HIDDEN, INNER)))
    check("MoE", *tokens(5), up, None, down, k=2)
    up, down = (Fixed(w.reshape(EXPERTS, w.shape[2], -1)) for w in (up, down))
    check("MoE", *tokens(5), up, None, down, k=2)


def test_last_of_equal_scores_wins():
    x, scores = tokens(9)
    check("MoE", x, scores.round(), *layer(INNER, HIDDEN), *layer(HIDDEN, INNER), k=2)


def test_experts_that_are_not_chosen_take_no_part():
    (x, scores), up, down = tokens(5), layer(INNER, HIDDEN), layer(HIDDEN, INNER)
    scores[:, 1], down[0].array[1] = -9, np.nan
    check("MoE", x, scores, *up, *down, k=2)


def test_no_tokens():
    x, scores = tokens(2, 0)
    got = run("ms.MoE", x, scores, *layer(INNER, HIDDEN), *layer(HIDDEN, INNER), k=2, free=2)
    helpers.assert_same(got, [x])


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def gelu(x):
    return x * sigmoid(2 * (2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))


@pytest.mark.parametrize(
    ("options", "formula"),
    [
        ({"activation_type": "silu"}, lambda g, h: g * sigmoid(g) * h),
        ({"activation_type": "relu2"}, lambda g, h: np.maximum(g, 0) ** 2 * h),
        ({"activation_type": "swiglu"}, lambda g, h: g * sigmoid(g) * h),
        ({"activation_type": "geglu", "swiglu_fusion": 2}, lambda g, h: gelu(g) * h),
        (
            CLAMPED | {"swiglu_fusion": 2, "swiglu_limit_after_activation": 1},
            lambda g, h: np.minimum(g * sigmoid(1.702 * g), 0.8) * (h.clip(-0.8, 0.8) + 1),
        ),
    ],
)
def test_gates_that_onnxruntime_has_only_on_cuda(options, formula):
    (x, scores), (down, _) = tokens(5), layer(HIDDEN, INNER)
    gate, linear = (layer(INNER, HIDDEN)[0].array for _ in range(2))
    chosen = scores.argmax(1)
    hidden = formula(*(np.einsum("th,tih->ti", x, w[chosen]) for w in (gate, linear)))
    expected = np.einsum("ti,thi->th", hidden, down.array[chosen]).astype(f32)
    weights = Fixed(gate), None, down, None, Fixed(linear)
    if "swiglu_fusion" in options:
        weights = Fixed(np.concatenate([gate, linear], 1)), None, down
    check("MoE", x, scores, *weights, expected=[expected], normalize_routing_weights=1, **options)


def packed(codes, bits):
    fields = (codes[..., None] >> np.arange(bits) & 1).reshape(*codes.shape[:-1], -1)
    return Fixed(np.packbits(fields.astype(np.uint8), -1, bitorder="little"))


def quantized(bits, block, has_zeros=False, dtype=f32):
    """The inputs of QMoE from the first weights to the zero points."""
    inputs, zeros = [], []
    for columns, depth in (2 * INNER, HIDDEN), (HIDDEN, INNER):
        shape = (EXPERTS, columns, depth // block) if block else (EXPERTS, columns)
        scales = (rng.random(shape) * 3 / 2**bits / depth**0.5).astype(dtype)
        codes = packed(rng.integers(0, 2**bits, (EXPERTS, columns, depth)), bits)
        inputs += codes, Fixed(scales), Fixed(floats(EXPERTS, columns, dtype=dtype))
        zeros.append(packed(rng.integers(0, 2**bits, shape), bits) if has_zeros else None)
    return *inputs, None, None, None, *zeros


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize(("bits", "block"), [(2, 0), (2, 16), (4, 0), (4, 32), (8, 0), (8, 32)])
def test_qmoe(bits, block, has_zeros):
    options = (
        CLAMPED | {"k": 2, "expert_weight_bits": bits} | ({"block_size": block} if block else {})
    )
    tolerance = 0.1 if bits == 8 and block else 2e-5  # There onnxruntime rounds the inputs.
    operands = *tokens(7), *quantized(bits, block, has_zeros)
    assert (
        check("QMoE", *operands, tolerance=tolerance, **options).count("grouped_matmul.packed") == 2
    )


@pytest.mark.parametrize("dtype", [f16, ml_dtypes.bfloat16])
def test_qmoe_in_narrow_floats(dtype):
    operands = [*tokens(7, dtype=dtype), *quantized(4, 32, dtype=dtype)]
    wide = [
        x.astype(f32)
        if isinstance(x, np.ndarray)
        else x and Fixed(x.array.astype(f32 if x.array.dtype == dtype else np.uint8))
        for x in operands
    ]
    options = SWIGLU | {"k": 2, "block_size": 32}
    (expected,) = helpers.run_onnxruntime(*build("ms.QMoE", *wide, **options))
    helpers.assert_same(run("ms.QMoE", *operands, **options), [expected.astype(dtype)], rtol=1e-2)


def test_accuracy_level_4_rounds_the_inputs_to_int8():
    operands, options = (*tokens(7), *quantized(4, 32)), SWIGLU | {"k": 2, "block_size": 32}
    check("QMoE", *operands, accuracy_level=4, tolerance=0.03, **options)
    exact, rounded = (run("ms.QMoE", *operands, accuracy_level=n, **options)[0] for n in (0, 4))
    assert np.abs(exact - rounded).max() > 1e-4


@pytest.mark.parametrize("normalizes", [0, 1])
def test_router_weights(normalizes):
    weights = rng.random((9, EXPERTS), f32)
    weights[0], weights[1, 1:] = 0, -0.1
    options = SWIGLU | {"k": 2, "normalize_routing_weights": normalizes}
    check("QMoE", *tokens(9), *quantized(4, 0), None, weights, **options)


@pytest.mark.parametrize("normalizes", [0, 1])
def test_qmoe_of_3_bits(normalizes):
    options = SWIGLU | {"k": 2, "normalize_routing_weights": normalizes, "expert_weight_bits": 3}
    operands = *tokens(7, dtype=f16), *quantized(3, 32, dtype=f16)
    check("QMoE", *operands, block_size=32, weights_prepacked=0, tolerance=5e-3, **options)


@pytest.mark.parametrize(
    ("kind", "block", "dtype"),
    [("fp4", 32, ml_dtypes.float8_e8m0fnu), ("nvfp4", 16, ml_dtypes.float8_e4m3fn)],
)
def test_qmoe_of_fp4(kind, block, dtype):
    weights = list(quantized(4, block))
    for i in 1, 4:
        weights[i] = Fixed((weights[i].array * 64 + 0.1).astype(dtype))
    factors = (Fixed(rng.random(EXPERTS, f32) / 30) for _ in range(2))
    options = SWIGLU | {"k": 2, "quant_type": kind, "weights_prepacked": 1, "tolerance": 0.02}
    kernels = check("QMoE", *tokens(7), *weights, None, None, *factors, **options)
    assert kernels.count("grouped_matmul.packed") == 2


def test_compiled_file_keeps_its_plan(tmp_path):
    model, feeds = build("ms.QMoE", *tokens(7), *quantized(4, 32, True), block_size=32, **SWIGLU)
    onnx.save(model, tmp_path / "model.onnx")
    lonnx.compile(tmp_path / "model.onnx", tmp_path / "model.lnx")
    session = lonnx.InferenceSession(tmp_path / "model.lnx")
    assert session.get_recompiled() is None
    helpers.assert_same(session.run(None, feeds), helpers.run_lonnx(model, feeds), 0, 0)


@pytest.mark.parametrize(
    ("cause", "options"),
    [
        ("use_sparse_mixer", {"use_sparse_mixer": 1}),
        ("laid out for a GPU", {"weights_prepacked": 1}),
        ("5 bits", {"expert_weight_bits": 5}),
        ("in blocks of 16", {"block_size": 16}),
        ("swiglu_fusion", {"swiglu_fusion": 0}),
        ("5", {"k": 5}),
    ],
)
def test_refusals(cause, options):
    with pytest.raises(lonnx.Error, match=cause):
        run("ms.QMoE", *tokens(2), *quantized(4, 32), **SWIGLU | {"block_size": 32} | options)


@pytest.mark.parametrize("dtype", [f32, f16])
@pytest.mark.parametrize(
    "options",
    [
        {"top_k": 3},
        {"top_k": 3, "n_group": 4, "topk_group": 2, "router_sentinel": -50.0},
        {"top_k": 4, "n_group": 4, "group_topk": 9},
    ],
)
def test_group_router(options, dtype):
    logits, bias = floats(2, 3, 12, dtype=dtype), Fixed(floats(12) / 4)
    check("MoEGroupRouter", logits, bias, tolerance=1e-5 if dtype == f32 else 1e-3, **options)


def test_group_router_gives_all_scores():
    options = {"top_k": 2, "outputs": ["", "scores", "weights"]}
    check("MoEGroupRouter", floats(3, 12), Fixed(floats(12)), **options)
    check("MoEGroupRouter", floats(3, 256) / 16, Fixed(floats(12)), floats(12, 256), **options)
