"""Elementwise, indexing, signal and random operators, beyond what ONNX's own cases cover."""

import ml_dtypes
import numpy as np
import pytest
import single
from helpers import assert_same, make_model, node, open_lonnx, run_lonnx, run_onnxruntime
from onnx import TensorProto

import lonnx

RNG = np.random.default_rng(0)


def floats(*shape, dtype=np.float32):
    return RNG.standard_normal(shape).astype(dtype)


def ints(*items):
    return np.array(items, np.int64)


def one_node(op, inputs, outputs=1, opset=21, declare=lambda x: x, **attributes):
    feeds = {f"x{i}": np.asarray(x) for i, x in enumerate(inputs)}
    names = [f"y{i}" for i in range(outputs)]
    declared = {name: declare(x) for name, x in feeds.items()}
    return make_model([node(op, feeds, names, **attributes)], declared, names, opset=opset), feeds


def run(op, *inputs, **options):
    return run_lonnx(*one_node(op, inputs, **options))


def check(op, *inputs, expected=None, ranks_known=False, **options):
    """With fixed shapes, unknown sizes and unknown ranks. By default, onnxruntime is the oracle."""
    if expected is None:
        expected = run_onnxruntime(*one_node(op, inputs, **options))
    forms = [lambda x: x, lambda x: (x.dtype, [None] * x.ndim), lambda x: (x.dtype, None)]
    for declare in forms[: 2 if ranks_known else 3]:
        model, feeds = one_node(op, inputs, declare=declare, **options)
        for reference in (True, False):
            assert_same(run_lonnx(model, feeds, reference=reference), expected, 1e-4, 1e-5)


@pytest.mark.parametrize(
    "op",
    [
        "Elu",
        "Selu",
        "Celu",
        "HardSigmoid",
        "HardSwish",
        "LeakyRelu",
        "Mish",
        "Softplus",
        "Softsign",
    ],
)
def test_activations_at_the_extremes(op):
    check(op, np.float32([-1e30, -200, -20, -1e-3, 0, 1e-3, 2, 20, 200, 1e30]))
    assert np.isnan(run(op, np.float32([np.nan]))[0]).all()


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64])
def test_remainders(dtype):
    a, b = dtype([np.iinfo(dtype).min, -7, 7, 6]), dtype([-1, 3, -3, -3])
    check("Mod", a, b, expected=[dtype([0, 2, -2, 0])])
    check("Mod", a, b, fmod=1, expected=[dtype([0, -1, 1, 0])])


def test_a_long_shift_leaves_nothing():
    x, by = np.uint64([3, 3, 3]), np.uint64([63, 64, 2**63])
    check("BitShift", x, by, direction="LEFT", expected=[np.uint64([2**63, 0, 0])])


@pytest.mark.parametrize(
    ("mode", "expected"),
    [("up", [0.25, 2, 2, 4]), ("down", [0.25, 1, 1, 2]), ("nearest", [0.25, 1, 2, 4])],
)
def test_rounding_to_powers_of_two(mode, expected):
    x = np.float32([0.25, 1.49, 1.5, 3.9])
    (y,) = run("Cast", x, opset=24, to=TensorProto.FLOAT8E8M0, round_mode=mode)
    assert y.dtype == ml_dtypes.float8_e8m0fnu
    assert y.astype(float).tolist() == expected


def test_log_sum_exp_does_not_overflow():
    x = np.float32([[1000, 1000], [-np.inf, -np.inf], [np.inf, 0], [-1000, -np.inf]])
    expected = np.float32([1000 + np.log(2), -np.inf, np.inf, -1000])
    check("ReduceLogSumExp", x, ints(1), keepdims=0, expected=[expected])


def test_narrow_floats_are_squared_in_float32():
    check("ReduceL2", np.float16([300, 400]), expected=[np.float16([500])])


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.float64])
@pytest.mark.parametrize(("length", "k"), [(200, 30), (40, 5)])
def test_topk_breaks_ties_by_index(dtype, largest, length, k):
    x = (RNG.integers(-5, 5, (3, length, 2)) * RNG.choice([-1.0, 1.0], (length, 1))).astype(dtype)
    order = np.argsort(-x if largest else x, axis=1, kind="stable")[:, :k]
    expected = [np.take_along_axis(x, order, 1), order]
    check("TopK", x, ints(k), outputs=2, axis=1, largest=largest, expected=expected)


def test_nan_is_the_largest():
    check("ArgMax", np.float32([1, np.nan, np.inf, np.nan]), expected=[ints(1)])


def test_shapes_follow_the_data_from_run_to_run():
    nodes = [node("NonZero", ["x"], ["at"]), node("Unique", ["x"], ["values", "", "", "counts"])]
    session = open_lonnx(make_model(nodes, {"x": ints(0, 0, 0, 0)}, ["at", "values", "counts"]))
    for x in (ints(0, 3, 3, 1), ints(0, 0, 0, 0), ints(-(2**62), 1, 2, 3)):
        expected = [np.array(np.nonzero(x)), *np.unique(x, return_counts=True)]
        assert_same(session.run(None, {"x": x}), expected)


WORDS = np.array([["b", "", "ab"], ["a", "b", "b"]], object)
CASES = [
    ("Compress", [floats(3, 2), np.zeros(3, bool)], {"axis": 0}),
    ("CumSum", [ints(2**62, 1, 2), np.int32(-1)], {"reverse": 1, "exclusive": 1}),
    ("DepthToSpace", [floats(2, 18, 2, 3)], {"blocksize": 3, "mode": "CRD"}),
    ("SpaceToDepth", [floats(2, 2, 6, 3)], {"blocksize": 3}),
    ("Det", [floats(2, 3, 5, 5)], {}),
    ("GatherElements", [floats(4, 3, 5), RNG.integers(-3, 3, (2, 7, 4))], {"axis": 1}),
    ("GatherElements", [WORDS, ints([2, 0], [-1, 0])], {"axis": 1}),
    ("GatherND", [floats(2, 3, 4, 5), RNG.integers(-4, 4, (2, 3, 6, 1))], {"batch_dims": 2}),
    ("GatherND", [floats(2, 3), np.zeros((0, 1), np.int64)], {}),
    ("Hardmax", [floats(2, 3, 4)], {"opset": 11}),
    ("Hardmax", [floats(2, 3, 4).round()], {"axis": -2}),
    ("NonZero", [np.zeros((2, 0), np.float32)], {}),
    ("OneHot", [ints([0, -1], [5, -9]), np.int64(4), np.float32([2, 7])], {"axis": 1}),
    ("ReverseSequence", [floats(4, 3, 2), ints(4, 0, 2)], {}),
    ("ScatterND", [floats(3, 4), ints([1], [-2], [0]), floats(3, 4)], {"reduction": "add"}),
    ("ScatterElements", [ints(5, 6), ints(1, 1), ints(2, 3)], {"reduction": "mul"}),
    ("Size", [np.float32(3)], {}),
    ("Tile", [floats(2, 1, 3), ints(2, 3, 1)], {}),
    ("Tile", [floats(2, 3), ints(0, 2)], {}),
    ("Tile", [WORDS, ints(1, 2)], {}),
    ("Trilu", [floats(2, 3, 4), np.int64(-1)], {"upper": 0}),
    ("Unique", [RNG.integers(-1, 2, (2, 300, 2)) * 999], {"outputs": 4, "axis": 1}),
    ("Unique", [RNG.integers(0, 2, (300, 9)).astype(np.float32)], {"outputs": 4, "axis": 0}),
    ("Unique", [WORDS], {"outputs": 4, "sorted": 0}),
    ("Unique", [RNG.integers(0, 2, (2, 9))], {"outputs": 4, "axis": -1}),
]


@pytest.mark.parametrize(("op", "inputs", "options"), CASES, ids=[case[0] for case in CASES])
def test_matches_onnxruntime(op, inputs, options):
    check(op, *inputs, **options)


def test_old_forms():
    x = floats(2, 3)
    check("Tile", x, np.float32(2), np.float32(1), opset=1, expected=[np.tile(x, (1, 2))])
    hot = np.float32([[0, 0], [0, 1]])
    check("OneHot", ints(-1, 1), np.int64(2), np.float32([0, 1]), opset=9, expected=[hot])


def test_tile_of_high_rank():
    x, repeats = floats(2, 1, 2, 1, 2, 1, 2, 1), ints(1, 2, 2, 1, 1, 3, 2, 1)
    check("Tile", x, repeats, ranks_known=True)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("bqnc,bnchw->bqnhw", [(1, 4, 2, 3), (1, 2, 3, 2, 5)]),
        ("ij,jk,kl->li", [(2, 3), (3, 4), (4, 5)]),
        ("...ij, ...j -> i...", [(2, 1, 3, 4), (5, 4)]),
        ("a...B,c", [(2, 3, 4), (5,)]),
        ("iji,jkk", [(2, 3, 2), (3, 4, 4)]),
        ("abc,cbd->", [(2, 3, 4), (4, 3, 2)]),
        ("ij,ij->ij", [(2, 1), (2, 3)]),
        (",i->i", [(), (3,)]),
        ("ij,jk", [(2, 0), (0, 3)]),
    ],
)
def test_einsum(equation, shapes):
    inputs = [floats(*shape) for shape in shapes]
    expected = [np.asarray(np.einsum(equation, *inputs))]
    check("Einsum", *inputs, equation=equation, expected=expected, ranks_known="." in equation)


def test_einsum_stretches_a_summed_axis():
    a, b = floats(2, 1), floats(3, 4)
    assert_same(run("Einsum", a, b, equation="ij,jk"), [np.einsum("ij,jk", a, b)])


def as_pairs(z):
    return np.stack([z.real, z.imag], -1)


@pytest.mark.parametrize("length", [1, 2, 7, 16, 400, 1009])
def test_dft_of_any_length(length):
    z = floats(2, 20, 3, dtype=float) + 1j * floats(2, 20, 3, dtype=float)
    rest = np.int64(length), np.int64(1)
    check("DFT", as_pairs(z), *rest, expected=[as_pairs(np.fft.fft(z, length, 1))])
    check("DFT", as_pairs(z), *rest, inverse=1, expected=[as_pairs(np.fft.ifft(z, length, 1))])
    half, signal = as_pairs(np.fft.rfft(z.real, length, 1)), np.fft.irfft(z, length, 1)
    check("DFT", z.real[..., None], *rest, onesided=1, expected=[half])
    check("DFT", as_pairs(z), *rest, onesided=1, inverse=1, expected=[signal[..., None]])


def test_stft():
    x, window = floats(2, 100, 1), floats(12)
    frames = np.lib.stride_tricks.sliding_window_view(x[..., 0], 12, 1)[:, ::7]
    check("STFT", x, np.int64(7), window, expected=[as_pairs(np.fft.rfft(frames * window))])


def test_mel_weights():
    sizes = np.int64(80), np.int64(400), np.int64(16000)
    check("MelWeightMatrix", *sizes, np.float32(20), np.float32(7600))


def test_a_seed_gives_numpys_numbers():
    normal = np.random.RandomState(7).normal(1, 2, (3, 333)).astype(np.float32)
    check("RandomNormal", shape=[3, 333], mean=1.0, scale=2.0, seed=7.0, expected=[normal])
    uniform = np.random.RandomState(7).uniform(-1, 3, 999)
    check("RandomUniformLike", uniform, low=-1.0, high=3.0, seed=7.0, expected=[uniform])


def test_draws_differ_between_nodes_and_runs():
    nodes = [node("RandomNormal", [], [name], shape=[8]) for name in "ab"]
    session = open_lonnx(make_model(nodes, {}, ["a", "b"]))
    assert len({y.tobytes() for _ in range(2) for y in session.run(None, {})}) == 4


def test_draws_follow_their_chances():
    chances = np.float32([0, 0.2, 0.8, 1])
    (coins,) = run("Bernoulli", np.tile(chances, (10000, 1)), seed=1.0)
    np.testing.assert_allclose(coins.mean(0), chances, rtol=0.1)
    (classes,) = run(
        "Multinomial", np.float32([[0, -np.inf, np.log(3)]]), sample_size=9999, seed=1.0
    )
    assert (classes.dtype, classes.shape) == (np.int32, (1, 9999))
    np.testing.assert_allclose(np.bincount(classes[0]) / 9999, [0.25, 0, 0.75], rtol=0.1)


def test_dropout_is_off_when_told_so_in_the_run():
    x = floats(9)
    check("Dropout", x, np.float32(0.9), False, outputs=2, expected=[x, np.ones(9, bool)])


REFUSALS = [
    ("Mod", [ints(1), ints(0)], {}, "divided by zero"),
    ("BitCast", [floats(2)], {"to": TensorProto.INT64, "opset": 26}, "cannot be read as int64"),
    ("TopK", [floats(3), ints(4)], {"outputs": 2}, "cannot pick 4"),
    ("ArgMax", [floats(0)], {}, "cannot pick 1"),
    ("CumSum", [floats(3), np.int64(1)], {}, "axis 1 is out of range"),
    ("GatherElements", [floats(2, 3), ints([0, 2, 0])], {}, "index 2 is out of range"),
    ("GatherElements", [floats(2, 3), ints([0, 0, 0, 0])], {}, "do not fit"),
    ("GatherND", [floats(2, 3), ints(0, 0, 0)], {}, "do not fit"),
    ("ScatterND", [floats(2, 3), ints([-3]), floats(1, 3)], {}, "index -3 is out of range"),
    ("ScatterND", [floats(2, 3), ints([0]), floats(1, 2)], {}, "the updates are"),
    ("TensorScatter", [floats(1, 4, 2), floats(1, 2, 2), ints(3)], {"opset": 24}, "do not fit"),
    ("ReverseSequence", [floats(2, 2), ints(3, 1)], {}, "length is 3"),
    ("Compress", [floats(1), np.ones(2, bool)], {}, "out of range"),
    ("Tile", [floats(2), ints(-1)], {}, "negative"),
    ("DepthToSpace", [floats(1, 5, 2, 2)], {"blocksize": 2}, "blocksize 2 does not suit"),
    ("DFT", [floats(1, 4, 1), np.int64(0)], {}, "must be positive"),
    ("Det", [floats(2, 3)], {}, "square"),
    ("Einsum", [floats(2, 3)], {"equation": "ijk"}, "gives 3 axes"),
    ("Einsum", [floats(2, 3)], {"equation": "ij->k"}, "no input has"),
    ("Einsum", [floats(2, 3)], {"equation": "ij,jk"}, "no sense"),
    ("ImageDecoder", [np.uint8([1])], {}, "ImageDecoder.*decode the image"),
]


@pytest.mark.parametrize(("op", "inputs", "options", "message"), REFUSALS)
def test_refusals(op, inputs, options, message):
    for reference in (True, False):
        with pytest.raises(lonnx.Error, match=message):
            run_lonnx(*one_node(op, inputs, **options), reference=reference)


@pytest.mark.parametrize("operand", [np.asarray, single.Fixed])
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
@pytest.mark.parametrize(
    "bounds", [(1, 1.6, 0.2), (1.6, 1, -0.2), (-0.3, 0.6, 0.1), (-1e-5, 999, 1)]
)
def test_range_counts_without_rounding(operand, dtype, bounds):
    (y,) = single.run("Range", *(operand(dtype(bound)) for bound in bounds), opset=27)
    assert len(y) == len(np.arange(*(float(dtype(bound)) for bound in bounds)))


@pytest.mark.parametrize("free", [0, 9])
@pytest.mark.parametrize("operand", [np.asarray, single.Fixed])
@pytest.mark.parametrize(
    ("split", "keepdims", "shape"),
    [(1, 0, (3,)), (1, 1, (3, 1)), ([1, 1, 1, 1], 0, (3, 1)), (2, 0, (3, 2))],
)
def test_a_scalar_split_of_one_unbinds(free, operand, split, keepdims, shape):
    x = single.floats(3, 4)
    (parts,) = single.run(
        "SplitToSequence", x, operand(split), axis=1, keepdims=keepdims, free=free
    )
    assert_same(parts, [part.reshape(shape) for part in np.split(x, len(parts), axis=1)])
