"""The parts of onnxruntime that lonnx does not offer.

Programs import many of them and never use them, so importing works, and the first use fails.
"""

import importlib
from collections.abc import Callable, Mapping, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from sys import modules
from types import ModuleType
from typing import Any, NoReturn

from lonnx import _errors

APART = "run that step under onnxruntime itself, without `python -m lonnx` or patch_onnxruntime()"

_ADVICE = {
    "onnxruntime.transformers": "lonnx fuses attention and the like when it opens a model, so "
    f"give it the model as it was exported, or {APART}",
    "onnxruntime.quantization": f"use lonnx.quantize, or {APART}",
    "onnxruntime.tools": APART,
    "onnxruntime.datasets": "use a model of your own",
}


def refuse(what: str, advice: str = APART) -> NoReturn:
    raise _errors.NotImplemented(f"lonnx does not offer {what}: {advice}")


class _Absent(type):
    """Such a class may be named in annotations, in isinstance() and as a base."""

    _refusal: tuple[str, str]

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        refuse(*cls._refusal)

    def __call__(cls, *_: object, **__: object) -> Any:
        refuse(*cls._refusal)

    __getitem__ = __iter__ = __call__


def absent(name: str, advice: str = APART) -> Any:
    """Return a stand-in for the class, function or table with that full name."""
    return _Absent(name.rpartition(".")[2], (), {"_refusal": (name, advice)})


def all_absent(advice_by_names: Mapping[str, str]) -> dict[str, Any]:
    """Return a stand-in for each name in the keys, where spaces part them."""
    return {
        name: absent(f"onnxruntime.{name}", advice)
        for names, advice in advice_by_names.items()
        for name in names.split()
    }


def _advice(module: str) -> str | None:
    return _ADVICE.get(".".join(module.split(".")[:2]))


def absent_names(module: str) -> Callable[[str], Any]:
    """Return a __getattr__ for a module, by which each public name that it lacks is absent."""

    def get(name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        full_name = f"{module}.{name}"
        if PathFinder.find_spec(full_name, vars(modules[module]).get("__path__", [])):
            return importlib.import_module(full_name)
        return absent(full_name, _advice(module) or APART)

    return get


class AbsentModules:
    """An importer for the end of sys.meta_path, of the modules for which there is no file."""

    def find_spec(
        self, name: str, _path: Sequence[str] | None, _target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not (advice := _advice(name)):
            return None
        if name.endswith(".__main__"):  # As `python -m` asks for.
            refuse(name.removesuffix(".__main__"), advice)
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, _spec: ModuleSpec) -> None:
        """The default module serves."""

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = absent_names(module.__name__)
