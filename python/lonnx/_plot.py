"""The picture of a comparison."""

import math

try:
    from matplotlib import pyplot
    from matplotlib.figure import Figure
except ImportError as error:
    raise ImportError("plotting needs matplotlib: install the extra lonnx[plot]") from error

from lonnx._tools import Diff

_CEILING_DB = 140  # About float32's precision. An exact layer is drawn there.


def _label(name: str) -> str:
    return name if len(name) <= 48 else f"...{name[-45:]}"


def plot(diff: Diff) -> Figure:
    """A row for each layer, from the inputs down."""
    rows = range(len(diff.layers))
    figure, (ratios, clipping) = pyplot.subplots(
        ncols=2,
        sharey=True,
        width_ratios=(4, 1),
        figsize=(10, min(1.8 + 0.17 * len(rows), 200)),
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
    ratios.set_yticks(rows, [_label(x.name) for x in diff.layers], fontsize=8, parse_math=False)
    ratios.set(xlabel="signal-to-noise ratio (dB)", ylim=(len(rows) - 0.5, -0.5))
    ratios.grid(alpha=0.3)
    figure.legend(loc="outside upper center", ncols=3)
    clipping.barh(rows, [100 * (layer.clipped or 0) for layer in diff.layers], color="tab:orange")
    clipping.set(xlabel="clipped (%)", xlim=(0, max(clipping.get_xlim()[1], 1)))
    return figure
