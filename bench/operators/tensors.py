"""Cases that compute on elements, reduce them, move them or search them."""

import numpy as np
from onnx import TensorProto, parser

from bench.operators.expressions import (
    Cases,
    Result,
    Tensor,
    fixed,
    free,
    given,
    indices,
    mask,
    op,
    u8,
    uniform,
    w,
    x,
)

TOKENS = x(1, 128, 768)  # BERT-base.
HIDDEN = x(1, 128, 3072)
SCORES = x(1, 12, 128, 128)
FEATURES = x(1, 64, 56, 56)  # ResNet's first stage.
SEGMENTS = x(1, 21, 128, 128)  # The classes of Pascal VOC.
LOGITS = x(1, 50257)  # GPT-2.
POSITIVE = uniform(0.1, 4, 1, 128, 768)
PHOTO = u8(1, 480, 640, 3)
IDS = indices(30000, 256, 512)
DOUBLES = x(1000, 100).to(np.float64)


def position_buckets(positions: Tensor) -> Result:
    """T5's relative positions."""
    offset = op.Unsqueeze(positions, [0]) - op.Unsqueeze(positions, [1])
    distance = op.Abs(offset)
    scaled = op.Log(op.Cast(op.Max(distance, 1), to=TensorProto.FLOAT) / 8.0) * 2.885
    far = op.Min(op.Cast(scaled, to=TensorProto.INT64) + 8, 15)
    side = op.Cast(op.Greater(offset, 0), to=TensorProto.INT64) * 16
    return side + op.Where(op.Less(distance, 8), distance, far)


def perceptron(rows: Tensor) -> Result:
    hidden = op.Relu(rows @ w(100, 100).to(np.float64) + w(100).to(np.float64))
    return op.Softmax(hidden @ w(100, 10).to(np.float64))


def add_positions(ids: Tensor) -> Result:
    return ids + op.Range(0, op.Gather(op.Shape(ids), 1), 1)


ELEMENTWISE = {
    **{name.lower(): op.apply(name, TOKENS) for name in ("Relu", "LeakyRelu", "Elu", "HardSwish")},
    **{name.lower(): op.apply(name, TOKENS) for name in ("Sigmoid", "Tanh", "Softplus", "Mish")},
    **{name.lower(): op.apply(name, TOKENS) for name in ("Erf", "Exp", "Sin", "Atan", "Round")},
    **{name.lower(): op.apply(name, POSITIVE) for name in ("Log", "Sqrt", "Reciprocal")},
    "gelu": op.Gelu(HIDDEN),
    "gelu_tanh": op.Gelu(HIDDEN, approximate="tanh"),
    "swiglu": HIDDEN * op.Sigmoid(HIDDEN) * x(1, 128, 3072),
    "add": TOKENS + x(1, 128, 768),
    "add_bias": HIDDEN + w(3072),
    "scale_channels": FEATURES * x(1, 64, 1, 1),
    "subtract_colors": x(1, 480, 640, 3) - w(3),
    "pairwise_difference": x(512, 1, 2) - x(1, 512, 2),
    "scale_boxes": x(8400, 4) * x(8400, 1),
    "prelu": op.PRelu(FEATURES, w(64, 1, 1)),
    "clip": op.Clip(FEATURES, 0.0, 6.0),
    "cube": op.Pow(TOKENS, 3.0),
    "power": op.Pow(POSITIVE, 0.3),
    "float_mod": op.Mod(TOKENS, 0.7, fmod=1),
    "masked_fill": op.Where(mask(1, 1, 128, 128), SCORES, -1e4),
    "threshold": op.And(op.Greater(TOKENS, 0.0), op.Less(TOKENS, 1.0)),
    "nan_to_zero": op.Where(op.IsNaN(TOKENS), 0.0, TOKENS),
    # The engines' generators differ, so only the mean can agree.
    "noise": op.ReduceMean(op.RandomNormalLike(TOKENS)).within(0.03),
}

TYPES = {
    "uint8_to_float": op.Cast(PHOTO, to=TensorProto.FLOAT),
    "float_to_uint8": op.Cast(uniform(0, 255, 1, 3, 480, 640), to=TensorProto.UINT8),
    "float64_to_float": op.Cast(DOUBLES, to=TensorProto.FLOAT),
    "float_to_float16": op.Cast(HIDDEN, to=TensorProto.FLOAT16),
    "int64_to_float": op.Cast(IDS, to=TensorProto.FLOAT),
    "bitcast": op.BitCast(op.Neg(TOKENS), to=TensorProto.INT32, opset=26),
    "float_to_bfloat16": op.Cast(op.Cast(TOKENS, to=TensorProto.BFLOAT16), to=TensorProto.FLOAT),
    "float_to_float8": op.Cast(op.Cast(TOKENS, to=TensorProto.FLOAT8E4M3FN), to=TensorProto.FLOAT),
    "float16_compare": op.Greater(TOKENS.to(np.float16), np.float16(0)),
    "float16_argmax": op.ArgMax(LOGITS.to(np.float16), axis=1),
    "float16_quantize": op.QuantizeLinear(TOKENS.to(np.float16), np.float16(1 / 32)),
    "int4_quantize": op.DequantizeLinear(
        op.QuantizeLinear(TOKENS, 0.3, output_dtype=TensorProto.INT4), 0.3
    ),
    "float16_add": TOKENS.to(np.float16) + w(768).to(np.float16),
    "float16_matmul": TOKENS.to(np.float16) @ w(768, 768).to(np.float16),
    "float64_perceptron": perceptron(DOUBLES),
    "float64_scaling": (DOUBLES - w(100).to(np.float64)) / w(100).to(np.float64),
    "float64_exp": op.Exp(DOUBLES),
    "float64_sin": op.Sin(DOUBLES),
    "float64_power": op.Pow(POSITIVE.to(np.float64), np.float64(0.3)),
    "float64_mod": op.Mod(DOUBLES, np.float64(0.7), fmod=1),
    "float64_layer_norm": op.LayerNormalization(DOUBLES, w(100).to(np.float64)),
    "float64_reduce_mean": op.ReduceMean(DOUBLES, [1]),
    "int64_position_buckets": position_buckets(given(np.arange(256))),
    "int64_reduce_sum": op.ReduceSum(IDS, [1]),
    "int64_divide": IDS / 80,
    "int64_mod": op.Mod(IDS, 80),
    "int64_square": op.Pow(IDS, 2),
    "int64_to_a_float": op.Pow(IDS, 0.7),
    "int64_matmul": indices(9, 64, 64) @ indices(9, 64, 64),
    "int64_equal": op.Equal(IDS, 0),
    "uint8_unpack_bits": op.BitwiseAnd(
        op.BitShift(PHOTO, np.uint8(4), direction="RIGHT"), np.uint8(3)
    ),
}

REDUCTIONS = {
    "softmax": op.Softmax(SCORES),
    "softmax_vocabulary": op.Softmax(LOGITS),
    "softmax_channels": op.Softmax(SEGMENTS, axis=1),
    "softmax_pairs": op.Softmax(x(1, 16800, 2)),
    "log_softmax": op.LogSoftmax(x(200, 1024)),
    "mean_last": op.ReduceMean(TOKENS, [-1]),
    "mean_tokens": op.ReduceMean(TOKENS, [1]),
    "mean_pixels": op.ReduceMean(FEATURES, [2, 3]),
    "mean_apart": op.ReduceMean(x(8, 64, 28, 28), [0, 2, 3]),
    "sum_triples": op.ReduceSum(x(256, 256, 3), [2]),
    "max_channels": op.ReduceMax(FEATURES, [1]),
    "max_classes": op.ReduceMax(x(1, 8400, 80), [2]),
    "l2": op.ReduceL2(TOKENS, [-1]),
    "log_sum_exp": op.ReduceLogSumExp(x(200, 1024), [1]),
    "product": op.ReduceProd(uniform(0.5, 1.5, 8400, 16), [1]),
    "argmax_vocabulary": op.ArgMax(LOGITS, axis=1),
    "argmax_channels": op.ArgMax(SEGMENTS, axis=1),
    "argmax_classes": op.ArgMax(x(1, 8400, 80), axis=2),
    "argmax_points": op.ArgMax(x(64, 1000, 3), axis=1),
    "hardmax": op.Hardmax(x(200, 1024)),
    "cumsum_last": op.CumSum(TOKENS, 2),
    "cumsum_outer": op.CumSum(TOKENS, 1),
    "cumsum_short_rows": op.CumSum(x(16384, 4), 1),
    "cumprod": op.CumProd(uniform(0.9, 1.1, 128, 768), 1, opset=26),
    "cumsum_int64": op.CumSum(IDS, 1),
}

MOVEMENT = {
    "transpose_heads": op.Transpose(x(1, 128, 12, 64), perm=[0, 2, 1, 3]),
    "transpose_matrix": op.Transpose(x(1, 84, 8400), perm=[0, 2, 1]),
    "transpose_photo": op.Transpose(PHOTO, perm=[0, 3, 1, 2]),
    "transpose_windows": op.Transpose(x(1, 8, 7, 8, 7, 96), perm=[0, 1, 3, 2, 4, 5]),
    "space_to_depth": op.SpaceToDepth(x(1, 3, 320, 320), blocksize=2),
    "pixel_shuffle": op.DepthToSpace(x(1, 48, 128, 128), blocksize=4, mode="CRD"),
    "concat_channels": op.Concat(FEATURES, x(1, 64, 56, 56), axis=1),
    "concat_last": op.Concat(*(x(1, 8400, 1) for _ in range(4)), axis=2),
    "split_qkv": op.Split(x(1, 128, 2304), axis=2, num_outputs=3, outputs=3),
    "split_last": op.Split(x(1, 25200, 85), [2, 2, 81], axis=2, outputs=3),
    "slice_strided": op.Slice(x(1, 3, 640, 640), [0, 1], [640, 640], [2, 3], [2, 2]),
    "slice_reversed": op.Slice(PHOTO, [-1], [-4], [3], [-1]),
    "pad_constant": op.Pad(FEATURES, [0, 0, 1, 1] * 2),
    "pad_reflect": op.Pad(FEATURES, [0, 0, 3, 3] * 2, mode="reflect"),
    "pad_edge": op.Pad(FEATURES, [0, 0, 1, 1] * 2, mode="edge"),
    "expand_heads": op.Expand(x(1, 3, 1, 512, 64), [1, 3, 3, 512, 64]),
    "tile": op.Tile(x(1, 300, 1), [1, 1, 256]),
    "tile_two_axes": op.Tile(x(1, 64, 28, 28), [1, 1, 2, 2]),
    "triangle": op.Trilu(x(512, 512)),
    "reverse_sequence": op.ReverseSequence(x(100, 8, 256), indices(100, 8)),
}

INDEXING = {
    "embedding": op.Gather(w(8000, 384), indices(8000, 1, 512)),
    "gather_last": op.Gather(TOKENS, indices(768, 256), axis=2),
    "gather_elements": op.GatherElements(SCORES, indices(128, 1, 12, 128, 128), axis=3),
    "gather_elements_rows": op.GatherElements(
        x(1, 8400, 256), indices(8400, 1, 300, 1).map(lambda i: i.repeat(256, 2)), axis=1
    ),
    "gather_nd": op.GatherND(x(128, 128, 16), indices(128, 8000, 2)),
    "scatter_nd_rows": op.ScatterND(
        x(2048, 256), given(np.arange(0, 2048, 4)[:, None]), x(512, 256)
    ),
    "scatter_nd_elements": op.ScatterND(
        x(256, 256), fixed(given(np.argwhere(np.tri(256)))), x(32896)
    ),
    "scatter_add": op.ScatterElements(
        x(2708, 16),
        indices(2708, 10556, 1).map(lambda i: i.repeat(16, 1)),
        x(10556, 16),
        reduction="add",
    ),
    "scatter_max": op.ScatterND(x(2708, 64), indices(2708, 5000, 1), x(5000, 64), reduction="max"),
    "one_hot": op.OneHot(indices(256, 512), 256, [0.0, 1.0]),
    "compress": op.Compress(x(8400, 84), mask(8400), axis=0),
    "nonzero": op.NonZero(mask(256, 256)),
    "unique": op.Unique(indices(1000, 20000), outputs=4),
    "unique_rows": op.Unique(indices(30, 10000, 3), axis=0, outputs=4),
    "topk_vocabulary": op.TopK(LOGITS, [50], outputs=2),
    "topk_detections": op.TopK(x(1, 24000), [300], outputs=2),
    "topk_neighbors": op.TopK(x(256, 1024), [20], largest=0, outputs=2),
    "topk_experts": op.TopK(x(2048, 8), [2], outputs=2),
    "sort": op.TopK(x(1, 8400), [8400], outputs=2),
}

STEP = parser.parse_graph("""step (int64 i, bool go, float[1, 256] h) => (bool on, float[1, 256] y)
    { on = Identity(go)  y = Tanh(h) }""")
SCAN = parser.parse_graph("""scan (float[256] h, float[256] x) => (float[256] s, float[256] y)
    { s = Add(h, x)  y = Tanh(s) }""")
BRANCH = parser.parse_graph(
    "branch () => (float[2] y) { y = Constant<value_floats = [1.0, 2.0]>() }"
)

CONTROL = {
    "loop": op.Loop(200, np.True_, x(1, 256), body=STEP),
    "scan": op.Scan(x(256), x(200, 256), body=SCAN, num_scan_inputs=1, outputs=2),
    "if": op.If(given(np.True_), then_branch=BRANCH, else_branch=BRANCH),
    "sequence": op.ConcatFromSequence(op.SplitToSequence(TOKENS, axis=1), axis=0),
    "shape": add_positions(free(indices(30000, 1, 128))),
    "range": op.Range(0, given(8192), 1),
}

KINDS: dict[str, Cases] = {
    "elementwise": ELEMENTWISE,
    "types": TYPES,
    "reductions": REDUCTIONS,
    "movement": MOVEMENT,
    "indexing": INDEXING,
    "control": CONTROL,
}
