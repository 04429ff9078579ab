"""Race lonnx's quantizer against onnxruntime's and NNCF. The peers' results are cached."""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path

from bench.engines import onnxruntime_session
from bench.quantizing.cases import CASES, Case
from bench.quantizing.products import float_share
from bench.quantizing.score import score
from bench.tables import print_header, print_row

COMMAND = Path(__file__).parents[2] / "build" / "lonnx"
STATIC_PEERS = {"onnxruntime": "onnxruntime_static", "NNCF": "nncf_static"}
WEIGHT_PEERS = {"onnxruntime, no data": "onnxruntime_weights", "NNCF": "nncf_weights"}
LEGEND = """
Each file ran in onnxruntime, on inputs that were not calibrated on. Top-1 is agreement with the
float model. Each quantizer had one thread, and its seconds are those of the CPU.
"""

Result = dict[str, float]


def measure(case: Case, name: str, command: Sequence[object]) -> Result:
    """Run a quantizer, whose last argument is to be the file that it writes, and judge that."""
    target = case.model().with_name(f"{name}.onnx")
    one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    process = subprocess.Popen([*map(str, command), target], stdout=sys.stderr, env=one_thread)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    seconds = usage.ru_utime + usage.ru_stime
    print(f"{target} took {seconds:.1f} s", file=sys.stderr)
    feed = next(case.feeds("evaluation"))
    onnxruntime_session(target, 1).run(None, feed)  # It must run with the fusions too.
    costs = {"float_share": float_share(target, feed), "bytes": target.stat().st_size}
    return asdict(score(case, target)) | costs | {"seconds": seconds}


def write_peer_result(case: Case, peer: str, target: Path) -> None:
    command = [sys.executable, "-m", "bench.quantizing.peers", peer, case.name]
    target.write_text(json.dumps(measure(case, peer, command)))


def print_result(case: Case, quantizer: str, result: Result) -> None:
    print_row(
        case.name,
        quantizer,
        f"KL {result['kl']:.3f}" if case.kind == "decoder" else f"{result['sqnr']:.1f} dB",
        f"{result['top1']:.0%}",
        f"{result['float_share']:.1%}",
        f"{result['bytes'] / 1e6:.1f}",
        f"{result['seconds']:.0f}",
    )


def race(case: Case, *, only_peers: bool) -> None:
    data = ["--data", case.data("calibration")]
    for name, peer in (WEIGHT_PEERS if case.kind == "decoder" else STATIC_PEERS).items():
        path = case.kept(f"{peer}.json", partial(write_peer_result, case, peer))
        print_result(case, name, json.loads(path.read_text()))
    runs = {"lonnx": data}
    if case.kind == "decoder":
        runs = {"lonnx, no data": ["--weights", "int4"], "lonnx": ["--weights", "int4", *data]}
    for name, flags in {} if only_peers else runs.items():
        command = [COMMAND, "quantize", case.model(), "--threads", 1, *flags, "-o"]
        print_result(case, name, measure(case, name.replace(", no data", "_alone"), command))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--only-peers", action="store_true")
    arguments = parser.parse_args()
    print_header("Model", "Quantizer", "Fidelity", "Top-1", "In float", "MB", "Seconds")
    for name in arguments.cases or CASES:
        race(CASES[name], only_peers=arguments.only_peers)
    print(LEGEND)


if __name__ == "__main__":
    main()
