"""Files that are slow to make, kept in $LONNX_CACHE (default ~/.cache/lonnx)."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path


def cached(name: str, write: Callable[[Path], object]) -> Path:
    """Return the named file. If it is missing, `write` makes it, and it appears by rename."""
    path = Path(os.environ.get("LONNX_CACHE") or "~/.cache/lonnx").expanduser() / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            draft = Path(scratch, path.name)
            write(draft)
            draft.replace(path)
    return path
