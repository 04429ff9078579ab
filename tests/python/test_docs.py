"""The worked example in docs/architecture.md shows what lonnx really makes of its model."""

import re

import onnx
from helpers import ROOT, command, kernels


def test_the_worked_example_is_true(tmp_path):
    page = (ROOT / "docs" / "architecture.md").read_text()
    text, imported, optimized, steps = re.findall(r"```\n(.*?)```", page, re.DOTALL)
    model = onnx.parser.parse_model(text)
    onnx.save(model, tmp_path / "small.onnx")
    for stage, shown in ("imported", imported), ("optimized", optimized):
        assert command("inspect", tmp_path / "small.onnx", "--ir", stage).stdout == shown
    assert kernels(model) == steps.split()
