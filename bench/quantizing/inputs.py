"""Batches of real photos and prose. Calibration and evaluation share no photo or paragraph."""

import re
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from PIL import Image
from tokenizers import Tokenizer

from bench import photos
from bench.arrays import Feed

CALIBRATION, EVALUATION = "calibration", "evaluation"
PHOTOS = {
    CALIBRATION: ["astronaut.png", "coffee.png", "china.jpg", "motorcycle_left.png", "gravel.png"],
    EVALUATION: ["chelsea.png", "rocket.jpg", "flower.jpg", "camera.png", "coins.png"],
}
CROPS = {CALIBRATION: 48, EVALUATION: 200}
SENTENCES = {CALIBRATION: 64, EVALUATION: 200}
TOKENS = {CALIBRATION: 4096, EVALUATION: 2048}
BATCH = 4
SEQUENCE = 256


def open_photo(name: str) -> Image.Image:
    paths = (files("skimage") / "data" / name, files("sklearn") / "datasets" / "images" / name)
    return Image.open(str(next(path for path in paths if path.is_file()))).convert("RGB")


def crops(part: str) -> Iterator[Feed]:
    sources = [open_photo(name) for name in PHOTOS[part]]
    for batch in np.split(photos.crops(CROPS[part], 224, 0, sources), CROPS[part] // BATCH):
        yield {"pixels": batch}


def paragraphs(part: str) -> list[str]:
    """Half of the prose in the manual that comes with Python, in a fixed random order."""
    blocks = {" ".join(block.split()) for text in topics.values() for block in text.split("\n\n")}
    prose = sorted(block for block in blocks if re.fullmatch(r"[A-Z][^>=|*]{150,}\.", block))
    order = np.random.default_rng(0).permutation(len(prose))
    return [prose[index] for index in order[part == EVALUATION :: 2]]


def tokenizer(repository: str) -> Tokenizer:
    return Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json"))


def sentences(repository: str, part: str) -> Iterator[Feed]:
    """Sentences. Each batch is padded to its longest."""
    encoder = tokenizer(repository)
    encoder.enable_padding()
    texts = re.split(r"(?<=\.) (?=[A-Z])", " ".join(paragraphs(part)))
    for start in range(0, SENTENCES[part], BATCH):
        batch = encoder.encode_batch(texts[start : start + BATCH])
        yield {
            "input_ids": np.array([each.ids for each in batch], np.int64),
            "attention_mask": np.array([each.attention_mask for each in batch], np.int64),
            "token_type_ids": np.array([each.type_ids for each in batch], np.int64),
        }


def prompts(repository: str, model: Path, part: str) -> Iterator[Feed]:
    """Running text, with empty caches."""
    tokens = tokenizer(repository).encode("\n\n".join(paragraphs(part))).ids[: TOKENS[part]]
    caches = {}
    for port in onnx.load(model).graph.input:
        if port.name.startswith("past_key_values"):
            sizes = [dim.dim_value for dim in port.type.tensor_type.shape.dim]
            caches[port.name] = np.zeros([1, *sizes[1:]], np.float32)
    for ids in np.array(tokens, np.int64).reshape(-1, 1, SEQUENCE):
        positions = np.arange(SEQUENCE, dtype=np.int64)[None]
        mask = np.ones_like(ids)
        yield {"input_ids": ids, "attention_mask": mask, "position_ids": positions, **caches}
