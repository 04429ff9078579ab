"""IOBinding: inputs and outputs that stay in the caller's memory from run to run."""

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lonnx._arrays import STRING, ElementType, element_code, type_name
from lonnx._core import Error
from lonnx._devices import check_device
from lonnx._errors import Misuse
from lonnx._options import RunOptions
from lonnx._values import OrtValue, OrtValueVector

if TYPE_CHECKING:
    from lonnx._session import InferenceSession

_NO_VALUE = OrtValue(None)


def _at_address(
    name: str, device: str, element_type: ElementType, shape: Sequence[int], address: int
) -> OrtValue:
    if device != "cpu":
        check_device(device)
    code, shape, address = element_code(element_type), tuple(shape), operator.index(address)
    if code == STRING or (not address and 0 not in shape):
        raise Misuse(f"{name!r} cannot be bound to a {type_name((code, []))} at address {address}")
    return OrtValue((code, shape, address))


class IOBinding:
    """A session's inputs and outputs, by name. Use it from one thread at a time.

    Memory that is bound by its address must stay valid for as long as it is run or read.
    """

    def __init__(self, session: "InferenceSession") -> None:
        self._session = session
        self._feed: dict[str, object] = {}
        self._outputs: dict[str, OrtValue] = {}  # Each bound output, in the order of binding.
        self._buffers: dict[str, Any] = {}  # The descriptions of those that the caller placed.
        self._shown: set[str] = set()  # The outputs whose values the caller may hold.

    def bind_cpu_input(self, name: str, arr_on_cpu: object) -> None:
        """Bind anything that run() takes. A contiguous array is read in place."""
        if name not in self._session._input_names:
            raise Misuse(self._session._inputs.lacks(name))
        self._feed[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.bind_cpu_input(name, ortvalue)

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,  # noqa: ARG002
        element_type: ElementType,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        self.bind_cpu_input(name, _at_address(name, device_type, element_type, shape, buffer_ptr))

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,  # noqa: ARG002
        element_type: ElementType | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without an address, a run allocates the output, on the CPU."""
        if buffer_ptr is None:
            self._buffers.pop(name, None)
            self._shown.discard(name)
            self._outputs[name] = _NO_VALUE
        elif element_type is None or shape is None:
            raise ValueError(f"output {name!r} has an address, so it needs a type and a shape")
        else:
            value = _at_address(name, device_type, element_type, shape, buffer_ptr)
            self._outputs[name], self._buffers[name] = value, value._description

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        """The value may be bound as an input too, as a key-value cache is."""
        if not ortvalue._description:
            self.bind_output(name)
        elif ortvalue._bytes().flags.writeable:
            self._outputs[name], self._buffers[name] = ortvalue, ortvalue._description
        else:
            raise Misuse(f"output {name!r} cannot be bound to a read-only array")

    def clear_binding_inputs(self) -> None:
        self._feed.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._buffers.clear()
        self._shown.clear()

    def synchronize_inputs(self) -> None:
        """A run on the CPU has no queue to wait for."""

    synchronize_outputs = synchronize_inputs

    def get_outputs(self) -> OrtValueVector:
        """Return the outputs in the order of binding. Later runs update them in place."""
        self._shown.update(self._outputs)
        return OrtValueVector(self._outputs.values())

    get_outputs_as_ortvaluevector = get_outputs

    def copy_outputs_to_cpu(self) -> list[Any]:
        contents = (value._content() for value in self._outputs.values())
        return [each.copy() if isinstance(each, np.ndarray) else each for each in contents]

    def _run(self, run_options: RunOptions | None) -> None:
        names = tuple(self._outputs)
        if not names:
            raise Misuse("no output is bound: call bind_output()")
        buffers = tuple(map(self._buffers.get, names))
        try:
            results = self._session._run(names, self._feed, run_options, buffers)
        except Error as error:
            raise Misuse(str(error)) from None
        for name, buffer, result in zip(names, buffers, results, strict=True):
            if not buffer:
                self._keep(name, self._session._as_value(name, result))
            elif result:
                raise Misuse(
                    f"output {name!r} is a {type_name((result[0], []))} of shape "
                    f"{list(result[1])}, but is bound to a {self._outputs[name]._spelled()}"
                )

    def _keep(self, name: str, value: OrtValue) -> None:
        """onnxruntime allocates such an output once, so a value that the caller holds follows."""
        old, new = self._outputs[name]._description, value._description
        if name in self._shown and old and new and old[:2] == new[:2]:
            self._outputs[name].update_inplace(value)
        else:
            self._outputs[name] = value
            self._shown.discard(name)
