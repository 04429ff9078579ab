"""The pictures of a comparison and of a quantization."""

import math

try:
    from matplotlib import pyplot
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
except ImportError as error:
    raise ImportError("plotting needs matplotlib: install the extra lonnx[plot]") from error

from lonnx._quantize import Quantization
from lonnx._tools import Diff

_CEILING_DB = 140  # About float32's precision. An exact layer is drawn there.


def _size(rows: int) -> tuple[float, float]:
    return 10, min(1.8 + 0.17 * rows, 200)


def _label_rows(axes: Axes, names: list[str]) -> None:
    labels = [name if len(name) <= 48 else f"...{name[-45:]}" for name in names]
    axes.set_yticks(range(len(names)), labels, fontsize=8, parse_math=False)
    axes.set_ylim(max(len(names), 1) - 0.5, -0.5)
    axes.grid(alpha=0.3)


def plot(diff: Diff) -> Figure:
    """A row for each layer, from the inputs down."""
    rows = range(len(diff.layers))
    figure, (ratios, clipping) = pyplot.subplots(
        ncols=2,
        sharey=True,
        width_ratios=(4, 1),
        figsize=_size(len(rows)),
        layout="constrained",
    )
    snr = [layer.snr for layer in diff.layers]
    own = [layer.own_snr for layer in diff.layers]
    shown = [value for value in snr + own if abs(value) < _CEILING_DB] or [_CEILING_DB]
    low, high = min(shown) - 5, max(shown) + 5

    def within(values: list[float]) -> list[float]:
        return [low if math.isnan(value) else min(max(value, low), high) for value in values]

    ratios.plot(within(snr), rows, ".-", color="tab:gray", label="with what it inherited")
    ratios.plot(within(own), rows, "o", color="tab:blue", markersize=4, label="by itself")
    if diff.worst:
        row = diff.layers.index(diff.worst)
        ratios.plot(within([own[row]]), [row], "o", color="tab:red", label="loses the most")
    _label_rows(ratios, [layer.name for layer in diff.layers])
    ratios.set_xlabel("signal-to-noise ratio (dB)")
    figure.legend(loc="outside upper center", ncols=3)
    clipping.barh(rows, [100 * (layer.clipped or 0) for layer in diff.layers], color="tab:orange")
    clipping.set(xlabel="clipped (%)", xlim=(0, max(clipping.get_xlim()[1], 1)))
    return figure


def plot_quantization(result: Quantization) -> Figure:
    """A bar for each layer, from the inputs down, in a colour for its bits."""
    layers = result.layers
    figure, axes = pyplot.subplots(figsize=_size(len(layers)), layout="constrained")
    longest = max((x.sqnr for x in layers if x.sqnr and x.sqnr < _CEILING_DB), default=_CEILING_DB)
    for bits in dict.fromkeys(layer.bits for layer in layers):
        rows = [row for row, layer in enumerate(layers) if layer.bits == bits]
        ratios = [min(max(layers[row].sqnr or 0, -_CEILING_DB), longest + 5) for row in rows]
        axes.barh(rows, ratios, label=f"{bits} bits" if bits else "kept in float")
    if result.sqnr is not None and math.isfinite(result.sqnr):
        label = f"the whole model, on {result.measured_on} inputs"
        axes.axvline(result.sqnr, color="black", label=label)
    _label_rows(axes, [layer.name for layer in layers])
    axes.set_xlabel("estimated SQNR of the layer alone, when it is quantized (dB)")
    speed = f", {result.speedup:.2f}x as fast" if result.speedup else ""
    axes.set_title(
        f"{result.method}: {result.bytes / result.original_bytes:.0%} of the size{speed}"
    )
    figure.legend(loc="outside upper center", ncols=4)
    return figure
