"""On random graphs, the optimized run agrees with the reference evaluator and with onnxruntime."""

from collections import Counter

import random_graphs
from hypothesis import given
from random_graphs import checks

# The graphs test little unless they get this far.
TO_REACH = {
    *("conv.gemm", "conv.depthwise", "conv.winograd", "matmul.gemm", "matmul.batched"),
    *("qconv.gemm", "qconv.depthwise", "qmatmul.gemm", "qmatmul.batched", "lowbit_matmul.packed"),
    *("attention.vector", "gelu.vector", "norm.vector", "lut.vector", "qadd.vector"),
    *("activate.vector", "qmul.vector", "qmean.vector"),
    *("epilogue takes Add", "epilogue takes Clip", "epilogue takes QuantizeLinear"),
    *("if.branch", "loop.repeat", "sizes change", "a tensor is empty", checks.EXACT),
}


def check_all(is_extreme):
    reached = Counter()

    @given(random_graphs.recipes)
    def agrees(recipe):
        facts = checks.check(*random_graphs.build(recipe, is_extreme), threads=1 + recipe.seed % 3)
        reached.update(["graphs", *facts])

    agrees()
    print(*(f"{count:6} {fact}" for fact, count in reached.most_common()), sep="\n")  # For `-s`.
    return reached.keys()


def test_every_way_to_run_a_graph_agrees():
    assert check_all(is_extreme=False) >= TO_REACH


def test_nans_and_infinities_lie_where_the_reference_evaluator_has_them():
    assert check_all(is_extreme=True) >= {*TO_REACH, checks.NON_FINITE, checks.HUGE}
