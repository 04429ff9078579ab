"""Compiled files."""

import os

from lonnx import _core
from lonnx._options import SessionOptions, settings


def compile(
    path: str | os.PathLike[str],
    out_path: str | os.PathLike[str],
    options: SessionOptions | None = None,
) -> None:
    """Write a .lnx file, which InferenceSession opens without compiling.

    It holds the whole model, so it also opens on other CPUs and in later releases, by compiling
    again. A failure leaves out_path as it was. A file that the model needs cannot be out_path, but
    a .lnx file may replace itself.
    """
    _core.compile(os.fsencode(path), os.fsencode(out_path), settings(options or SessionOptions()))
