"""Time operators and small blocks beside onnxruntime on one thread, and print Markdown tables."""

import argparse
import re
import statistics
import sys
import time
from collections import Counter
from importlib.metadata import version
from pathlib import Path

import lonnx
from bench.operators import classical, images, layers, quantized, tensors
from bench.operators.measure import Measurement, WrongOutputError, measure
from bench.tables import print_header, print_row

KINDS = tensors.KINDS | layers.KINDS | images.KINDS | quantized.KINDS | classical.KINDS
CLOCKS = {"wall": time.perf_counter, "cpu": time.thread_time}
OPS_HEADER = Path(__file__).parents[2] / "src/ops/ops.h"
NAMED_BY_KIND = ("unary", "binary", "compare")

# Goes by the kind, and then by the case.
Results = dict[str, dict[str, Measurement]]


def print_kinds(results: Results) -> None:
    ratios = {kind: [each.ratio for each in cases.values()] for kind, cases in results.items()}
    ratios["all"] = [ratio for of_kind in ratios.values() for ratio in of_kind]
    print("A ratio is lonnx's speed over onnxruntime's: above 1, lonnx is faster.\n")
    print_header("Kind", "Cases", "Least ratio", "Median ratio")
    for kind, each in ratios.items():
        print_row(kind, len(each), f"{min(each):.2f}", f"{statistics.median(each):.2f}")


def print_cases_under(limit: float, results: Results) -> None:
    rows = [
        (f"{kind}/{name}", each)
        for kind, cases in results.items()
        for name, each in cases.items()
        if each.ratio < limit
    ]
    print(f"\nCases under {limit:g}: {len(rows)}.\n")
    if rows:
        print_header("Case", "Ratio", "lonnx, ms", "onnxruntime, ms", "lonnx's steps")
    for name, each in sorted(rows, key=lambda row: row[1].ratio):
        counts = Counter(each.kernels).items()
        steps = ", ".join(f"{count} {kernel}" if count > 1 else kernel for kernel, count in counts)
        print_row(name, f"{each.ratio:.2f}", f"{each.our_ms:.3f}", f"{each.their_ms:.3f}", steps)


def core_operators() -> dict[str, set[str]]:
    """Return each one with the names that its steps may have. Elementwise ones go by their kind."""
    macros = dict(re.findall(r"#define (\w+)\(X\)((?:.*\\\n)*.*)", OPS_HEADER.read_text()))
    return {
        name: {name, *re.findall(r'"(\w+)"', macros[f"LNX_{name.upper()}_KINDS"])}
        if name in NAMED_BY_KIND
        else {name}
        for name in re.findall(r"X\((\w+)\)", macros["LNX_CORE_OPS"])
    }


def print_unreached(results: Results) -> None:
    steps = {
        kernel.partition(".")[0]
        for cases in results.values()
        for each in cases.values()
        for kernel in each.kernels
    }
    unreached = [name for name, kernels in core_operators().items() if not kernels & steps]
    print(f"\nCore operators that are a step of no case: {', '.join(unreached) or 'none'}.")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.operators", description=__doc__)
    parser.add_argument(
        "words",
        nargs="*",
        metavar="WORD",
        help=f"a part of KIND/CASE; the kinds are {', '.join(KINDS)}",
    )
    parser.add_argument(
        "--under",
        type=float,
        default=0.8,
        metavar="RATIO",
        help="list the cases under this ratio (default: %(default)s)",
    )
    parser.add_argument(
        "--seconds", type=float, default=0.15, help="for each case (default: %(default)s)"
    )
    parser.add_argument("--clock", choices=CLOCKS, default="wall", help="cpu suits a busy machine")
    args = parser.parse_args()
    chosen = [
        (kind, name)
        for kind, cases in KINDS.items()
        for name in cases
        if any(word in f"{kind}/{name}" for word in args.words or [""])
    ]
    if not chosen:
        parser.error(f"no case has {' or '.join(args.words)} in its name")

    print(f"lonnx {lonnx.__version__}, onnxruntime {version('onnxruntime')}, one thread\n")
    results: Results = {}
    failures = 0
    for kind, name in chosen:
        try:
            measurement = measure(KINDS[kind][name], CLOCKS[args.clock], args.seconds)
        except (lonnx.Error, WrongOutputError) as error:
            print(f"FAIL {kind}/{name}: {error}\n", flush=True)
            failures += 1
        else:
            results.setdefault(kind, {})[name] = measurement
    if results:
        print_kinds(results)
        print_cases_under(args.under, results)
    if not args.words:
        print_unreached(results)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
