"""The machine's peak rate of multiply-adds, and the least time that a model's would take at it."""

import ctypes
import json
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from bench.arrays import Feed

BUILD = Path(__file__).parents[1] / "build"
TRIES = 15


@dataclass(frozen=True)
class MultiplyAdds:
    """A count, or a rate for each second."""

    integer: float
    real: float

    def seconds_at(self, rate: "MultiplyAdds") -> float:
        return self.integer / rate.integer + self.real / rate.real


def measure_peak(isa: str, threads: int) -> MultiplyAdds | None:
    """Return the best of several tries, or None for an instruction set without a loop."""
    spin = ctypes.CDLL(str(BUILD / "libpeak.so")).spin
    spin.restype = ctypes.c_double

    def best(pool: ThreadPoolExecutor, is_integer: int) -> float:
        rates = []
        for _ in range(TRIES):
            start = time.perf_counter()
            work = sum(pool.map(spin, [isa.encode()] * 4 * threads, [is_integer] * 4 * threads))
            rates.append(work / (time.perf_counter() - start))
        return float(max(rates))

    with ThreadPoolExecutor(threads) as pool:
        peak = MultiplyAdds(best(pool, 1), best(pool, 0))
    return peak if peak.real else None


def count_work(path: Path, feed: Feed) -> MultiplyAdds:
    """Count as the direct methods would, so Winograd's can pass 100% of the peak."""
    shapes = [f"--shape={name}={'x'.join(map(str, value.shape))}" for name, value in feed.items()]
    with tempfile.TemporaryDirectory() as scratch:
        trace = Path(scratch, "trace.json")
        command = [str(BUILD / "lonnx"), "bench", str(path), "--seconds=0", f"--trace={trace}"]
        subprocess.run([*command, *shapes], check=True, stdout=subprocess.DEVNULL)
        events = json.loads(trace.read_text("utf-8"))["traceEvents"]
    total = sum(event["args"]["multiply_adds"] for event in events)
    integer = sum(e["args"]["multiply_adds"] for e in events if e["name"].startswith("q"))
    return MultiplyAdds(integer, total - integer)
