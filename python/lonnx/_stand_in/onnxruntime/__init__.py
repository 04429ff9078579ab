"""onnxruntime's interface, served by lonnx. `python -m lonnx` puts this package on the path."""

import sys as _sys
from importlib import util as _util
from pathlib import Path as _Path

# A process that inherits the path to this package need not have one to lonnx.
if "lonnx" not in _sys.modules and not _util.find_spec("lonnx"):
    _spec = _util.spec_from_file_location("lonnx", _Path(__file__).parents[2] / "__init__.py")
    assert _spec and _spec.loader  # noqa: PT018
    _sys.modules["lonnx"] = _util.module_from_spec(_spec)
    _spec.loader.exec_module(_sys.modules["lonnx"])

from lonnx import __version__ as __lonnx_version__
from lonnx._absent import AbsentModules as _AbsentModules

from . import capi
from .capi._public import *
from .capi.build_and_package_info import __version__, cuda_version, package_name

version = __version__

_sys.meta_path.append(_AbsentModules())
