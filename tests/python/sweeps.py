"""Single operators of every executor, side by side in a few models. Each yields its results."""

import numpy as np
from onnx import TensorProto

EXTREMES = np.float32([np.nan, np.inf, -np.inf, 3e38, -3e38, 3e9, -3e9, 1e-40, 7e4, 0.5, 2.5])

UNARY = """Abs Neg Sqrt Reciprocal Exp Log Erf Tanh Sigmoid Softplus Softsign Gelu Mish Elu Selu
Celu Relu LeakyRelu HardSigmoid HardSwish Round Floor Ceil Sign Sin Cos Tan Asin Acos Atan Sinh Cosh
Asinh Acosh Atanh"""
REDUCTIONS = "Sum Mean Max Min Prod L1 L2 SumSquare LogSum LogSumExp"


def wild(net, *shape):
    """An input with numbers of every size, and many zeros of both signs."""
    x = net.normal(*shape) * np.float32(10 ** net.rng.uniform(-2, 2, shape))
    x = np.where(net.rng.random(shape) < 0.2, x * np.float32(0), x)
    x.flat[net.rng.choice(x.size, 3 * EXTREMES.size)] = np.tile(EXTREMES, 3)
    return net.input(x)


def zeros(net, *shape):
    """An input in which every comparison is a tie between zeros of either sign."""
    return net.input(net.normal(*shape) * np.float32(0))


def plain(net, *shape):
    return net.input(net.normal(*shape))


def elementwise(net):
    x, y = wild(net, 3, 4099), wild(net, 4099)
    yield from (net.add(op, x) for op in UNARY.split())
    yield net.add("Gelu", x, approximate="tanh")
    yield from (net.add(op, x, y) for op in ("Add", "Sub", "Mul", "Div", "Min", "Max", "Pow"))
    yield net.add("Mod", x, y, fmod=1)
    for value, shape in ((x, (4099,)), (x, (3, 1)), (wild(net, 999, 3), (3,))):
        affine = net.add("Add", net.add("Mul", value, net.normal(*shape)), net.normal(*shape))
        yield net.add("Relu", affine) if len(shape) == 1 else affine
    yield net.add("Clip", x, np.float32(-0.0), np.float32(6))
    yield net.add("Where", net.add("Less", x, y), x, y)
    roots = net.add("Sqrt", x)  # The NaN that this makes has another sign on x86 than on Arm.
    for value in (x, roots):
        for to in (
            "FLOAT16",
            "BOOL",
            "INT8",
            "UINT8",
            "INT16",
            "INT32",
            "UINT32",
            "INT64",
            "UINT64",
        ):
            yield net.add("Cast", value, to=getattr(TensorProto, to))
        for zero in (np.uint8(7), np.int8(-7), np.int16(7)):
            yield net.add("QuantizeLinear", value, np.float32(0.1), zero)
        yield from net.add("TopK", value, np.int64([50]), results=2)
        yield net.add("ArgMax", value, axis=1)
    for value in (x, zeros(net, 99), plain(net, 70001)):
        yield from net.add("DynamicQuantizeLinear", value, results=3)


def gates(net):
    x, y = wild(net, 3, 1031), wild(net, 1031)
    yield from (net.add("Mul", y, net.add(op, y)) for op in ("Sigmoid", "HardSigmoid"))
    yield net.add("PRelu", x, y)

    def quantized(value, scale):
        return net.add("QuantizeLinear", value, np.float32(scale), np.uint8(120))

    def rounded(value, scale):
        return net.add(
            "DequantizeLinear", quantized(value, scale), np.float32(scale), np.uint8(120)
        )

    image = rounded(plain(net, 2, 301, 37), 0.03)
    mean = net.add("ReduceMean", image, np.int64([1]))
    yield mean
    yield quantized(net.add("Mul", image, rounded(mean, 0.002)), 0.0012)
    yield quantized(net.add("Tanh", image), 0.009)


def rows(net):
    shapes = [(5, 1), (9, 7), (6, 24), (5, 77), (131, 389), (2, 20011)]
    for x in [plain(net, *shape) for shape in shapes] + [wild(net, 99, 21), zeros(net, 45, 45)]:
        scale = net.normal(net.feeds[x].shape[1])
        yield from (net.add(op, x, scale) for op in ("LayerNormalization", "RMSNormalization"))
        for axis in (0, 1):
            yield from (
                net.add(f"Reduce{kind}", x, np.int64([axis])) for kind in REDUCTIONS.split()
            )
            yield from (net.add(op, x, axis=axis) for op in ("Softmax", "LogSoftmax"))
            yield net.add("CumSum", x, np.int64(axis))


def doubles(net):
    x, w = (
        net.add("Cast", v, to=TensorProto.DOUBLE) for v in (wild(net, 37, 301), plain(net, 301, 45))
    )
    yield from (net.add(op, x) for op in ("Exp", "Log", "Tanh", "Sigmoid", "Round", "Softmax"))
    yield net.add("LogSoftmax", w, axis=0)
    yield net.add("LayerNormalization", w, np.float64(net.normal(45)))
    yield net.add("MatMul", net.add("Tanh", net.add("Transpose", w)), w)
    for axis in (0, 1):
        yield from (
            net.add(f"Reduce{kind}", x, np.int64([axis])) for kind in ("Mean", "Max", "Prod")
        )
        yield net.add("CumSum", x, np.int64(axis))


def images(net):
    shape = (1, 21, 23, 19)
    for x in (plain(net, *shape), wild(net, *shape), zeros(net, *shape)):
        for op in ("MaxPool", "AveragePool", "LpPool"):
            yield net.add(op, x, kernel_shape=[3, 2], pads=[1, 1, 1, 0])
        yield net.add("MaxPool", net.add("Cast", x, to=TensorProto.DOUBLE), kernel_shape=[3, 2])
        yield from (net.add(op, x) for op in ("GlobalMaxPool", "GlobalAveragePool"))
        yield net.add("InstanceNormalization", x, *net.normal(2, 21))
        yield net.add("GroupNormalization", x, *net.normal(2, 21), num_groups=3)
        yield net.add("LRN", x, size=3)
        for mode in ("linear", "cubic"):
            yield net.add("Resize", x, "", np.float32([1, 1, 1.3, 0.7]), mode=mode)
        yield net.add("Resize", x, "", np.float32([1, 1, 0.4, 0.3]), mode="linear", antialias=1)
        yield net.add("Resize", x, "", np.float32([1, 1, 2, 2]))
        yield net.add("Pad", x, np.int64([0, 0, 2, 1, 0, 0, 1, 3]), mode="reflect")
        yield net.add("GridSample", x, plain(net, 1, 9, 11, 2))
        yield net.add("RoiAlign", x, np.float32([[1, 2, 15, 19.5]]), np.int64([0]))
        for filters, depth, side in ((35, 21, 3), (35, 21, 1), (15, 7, 2), (21, 1, 3)):
            w = net.normal(filters, depth, side, side)
            yield net.add("Conv", x, w, group=21 // depth, pads=[1, 0, 0, 1])
        yield net.add("Conv", x, plain(net, 9, 21, 3, 3))
        yield net.add("ConvTranspose", x, net.normal(21, 19, 3, 3), strides=[2, 2])
        # Between two layers, images stay channels-last.
        y = net.add("MaxPool", x, kernel_shape=[1, 2])
        y = net.add("ConvTranspose", y, net.normal(21, 19, 2, 3), strides=[1, 2])
        for op in ("MaxPool", "AveragePool"):
            yield net.add(op, y, kernel_shape=[3, 2], pads=[1, 1, 1, 0])
        y = net.add("Conv", y, net.normal(19, 1, 3, 3), group=19)
        yield net.add("Conv", y, plain(net, 9, 19, 3, 3))


def planar(net):
    shape = (2, 6, 27, 37)
    for x in (plain(net, *shape), wild(net, *shape), zeros(net, *shape)):
        for op in ("MaxPool", "AveragePool"):
            yield net.add(op, x, kernel_shape=[3, 4], strides=[1, 2], pads=[1, 1, 1, 0])
        for filters, depth in ((1, 6), (7, 6), (6, 1), (9, 2)):
            w = net.normal(filters, depth, 3, 3)
            yield net.add("Conv", x, w, group=6 // depth, pads=[1, 0, 0, 1])
        yield net.add("ConvTranspose", x, net.normal(6, 3, 3, 4), strides=[2, 3])
    yield net.add("Conv", plain(net, 1, 70, 300), net.normal(2, 70, 9))
    yield net.add("MatMul", plain(net, 9, 7, 21), plain(net, 9, 21, 19))
    for depth in (3, 21, 150):
        yield net.add("MatMul", plain(net, 70, depth), net.normal(depth, 3))


def open_size(net):
    """Weights close to the most for which Winograd's method is used on images of unknown size."""
    x = net.add("Reshape", plain(net, 250 * 6 * 5), net.input(np.int64([1, 250, 6, 5])))
    yield net.add("Conv", x, net.normal(260, 250, 3, 3))
    # Fewer weights take F(4x4), which sums a tile directly if its pixels differ widely in size.
    shape = (1, 21, 13, 10)
    ramp = np.float32(np.exp2(np.arange(13)[:, None] ** 2 / 8))
    for x in (plain(net, *shape), wild(net, *shape), net.add("Mul", plain(net, *shape), ramp)):
        image = net.add("Reshape", x, net.input(np.int64(shape)))
        yield net.add("Conv", image, net.normal(35, 21, 3, 3), pads=[1, 0, 1, 1])


def products(net):
    for count, depth, columns in (
        (1, 77, 131),
        (3, 24, 5),
        (131, 67, 83),
        (1, 9001, 7),
        (7, 2500, 70),
    ):
        x, w = plain(net, count, depth), net.normal(depth, columns)
        yield from (net.add("MatMul", x, w), net.add("MatMul", x, net.input(w)))
        yield net.add("Gemm", x, net.input(w.T.copy()), transB=1)
        yield net.product(x, depth, columns)
    yield net.product(wild(net, 2, 999), 999, 21)
    y = net.add("MatMul", plain(net, 5, 9), net.normal(9, 7))
    yield net.add("Relu", net.add("Clip", y, np.float32(-0.0)))  # One clamp, with a tie of zeros.
    tiny = np.full((3, 24), 1e-30, np.float32)  # Each product rounds to -0.
    yield net.add("Gemm", net.input(tiny), net.input(-tiny), transB=1)
    yield net.add("Conv", plain(net, 1, 5, 2111), net.normal(5, 1, 2100), group=5)


def recurrent(net):
    x, units = plain(net, 4, 9, 13), 83
    forms = [("RNN", 1, {}), ("GRU", 3, {}), ("GRU", 3, {"linear_before_reset": 1})]
    forms += [("LSTM", 4, {}), ("LSTM", 4, {"input_forget": 1})]
    forms += [("LSTM", 4, {"activations": ["HardSigmoid", "Softsign", "Softplus"]})]
    for op, gates, attributes in forms:
        w, r = (net.normal(1, gates * units, depth, scale=0.2) for depth in (13, units))
        yield net.add(op, x, w, r, hidden_size=units, **attributes)


def moves(net):
    x, places = plain(net, 301, 131), net.input(net.rng.integers(0, 301, (301, 131)))
    yield net.add("Transpose", x)
    yield net.add("Concat", x, x, axis=1)
    yield net.add("GatherElements", x, places)
    yield net.add("ScatterElements", x, places, x, reduction="add")
