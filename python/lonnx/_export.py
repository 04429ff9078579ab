"""Conversion to standard ONNX."""

import os
import warnings

from lonnx import _core
from lonnx._options import SessionOptions, settings


def export(
    path: str | os.PathLike[str],
    out_path: str | os.PathLike[str],
    options: SessionOptions | None = None,
) -> None:
    """Write an ONNX file again with only standard operators.

    Of the options, only plugins, limits and map_files count. Where an operator's rounding has no
    exact equivalent, it issues a UserWarning. Above 2 GB, the weights go to a second file, with
    ".data" after out_path. A failure leaves out_path as it was, and a file that the model needs
    cannot be out_path.
    """
    chosen = settings(options or SessionOptions())
    for message in _core.export(os.fsencode(path), os.fsencode(out_path), chosen):
        warnings.warn(message, stacklevel=2)
