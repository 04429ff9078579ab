"""Race lonnx against onnxruntime and OpenVINO at batch size 1, and print Markdown tables."""

import argparse
import sys
from dataclasses import dataclass
from importlib.metadata import version

import lonnx
from bench import memory
from bench.engines import Runner, open_lonnx, open_onnxruntime, open_openvino
from bench.models import MODELS, Model, add_models_argument, free_sizes
from bench.oracle import Oracle, Verdict
from bench.timing import median_milliseconds

LEGEND = """
Times are medians in ms. A ratio is lonnx's speed over a peer's: above 1, lonnx is faster.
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
    return [*entrants, entrant("OpenVINO", "", open_openvino(path, threads, feed))]


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*titles: str) -> None:
    print_row(*titles)
    print_row("---", *["---:"] * (len(titles) - 1))


def time_cells(entrants: list[Entrant], times: list[float]) -> list[str]:
    """Return a cell for each engine, then the two ratios."""
    results = list(zip(entrants, times, strict=True))
    cells = [
        "; ".join(
            f"{each.form} {ms:.2f}{'' if each.verdict.agrees else '*'}".strip()
            for each, ms in results
            if each.engine == engine
        )
        for engine in ("lonnx", "onnxruntime", "OpenVINO")
    ]
    right = [ms for peer, ms in results[1:] if peer.verdict.agrees]
    over_right = f"{min(right) / times[0]:.2f}" if right else "none"
    return [*cells, f"{min(times[1:]) / times[0]:.2f}", over_right]


def race_speed(models: list[Model], thread_counts: list[int]) -> bool:
    """Print the times and every disagreement. Return whether lonnx's outputs were right."""
    peers = ("onnxruntime", "OpenVINO")
    print_header("Model", "Threads", "lonnx", *peers, "Over fastest", "Over fastest without *")
    disagreements: dict[str, str] = {}
    lonnx_agrees = True
    for model in models:
        oracle = Oracle(model)
        for threads in thread_counts:
            entrants = enter(model, oracle, threads)
            times = median_milliseconds([each.run for each in entrants], oracle.feeds[0])
            print_row(model.name, threads, *time_cells(entrants, times))
            lonnx_agrees &= entrants[0].verdict.agrees
            for each in entrants:
                if not each.verdict.agrees:
                    who = f"{each.engine} {each.form}".strip()
                    disagreements[f"{model.name}: {who} is off"] = each.verdict.detail
    print(LEGEND)
    for what, detail in disagreements.items():
        print(f"- {what}: {detail}")
    print("- lonnx's outputs are right." if lonnx_agrees else "- lonnx's outputs are WRONG.")
    return lonnx_agrees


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
    args = parser.parse_args()
    if min(args.threads) < 1:
        parser.error("--threads needs counts of 1 or more")
    models = [MODELS[name] for name in args.models]
    for model in models:  # Downloads and builds print, which would break up the table.
        model.path()
        model.tuned_path()

    isa = lonnx.InferenceSession(models[0].path()).get_isa()
    peers = f"onnxruntime {version('onnxruntime')}, OpenVINO {version('openvino')}"
    print(f"lonnx {lonnx.__version__} ({isa}), {peers}\n")
    lonnx_agrees = True
    if standard := [model for model in models if not model.rewritten_from]:
        lonnx_agrees &= race_speed(standard, args.threads)
        race_memory(standard, max(args.threads))
    if rewritten := [model for model in models if model.rewritten_from]:
        lonnx_agrees &= race_dialects(rewritten, args.threads)
    return 0 if lonnx_agrees else 1


if __name__ == "__main__":
    sys.exit(main())
