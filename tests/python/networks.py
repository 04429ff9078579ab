"""Whole models with seeded weights, in sizes that fill no vector or tile evenly."""

import numpy as np
from helpers import make_model, node


class Network:
    """Builds a model a node at a time. An operand that is not a name becomes a constant."""

    def __init__(self):
        self.rng = np.random.default_rng(0)
        self.nodes, self.constants, self.feeds = [], {}, {}

    def normal(self, *shape, scale=1.0):
        return np.float32(self.rng.normal(size=shape) * scale)

    def input(self, value):
        name = f"x{len(self.feeds)}"
        self.feeds[name] = value
        return name

    def name(self, operand):
        if isinstance(operand, str):
            return operand
        name = f"c{len(self.constants)}"
        self.constants[name] = operand
        return name

    def add(self, op, *operands, results=1, **attributes):
        """The result's name, or a list of several. ms.Op is in the domain com.microsoft."""
        names = [f"{op}_{len(self.nodes)}_{i}" for i in range(results)]
        domain = "com.microsoft" if op.startswith("ms.") else ""
        inputs = [self.name(operand) for operand in operands]
        self.nodes.append(node(op.removeprefix("ms."), inputs, names, domain=domain, **attributes))
        return names[0] if results == 1 else names

    def model(self, outputs):
        domains = {"com.microsoft": 1}
        return make_model(self.nodes, self.feeds, outputs, self.constants, 23, domains)


class Float(Network):
    """Layers in float32. The classes below give the same layers in other arithmetic."""

    def rounded(self, x):
        return x

    def weights(self, *shape, **_):
        return self.normal(*shape, scale=np.prod(shape[1:]) ** -0.5)

    def conv(self, x, *shape, zero=0, **attributes):
        w = self.weights(*shape, zero=zero)
        return self.rounded(self.add("Conv", x, w, pads=[shape[2] // 2] * 4, **attributes))

    def product(self, x, depth, columns):
        return self.add("MatMul", x, self.add("Transpose", self.weights(columns, depth)))

    def dense(self, x, depth, columns):
        return self.add("Add", self.product(x, depth, columns), self.normal(columns, scale=0.1))


class Static(Float):
    """QDQ, with full-range weights and zero points of every kind."""

    dtype = np.uint8

    def rounded(self, x):
        zero = self.name(self.dtype(np.iinfo(self.dtype).min + self.rng.integers(90, 160)))
        scale = self.name(np.float32(self.rng.uniform(0.02, 0.04)))
        return self.add("DequantizeLinear", self.add("QuantizeLinear", x, scale, zero), scale, zero)

    def weights(self, *shape, zero=0):
        values = self.rng.integers(-128, 128, shape, np.int8)
        scales = self.rng.uniform(0.5, 1.5, shape[0]) / (74 * np.sqrt(np.prod(shape[1:])))
        zeros = np.full(shape[0], zero, np.int8)
        return self.add("DequantizeLinear", values, np.float32(scales), zeros, axis=0)

    def product(self, x, depth, columns):
        w = self.weights(columns, depth)
        return self.rounded(self.add("MatMul", self.rounded(x), self.add("Transpose", w)))


class SignedStatic(Static):
    dtype = np.int8


class Dynamic(Float):
    """As onnxruntime's quantize_dynamic writes it."""

    def integer_layer(self, op, x, shape, depth, zero, **attributes):
        q, scale, x_zero = self.add("DynamicQuantizeLinear", x, results=3)
        w = self.rng.integers(-128, 128, shape, np.int8)
        sums = self.add("Cast", self.add(op, q, w, x_zero, np.int8(zero), **attributes), to=1)
        return self.add("Mul", sums, self.add("Mul", scale, np.float32(depth**-0.5 / 74)))

    def conv(self, x, *shape, zero=0, **attributes):
        attributes["pads"] = [shape[2] // 2] * 4
        return self.integer_layer("ConvInteger", x, shape, np.prod(shape[1:]), zero, **attributes)

    def product(self, x, depth, columns):
        return self.integer_layer("MatMulInteger", x, (depth, columns), depth, 0)


class FourBit(Float):
    accuracy_level = 0

    def product(self, x, depth, columns):
        blocks = -(-depth // 32)
        w = self.rng.integers(0, 256, (columns, blocks, 16), np.uint8)
        scales = self.normal(columns * blocks, scale=depth**-0.5 / 6)
        zeros = self.rng.integers(0, 256, columns * -(-blocks // 2), np.uint8)
        sizes = {"K": depth, "N": columns, "bits": 4, "block_size": 32}
        return self.add(
            "ms.MatMulNBits", x, w, scales, zeros, accuracy_level=self.accuracy_level, **sizes
        )


class FourBitInt8(FourBit):
    accuracy_level = 4


def convnet(net):
    x = net.conv(net.rounded(net.input(net.normal(2, 3, 47, 51))), 64, 3, 5, 5, strides=[2, 2])
    y = net.conv(net.conv(x, 64, 64, 3, 3, zero=3), 64, 1, 3, 3, group=64, zero=-9)
    x = net.rounded(net.add("Relu", net.add("Add", net.conv(y, 64, 64, 1, 1, zero=5), x)))
    x = net.rounded(net.add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2]))
    features = net.conv(net.conv(x, 42, 32, 3, 3, group=2), 42, 1, 5, 5, group=42)
    x = net.add("Flatten", net.rounded(net.add("GlobalAveragePool", features)))
    return [features, net.rounded(net.add("Gemm", x, net.weights(10, 42), transB=1))]


HEADS, HEAD_SIZE, HIDDEN = 3, 38, 203
WIDTH = HEADS * HEAD_SIZE


def encoder(net):
    """BERT, with attention and GELU written out as exporters do."""
    batch, length = 2, 37
    x = net.input(net.normal(batch, length, WIDTH))
    mask = net.input(np.float32(net.rng.random((batch, 1, 1, length)) < 0.2) * np.float32(-1e4))

    def heads(x, order):
        split = net.add("Reshape", net.dense(x, WIDTH, WIDTH), np.int64([0, 0, HEADS, HEAD_SIZE]))
        return net.add("Transpose", split, perm=order)

    def norm(x, y):
        return net.add("LayerNormalization", net.add("Add", x, y), *net.normal(2, WIDTH))

    for _ in range(2):
        scores = net.add("MatMul", heads(x, [0, 2, 1, 3]), heads(x, [0, 2, 3, 1]))
        scores = net.add("Add", net.add("Div", scores, np.float32(HEAD_SIZE**0.5)), mask)
        mixed = net.add("MatMul", net.add("Softmax", scores), heads(x, [0, 2, 1, 3]))
        mixed = net.add("Transpose", mixed, perm=[0, 2, 1, 3])
        x = norm(x, net.dense(net.add("Reshape", mixed, np.int64([0, 0, WIDTH])), WIDTH, WIDTH))
        y = net.dense(x, WIDTH, HIDDEN)
        gate = net.add("Add", net.add("Erf", net.add("Div", y, np.float32(2**0.5))), np.float32(1))
        y = net.add("Mul", net.add("Mul", y, gate), np.float32(0.5))
        x = norm(x, net.dense(y, HIDDEN, WIDTH))
    pooled = net.add("ReduceMean", x, np.int64([1]))
    return [x, net.add("Tanh", net.dense(pooled, WIDTH, WIDTH))]


def decoder(net, new=1, past=301):
    """A step of Llama: rotary positions, and one head of keys and values for all queries."""
    x = net.input(net.normal(1, new, WIDTH))
    places = net.input(np.float32(np.arange(past, past + new)).reshape(1, new, 1))
    angles = net.add("Mul", places, np.float32(1e4 ** -np.linspace(0, 1, HEAD_SIZE // 2)))
    turn = net.add("Cos", angles), net.add("Sin", angles)
    outputs = []
    for _ in range(2):
        y = net.add("RMSNormalization", x, net.normal(WIDTH))
        q = net.add("RotaryEmbedding", net.product(y, WIDTH, WIDTH), *turn, num_heads=HEADS)
        k = net.add("RotaryEmbedding", net.product(y, WIDTH, HEAD_SIZE), *turn, num_heads=1)
        v = net.product(y, WIDTH, HEAD_SIZE)
        cache = [net.input(part) for part in net.normal(2, 1, 1, past, HEAD_SIZE)]
        form = {"q_num_heads": HEADS, "kv_num_heads": 1, "is_causal": 1}
        mixed, *cache = net.add("Attention", q, k, v, "", *cache, results=3, **form)
        outputs += cache
        x = net.add("Add", x, net.product(mixed, WIDTH, WIDTH))
        y = net.add("RMSNormalization", x, net.normal(WIDTH))
        gate = net.product(y, WIDTH, HIDDEN)
        gate = net.add("Mul", gate, net.add("Sigmoid", gate))
        y = net.add("Mul", gate, net.product(y, WIDTH, HIDDEN))
        x = net.add("Add", x, net.product(y, HIDDEN, WIDTH))
    return [net.add("Softmax", net.product(x, WIDTH, 2003)), *outputs]


def prompt(net):
    return decoder(net, new=29, past=5)
