"""Checks models against onnx.reference, for what onnxruntime does not run."""

import tempfile
from pathlib import Path

import helpers
import numpy as np
import single
from onnx.reference import ReferenceEvaluator

import lonnx

OPSET = 29


def evaluate(model, feeds):
    with np.errstate(all="ignore"):
        return [np.asarray(y) for y in ReferenceEvaluator(model).run(None, feeds)]


def assert_gives(expected, model, feeds, rtol=0, atol=0):
    """On the reference evaluator, optimized, compiled and exported."""
    helpers.assert_same(helpers.run_lonnx(model, feeds, reference=True), expected, rtol, atol)
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, name) for name in ("m.onnx", "m.lnx", "exported.onnx")]
        paths[0].write_bytes(model.SerializeToString())
        lonnx.compile(paths[0], paths[1])
        lonnx.export(paths[0], paths[2])
        for path in paths:
            helpers.assert_same(lonnx.InferenceSession(path).run(None, feeds), expected, rtol, atol)


def build(op, *operands, **options):
    return single.build(op, *operands, **{"opset": OPSET} | options)


def check(op, *operands, expected=None, rtol=0, atol=0, **options):
    """One node, with fixed sizes, free sizes and no ranks."""
    model, feeds = build(op, *operands, **options)
    expected = evaluate(model, feeds) if expected is None else [expected]
    assert_gives(expected, model, feeds, rtol, atol)
    model, _ = build(op, *operands, free=9, **options)
    helpers.assert_same(helpers.run_lonnx(model, feeds), expected, rtol, atol)
    for value in model.graph.input:
        value.type.tensor_type.ClearField("shape")
    helpers.assert_same(helpers.run_lonnx(model, feeds), expected, rtol, atol)
