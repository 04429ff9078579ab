"""The float models and their data, which are kept in the cache's folder `quantize`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

from bench.arrays import Feed
from bench.cache import cached

MINILM = "Xenova/all-MiniLM-L6-v2"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"

Kind = Literal["classifier", "encoder", "decoder"]


@dataclass(frozen=True)
class Case:
    name: str
    kind: Kind
    source: str  # A model of timm's, or a repository on the Hugging Face hub.

    def kept(self, name: str, write: Callable[[Path], object]) -> Path:
        return cached(f"quantize/{self.name}/{name}", write)

    def model(self) -> Path:
        return self.kept("model.onnx", self.write_model)

    def data(self, part: str) -> Path:
        """The folder of batches for "calibration" or "evaluation"."""
        return self.kept(part, partial(self.write_data, part))

    def feeds(self, part: str) -> Iterator[Feed]:
        return (dict(np.load(path)) for path in sorted(self.data(part).iterdir()))

    def write_model(self, target: Path) -> None:
        if self.kind == "classifier":
            export_from_timm(self.source, target)
            return
        from bench.exported import exported
        from bench.suite.files import downloaded

        if self.kind == "encoder":
            target.symlink_to(downloaded(self.source, "onnx/model.onnx").resolve())
        else:
            target.symlink_to(exported(self.source, "text-generation-with-past"))

    def write_data(self, part: str, folder: Path) -> None:
        from bench.quantizing import inputs

        if self.kind == "classifier":
            feeds = inputs.crops(part)
        elif self.kind == "encoder":
            feeds = inputs.sentences(self.source, part)
        else:
            feeds = inputs.prompts(self.source, self.model(), part)
        folder.mkdir()
        for index, feed in enumerate(feeds):
            np.savez(folder / f"{index:03}.npz", allow_pickle=False, **feed)


def export_from_timm(name: str, target: Path) -> None:
    import timm
    import torch

    torch.onnx.export(
        timm.create_model(name, pretrained=True).eval(),
        (torch.zeros(1, 3, 224, 224),),
        target,
        input_names=["pixels"],
        output_names=["logits"],
        dynamic_axes={"pixels": {0: "batch"}, "logits": {0: "batch"}},
        opset_version=17,
    )


CASES = {
    case.name: case
    for case in (
        Case("resnet18", "classifier", "resnet18.a1_in1k"),
        Case("mobilenetv2", "classifier", "mobilenetv2_100.ra_in1k"),
        Case("mobilenetv3", "classifier", "mobilenetv3_small_100.lamb_in1k"),
        Case("minilm", "encoder", MINILM),
        Case("smollm2", "decoder", SMOLLM2),
    )
}
