"""Chat with a language model in the terminal: python -m lonnx.chat MODEL

Ctrl-C cuts an answer short, /reset starts a new conversation, and Ctrl-D ends the program.
"""

import argparse
import re
import sys
import time
from collections.abc import Iterator
from typing import Any

import lonnx

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def _printable(text: str) -> str:
    """Escape what a terminal would take as a command."""
    return _CONTROLS.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m lonnx.chat", description=__doc__)
    parser.add_argument("model", help="a folder, or a name on the Hugging Face hub")
    parser.add_argument("--file-name", help="the ONNX file, where there are several")
    parser.add_argument("--system", metavar="TEXT", help="the system message")
    parser.add_argument("--max-new-tokens", type=int, default=1024, metavar="N")
    parser.add_argument("--temperature", type=float, default=0, help="0, the default, is greedy")
    parser.add_argument("--top-k", type=int, metavar="N")
    parser.add_argument("--top-p", type=float, default=1, metavar="P")
    parser.add_argument("--seed", type=int, metavar="N")
    parser.add_argument("--threads", type=int, default=0, metavar="N")
    return parser.parse_args()


def _questions() -> Iterator[str]:
    try:
        while True:
            if line := input("> " if sys.stdin.isatty() else "").strip():
                yield line
    except (EOFError, KeyboardInterrupt):
        return


def _answer(sequence: lonnx.TokenSequence, messages: list[dict[str, str]], **settings: Any) -> str:
    """Print the answer as it comes, and then its speed."""
    answer, start = "", time.perf_counter()
    first: tuple[float, int] | None = None  # The time and the length at the first piece.
    try:
        for piece in sequence.generate(messages, **settings):
            first = first or (time.perf_counter(), len(sequence))
            print(_printable(piece), end="", flush=True)
            answer += piece
    except KeyboardInterrupt:
        pass
    print(flush=True)
    if first and len(sequence) > first[1]:
        rate = (len(sequence) - first[1]) / (time.perf_counter() - first[0])
        print(f"[{rate:.1f} tokens/s, the first after {first[0] - start:.2f} s]", file=sys.stderr)
    return answer


def _chat(arguments: argparse.Namespace) -> None:
    options = lonnx.SessionOptions(intra_op_num_threads=arguments.threads)
    sequence = lonnx.LanguageModel(arguments.model, options, file_name=arguments.file_name).start()
    names = ("max_new_tokens", "temperature", "top_k", "top_p", "seed")
    settings = {name: getattr(arguments, name) for name in names}
    opening = [{"role": "system", "content": arguments.system}] if arguments.system else []
    messages = opening
    for question in _questions():
        if question == "/reset":
            messages = opening
            continue
        asked = [*messages, {"role": "user", "content": question}]
        try:
            messages = [
                *asked,
                {"role": "assistant", "content": _answer(sequence, asked, **settings)},
            ]
        except lonnx.Error as error:
            if not sys.stdin.isatty():
                raise
            print(f"\n{_printable(str(error))}\n/reset starts again.", file=sys.stderr)


def main() -> int:
    try:
        _chat(_parse_arguments())
    except lonnx.Error as error:
        print(f"lonnx.chat: {_printable(str(error))}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
