"""Times engines in interleaved bursts, so that a machine's changing speed affects all alike."""

import statistics
import time
from collections.abc import Sequence

from bench.arrays import Feed
from bench.engines import Runner

ROUNDS = 7
BURST_SECONDS = 0.15
MIN_BURST_RUNS = 2
PAUSE_SECONDS = 0.1  # Lets the last engine's workers stop spinning.


def burst(run: Runner, feed: Feed) -> list[float]:
    time.sleep(PAUSE_SECONDS)
    run(feed)  # Wakes the workers and refills the caches.
    seconds: list[float] = []
    while len(seconds) < MIN_BURST_RUNS or sum(seconds) < BURST_SECONDS:
        start = time.perf_counter()
        run(feed)
        seconds.append(time.perf_counter() - start)
    return seconds


def median_milliseconds(runners: Sequence[Runner], feed: Feed, rounds: int = ROUNDS) -> list[float]:
    """Return each runner's median over its bursts' medians. They take turns to go first."""
    medians: list[list[float]] = [[] for _ in runners]
    for first in range(rounds):
        for turn in range(len(runners)):
            index = (first + turn) % len(runners)
            medians[index].append(statistics.median(burst(runners[index], feed)))
    return [1000 * statistics.median(each) for each in medians]
