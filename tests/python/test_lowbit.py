"""Products with low-bit weights: int8 inputs, the rarer forms, and what the products share."""

import helpers
import numpy as np
import onnx
import pytest
from helpers import node
from single import Fixed, build, floats, integers, rng

import lonnx

MICROSOFT = {"com.microsoft": 1}
COLUMNS = 21


def weights(bits, block, depth, columns=COLUMNS, dtype=np.float32):
    blocks = -(-depth // block)
    codes = integers(np.uint8, columns, blocks, block * bits // 8)
    scales = (floats(columns, blocks) / 2**bits).astype(dtype)
    return codes, scales, {"K": depth, "N": columns, "bits": bits, "block_size": block}


def unpack(packed, bits):
    fields = packed[..., None] >> np.arange(0, 8, bits) & 2**bits - 1
    return fields.reshape(len(packed), -1)


def round_to_int8(x, block):
    padded = np.pad(x.astype(np.float32), [(0, 0), (0, -x.shape[1] % block)])
    blocks = padded.reshape(len(x), -1, block)
    size = np.abs(blocks).max(-1, keepdims=True)
    rounded = np.rint(blocks * (np.float32(127) / size)) * (size.astype(np.float64) / 127)
    return rounded.reshape(padded.shape)[:, : x.shape[1]]


def assert_both_give(expected, model, feeds, tolerance):
    for reference in False, True:
        got = helpers.run_lonnx(model, feeds, reference=reference)
        helpers.assert_same(got, [expected], tolerance, tolerance)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize(("bits", "block"), [(4, 32), (4, 16), (4, 256), (8, 64), (2, 32)])
def test_accuracy_level_4_quantizes_the_inputs(bits, block, has_zeros, dtype):
    depth = 300
    codes, scales, sizes = weights(bits, block, depth, dtype=dtype)
    zeros = integers(np.uint8, COLUMNS, -(-scales.shape[1] * bits // 8)) if has_zeros else None
    groups = np.arange(depth) // block
    points = unpack(zeros, bits)[:, groups] if has_zeros else 2 ** (bits - 1)
    matrix = (unpack(codes, bits)[:, :depth] - points) * scales[:, groups].astype(np.float64)
    x, bias = floats(3, depth, dtype=dtype), floats(COLUMNS, dtype=dtype)
    operands = x, Fixed(codes), Fixed(scales), Fixed(zeros) if has_zeros else None, None, bias
    tolerance = 3e-5 if dtype == np.float32 else 1e-3
    for level, seen in (4, round_to_int8(x, min(block, 32))), (3, x):
        model, feeds = build("ms.MatMulNBits", *operands, accuracy_level=level, **sizes)
        assert_both_give((seen @ matrix.T + bias).astype(dtype), model, feeds, tolerance)


def test_int8_inputs_are_rounded_as_in_onnxruntime():
    codes, scales, sizes = weights(4, 32, 128)
    operands = floats(5, 128), Fixed(codes), Fixed(scales)
    model, feeds = build("ms.MatMulNBits", *operands, accuracy_level=4, **sizes)
    helpers.assert_matches_onnxruntime(model, feeds, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("bits", "block"), [(4, 32), (4, 16), (8, 128), (2, 32)])
def test_a_row_does_not_depend_on_the_others(bits, block):
    codes, scales, sizes = weights(bits, block, 256, 70)
    x, zeros = floats(71, 256), integers(np.uint8, 70, 256 // block * bits // 8)
    x[7, 3] = np.nan
    operands = x, Fixed(codes), Fixed(scales), Fixed(zeros)
    model, _ = build("ms.MatMulNBits", *operands, accuracy_level=4, free=1, **sizes)
    session = helpers.open_lonnx(model, threads=2)
    (together,) = session.run(None, {"x0": x})
    alone = [session.run(None, {"x0": row[None]})[0][0] for row in x]
    np.testing.assert_array_equal(together, alone)
    assert np.isnan(together).all(1).nonzero()[0].tolist() == [7]


def size_in_memory(model, tmp_path):
    """A compiled file has the model, and then all that a session keeps of it."""
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    helpers.command("compile", "m.onnx", "-o", "m.lnx", cwd=tmp_path)
    return (tmp_path / "m.lnx").stat().st_size / model.ByteSize() - 1


@pytest.mark.parametrize("form", ["2 bits", "float zeros", "g_idx", "uneven g_idx"])
def test_rare_forms_stay_packed(form, tmp_path):
    depth = 500
    codes, scales, sizes = weights(2 if form == "2 bits" else 4, 64, depth, 256)
    zeros = None if form == "2 bits" else Fixed(floats(*scales.shape) + 8)
    groups = {
        "g_idx": Fixed(rng.permutation(depth).astype(np.int32) // 64),
        "uneven g_idx": Fixed(rng.integers(1, 8, depth, np.int32)),
    }.get(form)
    operands = floats(2, depth), Fixed(codes), Fixed(scales), zeros, groups
    level = 0 if zeros is None else 4  # Float zero points keep float arithmetic.
    model, feeds = build("ms.MatMulNBits", *operands, free=9, accuracy_level=level, **sizes)
    helpers.assert_matches_onnxruntime(model, feeds, rtol=1e-4, atol=1e-4)
    assert size_in_memory(model, tmp_path) < (2 if form == "uneven g_idx" else 1.2)
    with pytest.raises(lonnx.Error):
        helpers.run_lonnx(model, {"x0": floats(2, depth + 1)})


@pytest.mark.parametrize("quant_type", [0, 1])
@pytest.mark.parametrize("depth", [128, 72])
def test_bnb4_stays_packed(depth, quant_type):
    codes, scales = integers(np.uint8, COLUMNS * depth // 2), floats(-(-COLUMNS * depth // 64))
    sizes = {"K": depth, "N": COLUMNS, "block_size": 64, "quant_type": quant_type}
    for rows in 1, 5:
        operands = floats(rows, depth), Fixed(codes), Fixed(scales)
        model, feeds = build("ms.MatMulBnb4", *operands, **sizes)
        assert helpers.kernels(model) == ["lowbit_matmul.packed"]
        helpers.assert_matches_onnxruntime(model, feeds, rtol=1e-4, atol=1e-4)


def product(x, name, y, sizes):
    inputs = [x, f"{name}.codes", f"{name}.scales"]
    return node("MatMulNBits", inputs, [y], domain="com.microsoft", accuracy_level=4, **sizes)


@pytest.mark.parametrize(("up_bits", "steps"), [(4, 2), (8, 4)])
def test_a_gated_unit_is_one_product(up_bits, steps):
    constants, sizes = {}, {}
    for name, bits in ("gate", 4), ("up", up_bits):
        constants[f"{name}.codes"], constants[f"{name}.scales"], sizes[name] = weights(bits, 32, 96)
    nodes = [
        *(product("x", name, name, sizes[name]) for name in sizes),
        node("Sigmoid", ["gate"], ["sigmoid"]),
        node("Mul", ["gate", "sigmoid"], ["swish"]),
        node("Mul", ["up", "swish"], ["unit"]),
        node("Relu", ["unit"], ["y"]),
    ]
    feeds = {"x": floats(6, 96)}
    model = helpers.make_model(nodes, feeds, ["y"], constants, 21, MICROSOFT)
    assert len(helpers.kernels(model)) == steps
    (expected,) = helpers.run_lonnx(model, feeds, reference=True)
    assert_both_give(expected, model, feeds, 1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_a_tied_embedding_is_stored_once(bits, dtype, tmp_path):
    codes, scales, sizes = weights(bits, 32, 160, 1001, dtype)
    constants = {"head.codes": codes, "head.scales": scales, "flat": np.int64([1001, -1])}
    options = {"domain": "com.microsoft", "bits": bits, "block_size": 32}
    nodes = [
        node("Reshape", ["head.codes", "flat"], ["table"]),
        node("GatherBlockQuantized", ["table", "ids", "head.scales"], ["rows"], **options),
        node("Gather", ["head.codes", "ids"], ["bytes"]),
        product("rows", "head", "y", sizes),
    ]
    feeds = {"ids": np.int64([[1000, 0, -3], [17, 500, 31]])}
    model = helpers.make_model(nodes, feeds, ["rows", "bytes", "y"], constants, 21, MICROSOFT)
    assert size_in_memory(model, tmp_path) < 1.2
    expected = helpers.run_lonnx(model, feeds, reference=True)
    for session in helpers.open_lonnx(model), lonnx.InferenceSession(tmp_path / "m.lnx"):
        got = session.run(None, feeds)
        helpers.assert_same(got[:2], expected[:2], 0, 0)
        helpers.assert_same(got[2:], expected[2:], 2e-3, 1e-3)
        helpers.assert_same(session.run(["rows"], feeds), expected[:1], 0, 0)
        with pytest.raises(lonnx.Error, match="index 1001 is out of range"):
            session.run(None, {"ids": feeds["ids"] + 1})


def test_an_export_has_float_arithmetic(tmp_path):
    codes, scales, sizes = weights(4, 32, 96)
    operands = floats(2, 96), Fixed(codes), Fixed(scales)
    model, feeds = build("ms.MatMulNBits", *operands, accuracy_level=4, **sizes)
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    helpers.command("export", "m.onnx", "-o", "out.onnx", cwd=tmp_path)
    expected = helpers.run_onnxruntime(*build("ms.MatMulNBits", *operands, **sizes))
    helpers.assert_same(
        helpers.run_lonnx(onnx.load(tmp_path / "out.onnx"), feeds), expected, 1e-4, 1e-4
    )
