"""Attention and rotary embeddings, standard and of com.microsoft."""

import helpers
import numpy as np
import pytest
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


MASKS = [
    None,
    np.int32([5, 3]),
    np.int32([5, 4, 0, 1]),
    np.int32([[1, 1, 1, 1, 1], [0, 1, 1, 1, 0]]),
    np.int32(np.arange(30).reshape(2, 3, 5) % 4 > 0),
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


@pytest.mark.parametrize("mask", [None, MASKS[1], MASKS[3]])
def test_multi_head_attention(mask):
    q, bias = floats(2, 3, WIDTH), Fixed(floats(3 * WIDTH))
    past = floats(2, HEADS, 2, DEPTH), floats(2, HEADS, 2, DEPTH)
    inputs = q, floats(2, 3, WIDTH), floats(2, 3, WIDTH), bias, mask, floats(1, HEADS, 3, 5), *past
    check("ms.MultiHeadAttention", *inputs, outputs=3, num_heads=HEADS, unidirectional=1)
    crossed = floats(2, HEADS, 5, DEPTH), floats(2, HEADS, 5, DEPTH)
    check("ms.MultiHeadAttention", q, *crossed, bias, mask, num_heads=HEADS)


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
    assert [operators.count(op) for op in ("update", "attention", "pad")] == [2, 1, 0]


def test_group_query_attention_ignores_spare_room():
    inputs = grouped(1, [7], 12)
    expected = run("ms.GroupQueryAttention", *inputs, **GROUPED)
    inputs[3][:, :, 7:] = inputs[4][:, :, 7:] = np.nan
    helpers.assert_same(run("ms.GroupQueryAttention", *inputs, **GROUPED)[:1], expected[:1])


def test_refuses_a_length_beyond_the_cache():
    *inputs, _, total = grouped(1, [7], 6)
    with pytest.raises(lonnx.Error, match="seqlens_k is 7, but must be below 7"):
        run("ms.GroupQueryAttention", *inputs, np.int32([7]), total, **GROUPED)


def test_group_query_attention_in_half_precision():
    inputs = [x.astype(np.float16) if x.dtype.kind == "f" else x for x in grouped(2, [7], 5)]
    rotary = (Fixed(cache.array.astype(np.float16)) for cache in caches())
    check("ms.GroupQueryAttention", *inputs, *rotary, do_rotary=1, atol=5e-3, **GROUPED)
