"""Small graphs for the tests of the passes."""

import helpers
import numpy as np

f32 = np.float32


class Graph:
    """Builds a model: `g.Relu(x)` adds a node and returns its output's name.

    An operand is a name, None, an array, a float (float32) or a list of integers (int64).
    """

    def __init__(self, opset=17):
        self.opset = opset
        self.rng = np.random.default_rng(0)
        self.nodes, self.constants, self.inputs, self.feed = [], {}, {}, {}

    def __getattr__(self, op):
        def add_node(*operands, outputs=1, **attributes):
            names = [f"{op}_{len(self.nodes)}_{i}" for i in range(outputs)]
            inputs = [self._name(operand) for operand in operands]
            self.nodes.append(helpers.node(op, inputs, names, **attributes))
            return names[0] if outputs == 1 else names

        return add_node

    def _name(self, operand):
        if operand is None or isinstance(operand, str):
            return operand or ""
        name = f"c{len(self.constants)}"
        self.constants[name] = f32(operand) if isinstance(operand, float) else operand
        return name

    def floats(self, *shape):
        return self.rng.standard_normal(shape).astype(f32)

    def integers(self, dtype, *shape):
        limits = np.iinfo(dtype)
        return self.rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)

    def input(self, array, dims=None):
        """Add an input that is fed this array. dims may name sizes, to leave them free."""
        name = f"x{len(self.inputs)}"
        self.inputs[name] = (array.dtype, dims or array.shape)
        self.feed[name] = array
        return name

    def qdq(self, x, scale, zero):
        return self.DequantizeLinear(self.QuantizeLinear(x, scale, zero), scale, zero)

    def kernels(self, *outputs, atol=1e-5):
        """Return the optimized kernels, once the reference evaluator and onnxruntime agree."""
        model = helpers.make_model(self.nodes, self.inputs, outputs, self.constants, self.opset)
        results = helpers.run_lonnx(model, self.feed)
        literal = helpers.run_lonnx(model, self.feed, reference=True)
        for expected in (literal, helpers.run_onnxruntime(model, self.feed)):
            helpers.assert_same(results, expected, rtol=1e-4, atol=atol)
        return helpers.kernels(model)

    def steps(self, *outputs, **tolerance):
        """The same as one string of operators, without views and work on shapes."""
        parts = (kernel.split(".") for kernel in self.kernels(*outputs, **tolerance))
        return " ".join(op for op, how in parts if how not in ("view", "on_reshape"))
