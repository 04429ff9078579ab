"""Each client's ordinary use, without lonnx. A program loads a model and returns its work."""

import functools
import json
import tempfile
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import onnx

from bench.exported import exported
from bench.sentences import SENTENCES

Work: TypeAlias = Callable[[], dict[str, Any]]

MINILM = "Xenova/all-MiniLM-L6-v2"


def packaged(package: str, name: str) -> str:
    """Find a file without importing its package."""
    return str(metadata.distribution(package).locate_file(f"{package}/{name}"))


def portrait() -> str:
    return packaged("matplotlib", "mpl-data/sample_data/grace_hopper.jpg")


def fastembed() -> Work:
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    TextEmbedding.add_custom_model(MINILM, PoolingType.MEAN, True, ModelSource(hf=MINILM), dim=384)
    model = TextEmbedding(MINILM)
    return lambda: {"embeddings": np.stack(list(model.embed(SENTENCES)))}


def magika() -> Work:
    from magika import Magika

    model, root = Magika(), Path(__file__).parents[2]
    names = "Makefile CMakeLists.txt pyproject.toml README.md .ci/run cli/main.c bench/race.py"
    files = [root / name for name in [*names.split(), "examples/digits/digits_int8.onnx"]]

    def work() -> dict[str, Any]:
        found = model.identify_paths(files)
        return {"labels": [str(f.dl.label) for f in found], "scores": [f.score for f in found]}

    return work


def nudenet() -> Work:
    """It finds the face in a portrait."""
    from nudenet import NudeDetector

    model, photo = NudeDetector(), portrait()

    def work() -> dict[str, Any]:
        found = model.detect(photo)
        return {key: [each[key] for each in found] for key in ("class", "box", "score")}

    return work


def piper_voice() -> list[str]:
    """Return the paths of the model and of its settings."""
    from huggingface_hub import hf_hub_download

    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    return [hf_hub_download("rhasspy/piper-voices", name + end) for end in ("", ".json")]


def piper() -> Work:
    """Its noise is off, since the engines draw different numbers."""
    from piper import PiperVoice, SynthesisConfig

    voice, config = PiperVoice.load(*piper_voice()), SynthesisConfig(noise_scale=0, noise_w_scale=0)
    return lambda: {"audio": next(iter(voice.synthesize(SENTENCES[0], config))).audio_float_array}


def sherpa_onnx() -> Work:
    """Piper's voice, with the metadata and the lexicon that sherpa-onnx needs, and no noise."""
    import sherpa_onnx as sherpa

    voice, settings = piper_voice()
    model, symbols = onnx.load(voice), json.loads(Path(settings).read_text())["phoneme_id_map"]
    facts = {"comment": "piper", "language": "English", "n_speakers": "1", "add_blank": "1"}
    onnx.helper.set_model_props(model, facts | {"model_type": "vits", "sample_rate": "22050"})
    words = {"speak": "spik", "to": "tu", "me": "mi", "slowly": "sloli"}
    with tempfile.TemporaryDirectory() as folder:
        files = {name: f"{folder}/{name}" for name in ("model", "lexicon", "tokens")}
        onnx.save(model, files["model"])
        Path(files["lexicon"]).write_text("".join(f"{w} {' '.join(words[w])}\n" for w in words))
        Path(files["tokens"]).write_text("".join(f"{s} {symbols[s][0]}\n" for s in symbols))
        vits = sherpa.OfflineTtsVitsModelConfig(**files, noise_scale=0, noise_scale_w=0)
        tts = sherpa.OfflineTts(sherpa.OfflineTtsConfig(sherpa.OfflineTtsModelConfig(vits=vits)))
    return lambda: {"audio": np.array(tts.generate(" ".join(words)).samples)}


def rapidocr() -> Work:
    """The models are named, so that it never looks for them on the network."""
    import cv2
    from rapidocr import RapidOCR

    names = {
        "Det": "PP-OCRv6_det_small",
        "Cls": "ch_ppocr_mobile_v2.0_cls_mobile",
        "Rec": "PP-OCRv6_rec_small",
    }
    paths = {f"{k}.model_path": packaged("rapidocr", f"models/{n}.onnx") for k, n in names.items()}
    model, page = RapidOCR(params=paths), np.full((480, 640, 3), 255, np.uint8)
    for row, line in enumerate((SENTENCES[0], SENTENCES[2])):
        cv2.putText(page, line, (30, 150 + 100 * row), cv2.FONT_HERSHEY_SIMPLEX, 1, (0, 0, 0), 2)

    def work() -> dict[str, Any]:
        found = model(page)
        return {"texts": found.txts, "boxes": found.boxes, "scores": found.scores}

    return work


def sentence_transformers() -> Work:
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(
        MINILM, backend="onnx", model_kwargs={"file_name": "onnx/model.onnx"}
    )
    return lambda: {"embeddings": model.encode(SENTENCES, normalize_embeddings=True)}


def optimum(*, binds: bool) -> Work:
    from optimum.onnxruntime import ORTModelForCausalLM
    from transformers import AutoTokenizer

    folder = exported("distilbert/distilgpt2", "text-generation-with-past").parent
    model = ORTModelForCausalLM.from_pretrained(folder, use_io_binding=binds)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    prompt = tokenizer(SENTENCES[3], return_tensors="pt")
    settings = {"min_new_tokens": 12, "max_new_tokens": 12, "pad_token_id": tokenizer.eos_token_id}

    def work() -> dict[str, Any]:
        made = model.generate(
            **prompt, **settings, output_logits=True, return_dict_in_generate=True
        )
        chances = made.logits[-1].softmax(-1).numpy()
        return {"text": tokenizer.decode(made.sequences[0]), "last chances": chances}

    return work


def ultralytics() -> Work:
    """nudenet's model is a trained YOLOv8n, as ultralytics exported it."""
    from ultralytics import YOLO

    model, photo = YOLO(packaged("nudenet", "320n.onnx"), task="detect"), portrait()

    def work() -> dict[str, Any]:
        (found,) = model(photo, imgsz=320, verbose=False)
        boxes = found.boxes.numpy()
        return {"classes": boxes.cls, "boxes": boxes.xyxyn, "scores": boxes.conf}

    return work


PROGRAMS: dict[str, Callable[[], Work]] = {
    "fastembed": fastembed,
    "magika": magika,
    "nudenet": nudenet,
    "optimum": functools.partial(optimum, binds=False),
    "optimum-binding": functools.partial(optimum, binds=True),
    "piper-tts": piper,
    "rapidocr": rapidocr,
    "sentence-transformers": sentence_transformers,
    "ultralytics": ultralytics,
}
# These call the C API, of a library that they bundle.
C_PROGRAMS: dict[str, Callable[[], Work]] = {"sherpa-onnx": sherpa_onnx}
ALL_PROGRAMS = PROGRAMS | C_PROGRAMS
