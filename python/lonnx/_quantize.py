"""The quantizer. The library does its work."""

import json
import os
import sys
import warnings
from collections.abc import Callable, Collection, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from lonnx import _core
from lonnx._options import SessionOptions, settings
from lonnx._tools import show_progress

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from lonnx._feeds import Feed

_Path: TypeAlias = str | os.PathLike[str]

_WEIGHT_BITS = {None: 0, "int4": 4, "int8": 8}
_BAR_WIDTH = 20


@dataclass(frozen=True)
class QuantizedLayer:
    name: str
    operator: str

    bits: int | None
    """None for a layer that stays in float."""

    sqnr: float | None
    """An estimate in dB of what quantizing this layer alone leaves of its result."""


@dataclass(frozen=True)
class Quantization:
    """What `lonnx quantize --report` writes. str() gives the command's text."""

    method: str
    warning: str | None
    measured_on: Literal["held-back", "calibration", "made-up"] | None
    calibration_batches: int
    held_back_batches: int

    sqnr: float | None
    """The fidelity in dB of the worst output, on the inputs that measured_on names."""

    top1: float | None
    """The share of that output's rows whose largest element is the same as before."""

    outputs: list[dict[str, Any]]
    bytes: int
    original_bytes: int
    speedup: float | None
    seconds: float | None
    original_seconds: float | None
    layers: list[QuantizedLayer]
    _text: str = field(repr=False)

    def __str__(self) -> str:
        return self._text

    @classmethod
    def load(cls, path: _Path) -> "Quantization":
        """Read a report's file. It does not hold the text, so str() gives the JSON."""
        text = Path(path).read_text(encoding="utf-8")
        return _parse(text, text)

    def plot(self) -> "Figure":
        """Draw each layer's SQNR and bits. It needs the extra lonnx[plot]."""
        from lonnx._plot import plot_quantization  # noqa: PLC0415 (it loads matplotlib)

        return plot_quantization(self)


def _parse(text: str, report: str) -> Quantization:
    found = json.loads(report)
    found["layers"] = [QuantizedLayer(**layer) for layer in found["layers"]]
    return Quantization(**found, _text=text)


def _show_bar(stage: str, done: float) -> None:
    show_progress(f"[{'#' * int(done * _BAR_WIDTH):{_BAR_WIDTH}}] {done:4.0%} {stage}")


def quantize(
    path: _Path,
    out_path: _Path,
    data: "_Path | Iterable[Feed] | None" = None,
    *,
    weights: Literal["int4", "int8"] | None = None,
    min_sqnr: float | None = None,
    exclude: Collection[str] | Callable[[str, str], bool] = (),
    report: _Path | None = None,
    options: SessionOptions | None = None,
) -> Quantization:
    """Quantize a model to int8: statically with data, and dynamically without.

    data is a folder of .npz files, or any iterable of feeds as for a session's run. weights
    quantizes only the weights. min_sqnr keeps the fewest layers wider that reach so many dB, or
    raises Error. exclude names the nodes that stay in float, or tells them by name and operator.
    A result below 10 dB issues a UserWarning. A failure leaves out_path as it was.
    """
    if weights not in _WEIGHT_BITS:
        raise _core.Error(f"weights must be 'int4', 'int8' or None, not {weights!r}")
    names = () if callable(exclude) else {exclude} if isinstance(exclude, str) else set(exclude)
    with ExitStack() as stack:
        stack.callback(show_progress, "")
        if not (data is None or isinstance(data, str | os.PathLike)):
            from lonnx._feeds import as_folder  # noqa: PLC0415 (it loads zipfile)

            data = stack.enter_context(as_folder(data))
        text, found = _core.quantize(
            os.fsencode(path),
            os.fsencode(out_path),
            settings(options or SessionOptions()),
            None if data is None else os.fsencode(data),
            _WEIGHT_BITS[weights],
            0 if min_sqnr is None else min_sqnr or sys.float_info.min,  # The library's 0 is none.
            None if report is None else os.fsencode(report),
            _show_bar,
            exclude if callable(exclude) else lambda name, _: name in names,
        )
    result = _parse(text, found)
    if result.warning:
        warnings.warn(f"{os.fspath(out_path)}: {result.warning}", stacklevel=2)
    return result
