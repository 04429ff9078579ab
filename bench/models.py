"""Fetch or build the benchmark models, and print where they are."""

import argparse
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import onnx
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

import lonnx
from bench import convnets, dialects, minilm, photos, seeded, yolo
from bench.arrays import Array, Feed
from bench.cache import cached
from bench.quantize import SCHEMES, quantize

IMAGE_SIZE = 224
CALIBRATION_CROPS = 32
DETECTOR_CALIBRATION_CROPS = 4  # As many pixels as the classifiers get.


@dataclass(frozen=True)
class Model:
    name: str
    write: Callable[[Path], None]
    feeds: Callable[[], list[Feed]]  # The first has batch size 1, and is the one that is timed.
    quantized: bool
    qdq_twin: str | None = None  # For a QOperator model, the QDQ one with the same scales.
    write_tuned: Callable[[Path], None] | None = None  # A form that onnxruntime runs faster.
    rewritten_from: str | None = None  # For a model in a dialect, the QDQ one that it was.
    signal: Callable[[Array], Array] = lambda output: output  # What is compared.

    feed_label: str = ""  # Tells apart entries that run one file.

    @property
    def title(self) -> str:
        return f"{self.name}, {self.feed_label}" if self.feed_label else self.name

    def path(self) -> Path:
        return cached(f"{self.name}.onnx", self.write)

    def standard_path(self) -> Path:
        """The model as the peers can load it. An export is made anew, to be this lonnx's."""
        if not self.rewritten_from:
            return self.path()
        exported = self.path().with_stem(f"{self.name}_exported")
        with warnings.catch_warnings(action="ignore"):
            lonnx.export(self.path(), exported)
        return exported

    def tuned_path(self) -> Path | None:
        return cached(f"{self.name}_tuned.onnx", self.write_tuned) if self.write_tuned else None


def write_resnet50(target: Path) -> None:
    trained = load_file(hf_hub_download("timm/resnet50.a1_in1k", "model.safetensors"))
    onnx.save(convnets.resnet50(lambda name, _shape: trained[name], image_size=IMAGE_SIZE), target)


def write_mobilenetv2(target: Path) -> None:
    model = convnets.mobilenetv2(seeded.seeded_weights(0), image_size=IMAGE_SIZE)
    crops = photos.crops(CALIBRATION_CROPS, IMAGE_SIZE, photos.CALIBRATION_SEED)
    seeded.fit_batch_norms(model, {convnets.INPUT: crops})
    onnx.save(model, target)


def write_as_exported(model: onnx.ModelProto, crops: Array, target: Path) -> None:
    seeded.fit_batch_norms(model, {convnets.INPUT: crops})
    seeded.fold_batch_norms(model)
    onnx.save(model, target)


def write_efficientnet_b0(target: Path) -> None:
    model = convnets.efficientnet_b0(seeded.seeded_weights(0), image_size=IMAGE_SIZE)
    crops = photos.crops(CALIBRATION_CROPS, IMAGE_SIZE, photos.CALIBRATION_SEED)
    write_as_exported(model, crops, target)


def write_quantized(source: Model, scheme: str, target: Path) -> None:
    crops = photos.crops(CALIBRATION_CROPS, IMAGE_SIZE, photos.CALIBRATION_SEED)
    quantize(source.path(), target, scheme, ({convnets.INPUT: crop[None]} for crop in crops))


def photo_feeds(size: int = IMAGE_SIZE) -> list[Feed]:
    crops = photos.crops(5, size, photos.TEST_SEED)
    return [{convnets.INPUT: batch} for batch in (crops[:1], crops[1:4], crops[4:])]


def image_models(
    family: str, write: Callable[[Path], None], schemes: Iterable[str] = SCHEMES
) -> list[Model]:
    source = Model(f"{family}_fp32", write, photo_feeds, quantized=False)
    return [source] + [
        Model(
            f"{family}_int8_{scheme}",
            partial(write_quantized, source, scheme),
            photo_feeds,
            quantized=True,
            qdq_twin=f"{family}_int8_u8" if scheme == "qop" else None,
        )
        for scheme in schemes
    ]


def detector_models() -> list[Model]:
    crops = partial(
        photos.crops, DETECTOR_CALIBRATION_CROPS, yolo.IMAGE_SIZE, photos.CALIBRATION_SEED
    )
    feeds = partial(photo_feeds, yolo.IMAGE_SIZE)

    def write(target: Path) -> None:
        write_as_exported(yolo.yolov8n(seeded.seeded_weights(0)), crops(), target)

    def write_int8(target: Path) -> None:
        calibration = ({convnets.INPUT: crop[None]} for crop in crops())
        quantize(source.path(), target, "u8", calibration, float_prefixes=(yolo.DECODER,))

    source = Model("yolov8n_fp32", write, feeds, quantized=False, signal=yolo.undecoded)
    return [
        source,
        Model("yolov8n_int8_u8", write_int8, feeds, quantized=True, signal=yolo.undecoded),
    ]


def dialect_model(family: str, dialect: str) -> Model:
    source = f"{family}_int8_u8"

    def write(target: Path) -> None:
        dialects.rewrite(MODELS[source].path(), dialect, target)

    return Model(f"{family}_{dialect}", write, photo_feeds, quantized=True, rewritten_from=source)


def minilm_model(name: str, filename: str, *, quantized: bool) -> Model:
    def write_tuned(target: Path) -> None:
        minilm.write_tuned(MODELS["minilm_fp32"].path(), target, quantized=quantized)

    download = partial(minilm.download, filename)
    return Model(name, download, minilm.feeds, quantized, write_tuned=write_tuned)


MODELS: dict[str, Model] = {
    model.name: model
    for model in [
        *image_models("resnet50", write_resnet50),
        *(dialect_model("resnet50", dialect) for dialect in dialects.DIALECTS),
        *image_models("mobilenetv2", write_mobilenetv2),
        *image_models("efficientnet_b0", write_efficientnet_b0, ["u8"]),
        *detector_models(),
        minilm_model("minilm_fp32", "onnx/model.onnx", quantized=False),
        minilm_model("minilm_int8", "onnx/model_quantized.onnx", quantized=True),
    ]
}


def free_sizes(path: Path, feed: Feed) -> dict[str, int]:
    """Return the size that the feed gives to each named dimension."""
    return {
        dim.dim_param: size
        for value in onnx.load(path).graph.input
        for dim, size in zip(value.type.tensor_type.shape.dim, feed[value.name].shape, strict=True)
        if dim.dim_param
    }


def add_models_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--models",
        nargs="+",
        choices=MODELS,
        default=list(MODELS),
        metavar="NAME",
        help="any of %(choices)s (default: all)",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_models_argument(parser)
    for name in parser.parse_args().models:
        print(MODELS[name].path(), flush=True)


if __name__ == "__main__":
    main()
