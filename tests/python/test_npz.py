""".npz files as the command's inputs."""

import io
import zipfile

import numpy as np
import onnx
import pytest
from helpers import command, make_model

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
FEED = {"a/b:0": X, "größe": -X}


def saved(save=np.savez, **arrays):
    stream = io.BytesIO()
    save(stream, **arrays)
    return stream.getvalue()


def run(folder, data, *arguments):
    """Runs a model that gives its inputs back."""
    onnx.save(make_model([], FEED, list(FEED)), folder / "m.onnx")
    (folder / "in.npz").write_bytes(data)
    return command("run", "m.onnx", *(arguments or ["in.npz"]), "-o", ".", cwd=folder)


def assert_read(folder, data, *arguments):
    assert run(folder, data, *arguments).stderr == ""
    for index, expected in enumerate(FEED.values()):
        np.testing.assert_array_equal(np.load(folder / f"output_{index}.npy"), expected)


def test_arrays_go_by_name_and_others_are_not_read(tmp_path):
    odd = {name: np.asfortranarray(x).astype(">f4") for name, x in reversed(FEED.items())}
    assert_read(tmp_path, saved(labels=np.array([{}, None]), **odd))


def test_an_archive_over_4_gb_has_zip64_records(tmp_path, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 100)
    data = saved(**FEED)
    assert b"PK\6\6" in data
    assert_read(tmp_path, data)


def test_an_archive_that_another_tool_has_added_to(tmp_path):
    stream = io.BytesIO(saved(**FEED))
    with zipfile.ZipFile(stream, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("__MACOSX/.DS_Store", "stray")
        archive.comment = b"a comment"
    assert_read(tmp_path, stream.getvalue())


def test_it_mixes_with_other_files(tmp_path):
    np.save(tmp_path / "x.npy", X)
    assert_read(tmp_path, saved(größe=-X), "x.npy", "in.npz")
    assert_read(tmp_path, saved(**dict.fromkeys(FEED, -X)), "x.npy", "größe=in.npz")


BAD = [
    (saved(np.savez_compressed, **FEED), "save it with numpy.savez, not with savez_compressed"),
    (saved(x=X, y=X), 'no array for the input "a/b:0"'),
    (saved(arr_0=X), 'Its arrays are "arr_0"'),
    (saved(), "holds no array"),
    (saved(**FEED)[:-30], "damaged or truncated"),
    (saved(**FEED).replace(X.tobytes(), X.T.tobytes()), 'array "a/b:0": the .npz archive is dam'),
    (saved(**dict.fromkeys(FEED, np.array([None]))), "Python objects"),
    (saved(**dict.fromkeys(FEED, X[0])), "must be float32[2,3,4], but is float32[3,4]"),
]


@pytest.mark.parametrize(("data", "cause"), BAD, ids=[cause for _, cause in BAD])
def test_a_bad_archive(tmp_path, data, cause):
    done = run(tmp_path, data)
    assert done.returncode == 1
    assert done.stderr.startswith("lonnx: in.npz: ")
    assert cause in done.stderr
