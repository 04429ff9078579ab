"""An engine's peak memory and start-up, in a process that imports only NumPy and that engine."""

import importlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bench.arrays import Feed
from bench.engines import open_lonnx, open_onnxruntime

RUNS = 5


class Memory(NamedTuple):
    peak_mib: float
    growth_mib: float  # Over the level after the imports.
    first_result_ms: float  # From opening the model.


def measure(
    engine: str, model: Path, feed: Feed, threads: int, seconds: float | None = None
) -> Memory:
    """Load the model and run it a few times in a new process. `engine` is a module's name."""
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        arrays: dict[str, Any] = feed
        np.savez(file.name, **arrays)
        command = [sys.executable, "-m", "bench.memory", engine, model, file.name, str(threads)]
        report = subprocess.check_output(list(map(str, command)), text=True, timeout=seconds)
    return Memory(*map(float, report.split()))


def status_mib(field: str) -> float:
    fields = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(fields[field].removesuffix("kB")) / 1024


def main(engine: str, model: str, feed_file: str, threads: str) -> None:
    feed = dict(np.load(feed_file))
    importlib.import_module(engine)
    imported = status_mib("VmRSS")
    open_engine = open_lonnx if engine == "lonnx" else open_onnxruntime
    start = time.perf_counter()
    run = open_engine(Path(model), int(threads))
    run(feed)
    first_result_ms = 1000 * (time.perf_counter() - start)
    for _ in range(RUNS - 1):
        run(feed)
    peak = status_mib("VmHWM")
    print(peak, peak - imported, first_result_ms)


if __name__ == "__main__":
    main(*sys.argv[1:])
