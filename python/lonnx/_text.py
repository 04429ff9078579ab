"""Between text and tokens, with Hugging Face's tokenizers and the model's chat template."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import cached_property
from typing import Any, NoReturn

from lonnx._core import Error
from lonnx._model_files import ModelFiles, extra_needed

Messages = Sequence[Mapping[str, Any]]

_CONTEXT_TOKENS = 4  # Enough of a prompt to decide whether its continuation starts with a space.


def _refuse(message: str) -> NoReturn:
    raise ValueError(message)


def _to_json(value: object, *, ensure_ascii: bool = False, **options: Any) -> str:
    """Templates expect plain JSON, where Jinja's filter escapes HTML and sorts the keys."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


class Text:
    def __init__(self, files: ModelFiles) -> None:
        with extra_needed():
            from tokenizers import Tokenizer

        self._files = files
        source = files.text("tokenizer.json")
        if source is None:
            raise Error(f"{files.label} has no tokenizer.json")
        try:
            tokenizer = Tokenizer.from_str(source)
        except Exception as error:  # noqa: BLE001 (tokenizers raises nothing narrower)
            raise Error(f"{files.label}: tokenizer.json: {error}") from None
        # transformers holds its users to tokenizers 0.x, which encodes without being compiled.
        if hasattr(tokenizer, "compile"):
            tokenizer.padding = tokenizer.truncation = None
            tokenizer = tokenizer.compile()
        else:
            tokenizer.no_padding()
            tokenizer.no_truncation()
        self._tokenizer = tokenizer

    def encode(self, prompt: str | Messages) -> list[int]:
        is_chat = not isinstance(prompt, str)
        pieces = [prompt] if isinstance(prompt, str) else self._render(prompt)
        try:
            encode = self._tokenizer.encode
            return [
                i for piece in pieces for i in encode(piece, add_special_tokens=not is_chat).ids
            ]
        except (TypeError, UnicodeError):
            raise Error("the prompt is not valid Unicode") from None

    def decode(self, tokens: Sequence[int]) -> str:
        return str(self._tokenizer.decode(list(tokens)))

    def stream(self, tokens: Iterable[int], prompt: Sequence[int]) -> Iterator[str]:
        """Yield the text that the tokens add to the prompt's, in whole characters."""
        context = list(prompt[-_CONTEXT_TOKENS:])
        pending: list[int] = []
        added = ""
        for token in tokens:
            pending.append(token)
            added = self.decode(context + pending)[len(self.decode(context)) :]
            if added and not added.endswith("\N{REPLACEMENT CHARACTER}"):
                yield added
                context, pending, added = pending, [], ""
        if added:
            yield added

    @cached_property
    def _special_starts(self) -> re.Pattern[str]:
        """Matches the first character of each special token."""
        added = self._files.json("tokenizer.json").get("added_tokens", [])
        special = [re.escape(token["content"]) for token in added if token["special"]]
        return re.compile(f"(?=(?:{'|'.join(special)})).(?=.)" if special else "(?!)", re.DOTALL)

    def _render(self, messages: Messages) -> list[str]:
        """Apply the template. The result is cut inside each special token that a message holds, so
        that it is encoded as text and cannot end the turn."""
        cut = os.urandom(16).hex()

        def mark(value: Any) -> Any:
            if isinstance(value, str):
                return self._special_starts.sub(rf"\g<0>{cut}", value)
            if isinstance(value, Mapping):
                return {key: mark(item) for key, item in value.items()}
            return [*map(mark, value)] if isinstance(value, list | tuple) else value

        template, chat = self._template, mark([*messages])
        if not chat or not all(isinstance(each, dict) and "role" in each for each in chat):
            raise Error('a prompt must be a string, or a list of dicts with "role" and "content"')
        try:
            return str(template.render(messages=chat, add_generation_prompt=True)).split(cut)
        except Exception as error:  # noqa: BLE001 (a template is a program, and may raise anything)
            raise Error(f"{self._files.label}: the chat template failed: {error}") from None

    @cached_property
    def _template(self) -> Any:
        with extra_needed():
            from jinja2 import TemplateError
            from jinja2.sandbox import ImmutableSandboxedEnvironment

        files = self._files
        config = files.json("special_tokens_map.json") | files.json("tokenizer_config.json")
        config |= files.json("chat_template.json")
        source = files.text("chat_template.jinja") or config.get("chat_template")
        if isinstance(source, list):
            source = {each["name"]: each["template"] for each in source}.get("default")
        if not source:
            raise Error(f"{files.label} has no chat template, so its prompt must be a string")
        # These tags only mark the assistant's text for training.
        source = re.sub(r"(\{%[-+]?\s*)generation(\s*[-+]?%\})", r"\1if true\2", source)
        source = re.sub(r"(\{%[-+]?\s*)endgeneration(\s*[-+]?%\})", r"\1endif\2", source)
        names = {
            name: token["content"] if isinstance(token, dict) else token
            for name, token in config.items()
            if name.endswith("_token") and token
        }
        names["raise_exception"] = _refuse
        names["strftime_now"] = lambda form: datetime.now().strftime(form)
        sandbox = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        sandbox.filters["tojson"] = _to_json
        try:
            return sandbox.from_string(source, globals=names)
        except TemplateError as error:
            raise Error(f"{files.label}: the chat template is invalid: {error}") from None


def cut_at_stop(pieces: Iterable[str], stops: Sequence[str]) -> Iterator[str]:
    """Pass the text on up to the first stop, holding back what may be the start of one."""
    held = ""
    for piece in pieces:
        held += piece
        found = [held.index(stop) for stop in stops if stop in held]
        starts = (i for i in range(len(held)) if any(stop.startswith(held[i:]) for stop in stops))
        end = min(found) if found else next(starts, len(held))
        if end:
            yield held[:end]
        if found:
            return
        held = held[end:]
    if held:
        yield held
