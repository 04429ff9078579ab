"""Race lonnx against llama.cpp and onnxruntime-genai, and print Markdown tables."""

import argparse
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from importlib.metadata import version

import numpy as np

from bench.llm.engines import ENGINES
from bench.llm.files import MODELS, Model
from bench.llm.quality import print_divergences
from bench.tables import print_header, print_row
from bench.timing import PAUSE_SECONDS

Worker = subprocess.Popen[str]

WORK = ["prompt 512", "decode 64", "decode 2000", "memory 0"]
TITLES = {"prompt": "Prompt of {}", "decode": "Decoding at {}", "memory": "Peak MiB"}
LEGEND = """
Speeds are tokens a second. A ratio is lonnx's speed over the best peer's, or the least peak memory
of a peer over lonnx's. A share of the bandwidth counts one read of the weights and of the cache."""


def measure_bandwidth(threads: int) -> float:
    """The most bytes that so many threads read in a second, from arrays that no cache holds."""
    arrays = [np.ones(1 << 26, np.uint32) for _ in range(threads)]
    seconds = []
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(7):
            start = time.perf_counter()
            list(pool.map(np.max, arrays))
            seconds.append(time.perf_counter() - start)
    return threads * arrays[0].nbytes / min(seconds)


def answer(worker: Worker) -> float:
    assert worker.stdout
    return float(worker.stdout.readline())


def take_turns(workers: list[Worker], work: str, rounds: int) -> list[float]:
    figures: list[list[float]] = [[] for _ in workers]
    for first in range(rounds):
        for turn in range(len(workers)):
            index = (first + turn) % len(workers)
            time.sleep(PAUSE_SECONDS)
            print(work, file=workers[index].stdin, flush=True)
            figures[index].append(answer(workers[index]))
    return [statistics.median(each) for each in figures]


def race(model: Model, threads: int, args: argparse.Namespace) -> None:
    bandwidth = measure_bandwidth(threads)
    with ExitStack() as stack:
        workers = []
        for name in args.engines:
            command = [sys.executable, "-m", "bench.llm.worker", name, str(model.file_for(name))]
            pipe = subprocess.PIPE
            worker = subprocess.Popen([*command, str(threads)], stdin=pipe, stdout=pipe, text=True)
            workers.append(stack.enter_context(worker))
            answer(worker)
        for work in args.work:
            kind, count = work.split()
            ours, *theirs = figures = take_turns(workers, work, args.rounds)
            ratios = [each / ours if kind == "memory" else ours / each for each in theirs]
            share = ours * model.bytes_read(int(count)) / bandwidth
            cells = [f"{each:.{1 if each < 100 else 0}f}" for each in figures]
            cells.append(f"{min(ratios):.2f}" if ratios else "")
            cells.append(f"{share:.0%} of {bandwidth / 1e9:.1f} GB/s" if kind == "decode" else "")
            print_row(model.name, threads, TITLES[kind].format(count), *cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="*", choices=MODELS, default=list(MODELS))
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=list(ENGINES))
    parser.add_argument("--threads", nargs="*", type=int, default=[1, 2], metavar="N")
    parser.add_argument("--work", nargs="+", default=WORK, help="default: %(default)s")
    parser.add_argument("--rounds", type=int, default=3, metavar="N")
    parser.add_argument("--no-quality", action="store_true", help="leave out the KL divergences")
    args = parser.parse_args()
    for name in args.models:  # Builds print, which would break up the table.
        MODELS[name].built()
        MODELS[name].gguf()
    if any(name.startswith("llama") for name in args.engines):
        import llama_cpp

        print(f"llama-cpp-python {version('llama-cpp-python')}:", end=" ")
        print(llama_cpp.llama_print_system_info().decode())
    print(f"onnxruntime-genai {version('onnxruntime-genai')}\n")
    print_header("Model", "Threads", "Work", *args.engines, "Ratio", "Share of bandwidth")
    for name in args.models:
        for threads in args.threads:
            race(MODELS[name], threads, args)
    print(LEGEND)
    if not args.no_quality:
        print_divergences(MODELS["smollm2"], args.engines)


if __name__ == "__main__":
    main()
