"""Each model in 4 bits, as onnxruntime-genai's builder writes it and as a GGUF file."""

import json
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import onnx
from huggingface_hub import snapshot_download

from bench.cache import cached

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
# The widths of Llama 3.2 1B, with a quarter of its layers.
WIDE = {
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "num_hidden_layers": 4,
}


def smollm2() -> Path:
    return Path(snapshot_download(SMOLLM2, allow_patterns=["*.json", "model.safetensors"]))


def write_wide(folder: Path) -> None:
    import torch
    from transformers import LlamaConfig, LlamaForCausalLM

    torch.manual_seed(0)
    config = LlamaConfig(**json.loads((smollm2() / "config.json").read_text()) | WIDE)
    LlamaForCausalLM(config).to(torch.bfloat16).save_pretrained(folder)
    for file in smollm2().glob("token*.json"):
        shutil.copyfile(file, folder / file.name)


def write_gguf(source: Path, target: Path) -> None:
    """Write every matrix as Q4_0, the shared embedding too, and no tokenizer."""
    import gguf
    from safetensors.torch import load_file

    config = json.loads((source / "config.json").read_text())
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config.get("rope_parameters", config)["rope_theta"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in load_file(source / "model.safetensors").items():
        array = tensor.float().numpy()
        if count := heads.get(name.split(".")[-2]):  # llama.cpp rotates adjacent pairs.
            array = array.reshape(count, 2, -1, array.shape[1]).swapaxes(1, 2).reshape(array.shape)
        kind = gguf.GGMLQuantizationType["Q4_0" if array.ndim == 2 else "F32"]
        stored = names.get_name(name, try_suffixes=(".weight",))
        writer.add_tensor(stored, gguf.quantize(array, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@dataclass(frozen=True)
class Model:
    name: str
    source: Callable[[], Path]  # A folder that transformers loads.

    def built(self, precision: str = "int4") -> Path:
        def write(folder: Path) -> None:
            builder = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-e", "cpu"]
            paths = ["-i", self.source(), "-o", folder, "-c", folder.parent / "scratch"]
            options = ["-p", precision, "--extra_options", "prune_lm_head=true", "hf_token=false"]
            subprocess.run([*builder, *map(str, paths), *options], check=True, stdout=sys.stderr)

        return cached(f"{self.name}_genai_{precision}", write)

    def gguf(self) -> Path:
        return cached(f"{self.name}_q4_0.gguf", lambda target: write_gguf(self.source(), target))

    def with_float_products(self) -> Path:
        """The same 4-bit weights, without the accuracy_level that asks for int8 products."""

        def write(folder: Path) -> None:
            shutil.copytree(self.built(), folder)
            model = onnx.load(folder / "model.onnx", load_external_data=False)
            for attribute in (each for node in model.graph.node for each in node.attribute):
                if attribute.name == "accuracy_level":
                    attribute.i = 0
            onnx.save(model, folder / "model.onnx")

        return cached(f"{self.name}_genai_int4_float", write)

    def file_for(self, engine: str) -> Path:
        return self.gguf() if engine.startswith("llama") else self.built()

    def bytes_read(self, length: int) -> int:
        """The size of the ONNX file's weights, and of its float32 cache for so many tokens."""
        decoder = json.loads((self.built() / "genai_config.json").read_text())["model"]["decoder"]
        heads: int = decoder["num_hidden_layers"] * decoder["num_key_value_heads"]
        cache: int = 2 * heads * length * decoder["head_size"] * 4
        return (self.built() / "model.onnx.data").stat().st_size + cache


MODELS = {
    model.name: model
    for model in (Model("smollm2", smollm2), Model("wide", lambda: cached("wide", write_wide)))
}
