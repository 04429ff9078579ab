"""Attention and rotary embeddings, standard and of com.microsoft."""

import re

import helpers
import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from single import Fixed, build, check, floats, integers, run

import lonnx

HEADS, KV_HEADS, DEPTH = 4, 2, 16
WIDTH = HEADS * DEPTH


def caches(pairs=DEPTH // 2):
    angles = floats(20, pairs)
    return Fixed(np.cos(angles)), Fixed(np.sin(angles))


def test_causal_queries_end_a_padded_cache():
    inputs = floats(2, 4, 2, 8), floats(2, 2, 7, 8), floats(2, 2, 7, 8), None, None, None
    check("Attention", *inputs, np.int64([5, 3]), is_causal=1, opset=24)


def test_causal_with_a_boolean_mask():
    inputs = floats(2, 3, 16), floats(2, 3, 8), floats(2, 3, 8), np.arange(15).reshape(3, 5) % 4 > 0
    past = floats(2, 2, 2, 4), floats(2, 2, 2, 4)
    options = {"q_num_heads": 4, "kv_num_heads": 2, "is_causal": 1}
    check("Attention", *inputs, *past, outputs=3, opset=23, **options)


@pytest.mark.parametrize("softcap", [0.0, 2.0])
def test_a_query_with_no_keys_gives_zeros(softcap):
    mask = np.array([[False, False], [True, False]])
    check("Attention", *(floats(1, 2, 2, 4) for _ in range(3)), mask, opset=23, softcap=softcap)


@pytest.mark.parametrize("reference", [False, True])
@pytest.mark.parametrize(("heads", "queries"), [(1, 100_000), (100_000, 1)])
def test_a_time_limit_stops_a_step_that_would_take_minutes(heads, queries, reference):
    keys = np.ones((1, 1, 400_000, 1), np.float32)
    q = np.ones((1, heads, queries, 1), np.float32)
    model, feeds = build("Attention", q, keys, keys, opset=23)
    options = lonnx.SessionOptions(time_limit=0.05, reference=reference)
    with pytest.raises(lonnx.Error, match="time limit"):
        lonnx.InferenceSession(model.SerializeToString(), options).run(None, feeds)


def check_with_onnx(op, *operands, **options):
    """Compare both of lonnx's evaluators with onnx's, with fixed sizes and with unknown ones."""
    for free in (0, 9):
        model, feeds = build(op, *operands, free=free, **options)
        with np.errstate(all="ignore"):
            expected = ReferenceEvaluator(model).run(None, feeds)
        for reference in (False, True):
            got = helpers.run_lonnx(model, feeds, reference=reference)
            helpers.assert_same(got, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("queries", [3, 70])
@pytest.mark.parametrize("causal", [0, 1])
def test_only_a_query_with_no_keys_hides_a_nan(queries, causal):
    q, k, v = floats(2, 1, queries, 4), floats(2, 1, queries, 4), floats(2, 1, queries, 4)
    q[0, 0, 1:3] = k[1, 0, -1] = np.nan
    mask = np.ones((queries, queries), bool)
    mask[2] = False
    options = {"outputs": 4, "qk_matmul_output_mode": 3, "is_causal": causal}
    check_with_onnx("Attention", q, k, v, mask, opset=24, **options)


@pytest.mark.parametrize("queries", [1, 6])
def test_the_scale_comes_before_the_product(queries):
    q, k = np.full((1, 1, queries, 4), 2e19, np.float32), np.abs(floats(1, 1, 3, 4)) * 2e19
    check_with_onnx("Attention", q, k, floats(1, 1, 3, 4), scale=0.01, opset=23)


@pytest.mark.parametrize("queries", [1, 6])
@pytest.mark.parametrize("junk", [np.nan, 3e38])
@pytest.mark.parametrize(
    "options",
    [{}, {"is_causal": 1, "softcap": 2.0}, {"outputs": ["y", "", "", "weights"]}],
)
def test_rows_beyond_the_length_take_no_part(queries, junk, options):
    inputs = [floats(3, 4, queries, 8), floats(3, 2, 9, 8), floats(3, 2, 9, 8), None, None, None]
    lengths = np.int64([7, 0, 3])
    options = {"opset": 24, "qk_matmul_output_mode": 3, **options}
    expected = run("Attention", *inputs, lengths, **options)
    for cache in inputs[1:3]:
        for entry, length in zip(cache, lengths, strict=True):
            entry[:, length:] = junk
    for reference in (False, True):
        got = helpers.run_lonnx(
            *build("Attention", *inputs, lengths, **options), reference=reference
        )
        helpers.assert_same(got, expected)


@pytest.mark.parametrize(("left", "right"), [(2, -1), (-1, 1), (0, 0), (1, 2**62)])
@pytest.mark.parametrize("causal", [0, 1])
def test_windows(left, right, causal):
    qkv = floats(2, 4, 5, 8), floats(2, 2, 6, 8), floats(2, 2, 6, 8)
    past = floats(2, 2, 4, 8), floats(2, 2, 4, 8)
    options = {"left_window_size": left, "right_window_size": right, "is_causal": causal}
    for cache in ((), (floats(5, 10), *past), (None, None, None, np.int64([6, 3]))):
        check_with_onnx(
            "Attention", *qkv, *cache, outputs=4, qk_matmul_output_mode=2, opset=25, **options
        )


@pytest.mark.parametrize("tokens", [0, 3])
def test_linear_attention_with_more_value_heads(tokens):
    qkv = floats(2, tokens, 8), floats(2, tokens, 8), floats(2, tokens, 18)
    rest = floats(2, 6, 4, 3), -np.abs(floats(2, tokens, 24)), floats(2, tokens, 6) / 4
    options = {"q_num_heads": 2, "kv_num_heads": 2, "v_num_heads": 6}
    check_with_onnx("LinearAttention", *qkv, *rest, outputs=3, opset=29, **options)


@pytest.mark.parametrize("tokens", [0, 5])
def test_dilated_causal_convolution(tokens):
    inputs = floats(2, 3, tokens), Fixed(floats(3, 1, 3)), Fixed(floats(3)), floats(2, 3, 4)
    check_with_onnx("CausalConvWithState", *inputs, outputs=2, dilation=2, opset=29)


MASKS = [
    None,
    np.int32([5, 3]),
    np.int32([5, 4, 0, 1]),
    np.int32([[1, 1, 1, 1, 1], [0, 1, 1, 1, 0]]),
    np.int32(np.arange(30).reshape(2, 3, 5) % 4 > 0),
    np.int32([5, 3, 0, 3, 6, 0, 5, 10]),
]


@pytest.mark.parametrize("unidirectional", [0, 1])
@pytest.mark.parametrize("mask", MASKS)
def test_attention_with_past(mask, unidirectional):
    inputs = floats(2, 3, 8), Fixed(floats(8, 3 * WIDTH) / 3), Fixed(floats(3 * WIDTH))
    options = {"num_heads": HEADS, "unidirectional": unidirectional}
    check("ms.Attention", *inputs, mask, floats(2, 2, HEADS, 2, DEPTH), outputs=2, **options)


def test_attention_with_bias_and_sizes():
    inputs = floats(2, 3, 8), Fixed(floats(8, 28)), Fixed(floats(28)), None, None
    options = {"num_heads": 2, "qkv_hidden_sizes": [8, 8, 12], "scale": 0.1}
    check("ms.Attention", *inputs, floats(1, 2, 3, 3), **options)


def test_qattention():
    inputs = integers(np.uint8, 2, 5, 8), Fixed(integers(np.uint8, 8, 24)), Fixed(floats(24))
    scales = np.float32(0.01), Fixed(np.abs(floats(24)) / 200)
    zeros = np.uint8(120), Fixed(integers(np.uint8, 24))
    check("ms.QAttention", *inputs, *scales, MASKS[3], *zeros, num_heads=2)


@pytest.mark.parametrize("mask", [None, MASKS[1], *MASKS[3:]])
def test_multi_head_attention(mask):
    q, bias = floats(2, 3, WIDTH), Fixed(floats(3 * WIDTH))
    past = floats(2, HEADS, 2, DEPTH), floats(2, HEADS, 2, DEPTH)
    inputs = q, floats(2, 3, WIDTH), floats(2, 3, WIDTH), bias, mask, floats(1, HEADS, 3, 5), *past
    check("ms.MultiHeadAttention", *inputs, outputs=3, num_heads=HEADS, unidirectional=1)
    crossed = floats(2, HEADS, 5, DEPTH), floats(2, HEADS, 5, DEPTH)
    check("ms.MultiHeadAttention", q, *crossed, bias, mask, num_heads=HEADS)


def check_export(tmp_path, op, *operands, **options):
    """onnxruntime and lonnx compute from the export what lonnx does from the model."""
    model, feeds = build(op, *operands, free=1, **options)
    onnx.save(model, tmp_path / "model.onnx")
    done = helpers.command("export", tmp_path / "model.onnx", "-o", tmp_path / "out.onnx")
    assert done.returncode == 0, done.stderr
    exported = onnx.load(tmp_path / "out.onnx")
    assert not any(node.domain for node in exported.graph.node)
    for engine in (helpers.run_onnxruntime, helpers.run_lonnx):
        helpers.assert_same(engine(exported, feeds), helpers.run_lonnx(model, feeds), atol=1e-5)


@pytest.mark.parametrize(("queries", "keys"), [(1, 5), (3, 5), (4, 2)])
def test_the_newest_query_sees_every_key(queries, keys, tmp_path):
    qkv = floats(2, queries, WIDTH), floats(2, keys, WIDTH), floats(2, keys, WIDTH)
    check("ms.MultiHeadAttention", *qkv, num_heads=HEADS, unidirectional=1)
    check_export(tmp_path, "ms.MultiHeadAttention", *qkv, num_heads=HEADS, unidirectional=1)


@pytest.mark.parametrize("mask", [None, MASKS[1], MASKS[3]])
@pytest.mark.parametrize("tokens", [1, 3])
def test_multi_head_attention_in_a_cache_of_fixed_room(mask, tokens, tmp_path):
    past = floats(2, 2, HEADS, 8, DEPTH)
    past[..., 5 - tokens :, :] = np.nan
    qkv = (floats(2, tokens, WIDTH) for _ in range(3))
    inputs = *qkv, None, mask, floats(2, 1, tokens, 5), *past, np.int32([5 - tokens])
    options = {"outputs": 3, "num_heads": HEADS, "unidirectional": 1}
    check("ms.MultiHeadAttention", *inputs, **options)
    check_export(tmp_path, "ms.MultiHeadAttention", *inputs, **options)


def test_multi_head_attention_follows_beams(tmp_path):
    past, beams = floats(2, 4, HEADS, 6, DEPTH), np.int32(integers(np.uint8, 2, 2, 6) % 2)
    inputs = *floats(3, 4, 1, WIDTH), None, None, None, *past, np.int32([3]), beams
    check("ms.MultiHeadAttention", *inputs, outputs=3, num_heads=HEADS)
    check_export(tmp_path, "ms.MultiHeadAttention", *inputs, outputs=3, num_heads=HEADS)


def test_multi_head_attention_packed():
    packed = floats(2, 3, HEADS, 3, DEPTH)
    apart = [packed[:, :, :, i].reshape(2, 3, WIDTH) for i in range(3)]
    expected = run("ms.MultiHeadAttention", *apart, num_heads=HEADS)
    for inputs in ([packed], [apart[0], packed[:, :, :, 1:]]):
        helpers.assert_same(run("ms.MultiHeadAttention", *inputs, num_heads=HEADS), expected)


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("positions", [np.int64([4]), np.int64([[3, 0, 19], [1, 2, 3]])])
def test_rotary_embedding(positions, interleaved):
    for x in (floats(2, 3, WIDTH), floats(2, HEADS, 3, DEPTH)):
        check("ms.RotaryEmbedding", x, positions, *caches(), interleaved=interleaved)
    options = {"num_heads": HEADS, "rotary_embedding_dim": 8, "interleaved": interleaved}
    check("ms.RotaryEmbedding", floats(2, 3, WIDTH), positions, *caches(4), **options)


def test_rotary_embedding_of_no_tokens():
    (y,) = run("ms.RotaryEmbedding", floats(2, 0, WIDTH), np.zeros((2, 0), np.int64), *caches())
    assert y.shape == (2, 0, WIDTH)


def test_refuses_a_position_out_of_range():
    with pytest.raises(lonnx.Error, match="position 20"):
        run("ms.RotaryEmbedding", floats(1, 2, WIDTH), np.int64([19]), *caches())


def grouped(tokens, lengths, room, *, packed=False):
    """Inputs for sequences that have those lengths with the new tokens."""
    batch = len(lengths)
    qkv = [floats(batch, tokens, heads * DEPTH) for heads in (HEADS, KV_HEADS, KV_HEADS)]
    used = np.arange(room)[:, None] < np.reshape(lengths, (-1, 1, 1, 1)) - tokens
    past = [floats(batch, KV_HEADS, room, DEPTH) * used for _ in range(2)]
    qkv = [np.concatenate(qkv, 2), None, None] if packed else qkv
    return [*qkv, *past, np.int32(lengths) - 1, np.int32(max(lengths))]


GROUPED = {"outputs": 3, "num_heads": HEADS, "kv_num_heads": KV_HEADS}


@pytest.mark.parametrize(
    ("tokens", "lengths", "room"),
    [(5, [5, 5], 0), (1, [7], 6), (3, [7], 4), (1, [4, 7], 6), (1, [4, 7], 12), (5, [5], 12)],
)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"do_rotary": 1, "local_window_size": 3},
        {"do_rotary": 1, "rotary_interleaved": 1, "softcap": 2.0, "scale": 0.3},
        {"smooth_softmax": 1},
    ],
)
def test_group_query_attention(tokens, lengths, room, options):
    inputs = grouped(tokens, lengths, room, packed="local_window_size" in options)
    rotary = caches() if "do_rotary" in options else ()
    check("ms.GroupQueryAttention", *inputs, *rotary, **GROUPED, **options)


def test_group_query_attention_extras():
    extras = np.int64([[9], [2]]), floats(2, 1, 1, 7), Fixed(floats(HEADS))
    inputs = *grouped(1, [7, 7], 6), *caches(), *extras
    check("ms.GroupQueryAttention", *inputs, do_rotary=1, **GROUPED)


def test_group_query_attention_copies_each_cache_once():
    model, _ = build("ms.GroupQueryAttention", *grouped(1, [7], 6), free=2, **GROUPED)
    operators = [kernel.split(".")[0] for kernel in helpers.kernels(model)]
    counts = [operators.count(op) for op in ("cache_update", "attention", "pad", "transpose")]
    assert counts == [2, 1, 0, 0]


def test_a_float16_cache_is_read_as_it_is(tmp_path):
    inputs = [x.astype(np.float16) if x.dtype.kind == "f" else x for x in grouped(3, [9], 6)]
    model, _ = build("ms.GroupQueryAttention", *inputs, free=1, **GROUPED)
    onnx.save(model, tmp_path / "model.onnx")
    widened = re.findall(r"float32\[(.*)\] = cast", lonnx.ir(tmp_path / "model.onnx", "optimized"))
    assert widened
    assert not any(shape.split(",")[1:2] == [str(KV_HEADS)] for shape in widened)


def check_results(tmp_path, results, *inputs, **options):
    """Compare some results with onnxruntime's, for a node whose others are partly unspecified."""
    model, feeds = build("ms.GroupQueryAttention", *inputs, free=1, **(GROUPED | options))
    expected = results(*helpers.run_onnxruntime(model, feeds))
    for reference in (False, True):
        got = results(*helpers.run_lonnx(model, feeds, reference=reference))
        helpers.assert_same(got, expected, rtol=1e-4, atol=1e-5)
    check_export(tmp_path, "ms.GroupQueryAttention", *inputs, **(GROUPED | options))


@pytest.mark.parametrize(
    ("bits", "kind"), [(8, "PER_TENSOR"), (8, "PER_CHANNEL"), (4, "PER_CHANNEL")]
)
def test_quantized_caches(bits, kind, tmp_path):
    inputs = grouped(2, [7], 5)
    dtype = np.int8 if bits == 8 else np.uint8
    inputs[3:5] = (integers(dtype, 1, KV_HEADS, 5, DEPTH * bits // 8) for _ in range(2))
    shape = (1,) if kind == "PER_TENSOR" else (1, KV_HEADS, 1, DEPTH)
    scales = [Fixed((np.abs(floats(*shape)) + 1) / 2**bits * 2) for _ in range(2)]
    options = {"k_quant_type": kind, "v_quant_type": kind, "kv_cache_bit_width": bits}
    check_results(tmp_path, lambda *all: all, *inputs, *[None] * 5, *scales, **options)


@pytest.mark.parametrize(
    ("tokens", "lengths", "kept"),
    [(3, [3], [3]), (1, [6, 11], [3, 5]), (4, [9], [3]), (13, [13], [4])],
)
def test_a_sliding_cache(tokens, lengths, kept, tmp_path):
    def results(y, *presents):
        return [y, *(x[entry, :, :count] for x in presents for entry, count in enumerate(kept))]

    inputs = grouped(tokens, lengths, 5)
    extras = *caches(), None, floats(1, 1, tokens, max(lengths))
    options = {"sliding_window_cache": 1, "local_window_size": 3, "do_rotary": 1}
    check_results(tmp_path, results, *inputs, *extras, **options)


def test_padded_chunks_of_queries(tmp_path):
    def results(y, *presents):
        return [y[0], y[1, :1], *(x[i, :, :n] for x in presents for i, n in enumerate((5, 9, 4)))]

    inputs = *grouped(3, [5, 9, 4], 12), *caches(), *[None] * 7, np.int32([3, 1, 0])
    check_results(tmp_path, results, *inputs, do_rotary=1)


@pytest.mark.parametrize("stage", [1, 2])
@pytest.mark.parametrize(
    "options", [{"local_window_size": 3, "softcap": 2.0}, {"smooth_softmax": 1}]
)
def test_group_query_attention_outputs_its_scores(stage, options, tmp_path):
    inputs = *grouped(3, [7], 9), None, None, None, floats(1, 1, 3, 7)
    check_results(tmp_path, lambda *all: all, *inputs, outputs=4, qk_output=stage, **options)


def test_a_layer_that_shares_a_cache_has_no_keys():
    q, _, _, *rest = grouped(3, [7], 7)
    rest[:2] = floats(2, 1, KV_HEADS, 7, DEPTH)
    empty = floats(1, 0, KV_HEADS * DEPTH)
    check("ms.GroupQueryAttention", q, empty, empty, *rest, *caches(), do_rotary=1, **GROUPED)


def test_group_query_attention_normalizes_heads():
    """onnxruntime's CPU refuses the weights, so they are applied beforehand for comparison."""

    def normalize(x, weight, epsilon):
        heads = x.reshape(1, 2, -1, DEPTH)
        rms = np.sqrt(np.mean(heads**2, -1, keepdims=True) + epsilon)
        return (heads / rms * weight).reshape(x.shape)

    (q, k, *rest), weights = grouped(2, [7], 5), floats(2, DEPTH)
    options = {"do_rotary": 1, "qk_norm_epsilon": 0.5, "k_norm_epsilon": 0.25, **GROUPED}
    rest += caches()
    got = run("ms.GroupQueryAttention", q, k, *rest, *[None] * 5, *weights, **options)
    q, k = normalize(q, weights[0], 0.5), normalize(k, weights[1], 0.25)
    helpers.assert_same(got, run("ms.GroupQueryAttention", q, k, *rest, **options), atol=1e-5)


@pytest.mark.parametrize("options", [{}, {"softcap": 2.0}, {"smooth_softmax": 1}])
def test_group_query_attention_ignores_unused_rows(options, tmp_path):
    inputs = [*grouped(1, [7, 3], 12), None, None, None, floats(2, 1, 1, 7)]
    expected = run("ms.GroupQueryAttention", *inputs, **GROUPED, **options)
    for cache in inputs[3:5]:
        cache[0, :, 6:] = cache[1, :, 2:] = np.nan
    got = run("ms.GroupQueryAttention", *inputs, **GROUPED, **options)
    helpers.assert_same(got[:1], expected[:1])
    check_export(tmp_path, "ms.GroupQueryAttention", *inputs, **GROUPED, **options)


def test_group_query_attention_hides_keys_outside_the_window():
    inputs = grouped(6, [6], 0)
    inputs[1][0, 2] = np.nan
    (y, _, _) = run("ms.GroupQueryAttention", *inputs, local_window_size=2, **GROUPED)
    assert np.isnan(y[0]).any(1).tolist() == [False, False, True, True, False, False]


@pytest.mark.parametrize("options", [{}, {"local_window_size": 2}, {"causal": 0}])
def test_group_query_attention_on_a_padded_first_prompt(options, tmp_path):
    positions = np.int64([[2, 0, 0, 1, 7], [9, 9, 9, 9, 9]])
    inputs = *grouped(5, [5, 2], 0), *caches(), positions
    check("ms.GroupQueryAttention", *inputs, do_rotary=1, **GROUPED, **options)
    check_export(tmp_path, "ms.GroupQueryAttention", *inputs, do_rotary=1, **GROUPED, **options)


def test_refuses_a_length_beyond_the_cache():
    *inputs, _, total = grouped(1, [7], 6)
    with pytest.raises(lonnx.Error, match="seqlens_k is 7, but must be below 7"):
        run("ms.GroupQueryAttention", *inputs, np.int32([7]), total, **GROUPED)


def test_group_query_attention_in_half_precision():
    inputs = [x.astype(np.float16) if x.dtype.kind == "f" else x for x in grouped(2, [7], 5)]
    rotary = (Fixed(cache.array.astype(np.float16)) for cache in caches())
    check("ms.GroupQueryAttention", *inputs, *rotary, do_rotary=1, atol=5e-3, **GROUPED)
