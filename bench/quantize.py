"""Static int8 quantization by onnxruntime's quantizer, with s8 weights scaled per channel."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

import onnx
from onnxruntime.quantization import QuantFormat, QuantType, quant_pre_process, quantize_static

from bench.arrays import Feed

# Graph form and activation type.
SCHEMES = {
    "u8": (QuantFormat.QDQ, QuantType.QUInt8),
    "s8": (QuantFormat.QDQ, QuantType.QInt8),
    "qop": (QuantFormat.QOperator, QuantType.QUInt8),
}


class CalibrationReader:
    def __init__(self, feeds: Iterable[Feed]) -> None:
        self.feeds = iter(feeds)

    def get_next(self) -> Feed | None:
        return next(self.feeds, None)


def quantize(
    source: Path,
    target: Path,
    scheme: str,
    calibration: Iterable[Feed],
    float_prefixes: tuple[str, ...] = (),
) -> None:
    """Nodes whose names start with one of `float_prefixes` stay in float."""
    form, activations = SCHEMES[scheme]
    with tempfile.TemporaryDirectory() as scratch:
        folded = Path(scratch, "folded.onnx")
        quant_pre_process(source, folded, skip_symbolic_shape=True)
        names = [node.name for node in onnx.load(folded).graph.node]
        quantize_static(
            folded,
            target,
            CalibrationReader(calibration),
            quant_format=form,
            per_channel=True,
            activation_type=activations,
            weight_type=QuantType.QInt8,
            nodes_to_exclude=[name for name in names if name.startswith(float_prefixes)],
        )
