"""A whole quantized model gives the same bytes on every instruction set and thread count."""

import os
import subprocess

import numpy as np
import onnx
import pytest
from helpers import ARM, COMMAND, NATIVE, ROOT, kernels, make_model, node

# `make test-arm` gives the command that runs the Arm build.
EMULATED = os.environ.get("LONNX_ARM_COMMAND")


class Network:
    """QDQ, with full-range weights and zero points of every kind."""

    def __init__(self, rng, dtype):
        self.rng, self.dtype, self.nodes, self.constants = rng, dtype, [], {}

    def constant(self, value):
        self.constants[f"c{len(self.constants)}"] = value
        return f"c{len(self.constants) - 1}"

    def add(self, op, *inputs, **attributes):
        self.nodes.append(node(op, inputs, [f"v{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def rounded(self, x):
        zero = np.iinfo(self.dtype).min + self.rng.integers(90, 160)
        scale = self.constant(np.float32(self.rng.uniform(0.02, 0.04)))
        zero = self.constant(self.dtype(zero))
        return self.add("DequantizeLinear", self.add("QuantizeLinear", x, scale, zero), scale, zero)

    def weights(self, *shape, zero=0):
        values = self.constant(self.rng.integers(-128, 128, shape, np.int8))
        scales = self.rng.uniform(0.5, 1.5, shape[0]) / (74 * np.sqrt(np.prod(shape[1:])))
        parameters = np.float32(scales), np.full(shape[0], zero, np.int8)
        return self.add("DequantizeLinear", values, *map(self.constant, parameters), axis=0)

    def conv(self, x, *shape, zero=0, **attributes):
        w = self.weights(*shape, zero=zero)
        return self.rounded(self.add("Conv", x, w, pads=[shape[2] // 2] * 4, **attributes))


def convnet(rng, dtype):
    net = Network(rng, dtype)
    x = net.conv(net.rounded("x"), 64, 3, 5, 5, strides=[2, 2])
    y = net.conv(net.conv(x, 64, 64, 3, 3), 64, 1, 3, 3, group=64, zero=-9)
    x = net.rounded(net.add("Relu", net.add("Add", net.conv(y, 64, 64, 1, 1, zero=5), x)))
    x = net.rounded(net.add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2]))
    features = net.conv(net.conv(x, 42, 32, 3, 3, group=2), 42, 1, 5, 5, group=42)
    x = net.add("Flatten", net.rounded(net.add("GlobalAveragePool", features)))
    scores = net.rounded(net.add("Gemm", x, net.weights(10, 42), transB=1))
    pixels = rng.normal(size=(2, 3, 47, 51)).astype(np.float32)
    return make_model(net.nodes, {"x": pixels}, [features, scores], net.constants), pixels


def digits(_rng, _dtype):
    folder = ROOT / "examples" / "digits"
    return onnx.load(folder / "digits_int8.onnx"), np.load(folder / "images.npy")


@pytest.mark.parametrize(
    ("build", "dtype"), [(convnet, np.uint8), (convnet, np.int8), (digits, None)]
)
def test_same_bytes(rng, tmp_path, build, dtype):
    model, x = build(rng, dtype)
    assert not [name for name in kernels(model) if name.startswith(("conv.", "matmul."))]
    onnx.save(model, tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", x)
    runs = [(COMMAND, isa) for isa in NATIVE] + [(EMULATED, isa) for isa in ARM if EMULATED]
    results = set()
    for program, isa in runs:
        for threads in ("1", "2", "7"):
            arguments = ["run", "m.onnx", "x.npy", "-o", "out", "--threads", threads]
            environment = {**os.environ, "LONNX_ISA": isa}
            subprocess.run([program, *arguments], cwd=tmp_path, env=environment, check=True)
            results.add(tuple(path.read_bytes() for path in sorted(tmp_path.glob("out/*"))))
    assert len(results) == 1
    assert len(np.unique(np.load(tmp_path / "out" / "output_0.npy"))) > 50
