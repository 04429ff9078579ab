"""Puts feeds in temporary files, since the quantizer reads them often and they may come once."""

import re
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lonnx import _core
from lonnx._tools import show_progress

Feed: TypeAlias = Mapping[str, ArrayLike] | ArrayLike


def _storable(value: ArrayLike) -> NDArray[Any]:
    """The library converts to the model's own type, so bfloat16 can go as float32."""
    array = np.asarray(value)
    if array.dtype.kind in "OT":
        return np.array(array.tolist())
    return array.astype(np.float32) if array.dtype.kind == "V" else array


def _save(feed: Feed, stem: Path) -> None:
    if not isinstance(feed, Mapping):
        np.save(stem.with_suffix(".npy"), _storable(feed), allow_pickle=False)
        return
    with zipfile.ZipFile(stem.with_suffix(".npz"), "w") as archive:  # savez reserves some names.
        for name, value in feed.items():
            if value is not None:
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, _storable(value), allow_pickle=False)


@contextmanager
def as_folder(feeds: Iterable[Feed]) -> Iterator[str]:
    """Errors within name a feed by its index, and not by its file."""
    with tempfile.TemporaryDirectory(prefix="lonnx-") as folder:
        index = -1
        for index, feed in enumerate([feeds] if isinstance(feeds, Mapping) else feeds):
            show_progress(f"taking feed {index}")
            try:
                _save(feed, Path(folder, f"{index:012}"))
            except (TypeError, ValueError) as error:
                raise _core.Error(f"feed {index} must map names to arrays: {error}") from None
        if index < 0:
            raise _core.Error("the data is empty: it gave no feed")
        try:
            yield folder
        except _core.Error as error:
            file = re.escape(folder) + r".0*(\d+)\.np[yz]"
            error.args = (re.sub(file, r"feed \1", str(error)),)
            raise
