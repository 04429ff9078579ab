"""Runs an unchanged Python program, with onnxruntime served by lonnx.

Usage: python -m lonnx SCRIPT [ARGUMENT...]
       python -m lonnx -m MODULE [ARGUMENT...]
       python -m lonnx -c CODE [ARGUMENT...]
"""

import os
import subprocess
import sys

from lonnx._patch import patch_children


def _interpreter_options() -> list[str]:
    """Those before "-m lonnx", which may be written as "-um lonnx" or "-mlonnx"."""
    words = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1]
    last = words.pop().removesuffix("lonnx") or words.pop()
    return words if last == "-m" else [*words, last.removesuffix("m")]


def main() -> int:
    """The program gets a new interpreter, so nothing has been imported before it starts."""
    if sys.argv[1:] in (["-h"], ["--help"]):
        print(__doc__, end="")
        return 0
    if not sys.argv[1:]:
        print(__doc__, end="", file=sys.stderr)
        return 2
    if sys.flags.ignore_environment:
        print("lonnx: with -E or -I, call lonnx.patch_onnxruntime() instead", file=sys.stderr)
        return 2
    patch_children()
    command = [sys.executable, *_interpreter_options(), *sys.argv[1:]]
    if os.name != "nt":  # On Windows, exec would return to the shell at once.
        os.execv(sys.executable, command)
    return subprocess.call(command)


if __name__ == "__main__":
    sys.exit(main())
