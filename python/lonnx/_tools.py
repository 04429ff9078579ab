"""Tools that show what a model does. The library does their work."""

import json
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from lonnx import _core
from lonnx._options import SessionOptions, encode, settings
from lonnx._session import InferenceSession

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_Path: TypeAlias = str | os.PathLike[str]
_Shapes: TypeAlias = Mapping[str, Sequence[int]]


@dataclass(frozen=True)
class Summary:
    """What `lonnx inspect --json` prints. str() gives the command's text."""

    inputs: list[dict[str, Any]]
    outputs: list[dict[str, Any]]
    opsets: dict[str, int]
    parameters: int
    parameter_bytes: int
    macs: int
    integer_macs: int
    macs_complete: bool
    quantization: list[str]
    layers: list[dict[str, str]]
    operators: dict[str, int]
    _text: str = field(repr=False)

    def __str__(self) -> str:
        return self._text


@dataclass(frozen=True)
class LayerDiff:
    name: str
    operator: str

    tensor: str
    """The one that the layer ends in, by its name in the first model."""

    snr: float
    """The signal-to-noise ratio there in dB, with all that the layer inherited."""

    own_snr: float
    """The same when both forms of the layer are given equal inputs."""

    clipped: float | None
    """The share of values outside the quantized range, if the tensor has a fixed one."""


@dataclass(frozen=True)
class Diff:
    """What `lonnx diff --json` prints. str() gives the command's table."""

    layers: list[LayerDiff]

    worst: LayerDiff | None
    """The layer that loses the most by itself, if any loses anything."""

    _text: str = field(repr=False)

    def __str__(self) -> str:
        return self._text

    def plot(self) -> "Figure":
        """Draw both ratios and the clipped share, by layer. It needs the extra lonnx[plot]."""
        from lonnx._plot import plot  # noqa: PLC0415 (it loads matplotlib)

        return plot(self)


def _view(
    path: _Path, view: int, shapes: _Shapes | None, options: SessionOptions | None
) -> tuple[str, str]:
    pairs = tuple(
        (encode(name), np.array(shape, np.int64).tobytes())
        for name, shape in (shapes or {}).items()
    )
    return _core.inspect(os.fsencode(path), settings(options or SessionOptions()), view, pairs)


def inspect(
    path: _Path, *, shapes: _Shapes | None = None, options: SessionOptions | None = None
) -> Summary:
    """Describe a model without running it. MACs count 1 for each size that shapes leave free."""
    text, found = _view(path, 0, shapes, options)
    return Summary(**json.loads(found), _text=text)


def ir(
    path: _Path,
    stage: Literal["imported", "optimized"] = "optimized",
    *,
    dot: bool = False,
    shapes: _Shapes | None = None,
    options: SessionOptions | None = None,
) -> str:
    """Return the IR before or after fusion, as text or as a graph for Graphviz."""
    views = {"imported": (1, 3), "optimized": (2, 4)}
    if stage not in views:
        raise _core.Error(f"stage must be one of {list(views)}, not {stage!r}")
    return _view(path, views[stage][dot], shapes, options)[0]


def show_progress(stage: str) -> None:
    if sys.stderr and sys.stderr.isatty():
        print(f"\r{stage}\033[K", end="", file=sys.stderr, flush=True)


def diff(
    path: _Path,
    quantized: _Path | None = None,
    inputs: Mapping[str, object] | None = None,
    *,
    options: SessionOptions | None = None,
) -> Diff:
    """Compare a model with its quantized form, layer by layer, on inputs as for a session's run.

    Without a second model, compare the optimized run with the reference evaluator.
    """
    options = options or SessionOptions()
    described = InferenceSession(path, options)._inputs.describe(inputs or {})
    other = None if quantized is None else os.fsencode(quantized)
    try:
        text, found = _core.diff(
            os.fsencode(path), other, settings(options), described, show_progress
        )
    finally:
        show_progress("")
    report = json.loads(found)
    layers = [LayerDiff(**layer) for layer in report["layers"]]
    return Diff(layers, report["worst"] and LayerDiff(**report["worst"]), text)
