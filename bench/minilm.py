"""The all-MiniLM-L6-v2 sentence encoder: its files, its inputs and onnxruntime's tuned form."""

import shutil
from pathlib import Path

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.transformers.fusion_options import FusionOptions
from onnxruntime.transformers.optimizer import optimize_model
from tokenizers import Padding, Tokenizer, Truncation

from bench.arrays import Feed
from bench.cache import cached
from bench.sentences import SENTENCES

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
HEADS = 12
HIDDEN_SIZE = 384


def download(filename: str, target: Path) -> None:
    shutil.copyfile(hf_hub_download(REPOSITORY, filename), target)


def tokenize(texts: list[str], length: int) -> Feed:
    """Cut or pad each text to `length` tokens."""
    path = cached("minilm_tokenizer.json", lambda target: download("tokenizer.json", target))
    tokenizer = Tokenizer.from_file(path).compile()
    encodings = tokenizer.encode_batch(
        texts, padding=Padding(length=length), truncation=Truncation(max_length=length)
    )
    return {
        "input_ids": np.array([each.ids for each in encodings], np.int64),
        "attention_mask": np.array([each.attention_mask for each in encodings], np.int64),
        "token_type_ids": np.array([each.type_ids for each in encodings], np.int64),
    }


def feeds() -> list[Feed]:
    """Return 128 tokens without padding, then other shapes, then the first shape with padding."""
    return [
        tokenize([" ".join(SENTENCES)], 128),
        tokenize(SENTENCES[:1], 7),
        tokenize(SENTENCES[:3], 33),
        tokenize(SENTENCES, 48),
        tokenize([" ".join(SENTENCES * 2), SENTENCES[3]], 257),
        tokenize(SENTENCES[4:5], 128),
    ]


def write_tuned(source: Path, target: Path, *, quantized: bool) -> None:
    """Rewrite the fp32 model with onnxruntime's fused Attention, and no SkipLayerNormalization.

    The fusion does not match a quantized graph, so the int8 form is quantized afterwards, with the
    published file's settings for weight products.
    """
    options = FusionOptions("bert")
    options.enable_shape_inference = False
    options.enable_skip_layer_norm = False
    options.enable_bias_skip_layer_norm = False
    fused = optimize_model(str(source), "bert", HEADS, HIDDEN_SIZE, options, opt_level=0)
    fused.save_model_to_file(str(target))
    if quantized:
        quantize_dynamic(
            target,
            target,
            op_types_to_quantize=["MatMul", "Attention"],
            per_channel=True,
            reduce_range=True,
            extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
        )
