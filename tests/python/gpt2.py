"""Writes a published GPT-2 with the inputs and outputs that Optimum gives it, but without torch."""

import json
import shutil

import numpy as np
import onnx
from helpers import declare, make_model, node
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file


def export(repository, folder):
    for name in ("config.json", "tokenizer.json"):
        shutil.copy(hf_hub_download(repository, name), folder)
    config = json.loads((folder / "config.json").read_text())
    stored = load_file(hf_hub_download(repository, "model.safetensors"))
    weights = {name.removeprefix("transformer."): value for name, value in stored.items()}
    heads, nodes = config["n_head"], []

    def apply(op, *inputs, **attributes):
        nodes.append(node(op, inputs, [f"t{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def norm(name, x):
        return apply("LayerNormalization", x, f"{name}.weight", f"{name}.bias")

    def dense(name, x):
        return apply("Add", apply("MatMul", x, f"{name}.weight"), f"{name}.bias")

    inputs = dict.fromkeys(["input_ids", "position_ids"], (np.int64, [1, "new"]))
    outputs = {"logits": (np.float32, [1, "new", config["vocab_size"]])}
    words, places = ("wte.weight", "input_ids"), ("wpe.weight", "position_ids")
    x = apply("Add", apply("Gather", *words), apply("Gather", *places))
    for i in range(config["n_layer"]):
        past = [f"past_key_values.{i}.{part}" for part in ("key", "value")]
        present = [f"present.{i}.{part}" for part in ("key", "value")]
        inputs |= dict.fromkeys(past, (np.float32, [1, heads, "past", config["n_embd"] // heads]))
        outputs |= dict.fromkeys(present, (np.float32, None))
        qkv = [f"{part}{i}" for part in "qkv"]
        joined = dense(f"h.{i}.attn.c_attn", norm(f"h.{i}.ln_1", x))
        nodes.append(node("Split", [joined], qkv, axis=-1, num_outputs=3))
        mixed = apply(
            "Attention", *qkv, "", *past, is_causal=1, q_num_heads=heads, kv_num_heads=heads
        )
        nodes[-1].output.extend(present)
        x = apply("Add", x, dense(f"h.{i}.attn.c_proj", mixed))
        hidden = apply("Gelu", dense(f"h.{i}.mlp.c_fc", norm(f"h.{i}.ln_2", x)), approximate="tanh")
        x = apply("Add", x, dense(f"h.{i}.mlp.c_proj", hidden))
    apply("MatMul", norm("ln_f", x), apply("Transpose", "wte.weight"))
    nodes[-1].output[0] = "logits"
    used = {name: weights[name] for each in nodes for name in each.input if name in weights}
    model = make_model(nodes, inputs, [], used, opset=23)
    model.graph.output.extend(declare(*pair) for pair in outputs.items())
    onnx.save(model, folder / "model.onnx")
