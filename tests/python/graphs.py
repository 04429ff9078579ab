"""Small graphs for the tests of the passes."""

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper, numpy_helper

import lonnx

f32 = np.float32


class Graph:
    """Builds a model: `g.Relu(x)` adds a node and returns its output's name.

    An operand is a name, None, an array, a float (float32) or a list of integers (int64).
    """

    def __init__(self, opset=17):
        self.opset = opset
        self.rng = np.random.default_rng(0)
        self.nodes, self.initializers, self.inputs, self.feed = [], [], [], {}

    def __getattr__(self, op):
        def add_node(*operands, outputs=1, **attributes):
            names = [f"{op}_{len(self.nodes)}_{i}" for i in range(outputs)]
            inputs = [self._name(operand) for operand in operands]
            self.nodes.append(helper.make_node(op, inputs, names, **attributes))
            return names[0] if outputs == 1 else names

        return add_node

    def _name(self, operand):
        if operand is None or isinstance(operand, str):
            return operand or ""
        array = np.asarray(f32(operand) if isinstance(operand, float) else operand)
        self.initializers.append(numpy_helper.from_array(array, f"c{len(self.initializers)}"))
        return self.initializers[-1].name

    def floats(self, *shape):
        return self.rng.standard_normal(shape).astype(f32)

    def integers(self, dtype, *shape):
        limits = np.iinfo(dtype)
        return self.rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)

    def input(self, array, dims=None):
        """Add an input that is fed this array. dims may name sizes, to leave them free."""
        name = f"x{len(self.inputs)}"
        dtype = helper.np_dtype_to_tensor_dtype(array.dtype)
        self.inputs.append(helper.make_tensor_value_info(name, dtype, dims or array.shape))
        self.feed[name] = array
        return name

    def qdq(self, x, scale, zero):
        return self.DequantizeLinear(self.QuantizeLinear(x, scale, zero), scale, zero)

    def model(self, outputs):
        ports = [onnx.ValueInfoProto(name=name) for name in outputs]
        graph = helper.make_graph(self.nodes, "test", self.inputs, ports, self.initializers)
        opsets = [helper.make_opsetid("", self.opset)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
        return onnx.shape_inference.infer_shapes(model).SerializeToString()

    def steps(self, *outputs, atol=1e-5, peer=True):
        """Return the optimized model's operators, but for views and work on shapes.

        First check its results against the reference evaluator and, with `peer`, onnxruntime.
        """
        model = self.model(outputs)
        session = lonnx.InferenceSession(model)
        results = session.run(None, self.feed)
        for engine in (lonnx, ort) if peer else (lonnx,):
            options = engine.SessionOptions()
            options.graph_optimization_level = engine.GraphOptimizationLevel.ORT_DISABLE_ALL
            literal = engine.InferenceSession(model, options).run(None, self.feed)
            for result, wanted in zip(results, literal, strict=True):
                np.testing.assert_allclose(result, wanted, rtol=1e-4, atol=atol, strict=True)
        self.kernels = [step.kernel for step in session.get_steps()]
        parts = (kernel.split(".") for kernel in self.kernels)
        return " ".join(op for op, how in parts if how not in ("view", "on_bind"))
