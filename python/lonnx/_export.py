"""Writes a model again: in standard ONNX, or as it is."""

import os
import warnings
from pathlib import Path

from lonnx import _core
from lonnx._absent import refuse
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


def save_equivalent(source: str | bytes, model: _core.Model, options: SessionOptions) -> None:
    """Write the file that optimized_model_filepath asks for, which opens without the options."""
    target = Path(options.optimized_model_filepath)
    if options._has_weights():
        refuse(
            "optimized_model_filepath for a model whose weights come from the options",
            "leave it unset, since lonnx optimizes a model whenever it opens one",
        )
    if isinstance(source, bytes):
        target.write_bytes(source)
    elif len(model.files()) > 1 and not target.parent.samefile(Path(source).parent):
        export(source, target, options)  # A copy would not find its external data.
    elif not (target.exists() and target.samefile(source)):
        target.write_bytes(Path(source).read_bytes())
