"""Draws the race's ratios as bars."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure


def draw(ratios: Mapping[int, Mapping[str, float]], target: Path) -> None:
    """ratios goes by the thread count, and then by the model."""
    names = list(next(iter(ratios.values())))
    figure = Figure(figsize=(7.5, 1 + 0.34 * len(names)), layout="constrained")
    axes = figure.subplots()
    height = 0.8 / len(ratios)
    for index, (threads, by_name) in enumerate(ratios.items()):
        rows = [row - 0.4 + (index + 0.5) * height for row in range(len(names))]
        label = f"{threads} thread{'s' * (threads > 1)}"
        bars = axes.barh(rows, [by_name[name] for name in names], height, label=label)
        axes.bar_label(bars, fmt="%.2f", padding=2, fontsize=7)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(names)), names, fontsize=8)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.set_xlabel("lonnx's speed over the fastest peer's")
    figure.legend(loc="outside upper right", ncols=len(ratios))
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(target)
