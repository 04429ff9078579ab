""".npy and .pb files as the command's inputs."""

import io
import struct

import numpy as np
import onnx
import pytest
from helpers import assert_same, command, declare, make_model, node
from onnx import helper, numpy_helper

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
TYPES = ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?", "c8", "c16"]


def npy(array, version=None):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, np.asanyarray(array), version)
    return stream.getvalue()


def with_header(text):
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(text)) + text.encode() + X.tobytes()


def run(folder, dtype, files, *options):
    """Runs a model that gives its inputs back."""
    names = [f"x{i}" for i in range(len(files))]
    onnx.save(make_model([], dict.fromkeys(names, (dtype, None)), names), folder / "m.onnx")
    for name, data in zip(names, files, strict=True):
        (folder / name).write_bytes(data)
    return command("run", "m.onnx", *names, "-o", ".", *options, cwd=folder)


def read_back(folder, dtype, files):
    assert run(folder, dtype, files).stderr == ""
    return [np.load(folder / f"output_{i}.npy") for i in range(len(files))]


@pytest.mark.parametrize("dtype", TYPES)
def test_npy_as_numpy_writes_it(tmp_path, dtype):
    values = (X % 5 * (1 + 2j if dtype[0] == "c" else 1)).astype(dtype)
    shaped = [values, values.T, values[1, 1, 1, ...], values[0, 0], values[:, :0], values[:0, 0, 0]]
    forms = [(a, o, v) for a in shaped for o in "<>" for v in [(1, 0), (2, 0), (3, 0)]]
    files = [npy(a.astype(a.dtype.newbyteorder(order)), version) for a, order, version in forms]
    for got, (expected, _, _) in zip(read_back(tmp_path, dtype, files), forms, strict=True):
        np.testing.assert_array_equal(got, expected, strict=True)


def test_headers_from_other_writers(tmp_path):
    headers = [
        "{'descr': '<f4', 'fortran_order': False, 'shape': (2L, 3L, 4L), }\n",
        '{"shape":(2,3,4),"fortran_order":False,"descr":"=f4"}',
        "{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3, 4)}".ljust(4085) + "\n",
    ]
    assert_same(read_back(tmp_path, "f4", [*map(with_header, headers)]), [X] * 3, 0, 0)


def test_npy_strings(tmp_path):
    words = np.array([["", "naïve", "a\0b"], ["日本語", "𝄞𝄞𝄞𝄞𝄞", "z"]])
    arrays = [words, words.T, words.astype(">U9"), words[1, 0, ...], words[:0]]
    files = [*map(npy, arrays), npy(np.char.encode(words))]
    assert run(tmp_path, object, files, "--format", "pb").stderr == ""
    for i, expected in enumerate([*arrays, words]):
        got = onnx.load_tensor(tmp_path / f"output_{i}.pb")
        assert tuple(got.dims) == expected.shape
        assert [text.decode() for text in got.string_data] == expected.flatten().tolist()


def test_pb_in_any_form(tmp_path):
    arrays = [X, X[0, 0, 1, ...], X[:0]]
    raw = [numpy_helper.from_array(a) for a in arrays]
    typed = [helper.make_tensor("other", 1, a.shape, a.flatten().tolist()) for a in arrays]
    files = [tensor.SerializeToString() for tensor in raw + typed]
    assert_same(read_back(tmp_path, "f4", files), arrays * 2, 0, 0)


BAD = [
    (npy(np.array([1, None])), "Python objects"),
    (npy(np.zeros(2, [("shape", "f4"), ("descr", "f4")])), "structured array"),
    (npy(np.zeros(2, "M8[s]")), r'"M8[s]" is no plain number'),
    (npy(np.zeros(2, "V2")), '"V2" is no plain number'),
    (npy(np.zeros((1,) * 13, "f4")), "rank 13 is above the limit"),
    (npy(X)[:-1], "truncated: float32[2,3,4] needs 96 bytes"),
    (npy(X)[:40], "header is damaged or truncated"),
    (npy(X)[:7], "header is damaged or truncated"),
    (npy(X).replace(b"\1\0", b"\4\0", 1), "no known version 4"),
    (with_header("{'descr': '<f4', 'shape': (24,)}"), "header is damaged"),
    (with_header("{'descr': '<f4', 'fortran_order': False, 'shape': (-24,)}"), "negative"),
    (with_header(f"{{'descr': '<f4', 'fortran_order': False, 'shape': ({2**70},)}}"), "too large"),
    (with_header(f"{{'descr': '<U{2**62}', 'fortran_order': False, 'shape': (4,)}}"), "truncated"),
    (npy(X.astype("f8")), "float64"),
    (b"", "an empty file"),
    (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    (b"1.0,2.0\n", "a text file"),
    (make_model([], {"x": X}, ["x"]).SerializeToString(), "but an ONNX model"),
    (numpy_helper.from_array(X).SerializeToString()[:-1], "truncated"),
    (onnx.TensorProto(data_type=1, dims=[3], float_data=[1]).SerializeToString(), "needs 3 values"),
]


@pytest.mark.parametrize(("data", "cause"), BAD, ids=[cause for _, cause in BAD])
def test_a_bad_input_file(tmp_path, data, cause):
    done = run(tmp_path, "f4", [data])
    assert done.returncode == 1
    assert done.stderr.startswith("lonnx: x0: ")
    assert cause in done.stderr


def test_odd_paths_and_names(tmp_path):
    folder = tmp_path / "my modèls=1"
    folder.mkdir()
    inputs = {"a=b/c": X, "入 力": X}
    onnx.save(
        make_model([node("Sub", [*inputs], ["../y"])], inputs, ["../y"]), folder / "模 型.onnx"
    )
    np.save(folder / "ä =.npy", X)
    np.save(folder / "ö.npy", 3 * X)
    arguments = [folder / "模 型.onnx", folder / "ä =.npy", f"a=b/c={folder}/ö.npy"]
    assert command("run", *arguments, "-o", folder / "résultats =").stderr == ""
    assert_same([np.load(folder / "résultats =" / "output_0.npy")], [2 * X])


# ---- Which input a file is for ----


def bind(folder, names, files, defaults=(), verb="run"):
    """files gives the name inside each .pb file. Returns each input's file, or the error."""
    constants = dict.fromkeys(defaults, np.int64(-1))
    model = make_model([], dict.fromkeys(names, (np.int64, [])), [*names, *defaults], constants)
    model.graph.input.extend(declare(name, (np.int64, [])) for name in defaults)
    onnx.save(model, folder / "m.onnx")
    paths = [argument.split("=")[-1] for argument in files]
    for number, (path, inside) in enumerate(zip(paths, files.values(), strict=True)):
        value = np.array(number, np.int64)
        encoded = numpy_helper.from_array(value, inside).SerializeToString()
        (folder / path).write_bytes(npy(value) if path.endswith(".npy") else encoded)
    done = command(verb, "m.onnx", *files, *(["-o", "out"] * (verb == "run")), cwd=folder)
    if done.returncode:
        return done.stderr
    outputs = range(len(model.graph.output))
    return [[*paths, None][np.load(folder / "out" / f"output_{i}.npy")] for i in outputs]


@pytest.mark.parametrize("extension", ["pb", "npy"])
@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("named", [[], ["b", "k"], "abcdefghijkl"])
def test_a_glob_of_twelve_files(tmp_path, extension, first, named):
    files = {
        f"input_{i}.{extension}": n * (n in named) for i, n in enumerate("abcdefghijkl", first)
    }
    assert bind(tmp_path, "abcdefghijkl", dict(sorted(files.items()))) == list(files)


@pytest.mark.parametrize(
    ("names", "defaults", "files", "expected"),
    [
        ("ab", "", {"input_0.pb": "b", "input_1.pb": "a"}, ["input_1.pb", "input_0.pb"]),
        ("abc", "", {"p.pb": "lacking", "q.npy": "", "r.pb": "a"}, ["r.pb", "p.pb", "q.npy"]),
        ("ab", "", {"b=p.pb": "a", "q.pb": "a"}, ["q.pb", "p.pb"]),
        ("ab", "", {"input_7.npy": "", "input_9.npy": ""}, ["input_7.npy", "input_9.npy"]),
        (
            ["input_2", "input_1"],
            "",
            {"input_2.npy": "", "input_1.npy": ""},
            ["input_2.npy", "input_1.npy"],
        ),
        ("a", "vw", {"p.npy": "", "q.npy": ""}, ["p.npy", "q.npy", None]),
        ("a", "vw", {"w=p.npy": "", "q.npy": ""}, ["q.npy", None, "p.npy"]),
        ("a", "vw", {"p.pb": "w", "q.pb": ""}, ["q.pb", None, "p.pb"]),
        ("a", "vw", {"input_0.pb": "", "input_2.pb": ""}, ["input_0.pb", None, "input_2.pb"]),
        ("a", "vw", {"input_2.npy": ""}, ["input_2.npy", None, None]),
    ],
)
def test_files_find_their_inputs(tmp_path, names, defaults, files, expected):
    assert bind(tmp_path, names, files, defaults) == expected


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"p.pb": "a", "q.pb": "a"}, 'input "a" is given twice, by p.pb and q.pb'),
        ({"a=p.npy": "", "q.pb": "a"}, 'input "a" is given twice'),
        ({"input_10.pb": "", "input_9.pb": ""}, "numbers do not match the model's 2 inputs"),
        ({"p.pb": "b"}, 'missing input "a"'),
        ({"p.pb": "", "q.pb": "", "r.pb": ""}, "r.pb: too many inputs"),
    ],
)
def test_ambiguous_files_are_refused(tmp_path, files, cause):
    assert cause in bind(tmp_path, "ab", files)


def test_diff_does_not_ignore_an_override(tmp_path):
    assert "cannot override" in bind(tmp_path, "a", {"p.pb": "", "q.pb": ""}, "w", "diff")


def test_sequences_go_by_their_names(tmp_path):
    model = make_model([], {}, ["a", "b"])
    for name, items in (("a", [X]), ("b", [X, X])):
        model.graph.input.append(helper.make_tensor_sequence_value_info(name, 1, None))
        (tmp_path / name).write_bytes(numpy_helper.from_list(items, name).SerializeToString())
    onnx.save(model, tmp_path / "m.onnx")
    assert command("run", "m.onnx", "b", "a", "-o", ".", cwd=tmp_path).stderr == ""
    first = onnx.SequenceProto.FromString((tmp_path / "output_0.pb").read_bytes())
    assert len(first.tensor_values) == 1
