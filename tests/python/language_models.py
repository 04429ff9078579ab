"""Writes the folders of tiny language models, in the forms that exporters give them."""

import json

import numpy as np
import onnx
from helpers import declare, make_model, node
from onnx import helper

WIDTH, HEADS, CONTEXT = 32, 2, 700
START, END = 256, 257
VOCABULARY = 258
FORMS = ["group_query", "attention", "merged", "recurrent"]
TEMPLATE = (
    "{% for m in messages %}{{ bos_token }}{{ m.role }}:{{ m.content }}{{ eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}{{ bos_token }}assistant:{% endif %}"
)
PAST = ["past_key_values.0.key", "past_key_values.0.value"]
PRESENT = ["present.0.key", "present.0.value"]


def tokenizer():
    """Each byte is the token of its own number."""
    shown = [*range(33, 127), *range(161, 173), *range(174, 256)]
    hidden = [byte for byte in range(256) if byte not in shown]
    vocabulary = {chr(b): b for b in shown} | {chr(256 + i): b for i, b in enumerate(hidden)}
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    return {
        "version": "1.0",
        "added_tokens": [
            {"id": number, "content": text, "special": True, **flags}
            for number, text in ((START, "<s>"), (END, "</s>"))
        ],
        "pre_tokenizer": level,
        "decoder": level,
        "model": {"type": "BPE", "vocab": vocabulary, "merges": []},
    }


def mixer(form):
    """Nodes from q, k and v to mixed, and the further inputs that they read."""
    cache = dict.fromkeys(PAST, (np.float32, ["batch", HEADS, "past", WIDTH // HEADS]))
    if form == "recurrent":
        nodes = [
            node("CumSum", ["v", "one"], ["sums"]),
            node("Add", ["sums", "past_sum"], ["totals"]),
            node("Slice", ["totals", "minus_one", "huge", "ones"], ["present_sum"]),
            node("Sin", ["totals"], ["mixed"]),
        ]
        return nodes, {"past_sum": (np.float32, ["batch", 1, WIDTH])}
    if form != "group_query":
        heads = {"q_num_heads": HEADS, "kv_num_heads": HEADS, "is_causal": 1}
        return [node("Attention", [*"qkv", "", *PAST], ["mixed", *PRESENT], **heads)], cache
    heads = {"num_heads": HEADS, "kv_num_heads": HEADS, "domain": "com.microsoft"}
    nodes = [
        node("ReduceSum", ["attention_mask", "ones"], ["counts"], keepdims=0),
        node("Cast", ["counts"], ["total"], to=onnx.TensorProto.INT32),
        node("Sub", ["total", "one"], ["last"]),
        node("GroupQueryAttention", [*"qkv", *PAST, "last", "total"], ["mixed", *PRESENT], **heads),
    ]
    open_size = dict.fromkeys(PAST, (np.float32, ["batch", HEADS, "past", "kv_cache_dim"]))
    return nodes, {"attention_mask": (np.int64, ["batch", "all"]), **open_size}


def head(result):
    return [
        node("MatMul", ["hidden", "head"], [f"{result}_sums"]),
        node("Add", [f"{result}_sums", "head_bias"], [result]),
    ]


def decoder(form):
    random = np.random.default_rng(0)
    shapes = {"words": (VOCABULARY, WIDTH), "places": (CONTEXT, WIDTH), "head": (WIDTH, VOCABULARY)}
    shapes |= {f"w{name}": (WIDTH, WIDTH) for name in "qkv"}
    constants = {name: random.normal(0, 0.5, s).astype(np.float32) for name, s in shapes.items()}
    constants["head_bias"] = np.where(np.arange(VOCABULARY) < START, 0, -50).astype(np.float32)
    constants |= {"one": np.int32(1), "ones": [1], "minus_one": [-1], "huge": [2**62]}
    mixing, inputs = mixer(form)
    inputs |= dict.fromkeys(["input_ids", "position_ids"], (np.int64, ["batch", "new"]))
    nodes = [
        node("Gather", ["words", "input_ids"], ["word"]),
        node("Gather", ["places", "position_ids"], ["place"]),
        node("Add", ["word", "place"], ["x"]),
        *(node("MatMul", ["x", f"w{name}"], [name]) for name in "qkv"),
        *mixing,
        node("Add", ["x", "mixed"], ["hidden"]),
    ]
    if form == "merged":
        inputs["use_cache_branch"] = (np.bool_, [1])
        branches = {
            name: helper.make_graph(head(name), name, [], [declare(name, (np.float32, None))])
            for name in ("then_branch", "else_branch")
        }
        nodes.append(node("If", ["use_cache_branch"], ["logits"], **branches))
    else:
        nodes += head("logits")
    outputs = ["logits", *(["present_sum"] if form == "recurrent" else PRESENT)]
    return make_model(nodes, inputs, outputs, constants, 23, {"com.microsoft": 1})


def write(folder, form):
    if form == "group_query":
        settings = {"context_length": CONTEXT, "eos_token_id": [END]}
        settings["decoder"] = {"filename": "built.onnx", "head_size": WIDTH // HEADS}
        name, files = "built.onnx", {"genai_config.json": {"model": settings}}
    else:
        name = "onnx/decoder_model_merged.onnx" if form == "merged" else "model.onnx"
        files = {"config.json": {"n_positions": CONTEXT, "eos_token_id": END}}
    files["tokenizer.json"] = tokenizer()
    files["tokenizer_config.json"] = {
        "bos_token": {"content": "<s>"},
        "eos_token": "</s>",
        "chat_template": TEMPLATE,
    }
    (folder / name).parent.mkdir(exist_ok=True)
    onnx.save(decoder(form), folder / name)
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    return folder
