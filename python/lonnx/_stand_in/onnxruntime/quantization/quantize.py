"""Static and dynamic quantization. lonnx chooses the ranges, the scales' axes and the signs."""

import os
import tempfile
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import takewhile
from pathlib import Path
from typing import Any

import lonnx
from lonnx._absent import absent_names

from .calibrate import CalibrationDataReader, CalibrationMethod
from .quant_utils import QuantFormat, QuantizationMode, QuantType

# The extra options that begin so only tune what lonnx chooses or does by itself.
_TUNING = (
    "Calib",
    "DefaultTensorType",
    "EnableSubgraph",
    "ForceQuantizeNoInputCheck",
    "MinimumRealRange",
    "SmoothQuant",
    "WeightSymmetric",
)


def _unmet(given: Mapping[str, Any], is_static: bool) -> Iterator[str]:
    for name in ("activation_type", "weight_type"):
        if given.get(name, QuantType.QInt8) not in (QuantType.QInt8, QuantType.QUInt8):
            yield f"{name}={given[name]} is ignored: lonnx writes 8-bit integers"
    if given.get("quant_format", QuantFormat.QDQ) != QuantFormat.QDQ:
        yield "quant_format is ignored: lonnx writes QDQ"
    if given["reduce_range"]:
        yield "reduce_range is ignored: lonnx's kernels do not saturate"
    if given["use_external_data_format"]:
        yield "use_external_data_format is ignored: only above 2 GB are the weights a second file"
    if given.get("calibration_cache_path"):
        yield "calibration_cache_path is ignored: lonnx calibrates each time"
    for key, value in (given["extra_options"] or {}).items():
        if value and not key.startswith(_TUNING) and (is_static or key != "MatMulConstBOnly"):
            yield f"the extra option {key!r} is ignored"


def _run(given: Mapping[str, Any], feeds: Iterable[Mapping[str, Any]] | None) -> None:
    """Quantize by the arguments of quantize_static or quantize_dynamic."""
    for message in _unmet(given, feeds is not None):
        warnings.warn(message, stacklevel=3)
    ops, included, excluded = (
        set(given[name] or ())
        for name in ("op_types_to_quantize", "nodes_to_quantize", "nodes_to_exclude")
    )

    def stays_float(name: str, op: str) -> bool:
        return name in excluded or op not in (ops or {op}) or name not in (included or {name})

    source, target = given["model_input"], Path(given["model_output"])
    with tempfile.TemporaryDirectory(prefix="lonnx-") as scratch:
        if not isinstance(source, str | os.PathLike):
            source = Path(scratch, "model in memory.onnx")
            source.write_bytes(given["model_input"].SerializeToString())
        if not (target.exists() and target.samefile(source)):
            lonnx.quantize(source, target, feeds, exclude=stays_float)
            return
    # Programs such as txtai ask for the model to be replaced.
    with tempfile.TemporaryDirectory(dir=target.parent) as beside:
        lonnx.quantize(source, Path(beside, target.name), feeds, exclude=stays_float)
        for file in Path(beside).iterdir():
            file.replace(target.with_name(file.name))


def quantize_static(
    model_input: Any,
    model_output: str | os.PathLike[str],
    calibration_data_reader: CalibrationDataReader,
    quant_format: QuantFormat = QuantFormat.QDQ,
    op_types_to_quantize: Collection[str] | None = None,
    per_channel: bool = False,
    reduce_range: bool = False,
    activation_type: QuantType = QuantType.QInt8,
    weight_type: QuantType = QuantType.QInt8,
    nodes_to_quantize: Collection[str] | None = None,
    nodes_to_exclude: Collection[str] | None = None,
    use_external_data_format: bool = False,
    calibrate_method: CalibrationMethod = CalibrationMethod.MinMax,
    calibration_providers: object = None,
    extra_options: Mapping[str, Any] | None = None,
    calibration_cache_path: object = None,
) -> None:
    _run(locals(), takewhile(bool, iter(calibration_data_reader.get_next, None)))


def quantize_dynamic(
    model_input: Any,
    model_output: str | os.PathLike[str],
    op_types_to_quantize: Collection[str] | None = None,
    per_channel: bool = False,
    reduce_range: bool = False,
    weight_type: QuantType = QuantType.QInt8,
    nodes_to_quantize: Collection[str] | None = None,
    nodes_to_exclude: Collection[str] | None = None,
    use_external_data_format: bool = False,
    extra_options: Mapping[str, Any] | None = None,
) -> None:
    _run(locals(), None)


class DynamicQuantConfig:
    """The keyword arguments of quantize_dynamic, as attributes."""

    def __init__(self, **settings: Any) -> None:
        vars(self).update(settings)


class StaticQuantConfig:
    """The keyword arguments of quantize_static, as attributes."""

    def __init__(self, calibration_data_reader: CalibrationDataReader, **settings: Any) -> None:
        vars(self).update(settings, calibration_data_reader=calibration_data_reader)


def quantize(
    model_input: Any,
    model_output: str | os.PathLike[str],
    quant_config: StaticQuantConfig | DynamicQuantConfig,
) -> None:
    if isinstance(quant_config, StaticQuantConfig):
        quantize_static(model_input, model_output, **vars(quant_config))
    else:
        quantize_dynamic(model_input, model_output, **vars(quant_config))


__getattr__ = absent_names(__name__)
