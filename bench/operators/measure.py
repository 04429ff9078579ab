"""Checks one case against onnxruntime, and then times the two."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx

import lonnx
from bench.arrays import Feed
from bench.engines import Session, onnxruntime_session
from bench.operators.expressions import Result, build

RTOL = 1e-3
HALF_RTOL = 1e-2  # For float16, which has 11 bits.
FLOOR = 0.1  # Of the root mean square. A smaller element is allowed the error of one this large.
MIN_ROUNDS = 3

Clock = Callable[[], float]


class WrongOutputError(Exception):
    pass


@dataclass(frozen=True)
class Measurement:
    our_ms: float
    their_ms: float
    ratio: float  # lonnx's speed over onnxruntime's.
    kernels: list[str]


def check(output: Any, expected: Any, atol: float) -> None:
    if isinstance(expected, list):  # Of ZipMap's dictionaries.
        output, expected = (
            np.array([[*row.items()] for row in rows]) for rows in (output, expected)
        )
    if (output.dtype, output.shape) != (expected.dtype, expected.shape):
        wanted = f"{expected.dtype}{list(expected.shape)}"
        raise WrongOutputError(f"{output.dtype}{list(output.shape)}, not {wanted}")
    if expected.dtype.kind == "f":
        rtol = HALF_RTOL if expected.dtype == np.float16 else RTOL
        expected = expected.astype(np.float64)
        floor = FLOOR * np.sqrt(np.mean(np.square(expected)))
        right = np.abs(output - expected) <= atol + rtol * (np.abs(expected) + floor)
    elif atol:
        right = np.abs(output.astype(np.int64) - expected) <= atol
    else:
        right = output == expected
    if not right.all():
        wrong = f"{np.count_nonzero(~right)} of {right.size} elements differ"
        raise WrongOutputError(f"{wrong}, such as {output[~right][0]} for {expected[~right][0]}")


def interleave(
    sessions: Sequence[Session], feed: Feed, clock: Clock, seconds: float
) -> list[list[float]]:
    """Return each session's time in each round."""
    times: list[list[float]] = [[] for _ in sessions]
    end = clock() + seconds
    while len(times[0]) < MIN_ROUNDS or clock() < end:
        for session, taken in zip(sessions, times, strict=True):
            session.run(None, feed)  # Refills the caches.
            start = clock()
            session.run(None, feed)
            taken.append(clock() - start)
    return times


def measure(case: Result, clock: Clock, seconds: float) -> Measurement:
    model, feed = build(case)
    with TemporaryDirectory() as folder:
        path = Path(folder, "case.onnx")
        onnx.save(model, path)
        session = lonnx.InferenceSession(path, lonnx.SessionOptions(intra_op_num_threads=1))
        peer = onnxruntime_session(path, 1)
        # Optimized, onnxruntime may compute with fewer bits than the model asks for.
        literal = onnxruntime_session(path, 1, optimized=False).run(None, feed)
        for output, expected in zip(session.run(None, feed), literal, strict=True):
            check(output, expected, case.atol)
        ours, theirs = interleave([session, peer], feed, clock, seconds)
    return Measurement(
        1000 * statistics.median(ours),
        1000 * statistics.median(theirs),
        statistics.median(their / our for our, their in zip(ours, theirs, strict=True)),
        [step.kernel for step in session.get_steps()],
    )
