"""A process that does the programs' work on request, on one engine."""

import functools
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from bench.clients.programs import ALL_PROGRAMS

ROOT = Path(__file__).parents[2]
MAPS = "maps"  # Asks for the process's memory map, in place of a program's results.


def offline(settings: str | Path) -> dict[str, str]:
    """Return an environment without telemetry or self-installing, with a folder for settings."""
    return os.environ | {
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "ORT_DISABLE_TELEMETRY": "1",
        "YOLO_AUTOINSTALL": "false",
        "YOLO_CONFIG_DIR": str(settings),
        "YOLO_OFFLINE": "1",
    }


def replace_library(folder: Path) -> dict[str, str]:
    """Copy any sherpa-onnx there, with lonnx's libonnxruntime.so. Return what makes it be found."""
    spec = find_spec("sherpa_onnx")
    if not spec or not spec.origin:
        return {}
    for source in Path(spec.origin).parents[1].glob("sherpa_onnx*"):
        shutil.copytree(source, folder / source.name)
    shutil.copy(ROOT / "build/onnxruntime/libonnxruntime.so", folder / "sherpa_onnx/lib")
    return {"PYTHONPATH": os.pathsep.join([str(folder), os.environ.get("PYTHONPATH", "")])}


@contextmanager
def worker(*, is_swapped: bool) -> Iterator[Callable[[str], Any]]:
    """Give a function that takes a program's name and returns its results."""
    swap = ["-m", "lonnx"] if is_swapped else []
    with (
        tempfile.TemporaryDirectory() as settings,
        subprocess.Popen(
            [sys.executable, *swap, "-m", "bench.clients.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=ROOT,
            env={**offline(settings), **(replace_library(Path(settings)) if is_swapped else {})},
        ) as process,
    ):

        def ask(name: str) -> Any:
            assert process.stdin
            assert process.stdout
            os.write(process.stdin.fileno(), f"{name}\n".encode())
            return pickle.load(process.stdout)

        yield ask


def main() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # The clients print.
    load = functools.cache(lambda name: ALL_PROGRAMS[name]())
    for name in map(str.strip, sys.stdin):
        pickle.dump(Path("/proc/self/maps").read_text() if name == MAPS else load(name)(), answers)
        answers.flush()


if __name__ == "__main__":
    main()
