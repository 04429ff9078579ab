"""Other widths, depths, kernels, sizes and batches, which show whether a lead is general."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import onnx

from bench import convnets, minilm, photos, seeded
from bench.arrays import Feed
from bench.models import MODELS, Model
from bench.quantize import quantize
from bench.sentences import SENTENCES

CALIBRATION_CROPS = 8


@dataclass(frozen=True)
class Convnet:
    """One with seeded weights."""

    name: str
    build: Callable[..., onnx.ModelProto]
    image_size: int

    def calibration(self) -> Feed:
        crops = photos.crops(CALIBRATION_CROPS, self.image_size, photos.CALIBRATION_SEED)
        return {convnets.INPUT: crops}

    def feeds(self) -> list[Feed]:
        return [{convnets.INPUT: photos.crops(1, self.image_size, photos.TEST_SEED)}]

    def write(self, target: Path) -> None:
        model = self.build(seeded.seeded_weights(0), image_size=self.image_size)
        seeded.fit_batch_norms(model, self.calibration())
        onnx.save(model, target)

    def models(self) -> list[Model]:
        source = Model(f"{self.name}_fp32", self.write, self.feeds, quantized=False)

        def write_int8(target: Path) -> None:
            quantize(source.path(), target, "u8", [self.calibration()])

        return [source, Model(f"{self.name}_int8", write_int8, self.feeds, quantized=True)]


CONVNETS = [
    Convnet("resnet26_half_288", partial(convnets.resnet50, width=0.5, depth=2), 288),
    Convnet("resnet26_odd_160", partial(convnets.resnet50, width=0.7, depth=2, multiple=1), 160),
    Convnet("mobilenetv2_wide_5x5", partial(convnets.mobilenetv2, width=1.4, kernel=5), 224),
    Convnet("mobilenetv2_odd_128", partial(convnets.mobilenetv2, width=0.8, multiple=1), 128),
]


def photo_batch() -> list[Feed]:
    return [{convnets.INPUT: photos.crops(8, 224, photos.TEST_SEED)}]


def sentences(batch: int, tokens: int) -> list[Feed]:
    return [minilm.tokenize([" ".join(SENTENCES[i:] * 4) for i in range(batch)], tokens)]


def fed(name: str, label: str, feeds: Callable[[], list[Feed]]) -> Model:
    """The model's usual feeds follow, so that its bar for accuracy stays the same."""
    model = MODELS[name]
    return replace(model, feeds=lambda: feeds() + model.feeds(), feed_label=label)


VARIANTS = [
    *(model for convnet in CONVNETS for model in convnet.models()),
    *(
        fed(f"{family}_{kind}", "batch 8", photo_batch)
        for family in ("resnet50", "mobilenetv2")
        for kind in ("fp32", "int8_u8")
    ),
    *(
        fed(f"minilm_{kind}", f"{batch} x {tokens} tokens", partial(sentences, batch, tokens))
        for kind in ("fp32", "int8")
        for batch, tokens in [(1, 16), (1, 512), (8, 64)]
    ),
]
