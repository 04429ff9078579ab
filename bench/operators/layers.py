"""Cases of products, normalizations, attention and recurrence."""

from typing import Any

from bench.operators.expressions import (
    Cases,
    Result,
    Value,
    fixed,
    free,
    given,
    indices,
    ms,
    op,
    uniform,
    w,
    x,
)
from bench.operators.tensors import FEATURES, TOKENS

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def recurrent(
    kind: str, steps: int, batch: int, width: int, hidden: int, *, ways: int = 1, **attributes: Any
) -> Result:
    rows = GATES[kind] * hidden
    weights = w(ways, rows, width), w(ways, rows, hidden), w(ways, 2 * rows)
    direction = "bidirectional" if ways == 2 else "forward"
    return op.apply(
        kind,
        x(steps, batch, width),
        *weights,
        hidden_size=hidden,
        direction=direction,
        **attributes,
    )


def spelled_layer_norm(tensor: Value, width: int) -> Result:
    centered = tensor - op.ReduceMean(tensor, [-1])
    variance = op.ReduceMean(op.Pow(centered, 2.0), [-1])
    return centered / op.Sqrt(variance + 1e-5) * w(width) + w(width)


def batch_norm(tensor: Value, channels: int) -> Result:
    variance = fixed(uniform(1, 2, channels))
    return op.BatchNormalization(tensor, w(channels), w(channels), w(channels), variance)


def exported_group_norm(*shape: int) -> Result:
    groups = op.InstanceNormalization(op.Reshape(x(*shape), [0, 32, -1]), [1.0] * 32, [0.0] * 32)
    return op.Reshape(groups, shape) * w(shape[1], 1, 1) + w(shape[1], 1, 1)


def spelled_attention(batch: int, heads: int, queries: int, keys: int, size: int) -> Result:
    k = op.Transpose(x(batch, heads, keys, size), perm=[0, 1, 3, 2])
    scores = x(batch, heads, queries, size) @ k * size**-0.5 + x(1, 1, queries, keys)
    return op.Softmax(scores) @ x(batch, heads, keys, size)


PRODUCTS = {
    "linear": TOKENS @ w(768, 768) + w(768),
    "classifier": op.Gemm(x(1, 2048), w(1000, 2048), w(1000), transB=1),
    "few_rows": x(4, 768) @ w(768, 3072),
    "one_column": x(4096, 256) @ w(256, 1),
    "two_inputs": x(256, 512) @ x(512, 256),
    "weights_first": w(256, 256) @ x(8, 256, 196),
    "similarity": op.Gemm(x(1, 384), x(4096, 384), transB=1),
    "few_rows_two_inputs": x(8, 1024) @ x(1024, 1024),
    "matrix_vector": x(1024, 1024) @ x(1024, 1),
    "neighbours": op.Gemm(x(1024, 3), x(1024, 3), transB=1),
    "many_3x3": x(4096, 3, 3) @ x(4096, 3, 3),
    "many_16x16": x(512, 16, 16) @ x(512, 16, 16),
    "points": x(16384, 3) @ x(3, 3),
    "shallow": x(2048, 3) @ w(3, 256),
    "einsum_scores": op.Einsum(x(1, 128, 12, 64), x(1, 128, 12, 64), equation="bqhd,bkhd->bhqk"),
    "einsum_masks": op.Einsum(x(1, 100, 64), FEATURES, equation="bqc,bchw->bqhw"),
    "einsum_positions": op.Einsum(x(48, 14, 14, 64), x(14, 14, 64), equation="bhwc,hkc->bhwk"),
    "einsum_dots": op.Einsum(x(2048, 128), x(2048, 128), equation="nd,nd->n"),
    "einsum_outer": op.Einsum(x(2048), x(64), equation="i,j->ij"),
    "determinants": op.Det(x(4096, 3, 3)),
}

NORMALIZATIONS = {
    "layer": op.LayerNormalization(TOKENS, w(768), w(768)),
    "layer_any_size": op.LayerNormalization(free(TOKENS), w(768), w(768)),
    "layer_narrow": op.LayerNormalization(x(1, 16384, 32), w(32), w(32)),
    "layer_spelled": spelled_layer_norm(TOKENS, 768),
    "layer_skip": ms.SkipLayerNormalization(TOKENS, x(1, 128, 768), w(768), w(768)),
    "rms": op.RMSNormalization(TOKENS, w(768), opset=23),
    "batch": batch_norm(FEATURES, 64),
    "batch_relu": op.Relu(batch_norm(FEATURES, 64)),
    "instance": op.InstanceNormalization(FEATURES, w(64), w(64)),
    "group": op.GroupNormalization(x(1, 320, 32, 32), w(320), w(320), num_groups=32),
    "group_exported": exported_group_norm(1, 320, 32, 32),
    "local_response": op.LRN(FEATURES, size=5),
    "unit_length": op.LpNormalization(TOKENS),
    "unit_length_channels": op.LpNormalization(FEATURES, axis=1),
    "mean_variance": op.MeanVarianceNormalization(FEATURES),
}

ATTENTION = {
    "bert": spelled_attention(1, 12, 128, 128, 64),
    "windows": spelled_attention(64, 3, 49, 49, 32),
    "decoding": spelled_attention(1, 12, 1, 1024, 64),
    "causal": op.Attention(
        x(1, 9, 256, 64), x(1, 3, 256, 64), x(1, 3, 256, 64), is_causal=1, opset=23
    ),
    "multi_head": ms.MultiHeadAttention(
        x(1, 197, 384), x(1, 197, 384), x(1, 197, 384), num_heads=6
    ),
    "rotary": op.RotaryEmbedding(
        x(1, 9, 256, 64), w(512, 32), w(512, 32), indices(512, 1, 256), opset=23
    ),
    "cache_update": op.TensorScatter(x(1, 3, 1024, 64), x(1, 3, 1, 64), given([500]), opset=24),
    "linear": op.LinearAttention(
        x(1, 64, 512),
        x(1, 64, 512),
        x(1, 64, 512),
        q_num_heads=8,
        kv_num_heads=8,
        update_rule="linear",
        opset=27,
        outputs=2,
    ),
}

RECURRENCE = {
    "lstm": recurrent("LSTM", 100, 1, 256, 256),
    "lstm_both_ways": recurrent("LSTM", 26, 1, 512, 256, ways=2),
    "lstm_batch": recurrent("LSTM", 32, 16, 128, 128),
    "lstm_one_step": recurrent("LSTM", 1, 1, 128, 128),
    "lstm_small": recurrent("LSTM", 500, 1, 16, 32),
    "gru": recurrent("GRU", 100, 1, 256, 256, linear_before_reset=1),
    "gru_batch": recurrent("GRU", 32, 16, 64, 64, ways=2),
    "plain": recurrent("RNN", 100, 4, 128, 128),
}

KINDS: dict[str, Cases] = {
    "products": PRODUCTS,
    "normalizations": NORMALIZATIONS,
    "attention": ATTENTION,
    "recurrence": RECURRENCE,
}
