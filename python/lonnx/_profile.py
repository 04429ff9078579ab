"""A session's profile, as a trace file with the events and the name that onnxruntime's has."""

import os
import re
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

from lonnx._providers import CPU

Times: TypeAlias = list[tuple[str, str, float]]
"""Each step's kernel, source and seconds."""

_MAX_EVENTS = 1_000_000  # As in onnxruntime. Later runs are left out.
_NODE = re.compile(r'node (\d+) (?:"(.*?)" )?\((\w+), opset')


class Profile:
    def __init__(self, prefix: str) -> None:
        self.start_ns = time.time_ns()
        self._start = time.perf_counter()
        self._spans: list[tuple[str, int, float, float, Times]] = []
        self._event_count = 0
        self._pid = os.getpid()
        milliseconds = self.start_ns // 10**6
        while Path(self._name(prefix, milliseconds)).exists():
            milliseconds += 1
        self._path = self._name(prefix, milliseconds)
        self._absolute_path = Path(self._path).absolute()
        self._absolute_path.write_text("[]\n")

    @staticmethod
    def _name(prefix: str, milliseconds: int) -> str:
        stamp = time.strftime("%Y-%m-%d_%H-%M-%S", time.localtime(milliseconds // 1000))
        return f"{prefix}_{stamp}_{milliseconds % 1000:03}.json"

    def add(self, name: str, start: float, times: Times) -> None:
        """Record work that began at that time.perf_counter() and has just ended."""
        if self._event_count < _MAX_EVENTS:
            self._event_count += 1 + len(times)
            self._spans.append((name, threading.get_native_id(), start, time.perf_counter(), times))

    def _event(self, kind: str, name: str, thread: int, start: float, end: float) -> dict[str, Any]:
        begins, ends = (int(1e6 * (at - self._start)) for at in (start, end))
        where = {"cat": kind, "pid": self._pid, "tid": thread}
        return where | {"dur": ends - begins, "ts": begins, "ph": "X", "name": name, "args": {}}

    def _events(self) -> Iterator[dict[str, Any]]:
        """Only a step's total time is known, so a run's steps are laid end to end."""
        for name, thread, start, end, times in self._spans:
            at = start
            for kernel, source, seconds in (step for step in times if step[2]):
                match = _NODE.search(source)
                index, node, op = match.groups() if match else ("", kernel, kernel)
                label = f"{node or f'{op}_{index}'}_kernel_time"
                details = {"op_name": op, "node_index": index, "provider": CPU}
                yield self._event("Node", label, thread, at, at := at + seconds) | {
                    "args": details | {"kernel": kernel, "source": source}
                }
            yield self._event("Session", name, thread, start, end)

    def write(self) -> str:
        """Return the file's path. A forked process leaves the file to its parent."""
        import json  # noqa: PLC0415 (Few sessions need it.)

        if os.getpid() == self._pid:
            lines = ",\n".join(map(json.dumps, self._events()))
            self._absolute_path.write_text(f"[\n{lines}\n]\n")
        return self._path
