"""The suite's models."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bench.exported import exported
from bench.suite import workloads as work
from bench.suite.files import downloaded, in_4_bits, in_float16

# The error that is allowed, relative to an output's norm. 4-bit weights are computed in float32.
FLOAT32 = 1e-4  # Sums in another order, through many layers.
FLOAT16 = 2e-3  # Two steps of float16, which the engines round to in different places.
INT8 = 0.045  # A cosine of 0.999, as in `make bench`.
# This model's dynamic quantization magnifies last bits: onnxruntime's own outputs, with and without
# its optimizations, are 0.05 apart.
WHISPER_ENCODER_INT8 = 0.1

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
DISTILGPT2 = "distilbert/distilgpt2"
GENERATION = "text-generation-with-past"


@dataclass(frozen=True)
class Model:
    path: Callable[[], Path]
    workload: Callable[[Path], work.Workload]
    tolerance: float = FLOAT32


def published(repository: str, name: str) -> Callable[[], Path]:
    return partial(downloaded, repository, f"onnx/{name}.onnx")


minilm = published(work.MINILM, "model")
smollm2 = partial(exported, SMOLLM2, GENERATION)
vit = partial(exported, "google/vit-base-patch16-224", "image-classification")
detr = partial(exported, "facebook/detr-resnet-50", "object-detection")


def minilm_q4() -> Path:
    return in_4_bits("minilm_q4", minilm())


MODELS = {
    "minilm": Model(minilm, work.sentences),
    "minilm_int8": Model(published(work.MINILM, "model_quantized"), work.sentences, INT8),
    "minilm_fp16": Model(lambda: in_float16("minilm_fp16", minilm()), work.sentences, FLOAT16),
    "minilm_q4": Model(minilm_q4, work.sentences),
    "minilm_q4f16": Model(lambda: in_float16("minilm_q4f16", minilm_q4()), work.sentences, FLOAT16),
    "piper": Model(partial(downloaded, *work.VOICE), work.phonemes),
    "whisper_encoder": Model(published(work.WHISPER, "encoder_model"), lambda _: work.speech()),
    "whisper_encoder_int8": Model(
        published(work.WHISPER, "encoder_model_quantized"),
        lambda _: work.speech(),
        WHISPER_ENCODER_INT8,
    ),
    "whisper_decoder": Model(published(work.WHISPER, "decoder_model_merged"), work.transcription),
    "whisper_decoder_int8": Model(
        published(work.WHISPER, "decoder_model_merged_quantized"), work.transcription, INT8
    ),
    "vit": Model(vit, lambda _: work.photo(224)),
    "detr": Model(detr, lambda _: work.photo(480)),
    "distilgpt2": Model(
        partial(exported, DISTILGPT2, GENERATION), partial(work.text_generation, DISTILGPT2)
    ),
    "smollm2": Model(smollm2, partial(work.text_generation, SMOLLM2)),
    "smollm2_q4": Model(
        lambda: in_4_bits("smollm2_q4", smollm2()), partial(work.text_generation, SMOLLM2)
    ),
}


def cases_in(folder: Path) -> dict[str, Model]:
    """Each NAME/model.onnx in the folder. A name with "int8" in it marks a quantized model."""
    return {
        path.parent.name: Model(
            path.resolve, work.recorded, INT8 if "int8" in path.parent.name else FLOAT32
        )
        for path in sorted(folder.glob("*/model.onnx"))
    }
