"""100,000 runs of one session from 4 threads, with changing shapes, must leave memory flat."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from helpers import open_lonnx, parse

import lonnx

THREADS, WARMING_RUNS, RUNS = 4, 10_000, 100_000

# It has each kind of memory that a run can hold: planned, decided by data, in a loop, and strings.
MODEL = """g (float[N,2,H,W] x, int64 trips, int64[1] at)
    => (float[] y, int64[] places, float[] history, string[] words, float[] picked)
    <float[2,2,1,3] w = {1, 2, 3, -1, 0, 1, 2, 0, 2, -3, 1, 1}, float step = {0.25}> {
    q = QuantizeLinear(x, step)
    d = DequantizeLinear(q, step)
    c = Conv<pads = [0, 1, 0, 1]>(d, w)
    y = Softmax(c)
    r = Relu(x)
    places = NonZero(r)
    none = SequenceEmpty()
    list, history = Loop(trips, "", none) <body = b (int64 i, bool c, seq(float[]) s)
                                           => (bool c, seq(float[]) t, float[] n) {
        n = Neg(x)
        t = SequenceInsert(s, n)
    }>
    joined = ConcatFromSequence<axis = 0>(list)
    shape = Shape(joined)
    words = Cast<to = 8>(shape)
    picked = Gather(joined, at)
}"""


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")


def soak():
    """Prints by how many bytes the process has grown. One run in twenty fails near its end."""
    session = open_lonnx(parse(MODEL), threads=2)
    pool = np.random.default_rng(0).normal(size=4 * 2 * 12 * 12).astype("f4")

    def run(seed, count):
        rng = np.random.default_rng(seed)
        for turn in range(count):
            n, h, w, trips = rng.integers(1, [5, 13, 13, 4])
            x = pool[: n * 2 * h * w].reshape(n, 2, h, w)
            feeds = {"x": x, "trips": trips, "at": np.array([0 if turn % 20 else 99])}
            if turn % 20 == 0:
                with pytest.raises(lonnx.Error, match="out of range"):
                    session.run(None, feeds)
            else:
                assert np.array_equal(session.run(None, feeds)[-1], -x[:1])

    with ThreadPoolExecutor(THREADS) as threads:
        list(threads.map(run, range(THREADS), [WARMING_RUNS // THREADS] * THREADS))
        before = resident_bytes()
        list(threads.map(run, range(THREADS, 2 * THREADS), [RUNS // THREADS] * THREADS))
        print(resident_bytes() - before)


def test_memory_stays_flat():
    """In a new process, which has no freed memory to grow into."""
    growth = int(subprocess.check_output([sys.executable, __file__]))
    assert growth < 16 * RUNS  # Half of what the smallest leak in each run would cost.


if __name__ == "__main__":
    soak()
