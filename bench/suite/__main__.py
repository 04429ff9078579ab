"""Check published models against onnxruntime, and print their time and memory beside its own."""

import argparse
import subprocess
import sys
from functools import partial
from importlib.metadata import version
from pathlib import Path

import lonnx
from bench import memory
from bench.engines import lonnx_session, onnxruntime_session
from bench.suite import measure
from bench.suite.catalog import MODELS, Model, cases_in
from bench.suite.workloads import Workload

LEGEND = """
Error is the worst output's distance from onnxruntime's, over its norm. Its limit is in brackets.
Times and peak memory are lonnx's / onnxruntime's. A ratio above 1 means that lonnx is faster.
A decoder's time is for its whole text. Binding is the share of a step that new shapes cost it.
"""


def error_of(path: Path, workload: Workload) -> float:
    outputs = workload.run(lonnx_session(path, 0))
    expected = workload.run(onnxruntime_session(path, 0, widened=True))
    return measure.relative_error(outputs, expected)


def cost_cells(path: Path, workload: Workload, thread_counts: list[int]) -> list[str]:
    cells = []
    for threads in thread_counts:
        sessions = [lonnx_session(path, threads), onnxruntime_session(path, threads)]
        ours, theirs = measure.race([partial(workload.run, each) for each in sessions])
        cells += [f"{ours:.4g} / {theirs:.4g}", f"{theirs / ours:.2f}"]
    peaks = [
        memory.measure(engine, path, workload.feed, threads).peak_mib
        for engine in ("lonnx", "onnxruntime")
    ]
    binding = ""
    if workload.next_feed:
        binding = f"{measure.binding_share(sessions[0], [workload.feed, workload.next_feed]):.1%}"
    hot = measure.hot_reference_kernels(path, workload.feed)
    flags = ", ".join(f"{kernel} {share:.0%}" for kernel, share in hot.items())
    return [*cells, f"{peaks[0]:.0f} / {peaks[1]:.0f}", binding, flags]


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def report(name: str, model: Model, thread_counts: list[int]) -> bool:
    """Print the model's row, and return whether it agrees."""
    path = model.path()
    workload = model.workload(path)
    try:
        error, limit = error_of(path, workload), model.tolerance
        costs = cost_cells(path, workload, thread_counts) if thread_counts else []
    except (lonnx.Error, subprocess.CalledProcessError) as failure:
        print_row(name, f"FAILED: {failure}")
        return False
    print_row(name, f"{'' if error <= limit else 'WRONG: '}{error:.1e} ({limit:.1e})", *costs)
    return error <= limit


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.suite", description=__doc__)
    parser.add_argument("--models", nargs="+", metavar="NAME", help="default: all")
    parser.add_argument(
        "--threads", nargs="*", type=int, default=[1, 2], metavar="N", help="none: only compare"
    )
    parser.add_argument(
        "--cases",
        type=Path,
        default=Path("../shared/cases/real"),
        metavar="FOLDER",
        help="more models, laid out as ONNX's test cases (default: %(default)s, if it exists)",
    )
    args = parser.parse_args()
    models = MODELS | cases_in(args.cases)
    names = args.models or list(models)
    if unknown := [name for name in names if name not in models]:
        parser.error(f"unknown models {unknown}; choose from {', '.join(models)}")
    if min(args.threads, default=1) < 1:
        parser.error("--threads needs counts of 1 or more")
    for name in names:  # Downloads and exports print, which would break up the table.
        models[name].path()

    print(f"lonnx {lonnx.__version__}, onnxruntime {version('onnxruntime')}\n")
    titles = ["Error"]
    for threads in args.threads:
        titles += [f"ms, {threads} thread{'s' * (threads > 1)}", "Ratio"]
    titles += ["Peak MiB", "Binding", "Hot reference steps"] if args.threads else []
    print_row("Model", *titles)
    print_row("---", *["---:"] * len(titles))
    verdicts = [report(name, models[name], args.threads) for name in names]
    print(LEGEND)
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
