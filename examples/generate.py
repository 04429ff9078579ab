"""Continue a text as it is generated, with a language model that has a KV cache.

The folder comes from Optimum, which needs an environment of its own:
optimum-cli export onnx --model distilbert/distilgpt2 --task text-generation-with-past gpt2

pip install "tokenizers>=1"
python examples/generate.py gpt2 "The ferry leaves at dawn, and"
"""

import argparse
import json
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

import lonnx

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("folder", type=Path, help="with model.onnx, tokenizer.json and config.json")
parser.add_argument("prompt")
parser.add_argument("--tokens", type=int, default=40, help="the most to generate")
arguments = parser.parse_args()

session = lonnx.InferenceSession(arguments.folder / "model.onnx")
tokenizer = Tokenizer.from_file(arguments.folder / "tokenizer.json").compile()
ends = np.ravel(json.loads((arguments.folder / "config.json").read_text())["eos_token_id"])

# Each is [batch, heads, length, depth], and comes back one step longer as "present.*".
cache = {
    port.name: np.zeros([1, int(port.shape[1] or 0), 0, int(port.shape[3] or 0)], np.float32)
    for port in session.get_inputs()
    if port.name.startswith("past_key_values")
}
outputs = ["logits", *(name.replace("past_key_values", "present") for name in cache)]

tokens = tokenizer.encode(arguments.prompt).ids
cached, shown = 0, ""
for _ in range(arguments.tokens):
    known = {
        "input_ids": [tokens[cached:]],
        "attention_mask": [[1] * len(tokens)],
        "position_ids": [list(range(cached, len(tokens)))],
        **cache,
    }
    logits, *present = session.run(outputs, {p.name: known[p.name] for p in session.get_inputs()})
    cache, cached = dict(zip(cache, present, strict=True)), len(tokens)
    tokens.append(int(logits[0, -1].argmax()))
    if tokens[-1] in ends:
        break
    text = tokenizer.decode(tokens).rstrip("\ufffd")  # A character may span tokens.
    print(text[len(shown) :], end="", flush=True)
    shown = text
print()
