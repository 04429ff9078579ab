"""The smaller operators of com.microsoft: twins of standard ones, fusions, and those for text."""

import helpers
import numpy as np
import pytest
from dialects import exported
from single import Fixed, build, floats, integers, rng, run

import lonnx


def check(op, *operands, expected=None, exports=True, sizes=(0, 9), **options):
    """Compare lonnx, and onnxruntime on the export, with onnxruntime or with what is expected."""
    for free in sizes:
        model, feeds = build(f"ms.{op}", *operands, free=free, **options)
        expected = expected or helpers.run_onnxruntime(model, feeds)
        results = [helpers.run_lonnx(model, feeds, reference=r) for r in (True, False)]
        if exports:
            results.append(helpers.run_onnxruntime(exported(model), feeds))
        for got in results:
            helpers.assert_same(got, expected, 1e-4, 2e-5)


def standard(op, *operands, **options):
    return helpers.run_onnxruntime(*build(op, *operands, **options))[0]


# ---- Twins ----


def test_twins():
    x = floats(2, 3, 4, 5)
    check("Trilu", x, np.int64(1), upper=0)
    check("GridSample", x, floats(2, 3, 2, 2), mode="bicubic", padding_mode="border")
    check("GridSample", x, floats(2, 3, 2, 2), align_corners=1)
    check("GatherND", x, np.int32([[1, 2], [0, 1]]), sizes=(0, 1))
    check("ExpandDims", x, Fixed(np.int32(-2)))
    check("Pad", x[0, 0], Fixed(np.int64([[0, 2, 1, -1]])), np.float32([7]))
    check("Pad", x[0, 0], np.int64([0, 2, 1, 1]), mode="reflect")
    check("Range", np.float32([1]), np.float32([4.5]))
    check("Range", np.int32(9), np.int32(1), np.int32(-3))
    check("Unique", np.float32([2, 1, 1, 3, 4, 3]), outputs=3)
    check("UnfoldTensor", x, dim=2, size=2, step=2)
    check("TorchEmbedding", x[0, 0], np.int64([[3, 0]]), expected=[x[0, 0][[[3, 0]]]])


def test_an_axis_that_arrives_in_the_run():
    helpers.assert_matches_onnxruntime(*build("ms.ExpandDims", floats(2, 3), np.int32(1)))


# ---- Matrices ----


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean"])
def test_distances(metric, dtype):
    check("CDist", floats(5, 7, dtype=dtype), Fixed(floats(9, 7, dtype=dtype)), metric=metric)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_inverse(dtype):
    x = floats(2, 3, 5, 5, dtype=dtype) / 4 + np.eye(5, dtype=dtype)[::-1]
    x[0, 0] = np.eye(5)[[1, 2, 0, 4, 3]] * -2
    check("Inverse", x, sizes=(0, 2))
    check("Inverse", x, sizes=[9], exports=False)
    with pytest.raises(lonnx.Error, match="no standard form, unless"):
        exported(build("ms.Inverse", x, free=9)[0])


def test_products():
    check("TransposeMatMul", floats(2, 4, 3), floats(5, 4), transA=1, transB=1, alpha=0.5)
    check("MatMulInteger16", integers(np.int16, 3, 4) // 2, integers(np.int16, 4, 5) // 2)
    a, b, bias = floats(2, 3, 4), floats(4, 5), floats(5)
    check("GemmFastGelu", a, b, bias, expected=[standard("ms.FastGelu", a @ b, bias)])
    leaky = {"activation": "LeakyRelu", "activation_alpha": 0.25}
    check("FusedMatMulActivation", a, b, expected=[np.maximum(a @ b, a @ b / 4)], **leaky)
    expected = [standard("Softmax", a @ b)]
    check("FusedMatMulActivation", a, b, expected=expected, activation="Softmax")


# ---- Images ----


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_channels_last_max_pool(dtype):
    x = integers(dtype, 2, 7, 8, 3)
    check("NhwcMaxPool", x, kernel_shape=[3, 2], pads=[1, 0, 0, 0], strides=[2, 3], ceil_mode=1)
    check("NhwcMaxPool", x[0], kernel_shape=[2], dilations=[2])


def test_channels_last_convolutions():
    x, w, bias, z = floats(1, 5, 6, 3), floats(4, 3, 2, 3), Fixed(floats(4)), floats(1, 4, 4, 4)
    y = standard("Conv", x.transpose(0, 3, 1, 2).copy(), w, bias).transpose(0, 2, 3, 1)
    check("NhwcConv", x, Fixed(w.transpose(0, 2, 3, 1)), bias, expected=[y])
    check("NhwcFusedConv", x, Fixed(w), bias, z, activation="Tanh", expected=[np.tanh(y + z)])


@pytest.mark.parametrize("size", [[3, 5], [1, 2]])
@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
def test_crop_and_resize(mode, size):
    edges = [[0, 0, 1, 1], [0.9, 0.7, 0.1, 0.2], [0.125, 0.25, 0.625, 0.75], [np.nan, 0, 1, 1]]
    boxes = np.float32([*edges, *rng.uniform(-0.3, 1.3, (20, 4))])
    images = rng.integers(0, 2, len(boxes), np.int32)
    operands = floats(2, 3, 5, 7), boxes, images, np.int32(size)
    check("CropAndResize", *operands, mode=mode, extrapolation_value=9.0)


def test_a_crop_of_no_image_is_an_error():
    with pytest.raises(lonnx.Error):
        run("ms.CropAndResize", floats(2, 1, 3, 3), floats(1, 4), np.int32([-1]), np.int32([2, 2]))


def test_padding_that_arrives_in_the_run():
    operands = floats(1, 2, 4, 5), Fixed(floats(2, 3, 3, 3)), np.int64([1, 0, 2, 1]), floats(3)
    check("ConvTransposeWithDynamicPads", *operands, strides=[2, 2], output_padding=[1, 0])


# ---- Fusions for transformers and diffusion models ----


@pytest.mark.parametrize("has_segments", [False, True])
@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_quantized_embedding(dtype, has_segments):
    ids, mask = rng.integers(0, 2, (2, 2, 4), np.int32), np.int32([[1, 1, 1, 0], [1, 1, 0, 0]])
    tables = [Fixed(integers(dtype, *shape)) for shape in [(9, 8), (6, 8), (2, 8), [8], [8]]]
    scales = [Fixed(np.float32(i / 100)) for i in range(1, 6)]
    zeros = [Fixed(dtype(10 * i)) for i in range(5)]
    segments = ids[1] if has_segments else None
    if not has_segments:
        tables[2] = scales[2] = zeros[2] = mask = None
    operands = ids[0] * 7, segments, *tables, mask, *scales, *zeros
    check("QEmbedLayerNormalization", *operands, outputs=2)


def test_fusions_with_a_bias():
    x, bias, skip = floats(2, 3, 8), floats(8), floats(2, 3, 8)
    check("BiasAdd", x, bias, skip, expected=[x + bias + skip])
    check("BiasDropout", x, bias, skip, expected=[x + bias + skip])
    left, right = np.split(x + bias, 2, -1)
    check("BiasSplitGelu", x, bias, expected=[left * standard("Gelu", right.copy())])
    for inner, mask in (1, floats(2, 1, 8)), (0, floats(3, 8)):
        expected = [standard("Softmax", x + mask)]
        check("BiasSoftmax", x, mask, axis=2, is_inner_broadcast=inner, expected=expected)


def test_group_norm():
    def normalize(x):
        groups = x.reshape(2, -1, 2, 3)
        mean, variance = groups.mean((1, 3), keepdims=True), groups.var((1, 3), keepdims=True)
        return ((groups - mean) / np.sqrt(variance + 1e-5)).reshape(x.shape) * scale + shift

    x, (scale, shift, bias), skip = floats(2, 4, 5, 6), floats(3, 6), floats(2, 6)
    parameters, y = (Fixed(scale), Fixed(shift)), normalize(x)
    check("GroupNorm", x, *parameters, groups=2, activation=1, expected=[y / (1 + np.exp(-y))])
    first, options = x.transpose(0, 3, 1, 2).copy(), {"groups": 2, "activation": 0}
    expected = [y.transpose(0, 3, 1, 2)]
    check("GroupNorm", first, *parameters, channels_last=0, expected=expected, **options)
    total = x + bias + skip[:, None, None]
    expected = [normalize(total), total]
    check("SkipGroupNorm", x, *parameters, skip, bias, outputs=2, expected=expected, **options)


# ---- Text ----

TEXTS = np.array(
    [
        ["The quick, brown fox; it's 42 ", "", "naïve  café\n東京 x"],
        ["a", " ,, ab abc,abcd", "aaab" * 9 + " abab-b"],
    ],
    object,
)


@pytest.mark.parametrize("positive", [0, 1])
@pytest.mark.parametrize("dtype", ["i4", "u4", "i8", "u8", "f4", "f8", "O"])
def test_hashes(dtype, positive):
    x = TEXTS if dtype == "O" else floats(9, dtype=dtype) if "f" in dtype else integers(dtype, 9)
    check("MurmurHash3", x, seed=-7, positive=positive, exports=dtype != "O")


@pytest.mark.parametrize(
    "patterns",
    [
        *({"tokenexp": e} for e in ["[a-zA-Z0-9_]+", r"\b\w\w+\b", ".", "a|ab|abc", "^.", "q*"]),
        *({"tokenexp": e} for e in [r"(?m)\S+$", "[^ ]+?", "(a|b)*a(a|b){15}", "none"]),
        *({"separators": s} for s in [[" ", ",", r"\n"], [""], ["[ ,]+"], ["^a", "b", r"\B."]]),
    ],
    ids=str,
)
def test_tokens(patterns):
    by_character = patterns in ({"tokenexp": "."}, {"separators": [""]})
    for x, mark, shortest in (TEXTS, 0, 1), (TEXTS[1], 1, 1 if by_character else 3):
        options = {"mark": mark, "mincharnum": shortest, "pad_value": "#", **patterns}
        check("Tokenizer", x, exports=False, sizes=[1], **options)


def test_counting_words_as_skl2onnx_does():
    model = helpers.parse("""g (string[n, 1] x) => (float[n, 3] y) <int64[1] flat = {-1}> {
        rows = Reshape(x, flat)
        tokens = com.microsoft.Tokenizer
            <mark = 0, mincharnum = 1, pad_value = "#", tokenexp = "[a-zA-Z0-9_]+">(rows)
        words = Flatten(tokens)
        y = TfIdfVectorizer<max_gram_length = 2, max_skip_count = 0, min_gram_length = 1,
            mode = "TF", ngram_counts = [0, 2], ngram_indexes = [0, 1, 2],
            pool_strings = ["fox", "a", "brown", "fox"]>(words) }""")
    model.opset_import.add(domain="com.microsoft", version=1)
    helpers.assert_matches_onnxruntime(model, {"x": TEXTS.reshape(-1, 1)})


def test_text_has_no_standard_form():
    options = {"mark": 0, "mincharnum": 1, "pad_value": "", "tokenexp": "a"}
    for model, _ in build("ms.MurmurHash3", TEXTS), build("ms.Tokenizer", TEXTS, **options):
        with pytest.raises(lonnx.Error, match="standard"):
            exported(model)
