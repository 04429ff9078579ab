"""libonnxruntime.so, against onnxruntime's own library and headers."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import onnx
import onnxruntime
import pytest
from helpers import ROOT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the programs are for Linux")

OURS = ROOT / "build" / "onnxruntime" / "libonnxruntime.so"
THEIRS = next(Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so.*"), None)
PROGRAMS = ROOT / "tests" / "ort"
HEADERS = "onnxruntime-cpp=1.24.2=*cpu"  # In conda-forge.

OPSETS = '<ir_version: 11, opset_import: ["": 23, "ai.onnx.ml": 3, "com.microsoft": 1]>'
CACHE = "float[1, 1, rows, 16]"
MODELS = {
    "plain": """(float[n, 2] x, float[2] w) => (float[n, 2] y, float[n, 2] z)
        <float[2] w = {10, 20}> { y = Add(x, w)  z = Mul(y, x) }""",
    "types": """(int4[2] a, uint2[?, 4] b, int2[4] c, float8e8m0[1] d, bfloat16 e, bool[] f)
        => (int64[1] y) { y = Shape(a) }""",
    "declared": "(float[n] x) => (int64[1, 10] y) { y = NonZero(x) }",
    "wrong": "(int64[2] x) => (int64[2] y) { y = Sigmoid(x) }",
    "text": "(string[n] x) => (string[n] y) { y = StringConcat(x, x) }",
    "zip": """(float[n, 2] x) => (seq(map(string, float)) y)
        { y = ai.onnx.ml.ZipMap<classlabels_strings = ["no", "maybe"]>(x) }""",
    "map": """(map(string, float) x) => (float[1, 3] y)
        { y = ai.onnx.ml.DictVectorizer<string_vocabulary = ["a", "b", "c"]>(x) }""",
    "sequence": """(seq(float[]) x) => (seq(float[]) y) <int64 i = {0}>
        { first = SequenceAt(x, i)  y = SequenceInsert(x, first) }""",
    "optional": "(optional(float[?, 2]) x) => (optional(float[?, 2]) y) { y = Identity(x) }",
    "cache": f"""(float[1, 1, 16] x, {CACHE} k, {CACHE} v, int32[1] last, int32 total)
        => (float[1, 1, 16] y, float[1, 1, ?, 16] k2, float[1, 1, ?, 16] v2) {{
            y, k2, v2 = com.microsoft.GroupQueryAttention<num_heads = 1, kv_num_heads = 1>
                (x, x, x, k, v, last, total) }}""",
    "swap": """(float[1, 2] a, float[1, 2] b) => (float[1, 2] a2, float[1, 2] b2, float[2] c)
        <int64[1] flat = {2}> { a2 = Neg(b)  b2 = Identity(a)  c = Reshape(a, flat) }""",
    "large": """(float[1, 2] x) => (float[1, 2] y) <int64[2] to = {4000000, 2}, int64[1] axes = {0}>
        { wide = Expand(x, to)  y = ReduceMax(wide, axes) }""",
    "endless": """(float[1, 2] x) => (float[1, 2] y) <bool on = {1}> {
        y = Loop("", on, x) <body = body (int64 i, bool c, float[1, 2] a)
            => (bool d, float[1, 2] b) { d = Identity(c)  b = Sin(a) }> }""",
}


def run(*arguments, **options):
    done = subprocess.run(arguments, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture
def folder(tmp_path):
    models = {name: onnx.parser.parse_model(f"{OPSETS} g {text}") for name, text in MODELS.items()}
    plain = models["plain"]
    plain.MergeFrom(onnx.ModelProto(producer_name="maker", domain="org.example", model_version=7))
    plain.doc_string, plain.graph.doc_string = "A model.", "A graph."
    plain.graph.node[0].name = 'a "quoted"\n\\ näme'
    onnx.helper.set_model_props(plain, {"rate": "16000"})
    for name, model in models.items():
        onnx.save(model, tmp_path / f"{name}.onnx")
    (tmp_path / "junk.onnx").write_text("This is no model.")
    (weight,) = plain.graph.initializer
    weight.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(weight), "w"))
    del plain.graph.input[1]
    (tmp_path / "weights").mkdir()
    path = tmp_path / "weights" / "external.onnx"
    onnx.save(plain, path, save_as_external_data=True, location="w.bin", size_threshold=0)
    return tmp_path


def tour(library, part, folder):
    return run(ROOT / "build" / "tests" / "ort" / "ort_tour", library, part, cwd=folder)


def compare(part, folder):
    expected = tour(THEIRS, part, folder).stdout
    done = tour(OURS, part, folder)
    assert expected
    assert done.stdout == expected
    return done.stderr


@pytest.mark.parametrize("part", ["metadata", "runs", "opening", "values", "binding", "threads"])
def test_a_c_program_prints_what_it_does_on_onnxruntime(part, folder):
    assert not compare(part, folder)


def test_settings_are_kept_and_a_profile_is_a_trace(folder):
    compare("settings", folder)
    names = [event["name"] for event in json.loads((folder / "profile.json").read_text())]
    assert (names[0], names[-1]) == ("session_initialization", "model_run")
    assert any("näme" in name and name.endswith("_kernel_time") for name in names)


def test_outputs_that_are_bound_to_inputs_come_from_their_former_values(folder):
    lines = tour(OURS, "swapping", folder).stdout.splitlines()
    assert lines == ["-4 2 1 2", "-2 -4 -3 -4", "4 -2 -1 -2"]


def growth(part, folder):
    before, after = (int(line.split()[1]) for line in compare(part, folder).splitlines())
    return after - before


def test_a_cache_that_is_bound_as_input_and_output_is_written_in_place(folder):
    assert growth("cache", folder) < 12e6


def test_shrinking_gives_memory_back(folder):
    assert growth("shrinking", folder) < -30e6


def test_no_slot_is_null_and_a_missing_one_gives_its_name(folder):
    lines = tour(OURS, "missing", folder).stdout.splitlines()
    assert lines
    assert all(re.fullmatch(r"(\w+) 9 lonnx does not implement \1", line) for line in lines)


def test_it_needs_only_the_c_library_and_exports_only_onnxruntimes_names_without_versions():
    names = [
        line.split()[-1] for line in run("nm", "-D", "--defined-only", OURS).stdout.splitlines()
    ]
    assert "OrtGetApiBase" in names
    assert all(re.fullmatch(r"Ort\w+", name) for name in names)
    dynamic = run("readelf", "-d", OURS).stdout
    assert re.findall(r"SONAME.*\[(.*)\]", dynamic) == ["libonnxruntime.so.1"]
    assert set(re.findall(r"NEEDED.*\[lib(\w+)", dynamic)) <= {"c", "m", "dl", "pthread"}


# ---- With onnxruntime's headers ----


@pytest.fixture(scope="module")
def compiler():
    """The command for C++. ONNXRUNTIME_ROOT may name another installation of the headers."""
    root = Path(os.environ.get("ONNXRUNTIME_ROOT", ROOT / "build" / "onnxruntime-cpp"))
    if not (root / "include").exists():
        conda = shutil.which("micromamba") or "conda"
        run(conda, "create", "--yes", "--no-deps", "-c", "conda-forge", "-p", root, HEADERS)
    names = "onnxruntime_c_api.h", "cpu_provider_factory.h"
    return ["c++", "-std=c++17", *(f"-I{next(root.rglob(name)).parent}" for name in names)]


@pytest.mark.clients
@pytest.mark.quick
def test_each_slot_has_the_position_and_the_type_that_the_header_gives(compiler, tmp_path):
    (tmp_path / "count.cc").write_text(
        "#include <onnxruntime_c_api.h>\n#include <cstdio>\n"
        'int main() { printf("%zu", sizeof(OrtApi) / sizeof(void *)); }'
    )
    run(*compiler, "count.cc", "-o", "count", cwd=tmp_path)
    count = int(run(tmp_path / "count").stdout)
    text = re.sub(r"/\*.*?\*/", "", (ROOT / "ort" / "slots.h").read_text(), flags=re.DOTALL)
    slots = re.findall(r"[A-Z]+\(.*?\)", text, re.DOTALL)
    (tmp_path / "slots.h").write_text("\n".join(slots[:count] + re.findall("#undef.*", text)))
    run(*compiler, "-fsyntax-only", f'-DSLOTS="{tmp_path}/slots.h"', PROGRAMS / "slots.cc")


@pytest.mark.clients
@pytest.mark.quick
def test_a_cpp_program_that_was_linked_to_onnxruntime_prints_the_same(compiler, folder):
    library = folder / "libonnxruntime.so.1"
    library.symlink_to(THEIRS)
    run(*compiler, PROGRAMS / "tour.cc", library, f"-Wl,-rpath,{folder}", "-pthread", cwd=folder)
    expected = run("./a.out", cwd=folder).stdout
    library.unlink()
    shutil.copy(OURS, library)
    assert run("./a.out", cwd=folder).stdout == expected
