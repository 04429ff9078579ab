"""Builds small models, and runs them in lonnx and in onnxruntime."""

import os
import platform
import re
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper, parser

import lonnx

ROOT = Path(__file__).parents[2]
COMMAND = ROOT / "build" / "lonnx"

# The build folder for another system, which `make test-windows` and the like name, and its command.
PORT = os.environ.get("LONNX_PORT")
PORTED_COMMAND = ROOT / "tests" / "ported-lonnx"

# The name, the processors and the compiler flags of each instruction set.
SETS = re.findall(
    r"\nadd_instruction_set\((\w+) ([^ )]+)(.*)\)", (ROOT / "CMakeLists.txt").read_text()
)
NATIVE = [name for name, processors, _ in SETS if re.search(processors, platform.machine())]

node = helper.make_node


def declare(name, example):
    """An input like an array, or like a (dtype, shape) pair whose sizes may be names or None."""
    dtype, shape = example if isinstance(example, tuple) else (example.dtype, example.shape)
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element, shape)


def make_model(nodes, inputs, outputs, constants=None, opset=21, domains=None):
    """inputs and constants go by name, and outputs is a list of names."""
    graph = helper.make_graph(
        nodes,
        "test",
        [declare(name, example) for name, example in inputs.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(np.asarray(v), name) for name, v in (constants or {}).items()],
    )
    opsets = [helper.make_opsetid(*pair) for pair in {"": opset, **(domains or {})}.items()]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def parse(text, opset=21):
    """A model in ONNX's text form, whose functions are in the domain f."""
    header = f'<ir_version: 10, opset_import: ["": {opset}, "f": 1]>'
    return parser.parse_model(header + text)


def open_lonnx(model, *, reference=False, threads=1):
    options = lonnx.SessionOptions(intra_op_num_threads=threads, reference=reference)
    return lonnx.InferenceSession(model.SerializeToString(), options)


def run_lonnx(model, feeds, **options):
    return open_lonnx(model, **options).run(None, feeds)


def open_onnxruntime(model):
    """Unoptimized, which is the model's literal meaning."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def run_onnxruntime(model, feeds):
    return open_onnxruntime(model).run(None, feeds)


def kernels(model):
    """The kernel of each optimized step, such as "qconv.gemm"."""
    return [step.kernel for step in open_lonnx(model).get_steps()]


def assert_same(got, expected, rtol=1e-5, atol=1e-6):
    """Compares lists of outputs. Integers must be equal, unless atol is 1 or more."""
    for actual, wanted in zip(got, expected, strict=True):
        assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape)
        if wanted.dtype.kind in "bOSU" or (wanted.dtype.kind in "iu" and atol < 1):
            np.testing.assert_array_equal(actual, wanted)
        else:
            np.testing.assert_allclose(actual.astype(float), wanted.astype(float), rtol, atol)


def assert_matches_onnxruntime(model, feeds, **tolerance):
    """Checks both the reference evaluator and the optimized run."""
    expected = run_onnxruntime(model, feeds)
    for reference in (True, False):
        assert_same(run_lonnx(model, feeds, reference=reference), expected, **tolerance)


def command(*arguments, **options):
    """Runs the lonnx command."""
    return subprocess.run(
        [COMMAND, *map(str, arguments)], capture_output=True, text=True, check=False, **options
    )


def spoil(model, name, factor):
    """Multiplies an initializer in place, and returns the model."""
    (stored,) = (tensor for tensor in model.graph.initializer if tensor.name == name)
    stored.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(stored) * factor, name))
    return model
