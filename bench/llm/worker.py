"""One engine in a process of its own, which measures what each line of its input asks for."""

import statistics
import sys
import time
from pathlib import Path

import numpy as np

from bench.llm.engines import CAPACITY, ENGINES
from bench.memory import status_mib

DECODED_TOKENS = 16
TOKENS: list[int] = np.random.default_rng(0).integers(100, 30000, CAPACITY).tolist()


def main(name: str, path: str, threads: str) -> None:
    engine = ENGINES[name](Path(path), int(threads))
    engine.append(TOKENS[:8])
    length = 8

    def seconds_for(start: int, count: int) -> float:
        """The time to append so many tokens to a text of that length, and to choose the next."""
        nonlocal length
        if start > length:
            engine.append(TOKENS[length:start])
        elif start < length:
            engine.rewind(start)
        began = time.perf_counter()
        engine.append(TOKENS[start : start + count]).argmax()
        length = start + count
        return time.perf_counter() - began

    print(0, flush=True)
    for line in sys.stdin:
        work, count = line.split()[0], int(line.split()[1])
        if work == "prompt":
            figure = count / seconds_for(0, count)
        elif work == "decode":
            figure = 1 / statistics.median(seconds_for(count + i, 1) for i in range(DECODED_TOKENS))
        else:
            figure = status_mib("VmHWM")
        print(figure, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
