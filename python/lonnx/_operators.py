"""Operators written in Python. Each is a plugin, as one in C is."""

import ctypes
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, get_origin

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from lonnx import _abi, _arrays
from lonnx._core import Error

_UNBOUNDED = 2**31 - 1
_LETTERS: dict[object, str] = {
    float: "f",
    int: "i",
    bool: "i",
    str: "s",
    np.ndarray: "t",
    list[float]: "F",
    list[int]: "I",
    list[str]: "S",
}

_Function = Callable[..., object]
_Type = tuple[DTypeLike, Sequence[int | None] | None]


@dataclass(frozen=True, eq=False)
class Term:
    """A tensor whose elements are not known yet."""

    dtype: np.dtype[Any]

    shape: _abi.Shape
    """None stands for a size, or a rank, that is not known yet."""

    _handle: int = field(default=0, repr=False)
    _builder: "Builder | None" = field(default=None, repr=False)


class Builder:
    """Applies standard operators for an expansion, until that returns."""

    opset: int = 13
    """Whose definitions are applied. An operator that began later is applied as it began."""

    def __init__(self, call: _abi.Invocation) -> None:
        self._call: _abi.Invocation | None = call

    def __call__(
        self, name: str, /, *inputs: Term | ArrayLike | None, **attributes: object
    ) -> Term:
        """Apply an operator with one output.

        An input that is no Term becomes a constant. A plain Python number takes the type of the
        first Term among the inputs, and None leaves an input out.
        """
        return self.several(1, name, *inputs, **attributes)[0]

    def several(
        self, count: int, name: str, /, *inputs: Term | ArrayLike | None, **attributes: object
    ) -> list[Term]:
        """Apply an operator with that many outputs."""
        if self._call is None:
            raise Error("the expansion has ended")
        call, host = self._call, self._call.host[0]
        like = next((value.dtype for value in inputs if isinstance(value, Term)), None)
        handles = (ctypes.c_void_p * len(inputs))(*(self._handle(call, v, like) for v in inputs))
        listed = [_abi.to_attribute(*item) for item in attributes.items()]
        given = (_abi.Attribute * len(listed))(*listed)
        results = (ctypes.c_void_p * count)()
        host.apply(
            call, name.encode(), self.opset, given, len(given), handles, len(inputs), results, count
        )
        return [self._term(call, handle or 0) for handle in results]

    def _handle(self, call: _abi.Invocation, value: object, like: DTypeLike | None) -> int | None:
        if isinstance(value, Term):
            if value._builder is not self:
                raise Error("a term belongs to another expansion")
            return value._handle
        if value is None:
            return None
        elements = np.asarray(value, like if type(value) in (int, float) else None)
        return int(call.host[0].constant(call, _abi.to_array(elements)))

    def _term(self, call: _abi.Invocation, handle: int) -> Term:
        array = _abi.Array()
        call.host[0].describe(call, handle, array)
        return Term(_arrays.dtype_of(array.dtype), array.shape(), handle, self)


class Operator:
    """What the decorators make. It takes effect in SessionOptions.plugins."""

    def __init__(self, function: _Function, definition: _abi.Definition) -> None:
        self._name = getattr(function, "__qualname__", repr(function)).encode()
        self._entry = _abi.PluginFunction(
            lambda host, plugin: host[0].add_operator(plugin, definition)
        )

    def _plugin(self) -> tuple[bytes, int]:
        return self._name, ctypes.cast(self._entry, ctypes.c_void_p).value or 0


def _callback(body: Callable[[_abi.Invocation], None]) -> object:
    def guarded(pointer: Any) -> None:
        try:
            body(pointer[0])
        except BaseException as error:  # noqa: BLE001 - nothing can be raised through C
            message = f"{type(error).__name__}: {error}"
            pointer[0].host[0].fail(pointer, message.encode(errors="backslashreplace"))

    return _abi.InvocationFunction(guarded)


def _declare(parameters: Sequence[inspect.Parameter]) -> bytes:
    """The attributes, as plugin.h declares them. Python checks those of no known type."""
    words, admits_others = [], False
    for p in parameters:
        kind = type(p.default) if p.annotation is p.empty else p.annotation
        letter = _LETTERS.get(kind) or _LETTERS.get(get_origin(kind))
        if p.kind is p.KEYWORD_ONLY and letter:
            words.append(f"{p.name}:{letter}{'!' if p.default is p.empty else ''}")
        else:
            admits_others |= p.kind in (p.KEYWORD_ONLY, p.VAR_KEYWORD)
    return " ".join(words + ["*"] * admits_others).encode()


def _define(
    domain: str,
    name: str,
    opsets: tuple[int, int | None],
    outputs: int,
    parameters: Sequence[inspect.Parameter],
) -> _abi.Definition:
    inputs = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    is_variadic = any(p.kind is p.VAR_POSITIONAL for p in parameters)
    return _abi.Definition(
        size=ctypes.sizeof(_abi.Definition),
        domain=domain.encode(),
        name=name.encode(),
        first_opset=opsets[0],
        last_opset=opsets[1] or 0,
        min_inputs=sum(p.default is p.empty for p in inputs),
        max_inputs=_UNBOUNDED if is_variadic else len(inputs),
        min_outputs=1,
        max_outputs=outputs,
        attributes=_declare(parameters),
    )


def _parameters(function: _Function) -> list[inspect.Parameter]:
    return list(inspect.signature(function, eval_str=True).parameters.values())


def _each_output(call: _abi.Invocation, returned: Any, outputs: int) -> list[Any]:
    """Those that the node lists."""
    values = [returned] if outputs == 1 else list(returned)
    if len(values) != outputs:
        raise Error(f"the function gave {len(values)} outputs, and not {outputs}")
    return values[: call.output_count]


def expansion(
    domain: str, name: str, *, opsets: tuple[int, int | None] = (1, None), outputs: int = 1
) -> Callable[[_Function], Operator]:
    """Define an operator by standard ones, so that it is optimized and can be exported.

    The function takes a Builder, a Term for each input, and the attributes as keyword-only
    parameters. It returns a Term, or one for each of several outputs. It runs while compiling.
    """

    def decorate(function: _Function) -> Operator:
        def expand(call: _abi.Invocation) -> None:
            op = Builder(call)
            handles = call.arguments[: call.input_count]
            try:
                terms = [op._term(call, handle) if handle else None for handle in handles]
                returned = function(op, *terms, **call.keywords())
                for i, value in enumerate(_each_output(call, returned, outputs)):
                    call.results[i] = op._handle(call, value, None)
            finally:
                op._call = None

        definition = _define(domain, name, opsets, outputs, _parameters(function)[1:])
        definition.expand = _callback(expand)
        return Operator(function, definition)

    return decorate


def kernel(
    domain: str,
    name: str,
    *,
    opsets: tuple[int, int | None] = (1, None),
    outputs: int = 1,
    shape: Callable[..., _Type | Sequence[_Type]] | None = None,
) -> Callable[[_Function], Operator]:
    """Define an operator by a function of NumPy arrays, which is called in every run.

    The function takes a copy of each input, and the attributes as keyword-only parameters. It
    returns an array, or one for each of several outputs, that depends on nothing else.

    shape takes the same arguments with Terms for arrays, and returns a dtype and a shape for each
    output. Without it, each output has those of the first input.
    """

    def decorate(function: _Function) -> Operator:
        def infer(call: _abi.Invocation) -> None:
            arrays = call.inputs[: call.input_count]
            terms = [
                Term(_arrays.dtype_of(a.dtype), a.shape()) if a.dtype else None for a in arrays
            ]
            if shape:
                types = _each_output(call, shape(*terms, **call.keywords()), outputs)
            elif terms and terms[0]:
                types = [(terms[0].dtype, terms[0].shape)] * call.output_count
            else:
                raise Error("an operator with no first input needs a shape function")
            for i, (dtype, sizes) in enumerate(types):
                call.outputs[i].describe(np.dtype(dtype), sizes)

        def run(call: _abi.Invocation) -> None:
            arrays = [a.view().copy() if a.dtype else None for a in call.inputs[: call.input_count]]
            returned = function(*arrays, **call.keywords())
            for i, value in enumerate(_each_output(call, returned, outputs)):
                declared = call.outputs[i].shape()
                if np.shape(value) != declared:
                    raise Error(f"output {i} has shape {np.shape(value)}, and not {declared}")
                np.copyto(call.outputs[i].view(), value)

        definition = _define(domain, name, opsets, outputs, _parameters(function))
        definition.shape, definition.run = _callback(infer), _callback(run)
        return Operator(function, definition)

    return decorate
