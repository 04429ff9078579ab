"""Models of the Hugging Face hub, exported to ONNX."""

import subprocess
import sys
from pathlib import Path

from bench.cache import cached


def exported(repository: str, task: str) -> Path:
    """Export with Optimum, as most published ONNX files were."""

    def write(folder: Path) -> None:
        exporter = [sys.executable, "-m", "optimum.exporters.onnx"]
        options = ["--model", repository, "--task", task, str(folder)]
        subprocess.run([*exporter, *options], check=True, stdout=sys.stderr)

    return cached(repository.replace("/", "--"), write) / "model.onnx"
