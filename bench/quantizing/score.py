"""Score quantized files against their float model, in onnxruntime, on the evaluation data."""

import argparse
import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import onnxruntime

from bench.arrays import Array, Feed
from bench.quantizing.cases import CASES, Case


@dataclass(frozen=True)
class Score:
    sqnr: float  # In dB.
    top1: float  # The share of rows with the same best class, token, or nearest other sentence.
    kl: float  # In nats a token. It is 0 but for a decoder.


def rows_of(case: Case, output: Array, feed: Feed) -> Array:
    """Unit sentence embeddings, or logits less their mean."""
    if case.kind == "encoder":
        sums = (output * feed["attention_mask"][..., None]).sum(axis=1)
        units: Array = sums / np.linalg.norm(sums, axis=1, keepdims=True)
        return units
    logits = output.reshape(-1, output.shape[-1])
    centred: Array = logits - logits.mean(axis=1, keepdims=True)
    return centred


def results(case: Case, path: Path) -> Iterator[Array]:
    """Run without the QDQ fusions, whose kernels saturate on some CPUs."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    options.add_session_config_entry("session.qdq_matmulnbits_accuracy_level", "1")
    session = onnxruntime.InferenceSession(path, options)
    for feed in case.feeds("evaluation"):
        yield rows_of(case, session.run([session.get_outputs()[0].name], feed)[0], feed)


def expected(case: Case) -> Array:
    """The float model's rows, by batch."""
    path = case.kept("expected.npy", lambda to: np.save(to, list(results(case, case.model()))))
    rows: Array = np.load(path, mmap_mode="r")
    return rows


def log_softmax(logits: Array) -> Array:
    shifted = logits - logits.max(axis=1, keepdims=True)
    result: Array = shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return result


def nearest_others(units: Array) -> Array:
    nearest: Array = (units @ units.T - 2 * np.eye(len(units))).argmax(axis=1)
    return nearest


def score(case: Case, path: Path, batches: int | None = None) -> Score:
    pairs = list(zip(expected(case), islice(results(case, path), batches), strict=False))
    signal = sum(float(np.square(want).sum()) for want, _ in pairs)
    noise = sum(float(np.square(want - got).sum()) for want, got in pairs)
    if case.kind == "encoder":
        wanted, found = (nearest_others(np.concatenate(side)) for side in zip(*pairs, strict=True))
        top1 = np.mean(wanted == found)
    else:
        top1 = np.mean([want.argmax(axis=1) == got.argmax(axis=1) for want, got in pairs])
    kl = 0.0
    if case.kind == "decoder":
        for p, q in (map(log_softmax, pair) for pair in pairs):
            kl += float((np.exp(p) * (p - q)).sum(axis=1).mean()) / len(pairs)
    return Score(10 * math.log10(signal / noise) if noise else math.inf, float(top1), kl)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=CASES)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--batches", type=int, help="score only the first ones")
    arguments = parser.parse_args()
    for path in arguments.files:
        found = score(CASES[arguments.case], path, arguments.batches)
        print(f"{path}: {found.sqnr:.2f} dB, top-1 {found.top1:.1%}, KL {found.kl:.4f}")


if __name__ == "__main__":
    main()
