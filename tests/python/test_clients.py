"""lonnx as its users meet it: installed, under other packages, and on published models."""

import os
import runpy
import shutil
import subprocess
import sys
import zipfile
from importlib import resources
from pathlib import Path

import numpy as np
import onnx
import pytest
from helpers import ROOT, spoil

import lonnx

pytestmark = pytest.mark.clients

DIGITS = ROOT / "examples" / "digits"


def run(*arguments, **options):
    done = subprocess.run(arguments, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def python(code, *arguments, **options):
    return run(sys.executable, "-c", code, *arguments, **options)


# ---- Installing ----

MAIN_JOB = """
import sys, numpy as np, lonnx
assert lonnx.__file__.startswith(sys.prefix)
(logits,) = lonnx.InferenceSession("digits_int8.onnx").run(None, {"images": np.load("images.npy")})
assert np.array_equal(logits, np.load("output_0.npy"))
print(np.mean(logits.argmax(1) == np.load("labels.npy")))
"""

SWAPPED = """
import importlib.metadata, onnxruntime
assert importlib.metadata.version("onnxruntime") == onnxruntime.__version__
"""


def installs_and_works(source, folder):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    outside = {"cwd": shutil.copytree(DIGITS, folder / "work"), "env": environment}
    programs = folder / "venv" / "bin"
    run(sys.executable, "-m", "venv", "--without-pip", programs.parent)
    pip = [sys.executable, "-m", "pip", "--python", programs / "python"]
    run(*pip, "install", "--no-compile", source, **outside)
    run(programs / "lonnx", "run", "digits_int8.onnx", "images.npy", "-o", ".", **outside)
    run(programs / "python", "-m", "lonnx", "-c", SWAPPED, **outside)
    return float(run(programs / "python", "-c", MAIN_JOB, **outside)) > 0.9


def test_an_sdist_builds_one_abi3_wheel_that_installs(tmp_path):
    """The sdist is made from a clone, so all that a git URL gives pip to build is built here."""
    clone = tmp_path / "clone"
    run("git", "clone", "--quiet", ROOT, clone)
    run(sys.executable, "-m", "build", "--sdist", "--no-isolation", "--outdir", tmp_path, clone)
    (sdist,) = tmp_path.glob("*.tar.gz")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-cache-dir", sdist, cwd=tmp_path)
    (wheel,) = tmp_path.glob("lonnx-*-cp311-abi3-*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {"lonnx/py.typed", "lonnx/_core.pyi"} <= set(archive.namelist())
    assert installs_and_works(wheel, tmp_path)


# ---- Under other packages ----

RAY = """
import numpy as np, pyarrow, ray, lonnx.ray
ray.init("local", num_cpus=2, include_dashboard=False, object_store_memory=10**8)
assert ray.util.get_node_ip_address() == "127.0.0.1"
images = np.load("images.npy")
(expected,) = lonnx.InferenceSession("digits_int8.onnx").run(None, {"images": images})
tensors = ray.data.from_items([{"id": i, "images": image} for i, image in enumerate(images)])
lists = ray.data.from_arrow(pyarrow.table({"id": range(len(images)), "images": images.tolist()}))
for rows in (tensors, lists):
    rows = rows.map_batches(
        lonnx.ray.Predictor, fn_constructor_args=["digits_int8.onnx"], batch_size=64,
        concurrency=1, num_cpus=1,
    )
    logits = {row["id"]: row["logits"] for row in rows.take_all()}
    assert np.array_equal([logits[i] for i in range(len(images))], expected)
ray.shutdown()
"""


def test_ray_data_maps_batches(tmp_path):
    # Without this file Ray asks the clouds' metadata servers where it is, even with statistics off.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
    environment = os.environ | {
        "HOME": str(tmp_path),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Loopback only, on Linux too.
        "PYTHONPATH": str(Path(lonnx.__file__).parents[1]),
    }
    python(RAY, cwd=DIGITS, env=environment, timeout=300)


# ---- Published models ----


@pytest.fixture(scope="module")
def resnet50():
    from bench.cache import cached
    from bench.models import write_resnet50

    return cached("resnet50_fp32.onnx", write_resnet50)


@pytest.mark.parametrize("scheme", ["u8", "qop"])
def test_diff_names_the_spoiled_layer_of_resnet50(resnet50, tmp_path, scheme):
    from bench import photos
    from bench.quantize import quantize

    crops, spoiled = photos.crops(5, 224, seed=0), tmp_path / "int8.onnx"
    quantize(resnet50, spoiled, scheme, ({"pixels": crop[None]} for crop in crops[1:]))
    model = onnx.load(spoiled)
    (scale,) = (
        tensor.name
        for tensor in model.graph.initializer
        if tensor.name.endswith("layer3.1.conv2.weight_scale")
    )
    onnx.save(spoil(model, scale, 3), spoiled)
    diff = lonnx.diff(resnet50, spoiled, {"pixels": crops[:1]})
    assert diff.worst.name.removesuffix("_quant") == "layer3.1.conv2"
    assert sum("Conv" in layer.operator for layer in diff.layers) == 53

    figure = diff.plot()
    figure.savefig(tmp_path / "diff.png")
    labels = [label.get_text() for label in figure.axes[0].get_yticklabels()]
    assert labels == [layer.name for layer in diff.layers]


@pytest.fixture
def example(monkeypatch, capsys):
    def run_example(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
        return capsys.readouterr().out

    return run_example


def test_the_search_example(example, tmp_path):
    sentences = ["Bake it for an hour.", "The ferry leaves the harbour at dawn.", "Taxes rose."]
    (tmp_path / "lines.txt").write_text("\n".join(sentences))
    found = example("search.py", "When does the boat depart?", tmp_path / "lines.txt")
    assert found.splitlines()[0].endswith(sentences[1])


def test_the_photo_example(example, resnet50):
    photo = resources.files("sklearn.datasets.images") / "china.jpg"
    assert example("photo.py", resnet50, photo).splitlines()[0].endswith("palace")


def test_the_generation_example(example, tmp_path):
    import onnxruntime
    from gpt2 import export
    from tokenizers import Tokenizer

    export("distilbert/distilgpt2", tmp_path)
    prompt = "The capital of France is"
    tokenizer = Tokenizer.from_file(tmp_path / "tokenizer.json").compile()
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    empty = {port.name: np.zeros((1, 12, 0, 64), np.float32) for port in session.get_inputs()[2:]}
    tokens = tokenizer.encode(prompt).ids
    for _ in range(12):
        feed = {"input_ids": [tokens], "position_ids": [[*range(len(tokens))]], **empty}
        tokens.append(int(session.run(["logits"], feed)[0][0, -1].argmax()))
    text = example("generate.py", tmp_path, prompt, "--tokens", 12)
    assert text == f"{tokenizer.decode(tokens)}\n"
