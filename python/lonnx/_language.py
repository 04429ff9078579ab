"""Generation with a language model."""

import itertools
import operator
import os
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TypedDict, Unpack

import numpy as np
from numpy.typing import NDArray

from lonnx._core import Error
from lonnx._decoder import LOGITS, Decoder
from lonnx._model_files import ModelFiles
from lonnx._options import SessionOptions
from lonnx._sampling import Sampler
from lonnx._text import Messages, Text, cut_at_stop


class _Settings(TypedDict, total=False):
    max_new_tokens: int | None
    temperature: float
    top_k: int | None
    top_p: float
    seed: int | None
    stop: str | Iterable[str]
    stop_token_ids: Iterable[int] | None


class LanguageModel:
    """A decoder-only model, as Optimum or onnxruntime-genai's builder exports it.

    Threads may share it. Its sequences share the weights, and each has a cache of its own.
    """

    context_length: int | None
    """The most tokens that a sequence may have, if the model's configuration says."""

    stop_token_ids: frozenset[int]
    """The tokens with which the model ends a text."""

    def __init__(
        self,
        folder: str | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        *,
        file_name: str | None = None,
    ) -> None:
        """Open a folder, or an "owner/name" on the Hugging Face hub.

        file_name chooses among several ONNX files, as in "onnx/model_q4.onnx".
        """
        files = self._files = ModelFiles(folder, file_name)
        self._decoder = Decoder(files, sess_options)
        names = ("context_length", "max_position_embeddings", "n_positions", "max_seq_len")
        self.context_length = next(filter(None, map(files.setting, names)), None)
        ends = files.settings("eos_token_id")
        self.stop_token_ids = frozenset(int(token) for each in ends for token in np.ravel(each))

    @cached_property
    def _text(self) -> Text:
        return Text(self._files)

    def encode(self, prompt: str | Messages) -> list[int]:
        """Return a string's tokens, or those of messages and of the start of the next answer."""
        return self._text.encode(prompt)

    def decode(self, token_ids: Iterable[int]) -> str:
        """Return the text, without special tokens."""
        return self._text.decode([*map(operator.index, token_ids)])

    def start(self) -> "TokenSequence":
        """Return an empty sequence."""
        return TokenSequence(self)

    def generate(self, prompt: str | Messages, **settings: Unpack[_Settings]) -> Iterator[str]:
        """TokenSequence.generate on a new sequence."""
        return self.start().generate(prompt, **settings)


class TokenSequence:
    """Tokens, and the model's cache for them. One thread may use it at a time."""

    def __init__(self, model: LanguageModel) -> None:
        self._model = model
        self._decoder = model._decoder
        self._state = self._decoder.session._start(self._decoder.pairs)
        self._tokens: list[int] = []
        self._clear()

    def __len__(self) -> int:
        return len(self._tokens)

    @property
    def token_ids(self) -> list[int]:
        return [*self._tokens]

    def _clear(self) -> None:
        for name, empty in self._decoder.empty_caches.items():
            self._state.set(name, empty)
        self._tokens = []

    def _check_room(self, count: int) -> None:
        limit = self._model.context_length
        if limit is not None and count > limit:
            label = self._model._files.label
            raise Error(f"{label}: {count} tokens are more than the context length of {limit}")

    def append(self, token_ids: Iterable[int]) -> NDArray[np.float32]:
        """Add tokens, and return the logits of the next. A failure changes nothing."""
        tokens, before = [*map(operator.index, token_ids)], len(self)
        if not tokens or min(tokens) < 0:
            raise Error("token_ids must be one or more numbers from 0 up")
        self._check_room(before + len(tokens))
        try:
            while tokens:
                count = self._decoder.count_run(len(tokens), len(self))
                piece, tokens = tokens[:count], tokens[count:]
                (logits,) = self._state.run([LOGITS], self._decoder.feed(piece, len(self)))
                self._tokens += piece
        except BaseException:
            self._cut(before)  # Ctrl-C can also come between a run and the record of its tokens.
            raise
        return np.asarray(logits.reshape(-1, logits.shape[-1])[-1], np.float32)

    def rewind(self, length: int) -> None:
        """Keep only the first tokens. A model with a recurrent state has to run them again."""
        if not 0 <= operator.index(length) <= len(self):
            raise Error(f"cannot rewind a sequence of {len(self)} tokens to a length of {length}")
        if length < len(self):
            self._cut(length)

    def _cut(self, length: int) -> None:
        kept, axes = self._tokens[:length], self._decoder.length_axes
        if kept and axes:
            for name, axis in axes.items():
                self._state.rewind(name, axis, length)
            self._tokens = kept
            return
        self._clear()
        if kept:
            self.append(kept)

    def generate(
        self,
        prompt: str | Messages,
        *,
        max_new_tokens: int | None = 256,
        temperature: float = 0,
        top_k: int | None = None,
        top_p: float = 1,
        seed: int | None = None,
        stop: str | Iterable[str] = (),
        stop_token_ids: Iterable[int] | None = None,
    ) -> Iterator[str]:
        """Stream the text that continues a string, or that answers a list of messages.

        The sequence becomes the prompt, and what it already has of that is not computed again. A
        temperature of 0 is greedy. The text ends before one of the strings in stop or of the
        stop_token_ids, which are the model's by default. None for max_new_tokens is no limit.
        """
        sample = Sampler(temperature, top_k, top_p, np.random.default_rng(seed))
        stops = [stop] if isinstance(stop, str) else [*stop]
        ends = self._model.stop_token_ids if stop_token_ids is None else {*stop_token_ids}
        if not all(stops):
            raise Error("a stop string must not be empty")
        if max_new_tokens is not None and max_new_tokens < 0:
            raise Error(f"max_new_tokens must be 0 or more, not {max_new_tokens}")
        tokens = self._model.encode(prompt)
        if not tokens:
            raise Error("the prompt is empty")
        self._check_room(len(tokens))
        new = itertools.islice(self._continue(tokens, sample), max_new_tokens)
        answer = itertools.takewhile(lambda token: token not in ends, new)
        pieces = self._model._text.stream(answer, tokens if isinstance(prompt, str) else [])
        return cut_at_stop(pieces, stops)

    def _continue(self, prompt: list[int], sample: Sampler) -> Iterator[int]:
        """The prompt's last token always runs, since its logits are needed."""
        pairs = zip(self._tokens, prompt[:-1], strict=False)
        self.rewind(sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)))
        token = sample(self.append(prompt[len(self) :]))
        while True:
            yield token
            token = sample(self.append([token]))
