""".npy and .pb files as the command's inputs."""

import io
import struct

import numpy as np
import onnx
import pytest
from helpers import assert_same, command, make_model, node
from onnx import helper, numpy_helper

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
TYPES = ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?", "c8", "c16"]


def npy(array, version=None):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, np.asanyarray(array), version)
    return stream.getvalue()


def npz():
    stream = io.BytesIO()
    np.savez(stream, x=X)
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
    (npz(), ".npz file: save each input with numpy.save"),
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
