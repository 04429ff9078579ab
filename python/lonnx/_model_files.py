"""Finds a language model's files, in a folder or on the hub, and reads its settings."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lonnx._core import Error

_USUAL_NAMES = [
    f"{folder}{stem}.onnx" for stem in ("model", "decoder_model_merged") for folder in ("", "onnx/")
]
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


@contextmanager
def extra_needed() -> Iterator[None]:
    """Surrounds the imports of packages that lonnx does not always install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise Error(f'{error.name} is missing: pip install "lonnx[text]"') from None


def _download(repository: str, names: list[str]) -> Path:
    """Fetch the settings, the tokenizer, and the first of the models that exists, with its data."""
    with extra_needed():
        from huggingface_hub import snapshot_download

    for name in names:
        try:
            patterns = ["*.json", "*.jinja", f"{name}*"]
            folder = Path(snapshot_download(repository, allow_patterns=patterns))
        except OSError as error:
            raise Error(
                f"{repository} is no folder, and the hub does not give it: {error}"
            ) from None
        if (folder / name).exists():
            break
    return folder


class ModelFiles:
    """An ONNX file, and the files beside it or in the folder that was named."""

    def __init__(self, folder: str | os.PathLike[str], file_name: str | None) -> None:
        self.label = os.fspath(folder)
        names = [file_name] if file_name else _USUAL_NAMES
        root = Path(folder)
        if isinstance(folder, str) and _HUB_NAME.fullmatch(folder) and not root.exists():
            root = _download(folder, names)
        if not root.is_dir():
            raise Error(f"{self.label} is no folder; name a file within one with file_name")
        self._folders = [root]
        self._configs = [] if file_name else self._read_configs()
        if built := self.setting("decoder", "filename"):
            names = [built]
        self.model = self._choose(root, names, is_named=bool(file_name))
        self._folders.insert(0, self.model.parent)
        self._configs = self._read_configs()  # Those beside the model now come first.

    def _choose(self, root: Path, names: list[str], *, is_named: bool) -> Path:
        for name in names:
            if (root / name).exists():
                return root / name
        found = sorted(root.rglob("*.onnx"))
        if len(found) == 1 and not is_named:
            return found[0]
        if not found:
            raise Error(
                f"{self.label} has no {names[0]}; export the model with "
                "`optimum-cli export onnx` or onnxruntime-genai's builder"
            )
        choices = [path.relative_to(root).as_posix() for path in found]
        raise Error(f"{self.label} has no {names[0]}; set file_name to one of {choices}")

    def text(self, name: str) -> str | None:
        for path in (folder / name for folder in self._folders):
            if path.exists():
                try:
                    return path.read_text(encoding="utf-8-sig")
                except (OSError, ValueError) as error:
                    raise Error(f"{path}: {error}") from None
        return None

    def json(self, name: str) -> dict[str, Any]:
        """Return the file's object, which is empty if there is no such file."""
        text = self.text(name)
        try:
            content = {} if text is None else json.loads(text)
        except ValueError as error:
            raise Error(f"{self.label}: {name}: {error}") from None
        if not isinstance(content, dict):
            raise Error(f"{self.label}: {name} must hold a JSON object")
        return content

    def _read_configs(self) -> list[Any]:
        config = self.json("config.json")
        return [
            self.json("genai_config.json").get("model"),
            self.json("generation_config.json"),
            config,
            config.get("text_config"),
        ]

    def settings(self, *keys: str) -> list[Any]:
        """Return the values that the model's configuration files have under that path of keys."""
        values = self._configs
        for key in keys:
            values = [value.get(key) for value in values if isinstance(value, dict)]
        return [value for value in values if value is not None]

    def setting(self, *keys: str) -> Any:
        return next(iter(self.settings(*keys)), None)
