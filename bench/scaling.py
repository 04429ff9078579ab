"""How the time and memory to a first result grow with the number of nodes, beside onnxruntime."""

import argparse
import statistics
import subprocess
import tempfile
from pathlib import Path

import onnx

from bench import memory
from bench.large_graphs import FEED, GRAPHS, Graph
from bench.tables import print_header, print_row

SMALL, LARGE = 20_000, 200_000
PATIENCE = 60  # Seconds.
LEGEND = """
lonnx's figures are medians over new processes in which the sizes take turns, and onnxruntime runs
once after them. The time is from opening the file to the first result. Memory is the peak's growth
over the level after the imports. In brackets: the ratio to the smaller graph, where 10 is linear.
"""


def time_onnxruntime(model: Path) -> str:
    try:
        return f"{memory.measure('onnxruntime', model, FEED, 1, PATIENCE).first_result_ms:.0f}"
    except subprocess.TimeoutExpired:
        return f"over {1000 * PATIENCE}"


def race(name: str, folder: Path, rounds: int) -> None:
    for size in (SMALL, LARGE):
        graph = Graph(size)
        onnx.save(graph.model(GRAPHS[name](graph)), folder / str(size))
    results = [
        [memory.measure("lonnx", folder / str(size), FEED, 1) for size in (SMALL, LARGE)]
        for _ in range(rounds)
    ]
    by_size = list(zip(*results, strict=True))
    small, large = (statistics.median(r.first_result_ms for r in rs) for rs in by_size)
    small_mib, large_mib = (statistics.median(r.growth_mib for r in rs) for rs in by_size)
    print_row(
        name,
        time_onnxruntime(folder / str(SMALL)),
        f"{small:.0f}",
        f"{large:.0f} ({large / small:.1f})",
        f"{small_mib:.0f}",
        f"{large_mib:.0f} ({large_mib / small_mib:.1f})",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graphs", nargs="+", choices=GRAPHS, default=list(GRAPHS))
    parser.add_argument("--rounds", type=int, default=7, metavar="N")
    args = parser.parse_args()
    if args.rounds < 1:
        parser.error("--rounds needs a count of 1 or more")
    print("\nLoading large graphs.\n")
    ours = (f"{size:,} nodes, {unit}" for unit in ("ms", "MiB") for size in (SMALL, LARGE))
    print_header("Graph", f"onnxruntime, {SMALL:,} nodes, ms", *ours)
    with tempfile.TemporaryDirectory() as folder:
        for name in args.graphs:
            race(name, Path(folder), args.rounds)
    print(LEGEND)


if __name__ == "__main__":
    main()
