"""What a decoder's inputs and outputs mean, by the names that exporters give them."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lonnx import _arrays, _options
from lonnx._core import Error
from lonnx._model_files import ModelFiles
from lonnx._options import SessionOptions
from lonnx._session import InferenceSession, NodeArg

LOGITS = "logits"
_PAST = re.compile(r"^past(_key_values)?")
_MAX_RUN_TOKENS = 512  # Longer prompts run in pieces, which bounds the working memory.


def _known_inputs(tokens: Sequence[int], start: int) -> dict[str, NDArray[Any]]:
    """The inputs for tokens that follow so many others."""
    positions = np.arange(start, start + len(tokens))
    return {
        "input_ids": np.array([tokens]),
        "attention_mask": np.ones((1, start + len(tokens)), np.int64),
        "position_ids": positions[None],
        "cache_position": positions,
        "use_cache_branch": np.array([start > 0]),
        "num_logits_to_keep": np.array(1),
        "logits_to_keep": np.array(1),
    }


class Decoder:
    """A session of a decoder-only model with a cache, for one text at a time."""

    def __init__(self, files: ModelFiles, sess_options: SessionOptions | None) -> None:
        self._files = files
        if files.setting("is_encoder_decoder") or files.setting("encoder"):
            raise Error(f"{files.label} has an encoder; run its files with InferenceSession")
        options = _options.adopt(sess_options)
        self.session = InferenceSession(files.model, replace(options, _last_row=True))
        outputs = [port.name for port in self.session.get_outputs()]
        if outputs[0] != LOGITS and LOGITS in outputs:
            self.session = InferenceSession(files.model, options)
        ports = self.session.get_inputs()
        self._dtypes = {
            name: _arrays.dtype_of(kind[0]) for name, kind, _ in self.session._model.inputs()
        }
        caches = [port for port in ports if _PAST.match(port.name)]
        self._fed = [port for port in ports if port not in caches]
        self.pairs = {port.name: _PAST.sub("present", port.name) for port in caches}
        self._check_ports(outputs)

        self.empty_caches = {port.name: self._empty(port) for port in caches}
        axes = {
            name: empty.shape.index(0)
            for name, empty in self.empty_caches.items()
            if not empty.size
        }
        keeps_all = len(axes) == len(caches) and not files.setting("decoder", "sliding_window")
        self.length_axes = axes if keeps_all else None
        """Where each cache counts its tokens, or None if some state cannot be cut back."""

        # Dynamic quantization takes its ranges over a whole run, so pieces would change the result.
        self._runs_whole = any(
            s.kernel.startswith("choose_qparams") for s in self.session.get_steps()
        )

    def _check_ports(self, outputs: list[str]) -> None:
        model = self._files.model
        if missing := [name for name in (LOGITS, *self.pairs.values()) if name not in outputs]:
            raise Error(f"{model} is no language model: it has no output {missing[0]!r}")
        if not self.pairs:
            raise Error(f"{model} has no cache; export it for the task text-generation-with-past")
        if unknown := [port.name for port in self._fed if port.name not in _known_inputs([], 0)]:
            raise Error(f"{model} needs the inputs {unknown}; run it with InferenceSession")

    def _size(self, port: NodeArg, *keys: tuple[str, ...]) -> int:
        for path in keys:
            if size := self._files.setting(*path):
                return int(size)
        raise Error(
            f"{self._files.model}: no setting gives the shape {port.shape} of {port.name!r}"
        )

    def _empty(self, port: NodeArg) -> NDArray[Any]:
        """The first axis is the batch. Of the other free ones, the first counts the tokens."""
        shape = [size if isinstance(size, int) else 1 for size in port.shape]
        free = [axis for axis, size in enumerate(port.shape) if axis and not isinstance(size, int)]
        if shape and "heads" in str(port.shape[0]):
            shape[0] = self._size(port, ("n_head",), ("num_attention_heads",))
        for axis in free:
            is_length = axis == free[0]
            shape[axis] = (
                0 if is_length else self._size(port, ("decoder", "head_size"), ("head_dim",))
            )
        return np.zeros(shape, self._dtypes[port.name])

    def count_run(self, count: int, start: int) -> int:
        """Return how many of that many tokens to run at once, after so many others."""
        if "use_cache_branch" in self._dtypes:  # The cached branch was traced with one token.
            return 1 if start else count
        pieces = 1 if self._runs_whole else math.ceil(count / _MAX_RUN_TOKENS)
        return math.ceil(count / pieces)

    def feed(self, tokens: Sequence[int], start: int) -> dict[str, NDArray[Any]]:
        known = _known_inputs(tokens, start)
        feed = {port.name: known[port.name].astype(self._dtypes[port.name]) for port in self._fed}
        for port in self._fed:
            if port.name == "position_ids" and len(port.shape) == 3:  # Text is alike on all axes.
                feed[port.name] = np.stack([feed[port.name]] * int(port.shape[0] or 1))
        return feed
