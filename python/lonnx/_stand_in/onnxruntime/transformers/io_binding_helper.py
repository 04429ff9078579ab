"""Translates names of types, such as "tensor(float)", to those of NumPy, PyTorch and ONNX."""

import functools
import importlib
from typing import Any

import numpy as np

from lonnx import InferenceSession, NodeArg, _arrays
from lonnx._absent import absent_names

__getattr__ = absent_names(__name__)

_CODES = {_arrays.type_name((code, [])): code for code in _arrays.ELEMENT_TYPES}


def _type_of(ports: list[NodeArg], name: str) -> str:
    for port in ports:
        if port.name == name:
            return port.type
    raise ValueError(f"{name!r} is not among {[port.name for port in ports]}")


def _by_port(session: InferenceSession, translate: Any) -> dict[str, Any]:
    return {
        port.name: translate(port.type) for port in session.get_inputs() + session.get_outputs()
    }


class TypeHelper:
    @staticmethod
    def get_input_type(ort_session: InferenceSession, name: str) -> str:
        return _type_of(ort_session.get_inputs(), name)

    @staticmethod
    def get_output_type(ort_session: InferenceSession, name: str) -> str:
        return _type_of(ort_session.get_outputs(), name)

    @staticmethod
    def ort_type_to_onnx_type(ort_type: str) -> int:
        if ort_type not in _CODES:
            raise ValueError(f"{ort_type!r} is not the type of a tensor")
        return _CODES[ort_type]

    # Generation asks for the type of every cache in every step, so these two keep their answers.
    @staticmethod
    @functools.cache
    def ort_type_to_numpy_type(ort_type: str) -> Any:
        return _arrays.dtype_of(TypeHelper.ort_type_to_onnx_type(ort_type)).type

    @staticmethod
    @functools.cache
    def ort_type_to_torch_type(ort_type: str) -> Any:
        return TypeHelper.numpy_type_to_torch_type(TypeHelper.ort_type_to_numpy_type(ort_type))

    @staticmethod
    def numpy_type_to_torch_type(numpy_type: Any) -> Any:
        name = np.dtype(numpy_type).name
        if not (torch_type := getattr(importlib.import_module("torch"), name, None)):
            raise ValueError(f"PyTorch has no type {name}")
        return torch_type

    @staticmethod
    def torch_type_to_numpy_type(torch_type: object) -> Any:
        for code, (_, name) in _arrays.ELEMENT_TYPES.items():
            if f"torch.{name}" == str(torch_type):
                return _arrays.dtype_of(code).type
        raise ValueError(f"ONNX has no type {torch_type}")

    @staticmethod
    def get_io_onnx_type_map(ort_session: InferenceSession) -> dict[str, int]:
        return _by_port(ort_session, TypeHelper.ort_type_to_onnx_type)

    @staticmethod
    def get_io_numpy_type_map(ort_session: InferenceSession) -> dict[str, Any]:
        return _by_port(ort_session, TypeHelper.ort_type_to_numpy_type)

    @staticmethod
    def get_io_torch_type_map(ort_session: InferenceSession) -> dict[str, Any]:
        return _by_port(ort_session, TypeHelper.ort_type_to_torch_type)
