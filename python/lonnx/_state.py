"""State slots: inputs that take an output's value after each run."""

import threading
from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import NDArray

from lonnx import _arrays
from lonnx._core import Error, Model
from lonnx._options import RunOptions, encode


def _look_up(table: Mapping[str, Any], name: str, what: str) -> Any:
    if name not in table:
        raise Error(f"{name!r} is not among the {what}, which are {list(table)}")
    return table[name]


class State:
    """Runs a model with slots, which their inputs name. Use it from one thread at a time."""

    def __init__(self, model: Model, pairs: Mapping[str, str]) -> None:
        types = {name: kind for name, kind, _ in model.inputs()}
        outputs = {name: index for index, (name, _, _) in enumerate(model.outputs())}
        slots = [(encode(name), _look_up(outputs, pairs[name], "outputs")) for name in pairs]
        self._state = model.start(tuple(slots))
        self._slots = {name: types[name] for name in pairs}
        self._inputs = _arrays.Inputs(item for item in types.items() if item[0] not in pairs)
        self._is_slot = [name in pairs for name in types]
        self._outputs = {name: outputs[name] for name in outputs if name not in pairs.values()}
        self._slot_outputs = tuple(index for _, index in slots)

    def set(self, name: str, value: NDArray[Any]) -> None:
        declared = _look_up(self._slots, name, "slots")
        self._state.set(encode(name), _arrays.describe(name, value, declared))

    def get(self, name: str) -> NDArray[Any]:
        return self._state.get(encode(name), _arrays.allocate)

    def rewind(self, name: str, axis: int, length: int) -> None:
        self._state.rewind(encode(name), axis, length)

    def run(
        self,
        output_names: Sequence[str],
        feed: Mapping[str, object],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Compute the slots and the named outputs. A failure leaves the slots as they were."""
        wanted = tuple(_look_up(self._outputs, name, "other outputs") for name in output_names)
        if len(set(wanted)) < len(wanted):
            raise Error(f"{list(output_names)} names an output twice")
        given = iter(self._inputs.describe(feed))
        inputs = tuple(None if is_slot else next(given) for is_slot in self._is_slot)
        is_main_thread = threading.get_ident() == threading.main_thread().ident
        selected = wanted or self._slot_outputs[:1]  # An empty selection would be all outputs.
        results = self._state.run(inputs, selected, _arrays.allocate, run_options, is_main_thread)
        return results[: len(wanted)]
