"""Find the sentences nearest in meaning to a query, with int8 MiniLM from the Hugging Face hub.

pip install huggingface_hub "tokenizers>=1"
python examples/search.py "How do I get to the island?" sentences.txt
"""

import argparse
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import lonnx

REPOSITORY = "Xenova/all-MiniLM-L6-v2"

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("query")
parser.add_argument("file", type=Path, help="a sentence on each line")
arguments = parser.parse_args()
sentences = [line for line in arguments.file.read_text().splitlines() if line.strip()]

session = lonnx.InferenceSession(hf_hub_download(REPOSITORY, "onnx/model_quantized.onnx"))
settings = Tokenizer.from_pretrained(REPOSITORY)
settings.padding = None
tokenizer = settings.compile()

vectors = []
for text in [arguments.query, *sentences]:
    tokens = tokenizer.encode(text)
    feed = {
        "input_ids": [tokens.ids],
        "attention_mask": [tokens.attention_mask],
        "token_type_ids": [tokens.type_ids],
    }
    (states,) = session.run(None, feed)
    mean = states[0].mean(axis=0)
    vectors.append(mean / np.linalg.norm(mean))

similarities = np.array(vectors) @ vectors[0]
for similarity, sentence in sorted(zip(similarities[1:], sentences, strict=True), reverse=True)[:5]:
    print(f"{similarity:5.2f}  {sentence}")
