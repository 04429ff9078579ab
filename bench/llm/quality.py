"""How far each engine's next-token distribution is from the float model's."""

import numpy as np

import lonnx
from bench.arrays import Array
from bench.llm.engines import ENGINES, Engine
from bench.llm.files import Model
from bench.sentences import SENTENCES
from bench.tables import print_header, print_row


def log_probabilities(engine: Engine, tokens: list[int]) -> Array:
    logits = np.array([engine.append([token]).astype(np.float64) for token in tokens])
    result: Array = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
    return result


def print_divergences(model: Model, names: list[str]) -> None:
    tokens = lonnx.LanguageModel(model.built()).encode(" ".join(SENTENCES))
    exact = log_probabilities(ENGINES["genai"](model.built("fp32"), 0), tokens)
    print(f"\nThe mean KL divergence from the float model, over {len(tokens)} tokens.\n")
    print_header("Engine", "KL")
    runs = {"genai, float products": ENGINES["genai"](model.with_float_products(), 0)}
    runs |= {name: ENGINES[name](model.file_for(name), 2) for name in names}
    for name, engine in runs.items():
        terms = np.exp(exact) * (exact - log_probabilities(engine, tokens))
        print_row(name, f"{terms.sum(axis=1).mean():.4f}")
