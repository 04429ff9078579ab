"""The figures in the suite's table."""

import re
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from bench.arrays import Array, Feed
from bench.engines import Session
from bench.timing import BURST_SECONDS, PAUSE_SECONDS, ROUNDS

COMMAND = "build/lonnx"
RACE_SECONDS = 3  # No round starts after this, once there have been MIN_ROUNDS.
MIN_ROUNDS = 2
BINDING_ROUNDS = 30
HOT_SHARE = 0.01
PROFILE_ROW = re.compile(r"^ *\d+ +([\d.]+) [ \d.]{8}  (\S+) +(.+)$", re.MULTILINE)


def relative_error(outputs: Sequence[Array], expected: Sequence[Array]) -> float:
    """Return the worst output's distance over its norm. Another type or shape is infinitely far."""
    errors = []
    for ours, theirs in zip(outputs, expected, strict=True):
        if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
            return np.inf
        exact = theirs.astype(np.float64)
        errors.append(np.linalg.norm(ours - exact) / (np.linalg.norm(exact) or 1))
    return float(np.max(errors))


def seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def race(works: Sequence[Callable[[], object]]) -> list[float]:
    """Return median milliseconds, as bench.timing does, but with fewer runs of long work."""
    for work in works:
        work()
    medians: list[list[float]] = [[] for _ in works]
    deadline = time.perf_counter() + RACE_SECONDS
    for first in range(ROUNDS):
        if first >= MIN_ROUNDS and time.perf_counter() > deadline:
            break
        for turn in range(len(works)):
            index = (first + turn) % len(works)
            time.sleep(PAUSE_SECONDS)
            seconds: list[float] = []
            while sum(seconds) < BURST_SECONDS:
                seconds.append(seconds_of(works[index]))
            medians[index].append(statistics.median(seconds))
    return [1000 * statistics.median(each) for each in medians]


def binding_share(session: Session, feeds: Sequence[Feed]) -> float:
    """Compare a step whose shapes have just changed with the same step repeated."""
    shares = []
    for turn in range(BINDING_ROUNDS):
        step = partial(session.run, ["logits"], feeds[turn % len(feeds)])
        changed, repeated = seconds_of(step), seconds_of(step)
        shares.append(1 - repeated / changed)
    return statistics.median(shares)


def profile(path: Path, feed: Feed) -> str:
    with tempfile.TemporaryDirectory() as folder:
        inputs = []
        for index, (name, value) in enumerate(feed.items()):
            np.save(file := Path(folder, f"{index}.npy"), value)
            inputs.append(f"{name}={file}")
        options = ["--profile", "--threads", "1", "--seconds", "0.1"]
        return subprocess.check_output([COMMAND, "bench", path, *inputs, *options], text=True)


def hot_reference_kernels(path: Path, feed: Feed) -> dict[str, float]:
    """Return the kernels that spend a noticeable share of a run in the reference evaluator."""
    rows = PROFILE_ROW.findall(profile(path, feed))
    total = sum(float(milliseconds) for milliseconds, _, _ in rows)
    shares: dict[str, float] = defaultdict(float)
    for milliseconds, kernel, source in rows:
        if source.endswith("ran on the reference evaluator"):
            shares[kernel] += float(milliseconds) / total
    return {kernel: share for kernel, share in shares.items() if share >= HOT_SHARE}
