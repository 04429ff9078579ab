"""Weights in other files: where they may lie, and what is said when they are not there."""

import os

import numpy as np
import onnx
import pytest
from helpers import command, make_model, node

import lonnx

VALUES = np.arange(100, dtype=np.float32)
DATA = VALUES.tobytes()


def stored(name, count=100, **entries):
    tensor = onnx.TensorProto(name=name, data_type=onnx.TensorProto.FLOAT, dims=[count])
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


def joining(*tensors):
    model = make_model([node("Concat", [t.name for t in tensors], ["y"], axis=0)], {}, ["y"])
    model.graph.initializer.extend(tensors)
    return model.SerializeToString()


def at(location, **entries):
    return joining(stored("w", location=location, **entries))


def lay_out(root, files):
    """Bytes make a file, and a string makes a link."""
    for name, contents in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(contents, bytes):
            path.write_bytes(contents)
        else:
            path.symlink_to(contents)


def load(path):
    return lonnx.InferenceSession(path).run(None, {})[0].tolist()


SNAPSHOT = "hub/models--a--b/snapshots/rev"
BLOBS = "hub/models--a--b/blobs"

# The first file is the one to open.
INSIDE = {
    "dot": {"m/m.onnx": at("./w"), "m/w": DATA},
    "subfolder": {"m/m.onnx": at("sub//w"), "m/sub/w": DATA},
    "down and up": {"m/m.onnx": at("sub/../w"), "m/sub/other": b"", "m/w": DATA},
    "dots in a name": {"m/m.onnx": at("..w"), "m/..w": DATA},
    "odd names": {"a b=é/模 型.onnx": at("权 重=.bin"), "a b=é/权 重=.bin": DATA},
    "misaligned": {"m.onnx": at("w", offset=3, checksum="ab"), "w": b"odd" + DATA + b"more"},
    "link": {"m/m.onnx": at("w"), "m/w": "sub/real", "m/sub/real": DATA},
    "linked model": {"m/m.onnx": "../real/m.onnx", "m/w": DATA, "real/m.onnx": at("w")},
    "both linked": {"m/m.onnx": "../r/m.onnx", "m/w": "../r/w", "r/m.onnx": at("w"), "r/w": DATA},
    "hub": {
        f"{SNAPSHOT}/m.onnx": "../../blobs/1",
        f"{SNAPSHOT}/w": "../../blobs/2",
        f"{BLOBS}/1": at("w"),
        f"{BLOBS}/2": DATA,
    },
    "hub, in a subfolder": {
        f"{SNAPSHOT}/onnx/m.onnx": "../../../blobs/1",
        f"{SNAPSHOT}/onnx/w": "../../../blobs/2",
        f"{BLOBS}/1": at("w"),
        f"{BLOBS}/2": DATA,
    },
    "hub, with blobs shared between repositories": {
        f"{SNAPSHOT}/onnx/m.onnx": "../../../blobs/1",
        f"{SNAPSHOT}/onnx/w": "../../../blobs/2",
        f"{BLOBS}/1": "../../blobs/aa/aa1",
        f"{BLOBS}/2": "../../blobs/bb/bb2",
        "hub/blobs/aa/aa1": at("w"),
        "hub/blobs/bb/bb2": DATA,
    },
}

OUTSIDE = {
    "parent": {"m/m.onnx": at("../w")},
    "parent, and missing": {"m/m.onnx": at("../gone")},
    "down and further up": {"m/m.onnx": at("sub/./../../w"), "m/sub/other": b""},
    "link": {"m/m.onnx": at("w"), "m/w": "../w"},
    "linked subfolder": {"m/m.onnx": at("sub/w"), "m/sub": ".."},
    "up from a link": {"m/m.onnx": at("sub/../w"), "m/sub": "."},
    "folder with a longer name": {"m/m.onnx": at("w"), "m/w": "../m2/w", "m2/w": DATA},
    "model linked upwards": {"m/m.onnx": "../real", "m/w": "../w", "real": at("w")},
    "blobs of no cache": {"m/m.onnx": at("w"), "m/w": "../blobs/w", "blobs/w": DATA},
    "blob that is a link": {
        f"{SNAPSHOT}/m.onnx": "../../blobs/1",
        f"{SNAPSHOT}/w": "../../blobs/2",
        f"{BLOBS}/1": at("w"),
        f"{BLOBS}/2": "../../../w",
    },
}


@pytest.mark.parametrize("files", INSIDE.values(), ids=INSIDE)
def test_data_inside_the_folder(tmp_path, monkeypatch, files):
    lay_out(tmp_path, files)
    path = tmp_path / next(iter(files))
    assert load(path) == VALUES.tolist()
    (tmp_path / "linked").symlink_to(path.parent)
    assert load(tmp_path / "linked" / path.name) == VALUES.tolist()
    monkeypatch.chdir(path.parent)
    assert load(path.name) == VALUES.tolist()


@pytest.mark.parametrize("files", OUTSIDE.values(), ids=OUTSIDE)
def test_data_outside_the_folder(tmp_path, files):
    lay_out(tmp_path, {**files, "w": DATA})
    with pytest.raises(lonnx.Error, match=r'tensor "w": external data .* outside the model'):
        load(tmp_path / next(iter(files)))


def test_an_absolute_location(tmp_path):
    lay_out(tmp_path, {"m.onnx": at(tmp_path / "w"), "w": DATA})
    with pytest.raises(lonnx.Error, match="outside the model's folder"):
        load(tmp_path / "m.onnx")


def test_several_files_and_a_compiled_file_that_holds_them(tmp_path):
    tensors = [
        stored("a", 40, location="one", offset=240, length=160),
        stored("b", location="sub/two"),
        stored("c", 0, location="none"),
        stored("d", 60, location="one"),
    ]
    lay_out(
        tmp_path / "m", {"m.onnx": joining(*tensors), "one": DATA, "sub/two": DATA, "none": b""}
    )
    expected = [*VALUES[60:], *VALUES, *VALUES[:60]]
    assert load(tmp_path / "m" / "m.onnx") == expected
    assert command("compile", "m/m.onnx", "-o", "m.lnx", cwd=tmp_path).returncode == 0
    assert load(tmp_path / "m.lnx") == expected


def test_a_file_with_many_locations_is_stored_once(tmp_path):
    locations = ["one", "two", "link", *("./" * i + "one" for i in range(1, 9)), "./two"]
    tensors = [stored(f"w{i}", location=location) for i, location in enumerate(locations)]
    one = DATA + bytes(10**6)
    files = {"m.onnx": joining(*tensors), "one": one, "two": (-VALUES).tobytes(), "link": "one"}
    lay_out(tmp_path, files)
    lonnx.compile(tmp_path / "m.onnx", tmp_path / "m.lnx")
    lonnx.compile(tmp_path / "m.lnx", tmp_path / "again.lnx")
    lonnx.export(tmp_path / "again.lnx", tmp_path / "exported.onnx")
    expected = np.concatenate([-VALUES if "two" in name else VALUES for name in locations])
    for name in "m.onnx", "m.lnx", "again.lnx", "exported.onnx":
        assert load(tmp_path / name) == expected.tolist()
        assert (tmp_path / name).stat().st_size < 2 * len(one)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (at("gone"), '"gone": cannot open.*copy it into the model\'s folder'),
        (at("w\0"), "cannot open"),
        (at("circle"), '"circle": cannot open'),
        (joining(stored("w")), "location is missing"),
        (at("sub"), "a folder"),
        (at("pipe"), "not a regular file"),
        (at("w", offset=1), "too short: it has 400 bytes, and 400 are needed at offset 1$"),
        (at("w", offset=2**63 - 1), "too short"),
        (at("w", offset=2**64), "no offset or length"),
        (at("w", offset=-4), "no offset or length"),
        (at("w", length="4e2"), "no offset or length"),
        (at("w", length=404), "too short"),
        (at("w", length=396), "needs 400 bytes"),
        (at("pointer"), "too short.*git lfs pull"),
        (joining(stored("w", 2, location="pointer")), "is a Git LFS pointer"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_data(tmp_path, model, cause):
    pointer = b"version https://git-lfs.github.com/spec/v1\n"
    files = {"m.onnx": model, "w": DATA, "sub/w": DATA, "circle": "circle", "pointer": pointer}
    lay_out(tmp_path, files)
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(lonnx.Error, match=f'm.onnx: tensor "w": .*{cause}'):
        load(tmp_path / "m.onnx")
