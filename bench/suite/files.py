"""The suite's ONNX files: downloaded, or converted with onnxruntime's own tools."""

from pathlib import Path

import onnx
from huggingface_hub import hf_hub_download
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel

from bench.cache import cached


def downloaded(repository: str, filename: str) -> Path:
    return Path(hf_hub_download(repository, filename))


def in_float16(name: str, source: Path) -> Path:
    """Convert all but the inputs and outputs."""

    def write(target: Path) -> None:
        model = OnnxModel(convert_float_to_float16(onnx.load(source), keep_io_types=True))
        model.topological_sort()
        onnx.save(model.model, target)

    return cached(f"{name}.onnx", write)


def in_4_bits(name: str, source: Path) -> Path:
    """Turn products with constant weights into MatMulNBits, in symmetric blocks of 32."""

    def write(target: Path) -> None:
        quantizer = MatMulNBitsQuantizer(onnx.load(source), block_size=32, is_symmetric=True)
        quantizer.process()
        quantizer.model.save_model_to_file(str(target))

    return cached(f"{name}.onnx", write)
