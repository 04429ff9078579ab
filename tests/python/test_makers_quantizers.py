"""QONNX, FakeQuantize, Quark and MQBench, against their makers' packages: `make test-makers`."""

import importlib.util
import itertools
import subprocess
from pathlib import Path

import helpers
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper
from vendor_nodes import ROUNDINGS, VendorGraph, bf16, f16, f32

pytestmark = pytest.mark.makers
QONNX = "qonnx.custom_op.general"


def samples(g, *shape):
    """Half of them are multiples of 1/8, and so are often ties."""
    x = 5 * g.floats(*shape)
    return np.where(g.floats(*shape) > 0, x, np.rint(8 * x) / 8)


def importing(g, *outputs):
    model = g.model(*outputs)
    model.opset_import.append(helper.make_opsetid(g.domain, 1))
    return model


def test_qonnx_operators():
    from qonnx.custom_op import registry

    g = VendorGraph(QONNX)
    x, by_channel = g.input(samples(g, 2, 3, 3, 40)), f32([0.5, 0.25, 0.3]).reshape(3, 1, 1)
    for mode, signed, narrow, z in itertools.product(ROUNDINGS, (0, 1), (0, 1), (0.0, 3.0)):
        attributes = {"rounding_mode": mode, "signed": signed, "narrow": narrow}
        for bits in (1.0, 4.0, 8.0, 32.0):
            g.Quant(x, by_channel, z, bits, **attributes)
        g.Trunc(x, 0.125, z, 8.0, 0.45, 4.0, **attributes)
    for mode in ROUNDINGS:
        g.Trunc(x, 0.125, 1.0, 8.0, 5.0, rounding_mode=mode)
        for saturation, has_inf in [(1, 0), (0, 0), (0, 1)]:
            flags = {"saturation": saturation, "has_inf": has_inf, "has_nan": 1, "has_subnormal": 0}
            g.FloatQuant(x, 0.5, 3.0, 2.0, 3.0, 20.0, rounding_mode=mode, **flags)
    g.BipolarQuant(x, by_channel)
    for shape, layout in [
        ((2, 3), ""),
        ((2, 5, 3), ""),
        ((2, 3, 4, 5), ""),
        ((2, 4, 5, 3), "NHWC"),
    ]:
        inputs = g.input(samples(g, *shape)), samples(g, 3, 15)
        g.MultiThreshold(
            *inputs, data_layout=layout, out_scale=2.0, out_bias=-3.0, out_dtype="INT8"
        )
    g.XnorPopcountMatMul(g.input(f32(g.floats(3, 21) > 0)), f32(g.floats(21, 4) > 0))

    model = g.model(*(node.output[0] for node in g.nodes))
    context = {name: np.asarray(value) for name, value in (g.feed | g.constants).items()}
    for node in model.graph.node:
        version = 2 if node.op_type == "Trunc" and len(node.input) == 6 else 1
        registry.getCustomOp(node, onnx_opset_version=version).execute_node(context, model.graph)
    g.matches({node.output[0]: f32(context[node.output[0]]) for node in g.nodes})


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("bits", [4, 8])
def test_a_network_from_brevitas(bits, tmp_path):
    import torch
    from brevitas import export, nn, quant

    torch.manual_seed(0)
    weights = {"weight_bit_width": bits, "weight_scaling_per_output_channel": True}
    activations = {"bit_width": bits, "return_quant_tensor": True}
    network = torch.nn.Sequential(
        nn.QuantIdentity(return_quant_tensor=True),
        nn.QuantConv2d(3, 16, 3, bias=True, bias_quant=quant.Int32Bias, **weights),
        nn.QuantReLU(**activations),
        nn.QuantConv2d(16, 16, 3, bias=False, **weights),
        torch.nn.BatchNorm2d(16),
        nn.QuantReLU(**activations),
        torch.nn.MaxPool2d(2),
        torch.nn.Flatten(),
        nn.QuantLinear(64, 5, **weights),
    )
    x = torch.randn(2, 3, 8, 8)
    network(x)  # Gathers the ranges.
    export.export_qonnx(network.eval(), x, tmp_path / "m.onnx")
    model = onnx.load(tmp_path / "m.onnx")
    results = helpers.run_lonnx(model, {model.graph.input[0].name: x.numpy()})
    helpers.assert_same(results, [network(x).detach().numpy()], atol=1e-5)
    steps = [kernel.split(".")[0] for kernel in helpers.kernels(model)]
    computing = [op for op in steps if op not in ("transpose", "reshape")]
    assert computing == ["quantize", "qconv", "qconv", "pool", "qmatmul"]


@pytest.mark.parametrize(
    ("limits", "levels"),
    [
        ((-1, 2, -1, 2), 4),
        ((0, 1, 0, 1), 256),
        ((-8, 7.5, -8, 7.5), 32),
        ((-1.3717, 2.1093, -1.3717, 2.1093), 255),
        ((-4, 4, 2, 10), 9),
    ],
)
def test_openvino(limits, levels, monkeypatch):
    monkeypatch.setenv("OPENVINO_TELEMETRY_OPTOUT", "1")
    import openvino

    g = VendorGraph("org.openvinotoolkit")
    y = g.FakeQuantize(g.input(samples(g, 2, 3, 9, 9)), *f32(limits)[:, None], levels=levels)
    core = openvino.Core()
    model = core.read_model(importing(g, y).SerializeToString(), b"")
    compiled = core.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    g.matches({y: compiled(g.feed)[0]}, atol=2e-6)


def test_mqbench_is_pytorchs_fake_quantization():
    import torch

    g = VendorGraph("")
    x, s, z = samples(g, 2, 3, 50), f32([0.5, 0.25, 0.125]), np.int32([1, 0, -3])
    tx, ts, tz = map(torch.from_numpy, (x, s, z))
    name, limits = g.input(x), np.int64([-16, 15])
    learnable = torch._fake_quantize_learnable_per_tensor_affine
    expected = {
        g.FixedPerTensorAffine(name, s[0], z[0], *limits): (
            torch.fake_quantize_per_tensor_affine(tx, 0.5, 1, -16, 15)
        ),
        g.LearnablePerTensorAffine(name, s[:1], f32([2.6]), *limits): (
            learnable(tx, ts[:1], torch.tensor([2.6]), -16, 15)
        ),
        g.FixedPerChannelAffine(name, s, z, np.int64(1), *limits): (
            torch.fake_quantize_per_channel_affine(tx, ts, tz, 1, -16, 15)
        ),
    }
    g.matches({y: result.numpy() for y, result in expected.items()})


@pytest.fixture(scope="module")
def quark_options(tmp_path_factory):
    """Options for onnxruntime with Quark's CPU kernels, which its package has as source."""
    root = Path(importlib.util.find_spec("quark").origin).parent / "onnx/operators/custom_ops"
    (runtime,), (gsl,) = root.glob("include/onnxruntime-*/onnxruntime"), root.glob("include/gsl-*")
    folders = [root / "include", root / "src", runtime, runtime / "core/session", gsl]
    sources = [*root.glob("src/custom_op_*.cc"), *root.glob("src/*/cpu/*.cc")]
    library = tmp_path_factory.mktemp("quark") / "kernels.so"
    flags = ["-std=c++17", "-w", "-shared", "-fPIC", "-DNO_GPU", *(f"-I{each}" for each in folders)]
    subprocess.run(["c++", *flags, *sources, "-o", library], check=True)
    options = onnxruntime.SessionOptions()
    options.register_custom_ops_library(str(library))
    return options


def check_with_quark(g, outputs, options):
    session = onnxruntime.InferenceSession(importing(g, *outputs).SerializeToString(), options)
    g.matches(dict(zip(outputs, session.run(None, g.feed), strict=True)))


def test_quarks_extended_pair(quark_options):
    g = VendorGraph("com.amd.quark", opset=21)
    x, outputs = samples(g, 3, 3, 20) * f32([[1], [300], [1e9]]), []
    name = g.input(x)
    for dtype, axis in itertools.product(["i1", "u1", "i2", "u2", "i4", "u4", f16, bf16], (0, -2)):
        # Quark's CPU kernel for float16 ignores the parameters, which its quantizer leaves so.
        s, z = ([1, 1, 1], [0, 0, 0]) if dtype == f16 else ([0.5, 0.25, 0.3], [1, 0, 9])
        parameters = f32(s), np.array(z, dtype)
        q = g.ExtendedQuantizeLinear(name, *parameters, axis=axis)
        outputs.append(g.ExtendedDequantizeLinear(q, *parameters, axis=axis))
    check_with_quark(g, outputs, quark_options)


def test_quarks_blocks(quark_options):
    g = VendorGraph("com.amd.quark")
    x, outputs = samples(g, 5, 43, 3), []
    x[0] *= f32(2.0 ** g.rng.integers(-20, 1, (43, 3)))
    x[1, :3, 0], x[2, :32] = (np.inf, -np.inf, np.nan), 0
    inputs = [g.input(each) for each in (x, x[3, :, 0].copy(), f32([[0.3]]))]
    for name, mode in itertools.product(inputs, range(3)):
        outputs += [
            g.BFPQuantizeDequantize(name, rounding_mode=mode),
            g.BFPQuantizeDequantize(name, rounding_mode=mode, bit_width=12, block_size=2, axis=-1),
            g.MXQuantizeDequantize(name, rounding_mode=mode),
        ]
    for element in ["fp8_e5m2", "fp8_e4m3", "fp6_e3m2", "fp6_e2m3", "fp4_e2m1"]:
        outputs.append(g.MXQuantizeDequantize(inputs[0], element_dtype=element))
    check_with_quark(g, outputs, quark_options)
