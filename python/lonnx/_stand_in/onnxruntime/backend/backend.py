"""lonnx.backend, under onnxruntime's names and with its lists of outputs."""

from typing import Any

from lonnx import backend


class OnnxRuntimeBackendRep(backend.BackendRep):
    def run(self, inputs: Any, **kwargs: Any) -> Any:
        return list(super().run(inputs, **kwargs))


class OnnxRuntimeBackend(backend.Backend):
    @classmethod
    def prepare(cls, model: Any, device: str | None = None, **kwargs: Any) -> backend.BackendRep:
        if isinstance(model, OnnxRuntimeBackendRep):
            return model
        return OnnxRuntimeBackendRep(super().prepare(model, device, **kwargs)._session)


is_compatible = OnnxRuntimeBackend.is_compatible
prepare = OnnxRuntimeBackend.prepare
run = OnnxRuntimeBackend.run_model
supports_device = OnnxRuntimeBackend.supports_device
