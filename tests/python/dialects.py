"""Graphs in a vendor's dialect, checked as they are and as they are exported."""

import tempfile
import warnings
from pathlib import Path

import helpers
import onnx
import pytest
from graphs import Graph

import lonnx


def exported(model, options=None):
    """The model's export, which has passed ONNX's checker and uses only the default domain."""
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        source, target = Path(folder, "in.onnx"), Path(folder, "out.onnx")
        onnx.save(model, source)
        lonnx.export(source, target, options)
        result = onnx.load(target)
    onnx.checker.check_model(result, full_check=True)
    assert {node.domain for node in result.graph.node} <= {""}
    return result


class DialectGraph(Graph):
    """Operators named Int8... or ...2N... go into the given domain."""

    def __init__(self, opset=11, domain=""):
        super().__init__(opset)
        self.domain = domain

    def free(self, array, *axes):
        """An input whose sizes on those axes are free, or on all if none is given."""
        axes = axes or range(array.ndim)
        return self.input(array, [None if i in axes else n for i, n in enumerate(array.shape)])

    def model(self, *outputs):
        for node in self.nodes:
            if node.op_type.startswith(("Int8", "NCHW2", "NHWC2")):
                node.domain = self.domain
        domains = {self.domain: 1} if self.domain else {}
        return helpers.make_model(
            self.nodes, self.inputs, outputs, self.constants, self.opset, domains
        )

    def check(self, output, expected, **tolerance):
        """Compare both evaluators, and onnxruntime on the export. Return the optimized kernels."""
        model = self.model(output)
        for results in (
            helpers.run_lonnx(model, self.feed, reference=True),
            helpers.run_lonnx(model, self.feed),
            helpers.run_onnxruntime(exported(model), self.feed),
        ):
            helpers.assert_same(results, [expected], **tolerance)
        return helpers.kernels(model)

    def refuses(self, output, complaint):
        with pytest.raises(lonnx.Error, match=complaint):
            helpers.open_lonnx(self.model(output))


def in_float(op, *arrays, **attributes):
    """A standard operator in onnxruntime. It is exact on small whole numbers."""
    g = Graph(19)
    y = getattr(g, op)(*(g.input(array.astype("float32")) for array in arrays), **attributes)
    return helpers.run_onnxruntime(helpers.make_model(g.nodes, g.inputs, [y], opset=19), g.feed)[0]
