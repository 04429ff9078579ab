"""Runs a random graph in every way, and compares the results within each output's own bound."""

import functools
import math
import os
import random
import re
from unittest import mock

import dialects
import helpers
import numpy as np
from onnx import helper
from onnxruntime.capi.onnxruntime_pybind11_state import Fail

from .value import RUNS, is_fixed

ORDER = (0, 1, 2, 2, 0)  # Sizes go back and forth in one session, and once stay.
LAYERS = {"conv", "qconv", "matmul", "qmatmul", "lowbit_matmul"}
EPILOGUES = {"Add", "BatchNormalization", "Clip", "Erf", "Mul", "QuantizeLinear", "Relu"}

REFUSED = "skipped: onnxruntime refuses to broadcast an empty MatMul in one of the runs"
VAGUE = "skipped: an output's bound is above a quarter of its size"
EXACT = "every output is exact"
NON_FINITE = "a NaN or an infinity is compared"
HUGE = "a number near the limit is compared"


def assert_within_bounds(results, expected, outputs, what):
    for actual, wanted, y in zip(results, expected, outputs, strict=True):
        message = f"{y.name}: {what}"
        assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape), message
        pair = actual.astype(float), wanted.astype(float)
        with np.errstate(invalid="ignore"):
            is_close = (np.abs(pair[0] - pair[1]) <= y.error).all()
        if math.isfinite(y.error) and not is_close:  # This slower test knows NaN and infinity.
            np.testing.assert_allclose(*pair, rtol=0, atol=y.error, err_msg=message)


def open_optimized(model, isa, threads=1):
    with mock.patch.dict(os.environ, LONNX_ISA=isa):
        return helpers.open_lonnx(model, threads=threads)


@functools.cache
def instruction_sets():
    """Those that this CPU has."""
    model = helpers.make_model([helpers.node("Neg", ["x"], ["y"])], {"x": np.zeros(1)}, ["y"])
    return [isa for isa in helpers.NATIVE if open_optimized(model, isa).get_isa() == isa]


def describe(g, outputs, session):
    facts = set()
    for step in session.get_steps():
        facts.add(step.kernel)
        others = re.findall(r"\((\w+), opset", step.source)[1:]
        if step.kernel.split(".")[0] in LAYERS:
            facts.update(f"epilogue takes {op}" for op in others if op in EPILOGUES)
    conditions = {
        EXACT: not any(y.error for y in outputs),
        VAGUE: any(
            y.error > max(y.largest - y.error, 1) / 4 or y.error == math.inf for y in outputs
        ),
        NON_FINITE: any(y.error < math.inf and not np.isfinite(y.numbers).all() for y in outputs),
        HUGE: any(y.error < math.inf and y.largest > 1e36 for y in outputs),
        "sizes change": any(not is_fixed(*x.dims) for x in g.inputs),
        "a tensor is empty": any(g.is_empty_in),
    }
    return facts | {fact for fact, holds in conditions.items() if holds}


def run_onnxruntime(g, model, feeds):
    """The results by run, without the runs that it refuses."""
    session = helpers.open_onnxruntime(dialects.exported(model) if g.has_dialect else model)
    results = {}
    for run, feed in enumerate(feeds):
        try:
            results[run] = session.run(None, feed)
        except Fail as failure:
            if not (g.is_empty_in[run] and "operand cannot broadcast" in str(failure)):
                raise
    return results


def check_among_others(model, feeds, expected, outputs):
    """Inner tensors that are outputs too, but are not asked for, must change nothing."""
    names = [y.name for y in outputs]
    inner = [name for node in model.graph.node for name in node.output if name not in ("", *names)]
    chosen = random.Random(len(inner)).sample(inner, len(inner) // 3)
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, chosen))
    session = helpers.open_lonnx(model)
    for run, feed in enumerate(feeds):
        assert_within_bounds(session.run(names, feed), expected[run], outputs, f"subset, run {run}")


def check(g, outputs, threads):
    """Returns what the graph turned out to cover, as a set of words."""
    model, feeds = g.model(outputs), [g.feed(run) for run in range(RUNS)]
    reference = helpers.open_lonnx(model, reference=True)
    expected = [reference.run(None, feed) for feed in feeds]
    for run in range(RUNS):
        literal = [y.arrays[run] for y in outputs]
        assert_within_bounds(expected[run], literal, outputs, f"reference, literal, run {run}")

    # onnxruntime has ways of its own with NaN, as in Max and the pools.
    theirs = {} if g.is_extreme else run_onnxruntime(g, model, feeds)
    for isa in instruction_sets():
        optimized = open_optimized(model, isa, threads)
        for run in ORDER:
            ours = optimized.run(None, feeds[run])
            assert_within_bounds(ours, expected[run], outputs, f"{isa}, reference, run {run}")
            if run in theirs:
                assert_within_bounds(ours, theirs[run], outputs, f"{isa}, onnxruntime, run {run}")
    check_among_others(model, feeds, expected, outputs)
    return describe(g, outputs, optimized) | (
        {REFUSED} if len(theirs) < RUNS and not g.is_extreme else set()
    )
