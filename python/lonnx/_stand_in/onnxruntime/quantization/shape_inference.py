"""The step before quantization, which lonnx does not need."""

import os
from typing import Any

from lonnx._absent import absent_names


def quant_pre_process(
    input_model: Any = None, output_model_path: Any = None, *_: object, **settings: Any
) -> None:
    """Save the model as it is. Like onnxruntime's, this needs the package onnx."""
    import onnx  # noqa: PLC0415

    model = settings["input_model_path"] if input_model is None else input_model
    onnx.save(
        onnx.load(model) if isinstance(model, str | os.PathLike) else model,
        output_model_path,
        save_as_external_data=settings.get("save_as_external_data", False),
        location=settings.get("external_data_location"),
    )


__getattr__ = absent_names(__name__)
