"""Pack, Unpack, DequantizePacked, GroupedMatMul and the float6 types."""

import helpers
import ml_dtypes
import numpy as np
import pytest
from helpers import node
from onnx import TensorProto, helper, numpy_helper
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS
from single import Fixed, floats, integers, rng
from specified import OPSET, assert_gives, build, check, evaluate

import lonnx

PACKINGS = [{"bits": bits} for bits in (1, 3, 5, 8)] + [
    {"radix": radix, "group_size": size} for radix, size in ((3, 5), (3, 39), (256, 7), (2, 62))
]


def check_packing(shape, axis, storage, packing):
    radix = packing.get("radix") or 2 ** packing["bits"]
    codes = rng.integers(0, radix, shape).astype(np.uint8)
    (words,) = evaluate(*build("Pack", codes, axis=axis, output_type=storage, **packing))
    check("Pack", codes, expected=words, axis=axis, output_type=storage, **packing)
    check("Unpack", words, np.int64(shape[axis]), expected=codes, axis=axis, **packing)


@pytest.mark.parametrize("storage", [TensorProto.UINT8, TensorProto.UINT32])
@pytest.mark.parametrize("packing", PACKINGS, ids=str)
def test_pack_and_unpack(packing, storage):
    check_packing((2, 70, 3), -2, storage, packing)


@pytest.mark.parametrize("axis", [0, 1])
def test_packing_nothing(axis):
    check_packing((0, 5), axis, TensorProto.UINT8, {"bits": 3})


def test_unpack_ignores_padding():
    check("Unpack", np.uint8([255]), np.int64(2), bits=3, expected=np.uint8([7, 7]))
    check("Unpack", np.uint8([242]), np.int64(1), radix=3, group_size=5, expected=np.uint8([2]))


def random_blocks(name, count):
    size = GGUF_BLOCK_SIZES[GGUF_FORMATS[name]]
    return integers(np.uint8, count // size[0] * size[1])


@pytest.mark.parametrize("name", GGUF_FORMATS)
def test_every_format_decodes_exactly(name):
    """Random bytes make scales of every kind, NaN too."""
    x = random_blocks(name, 12 * 256)
    x[: len(x) // 12] = 0
    check("DequantizePacked", x, format=name, shape=[3, 2, 512])
    for dtype in TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.DOUBLE:
        model, _ = build(
            "DequantizePacked", Fixed(x), format=name, shape=[3072], output_dtype=dtype
        )
        helpers.assert_same(helpers.run_lonnx(model, {}), evaluate(model, {}), 0, 0)


@pytest.mark.parametrize("name", ["iq1_s", "iq2_xxs", "iq2_xs", "iq2_s", "iq3_xxs", "iq3_s"])
def test_every_point_of_a_codebook(name):
    """With over ten draws for each point."""
    count = 256 * {"iq1_s": 700, "iq2_s": 350}.get(name, 180)
    x = random_blocks(f"gguf:{name}", count)
    model, feeds = build("DequantizePacked", x, format=f"gguf:{name}", shape=[count])
    helpers.assert_same(helpers.run_lonnx(model, feeds), evaluate(model, feeds), 0, 0)


def weights(name, *shape, dtype=TensorProto.FLOAT):
    """A node that makes w, and its bytes, from blocks whose values are moderate."""
    length, size = GGUF_BLOCK_SIZES[GGUF_FORMATS[name]]
    blocks = random_blocks(name, 200 * length)
    (values,) = evaluate(*build("DequantizePacked", blocks, format=name, shape=[200, length]))
    usable = blocks.reshape(-1, size)[np.abs(values).max(1) < 4]
    blocks = rng.choice(usable, np.prod(shape) // length)
    blocks[0, :2] *= name != "gguf:q4_1"  # A scale of 0, beside an offset.
    made = node("DequantizePacked", ["bytes"], ["w"], format=name, shape=shape, output_dtype=dtype)
    return made, {"bytes": blocks.ravel()}


def check_kernel(kernel, nodes, feeds, constants, tolerance=2e-4):
    model = helpers.make_model(nodes, feeds, ["y"], constants, OPSET)
    assert kernel in helpers.kernels(model)
    assert_gives(evaluate(model, feeds), model, feeds, tolerance, tolerance)
    return model


@pytest.mark.parametrize("name", GGUF_FORMATS)
def test_a_product_keeps_the_weights_packed(name):
    made, constants = weights(name, 20, 512)
    product = node("Gemm", ["x", "w"], ["y"], transB=1)
    for rows in 1, 5:
        check_kernel("lowbit_matmul.packed", [made, product], {"x": floats(rows, 512)}, constants)


def test_a_float16_product_keeps_the_weights_packed():
    made, constants = weights("gguf:q4_k", 8, 256, dtype=TensorProto.FLOAT16)
    nodes = [made, node("Transpose", ["w"], ["t"]), node("MatMul", ["x", "t"], ["y"])]
    feeds = {"x": floats(2, 256, dtype=np.float16)}
    check_kernel("lowbit_matmul.packed", nodes, feeds, constants, 3e-2)


def test_an_offset_is_not_taken_for_a_zero_point():
    """One block has one scale, as the weights of an integer layer may."""
    made, constants = weights("gguf:q5_1", 1, 32)
    nodes = [made, node("DequantizeLinear", ["q", "s"], ["x"]), node("MatMul", ["x", "w"], ["y"])]
    feeds = {"q": integers(np.uint8, 3, 1)}
    model = helpers.make_model(nodes, feeds, ["y"], constants | {"s": np.float32(0.5)}, OPSET)
    assert_gives(evaluate(model, feeds), model, feeds, 1e-5, 1e-5)


def test_only_the_gathered_rows_of_a_table_are_dequantized():
    made, constants = weights("gguf:q4_k", 600, 256)
    feeds = {"i": np.array([[599, 0, 7]])}
    nodes = [made, node("Gather", ["w", "i"], ["y"])]
    model = helpers.make_model(nodes, feeds, ["y"], constants, OPSET)
    assert helpers.kernels(model)[-1].startswith("dequantize")
    assert_gives(evaluate(model, feeds), model, feeds)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize(("length", "axis"), [(48, 1), (40, 1), (48, 0)])
def test_blocks_with_zero_points(dtype, length, axis):
    x, zeros = (integers(np.uint8, 3, size).astype(dtype) for size in (length, 3))
    x, zeros = (x, zeros) if axis else (x.T.copy(), zeros.T.copy())
    check("DequantizeLinear", x, floats(3, 3), zeros, axis=axis, block_size=16)


@pytest.mark.parametrize("transposed", [0, 1])
@pytest.mark.parametrize(
    ("rows", "picks", "groups", "depth", "columns"),
    [
        (9, 2, 4, 6, 5),
        (1, 3, 8, 6, 5),
        (0, 2, 3, 4, 5),
        (3, 0, 3, 4, 5),
        (3, 2, 1, 0, 5),
        (0, 1, 0, 2, 2),
    ],
)
def test_grouped_matmul(rows, picks, groups, depth, columns, transposed):
    x, w, bias = floats(rows, depth), floats(groups, depth, columns), floats(groups, columns)
    indices = rng.integers(0, max(groups, 1), (rows, picks)).astype(np.int32)
    expected = np.einsum("mk,mskn->msn", x, w[indices]) + bias[indices]
    w = np.ascontiguousarray(w.swapaxes(1, 2)) if transposed else w
    for held in w, Fixed(w):
        options = {"transB": transposed, "rtol": 1e-5, "atol": 1e-5}
        check("GroupedMatMul", x, held, indices, bias, expected=expected, **options)


GROUPED = node("GroupedMatMul", ["x", "w", "i"], ["y"], transB=1)


def routed(rows):
    return {"x": floats(rows, 256), "i": rng.integers(0, 3, (rows, 2))}


def test_groups_of_constant_weights_are_packed_and_routed_anew_in_each_run():
    model = check_kernel("grouped_matmul.packed", [GROUPED], routed(7), {"w": floats(3, 10, 256)})
    session = helpers.open_lonnx(model)
    for feeds in routed(7), routed(7), routed(7) | {"i": np.full((7, 2), 1)}:
        helpers.assert_same(session.run(None, feeds), evaluate(model, feeds), 1e-4, 1e-4)


@pytest.mark.parametrize("name", ["gguf:q4_0", "gguf:q4_k", "gguf:mxfp4"])
def test_groups_of_packed_weights_stay_packed(name):
    made, constants = weights(name, 3, 10, 256)
    check_kernel("lowbit_matmul.packed", [made, GROUPED], routed(4), constants)


@pytest.mark.parametrize(
    ("scales", "options"), [((3, 10, 8), {"axis": 2, "block_size": 32}), ((10,), {"axis": 1})]
)
def test_groups_of_quantized_weights_stay_quantized(scales, options):
    made = node("DequantizeLinear", ["q", "s"], ["w"], **options)
    constants = {"q": integers(np.int8, 3, 10, 256), "s": floats(*scales) / 100}
    check_kernel("lowbit_matmul.packed", [made, GROUPED], routed(4), constants)


FLOAT6 = [ml_dtypes.float6_e2m3fn, ml_dtypes.float6_e3m2fn]


def every_value(dtype):
    return np.arange(64, dtype=np.uint8).view(dtype)


@pytest.mark.parametrize("dtype", FLOAT6)
def test_float6_conversions(dtype):
    code, values = helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), every_value(dtype)
    check("Cast", values[1:], to=TensorProto.FLOAT)
    steps = np.unique(values.astype(np.float32))
    x = np.concatenate([steps, (steps[1:] + steps[:-1]) / 2, np.float32([1e9, -np.inf, np.nan])])
    check("Cast", x, to=code)
    check("Cast", x, to=code, saturate=0)
    check("QuantizeLinear", x, np.float32(2), np.zeros((), dtype))
    check("DequantizeLinear", values.reshape(2, 32), floats(2, 4), axis=1, block_size=8)


@pytest.mark.parametrize("dtype", [*FLOAT6, ml_dtypes.int4, ml_dtypes.uint2])
def test_packed_elements_move(dtype):
    x = (np.arange(63) % 4 if dtype not in FLOAT6 else every_value(dtype)[1:]).astype(dtype)
    x = x.reshape(7, 9)
    check("Transpose", x)
    check("Gather", x, np.array([4, 0, 4, 3]))
    check("Concat", x[:4], x, x[:1], axis=0)
    nodes = [node("Optional", ["x"], ["o"]), node("OptionalGetElement", ["o"], ["y"])]
    assert_gives([x], helpers.make_model(nodes, {"x": x}, ["y"], None, OPSET), {"x": x})


@pytest.mark.parametrize("dtype", FLOAT6)
def test_float6_in_files(dtype, tmp_path):
    x = every_value(dtype)[5:]
    model, _ = build("Identity", Fixed(x))
    assert_gives([x], model, {})
    stored = model.graph.initializer[0]
    stored.ClearField("raw_data")
    stored.int32_data.extend(x.view(np.uint8).tolist())
    assert_gives([x], model, {})
    stored.int32_data[3] = 64
    with pytest.raises(lonnx.Error, match="64 is out of range for float6"):
        helpers.open_lonnx(model)

    (tmp_path / "m.onnx").write_bytes(build("Transpose", x)[0].SerializeToString())
    (tmp_path / "x.pb").write_bytes(numpy_helper.from_array(x).SerializeToString())
    helpers.command("run", "m.onnx", "x.pb", "-o", "out", "--format", "pb", cwd=tmp_path)
    written = TensorProto.FromString((tmp_path / "out" / "output_0.pb").read_bytes())
    assert written.raw_data == numpy_helper.from_array(x).raw_data


BYTES, TOKENS = np.zeros(18, np.uint8), (floats(2, 3), floats(4, 3, 5))


@pytest.mark.parametrize(
    ("cause", "op", "operands", "attributes"),
    [
        ("either bits", "Pack", [BYTES], {}),
        ("either bits", "Pack", [BYTES], {"bits": 2, "radix": 3, "group_size": 5}),
        ("either bits", "Pack", [BYTES], {"radix": 3}),
        ("bits is 9", "Pack", [BYTES], {"bits": 9}),
        ("radix from 2", "Pack", [BYTES], {"radix": 1, "group_size": 5}),
        ("do not fit in int64", "Pack", [BYTES], {"radix": 2, "group_size": 63}),
        ("packed in int32", "Pack", [BYTES], {"bits": 2, "output_type": TensorProto.INT32}),
        ("a code is 4", "Pack", [BYTES + 4], {"bits": 2}),
        ("9 codes take 3 words", "Unpack", [BYTES, np.int64(9)], {"bits": 2}),
        ("the count is -1", "Unpack", [BYTES, np.int64(-1)], {"bits": 2}),
        ("is 243", "Unpack", [BYTES + 243, np.int64(90)], {"radix": 3, "group_size": 5}),
        ("format is", "DequantizePacked", [BYTES], {"format": "gguf:Q4_0", "shape": [32]}),
        ("multiple of 32", "DequantizePacked", [BYTES], {"format": "gguf:q4_0", "shape": [2, 16]}),
        (r"uint8\[36\]", "DequantizePacked", [BYTES], {"format": "gguf:q4_0", "shape": [64]}),
        ("negative", "DequantizePacked", [BYTES], {"format": "gguf:q4_0", "shape": [-1, 32]}),
        ("an index is -1", "GroupedMatMul", [*TOKENS, np.array([[0], [-1]])], {}),
        ("an index is 4", "GroupedMatMul", [*TOKENS, np.array([[0], [4]])], {}),
        ("an input is", "GroupedMatMul", [*TOKENS, np.array([[0]])], {}),
        ("the bias is", "GroupedMatMul", [*TOKENS, np.array([[0], [1]]), floats(4, 1)], {}),
    ],
)
def test_refusals(cause, op, operands, attributes):
    for free in 0, 9:
        with pytest.raises(lonnx.Error, match=cause):
            helpers.run_lonnx(*build(op, *operands, free=free, **attributes))
