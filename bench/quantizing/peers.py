"""Quantize one case with one peer, on one thread: python -m bench.quantizing.peers PEER CASE OUT"""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

from bench.quantizing.cases import CASES, Case


def onnxruntime_static(case: Case, target: Path) -> None:
    """The best of its settings: a percentile for images, and only products' inputs for text."""
    from onnxruntime.quantization import (
        CalibrationMethod,
        QuantType,
        quant_pre_process,
        quantize_static,
    )

    from bench.quantize import CalibrationReader

    settings: dict[str, Any] = {"calibrate_method": CalibrationMethod.Percentile}
    if case.kind == "encoder":
        settings = {
            "op_types_to_quantize": ["MatMul", "Gather"],
            "extra_options": {"OpTypesToExcludeOutputQuantization": ["MatMul"]},
        }
    with tempfile.TemporaryDirectory() as scratch:
        folded = Path(scratch, "folded.onnx")
        onnx.save(onnx.version_converter.convert_version(onnx.load(case.model()), 17), folded)
        quant_pre_process(folded, folded, skip_symbolic_shape=True)
        reader = CalibrationReader(case.feeds("calibration"))
        quantize_static(
            folded, target, reader, per_channel=True, activation_type=QuantType.QUInt8, **settings
        )


def onnxruntime_weights(case: Case, target: Path) -> None:
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantizer = MatMulNBitsQuantizer(onnx.load(case.model()), block_size=32, is_symmetric=False)
    quantizer.process()
    onnx.save(quantizer.model.model, target)


def nncf_static(case: Case, target: Path) -> None:
    import nncf

    model = onnx.version_converter.convert_version(onnx.load(case.model()), 17)
    feeds = list(case.feeds("calibration"))
    kind = nncf.ModelType.TRANSFORMER if case.kind == "encoder" else None
    result = nncf.quantize(model, nncf.Dataset(feeds), subset_size=len(feeds), model_type=kind)
    onnx.save(result, target)


def pack_zero_points(model: onnx.ModelProto) -> None:
    """NNCF gives each zero point a byte, which onnxruntime refuses."""
    stored = {tensor.name: tensor for tensor in model.graph.initializer}
    for node in (node for node in model.graph.node if node.op_type == "MatMulNBits"):
        columns, blocks = stored[node.input[1]].dims[:2]
        zeros = numpy_helper.to_array(stored[node.input[3]]).reshape(columns, -1)
        if zeros.shape[1] == blocks:
            zeros = np.pad(zeros.astype(np.uint8), [(0, 0), (0, blocks % 2)])
            packed = zeros[:, ::2] | zeros[:, 1::2] << 4
            stored[node.input[3]].CopyFrom(numpy_helper.from_array(packed, node.input[3]))


def nncf_weights(case: Case, target: Path) -> None:
    import nncf

    feeds = list(case.feeds("calibration"))
    result = nncf.compress_weights(
        onnx.load(case.model()),
        mode=nncf.CompressWeightsMode.INT4_ASYM,
        group_size=32,
        all_layers=True,
        ignored_scope=nncf.IgnoredScope(types=["Gather"]),  # It would become an invalid product.
        dataset=nncf.Dataset(feeds),
        subset_size=len(feeds),
        awq=True,
        scale_estimation=True,
    )
    pack_zero_points(result)
    onnx.save(result, target)


PEERS: dict[str, Callable[[Case, Path], None]] = {
    peer.__name__: peer
    for peer in (onnxruntime_static, onnxruntime_weights, nncf_static, nncf_weights)
}


def limit_sessions_to_one_thread() -> None:
    """Neither peer has a setting for the sessions that it opens."""
    original = onnxruntime.InferenceSession.__init__

    def initialize(
        self: Any, model: Any, sess_options: Any = None, *rest: Any, **named: Any
    ) -> None:
        options = sess_options or onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        original(self, model, options, *rest, **named)

    onnxruntime.InferenceSession.__init__ = initialize


if __name__ == "__main__":
    limit_sessions_to_one_thread()
    PEERS[sys.argv[1]](CASES[sys.argv[2]], Path(sys.argv[3]))
