"""lonnx as an `onnx.backend`. It needs the onnx package.

>>> (scores,) = lonnx.backend.prepare(onnx.load("net.onnx")).run([pixels])
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

from lonnx import Error, InferenceSession, SessionOptions


class BackendRep(base.BackendRep):
    def __init__(self, session: InferenceSession) -> None:
        self._session = session
        self._names = [port.name for port in session.get_inputs()]
        self._outputs = base.namedtupledict("Outputs", [p.name for p in session.get_outputs()])

    def run(self, inputs: Any, **_: Any) -> tuple[Any, ...]:
        """Take a dict by name, a list in order or one array. Outputs go by index or by name."""
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(values) > len(self._names):
                raise Error(f"the model's inputs are {self._names}, but {len(values)} came")
            inputs = dict(zip(self._names, values, strict=False))
        return self._outputs(*self._session.run(None, inputs))


class Backend(base.Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.split(":", maxsplit=1)[0] == "CPU"

    @classmethod
    def prepare(cls, model: Any, device: str | None = "CPU", **kwargs: Any) -> BackendRep:
        """Take a ModelProto, a path, bytes or a session. Keywords set fields of SessionOptions."""
        if device and not cls.supports_device(device):
            raise Error(f"lonnx runs on the CPU, not on {device!r}")
        if isinstance(model, InferenceSession):
            return BackendRep(model)
        source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
        options = SessionOptions(**{k: v for k, v in kwargs.items() if hasattr(SessionOptions, k)})
        return BackendRep(InferenceSession(source, options))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Any = None,  # noqa: ARG003
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Take an array for each input that the node names. opset_version is that of its domain."""
        if not isinstance(inputs, Mapping):
            inputs = dict(zip(filter(None, node.input), inputs, strict=True))
        feed = {name: np.asarray(value) for name, value in inputs.items()}
        graph = helper.make_graph(
            [node],
            node.op_type,
            [
                helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
                for n, a in feed.items()
            ],
            [helper.make_empty_tensor_value_info(name) for name in node.output if name],
        )
        latest = 1
        if onnx.defs.has(node.op_type, node.domain):
            latest = onnx.defs.get_schema(node.op_type, node.domain).since_version
        opset = helper.make_opsetid(node.domain, kwargs.get("opset_version", latest))
        model = helper.make_model(graph, opset_imports=[opset])
        return cls.prepare(model, device, **kwargs).run(feed)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
