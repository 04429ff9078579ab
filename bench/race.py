"""Race lonnx against onnxruntime, OpenVINO and LiteRT, and print Markdown tables."""

import argparse
import sys
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path

import lonnx
from bench import chart, memory, tflite
from bench.cache import cached
from bench.engines import Runner, open_litert, open_lonnx, open_onnxruntime, open_openvino
from bench.models import MODELS, Model, add_models_argument, free_sizes
from bench.oracle import Oracle, Verdict
from bench.peak import MultiplyAdds, count_work, measure_peak
from bench.tables import print_header, print_row
from bench.timing import median_milliseconds
from bench.variants import VARIANTS

ENGINES = ("lonnx", "onnxruntime", "OpenVINO", "LiteRT")
LEGEND = """
Times are medians in ms. A ratio is lonnx's speed over a peer's: above 1, lonnx is faster.
A share of the peak is the time that the multiply-adds would take at the peak, over the time taken.
* marks a run whose output is outside the tolerance around onnxruntime's non-saturating results.
"widened" is onnxruntime with session.x64quantprecision=1, raced where its default saturates.
"tuned" has Attention fused beforehand and SkipLayerNormFusion disabled. Its int8 form is quantized
after the fusion, so it is a different rounding of the same network.
"""


@dataclass(frozen=True)
class Entrant:
    engine: str
    form: str  # Empty for an engine's default.
    run: Runner
    verdict: Verdict


def enter(model: Model, oracle: Oracle, threads: int) -> list[Entrant]:
    """Open lonnx, then the peers."""
    path, feed = model.path(), oracle.feeds[0]
    sizes = free_sizes(path, feed)

    def entrant(engine: str, form: str, run: Runner) -> Entrant:
        return Entrant(engine, form, run, oracle.judge(0, run(feed)))

    default = entrant("onnxruntime", "", open_onnxruntime(path, threads, sizes=sizes))
    entrants = [entrant("lonnx", "", open_lonnx(path, threads)), default]
    if model.quantized and not default.verdict.agrees:
        widened = open_onnxruntime(path, threads, widened=True, sizes=sizes)
        entrants.append(entrant("onnxruntime", "widened", widened))
    if tuned_path := model.tuned_path():
        disabled = ["SkipLayerNormFusion"]
        tuned = open_onnxruntime(tuned_path, threads, sizes=sizes, disabled_fusions=disabled)
        entrants.append(entrant("onnxruntime", "tuned", tuned))
    if model.qdq_twin:  # The other peers cannot take the QOperator form.
        path = MODELS[model.qdq_twin].path()
    form = "QDQ" if model.qdq_twin else ""
    entrants.append(entrant("OpenVINO", form, open_openvino(path, threads, feed)))
    if tflite.can_write(path):
        batch = len(*feed.values())
        twin = cached(f"{path.stem}_{batch}.tflite", partial(tflite.write, path, batch))
        entrants.append(entrant("LiteRT", form, open_litert(twin, threads)))
    return entrants


def time_cells(entrants: list[Entrant], times: list[float]) -> list[str]:
    """Return a cell for each engine, then the two ratios."""
    results = list(zip(entrants, times, strict=True))
    cells = [
        "; ".join(
            f"{each.form} {ms:.2f}{'' if each.verdict.agrees else '*'}".strip()
            for each, ms in results
            if each.engine == engine
        )
        for engine in ENGINES
    ]
    right = [ms for peer, ms in results[1:] if peer.verdict.agrees]
    over_right = f"{min(right) / times[0]:.2f}" if right else "none"
    return [*cells, f"{min(times[1:]) / times[0]:.2f}", over_right]


def share_cells(floor_ms: float | None, times: list[float]) -> list[str]:
    return [f"{floor_ms / ms:.0%}" if floor_ms else "" for ms in (times[0], min(times[1:]))]


def race_speed(
    models: list[Model], peaks: dict[int, MultiplyAdds | None], chart_path: Path | None
) -> bool:
    """Print the times and every disagreement. Return whether lonnx's outputs were right."""
    shares = ("lonnx's share of peak", "Fastest peer's")
    print_header("Model", "Threads", *ENGINES, "Over fastest", "Over fastest without *", *shares)
    disagreements: dict[str, str] = {}
    ratios: dict[int, dict[str, float]] = {threads: {} for threads in peaks}
    lonnx_agrees = True
    for model in models:
        oracle = Oracle(model)
        work = count_work(model.path(), oracle.feeds[0])
        for threads, peak in peaks.items():
            entrants = enter(model, oracle, threads)
            times = median_milliseconds([each.run for each in entrants], oracle.feeds[0])
            floor_ms = 1000 * work.seconds_at(peak) if peak else None
            cells = *time_cells(entrants, times), *share_cells(floor_ms, times)
            print_row(model.title, threads, *cells)
            ratios[threads][model.title] = min(times[1:]) / times[0]
            lonnx_agrees &= entrants[0].verdict.agrees
            for each in entrants:
                if not each.verdict.agrees:
                    who = f"{each.engine} {each.form}".strip()
                    disagreements[f"{model.title}: {who} is off"] = each.verdict.detail
    print(LEGEND)
    for what, detail in disagreements.items():
        print(f"- {what}: {detail}")
    print("- lonnx's outputs are right." if lonnx_agrees else "- lonnx's outputs are WRONG.")
    if chart_path:
        chart.draw(ratios, chart_path)
    return lonnx_agrees


def print_peaks(isa: str, thread_counts: list[int]) -> dict[int, MultiplyAdds | None]:
    peaks = {threads: measure_peak(isa, threads) for threads in thread_counts}
    for threads, peak in peaks.items():
        if peak:
            rates = f"int8 {peak.integer / 1e9:.0f}, fp32 {peak.real / 1e9:.1f}"
            print(f"Peak GMAC/s (threads: {threads}): {rates}")
    print()
    return peaks


def race_dialects(models: list[Model], thread_counts: list[int]) -> bool:
    """Print each time beside the QDQ model's. Return whether lonnx's outputs were right."""
    print("\nModels in a dialect. The peers refuse them, so onnxruntime runs lonnx's export.\n")
    print_header("Model", "Threads", "lonnx", "lonnx on QDQ", "Time over QDQ", "onnxruntime")
    lonnx_agrees = True
    for model in models:
        oracle, exported = Oracle(model), model.standard_path()
        feed, qdq = oracle.feeds[0], MODELS[model.rewritten_from or model.name].path()
        for threads in thread_counts:
            peer = open_onnxruntime(exported, threads, sizes=free_sizes(exported, feed))
            runs = [open_lonnx(model.path(), threads), open_lonnx(qdq, threads), peer]
            ours, plain, theirs = median_milliseconds(runs, feed)
            agrees = [oracle.judge(0, run(feed)).agrees for run in (runs[0], peer)]
            marks = ["" if each else "*" for each in agrees]
            cells = f"{ours:.2f}{marks[0]}", f"{plain:.2f}", f"{ours / plain:.2f}"
            print_row(model.name, threads, *cells, f"{theirs:.2f}{marks[1]}")
            lonnx_agrees &= agrees[0]
    return lonnx_agrees


def race_memory(models: list[Model], threads: int) -> None:
    print(f"\nPeak memory in MiB (threads: {threads}). Growth is over the level after import.\n")
    print_header("Model", "lonnx peak", "onnxruntime peak", "lonnx growth", "onnxruntime growth")
    for model in models:
        feed = model.feeds()[0]
        ours = memory.measure("lonnx", model.path(), feed, threads)
        theirs = memory.measure("onnxruntime", model.path(), feed, threads)
        figures = (ours.peak_mib, theirs.peak_mib, ours.growth_mib, theirs.growth_mib)
        print_row(model.name, *map(round, figures))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_models_argument(parser)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2], metavar="N")
    parser.add_argument("--variants", action="store_true", help="race the variants instead")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="draw the ratios, as SVG or PNG")
    args = parser.parse_args()
    if min(args.threads) < 1:
        parser.error("--threads needs counts of 1 or more")
    models = VARIANTS if args.variants else [MODELS[name] for name in args.models]
    for model in models:  # Downloads and builds print, which would break up the table.
        model.path()
        model.tuned_path()

    isa = lonnx.InferenceSession(models[0].path()).get_isa()
    peers = f"onnxruntime {version('onnxruntime')}, OpenVINO {version('openvino')}"
    peers += f", LiteRT {version('ai-edge-litert')}"
    print(f"lonnx {lonnx.__version__} ({isa}), {peers}\n")
    lonnx_agrees = True
    if standard := [model for model in models if not model.rewritten_from]:
        lonnx_agrees &= race_speed(standard, print_peaks(isa, args.threads), args.chart)
        if not args.variants:
            race_memory(standard, max(args.threads))
    if rewritten := [model for model in models if model.rewritten_from]:
        lonnx_agrees &= race_dialects(rewritten, args.threads)
    return 0 if lonnx_agrees else 1


if __name__ == "__main__":
    sys.exit(main())
