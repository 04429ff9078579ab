"""Times each client's whole call, with its own default settings, on onnxruntime and on lonnx."""

import argparse
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from bench.clients.programs import ALL_PROGRAMS
from bench.clients.worker import worker
from bench.tables import print_header, print_row
from bench.timing import ROUNDS, median_milliseconds


def call(ask: Callable[[str], Any], name: str, _feed: object) -> Any:
    return ask(name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clients", nargs="*", help=f"by default all: {', '.join(ALL_PROGRAMS)}")
    parser.add_argument("--rounds", type=int, default=ROUNDS, help="the turns of each engine")
    arguments = parser.parse_args()
    names = arguments.clients or ALL_PROGRAMS
    if unknown := set(names) - ALL_PROGRAMS.keys():
        parser.error(f"there is no client {unknown.pop()}")
    with worker(is_swapped=False) as real, worker(is_swapped=True) as swapped:
        print_header("Client", "onnxruntime, ms", "lonnx, ms", "Speed ratio")
        for name in names:
            runners = [partial(call, ask, name) for ask in (real, swapped)]
            with ThreadPoolExecutor() as pool:  # Both load their models at once.
                list(pool.map(lambda run: run({}), runners))
            theirs, ours = median_milliseconds(runners, {}, arguments.rounds)
            print_row(name, f"{theirs:.1f}", f"{ours:.1f}", f"{theirs / ours:.2f}")


if __name__ == "__main__":
    main()
