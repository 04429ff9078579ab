"""Time from opening a model to its first result, and peak memory, beside onnxruntime."""

import argparse
import statistics
import tempfile
from pathlib import Path

import lonnx
from bench import memory
from bench.models import MODELS, Model, add_models_argument
from bench.tables import print_header, print_row

LEGEND = """
Each figure is the median over new processes, with the file in the page cache. The time leaves out
the imports. Memory is the whole process's peak over five runs, with Python, NumPy and mapped pages.
In brackets: how many times sooner than onnxruntime, and the share of its memory.
"""


def race(model: Model, threads: int, rounds: int) -> None:
    feed = model.feeds()[0]
    with tempfile.TemporaryDirectory(dir=model.path().parent) as folder:
        compiled = Path(folder, "model.lnx")
        lonnx.compile(model.path(), compiled)
        entrants = [("onnxruntime", model.path()), ("lonnx", model.path()), ("lonnx", compiled)]
        results = [
            [memory.measure(engine, path, feed, threads) for engine, path in entrants]
            for _ in range(rounds)
        ]
    by_entrant = list(zip(*results, strict=True))
    their_ms, *our_ms = (statistics.median(r.first_result_ms for r in rs) for rs in by_entrant)
    their_mib, *our_mib = (statistics.median(r.peak_mib for r in rs) for rs in by_entrant)
    print_row(
        model.name,
        threads,
        f"{their_ms:.1f}",
        *(f"{ms:.1f} ({their_ms / ms:.1f}x)" for ms in our_ms),
        f"{their_mib:.0f}",
        *(f"{mib:.0f} ({mib / their_mib:.2f})" for mib in our_mib),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_models_argument(parser)
    parser.set_defaults(models=["resnet50_int8_u8", "minilm_int8"])
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2], metavar="N")
    parser.add_argument("--rounds", type=int, default=7, metavar="N")
    args = parser.parse_args()
    if min(args.rounds, *args.threads) < 1:
        parser.error("--threads and --rounds need counts of 1 or more")
    for name in args.models:  # Downloads and builds print, which would break up the table.
        MODELS[name].path()
    print("\nFrom opening to the first result, and peak memory.\n")
    forms = ("onnxruntime", "lonnx .onnx", "lonnx .lnx")
    print_header("Model", "Threads", *(f"{f}, {unit}" for unit in ("ms", "MiB") for f in forms))
    for name in args.models:
        for threads in args.threads:
            race(MODELS[name], threads, args.rounds)
    print(LEGEND)


if __name__ == "__main__":
    main()
