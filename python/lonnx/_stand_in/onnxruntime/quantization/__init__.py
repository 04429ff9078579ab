"""onnxruntime's quantizer, served by lonnx.quantize. docs/quantizing.md lists what differs."""

from lonnx._absent import absent_names

from .calibrate import CalibrationDataReader, CalibrationMethod
from .quant_utils import QuantFormat, QuantizationMode, QuantType
from .quantize import (
    DynamicQuantConfig,
    StaticQuantConfig,
    quantize,
    quantize_dynamic,
    quantize_static,
)
from .shape_inference import quant_pre_process

__getattr__ = absent_names(__name__)
