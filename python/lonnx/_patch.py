"""Serves `import onnxruntime` from lonnx.

The folder _stand_in holds a package and distributions of that name. With it on the path, Python's
own machinery does the rest, in this process and in those that it starts. The distributions are
.egg-info folders, since wheels leave out any .dist-info but their own.
"""

import importlib
import os
import sys
from importlib.machinery import PathFinder
from pathlib import Path

from lonnx._core import Error

_FOLDER = str(Path(__file__).absolute().parent / "_stand_in")


def patch_children() -> None:
    others = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    paths = [_FOLDER, *(path for path in others if path != _FOLDER)] if any(others) else [_FOLDER]
    os.environ["PYTHONPATH"] = os.pathsep.join(paths)


def patch_onnxruntime() -> None:
    """Make lonnx serve onnxruntime from now on, also in the Python processes that this one starts.

    It fails if the real package has been imported, since its importers would go on using it.
    """
    module = sys.modules.get("onnxruntime")
    if module is None or module is sys.modules["lonnx"]:
        sys.modules.pop("onnxruntime", None)
    elif not hasattr(module, "__lonnx_version__"):
        raise Error(
            "onnxruntime has been imported already: call lonnx.patch_onnxruntime() before the "
            "imports that need it, or start the program with `python -m lonnx`"
        )
    # Programs expect their own folder to stay first, and it does unless it holds an onnxruntime.
    others = [path for path in sys.path if path != _FOLDER]
    at = 0 if PathFinder.find_spec("onnxruntime", others[:1]) else 1
    sys.path[:] = [*others[:at], _FOLDER, *others[at:]]
    patch_children()
    importlib.import_module("onnxruntime")
