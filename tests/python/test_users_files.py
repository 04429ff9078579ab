"""What lonnx writes spares its inputs and keeps what was there, and what it has read stays read."""

import json
import os
import shutil
import signal
import stat
import subprocess
import threading
from contextlib import suppress

import numpy as np
import onnx
import pytest
from helpers import COMMAND, ROOT, assert_same, command, make_model, node

import lonnx

f32 = np.float32
X = np.linspace(-1, 1, 600, dtype=f32).reshape(1, 600)
W = np.random.default_rng(0).integers(-9, 9, (600, 600)).astype(f32)


def save(path, weights=W, data=None):
    model = make_model([node("MatMul", ["x", "w"], ["y"])], {"x": X}, ["y"], {"w": weights})
    onnx.save(model, path, save_as_external_data=bool(data), location=data)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("m.onnx", data="m.data")
    np.save("x.npy", X)
    return tmp_path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def succeed(*arguments, **options):
    result = command(*arguments, **options)
    assert result.returncode == 0, result.stderr
    return result


def assert_product(session, weights=W):
    assert_same(session.run(None, {"x": X}), [X @ weights], atol=1e-3)


WRITERS = {
    "export": ["export", "m.onnx", "-o", "out/output_0.npy"],
    "compile": ["compile", "m.onnx", "-o", "out/output_0.npy"],
    "run": ["run", "m.onnx", "x=x.npy", "-o", "out"],
    "trace": ["bench", "m.onnx", "x.npy", "--seconds=0", "--trace", "out/output_0.npy"],
}


@pytest.fixture
def output(folder):
    """The file that each of the WRITERS writes."""
    (folder / "out").mkdir()
    return folder / "out" / "output_0.npy"


@pytest.mark.parametrize("link", [os.symlink, os.link])
@pytest.mark.parametrize("writer", WRITERS)
def test_no_command_overwrites_what_it_reads(writer, link, folder, output):
    shutil.copy(ROOT / "build/plugins/swish.so", "swish.so")
    tensors = ["x.npy"] if writer in ("run", "trace") else []
    for name in ["m.onnx", "m.data", "swish.so", *tensors]:
        link(folder / name, output)
        before = contents(folder)
        result = command(*WRITERS[writer], "--plugin", "swish.so")
        assert result.returncode == 1
        assert "writing out/output_0.npy would overwrite the input" in result.stderr
        assert f"{name}: choose" in result.stderr
        assert contents(folder) == before
        output.unlink()


@pytest.mark.parametrize("write", [lonnx.export, lonnx.compile])
@pytest.mark.parametrize("name", ["m.onnx", "./m.data"])
def test_no_function_overwrites_what_it_reads(write, name, folder):
    before = contents(folder)
    with pytest.raises(lonnx.Error, match="would overwrite the input"):
        write("m.onnx", name)
    assert contents(folder) == before


def test_only_compile_may_replace_a_compiled_file():
    lonnx.compile("m.onnx", "m.lnx")
    assert command("export", "m.lnx", "-o", "m.lnx").returncode == 1
    succeed("compile", "m.lnx", "-o", "./m.lnx")
    assert_product(lonnx.InferenceSession("m.lnx"))


@pytest.mark.parametrize("spelling", ["out", "new/../out"])
def test_run_does_not_overwrite_the_output_that_it_is_fed(spelling, output):
    shutil.copy("x.npy", output)
    assert command("run", "m.onnx", output, "-o", spelling).returncode == 1
    assert np.array_equal(np.load(output), X)


@pytest.mark.parametrize("writer", WRITERS)
def test_output_keeps_its_links_mode_and_owner(writer, folder, output):
    target = folder / ("n" * 255)
    output.symlink_to("../link")
    (folder / "link").symlink_to(target.name)
    succeed(*WRITERS[writer], umask=0o027)
    assert stat.S_IMODE(target.stat().st_mode) == 0o640

    target.write_text("old")
    target.chmod(0o604)
    with suppress(PermissionError):
        os.chown(target, 1234, 5678)
    old = target.stat()
    succeed(*WRITERS[writer], umask=0o027)
    new = target.stat()
    assert (new.st_mode, new.st_uid, new.st_gid) == (old.st_mode, old.st_uid, old.st_gid)
    assert new.st_size > old.st_size
    assert output.is_symlink()
    assert (folder / "link").is_symlink()


def test_output_keeps_its_access_list(output):
    # The owner and user 1234 may read it, and its group may not.
    entries = bytes.fromhex(
        "02000000 01000600ffffffff 02000400d2040000 04000000ffffffff "
        "10000400ffffffff 20000000ffffffff"
    )
    output.touch()
    try:
        os.setxattr(output, "system.posix_acl_access", entries)
    except OSError:
        pytest.skip("this file system has no access lists")
    succeed(*WRITERS["export"])
    assert os.getxattr(output, "system.posix_acl_access") == entries


@pytest.mark.parametrize("writer", ["export", "compile", "run"])
def test_fifo_is_written_into(writer, output):
    succeed(*WRITERS[writer])
    expected = output.read_bytes()
    output.unlink()
    os.mkfifo(output)
    with subprocess.Popen([COMMAND, *WRITERS[writer]]) as process:
        assert output.read_bytes() == expected
    assert process.returncode == 0
    assert output.is_fifo()


@pytest.mark.parametrize(("minor", "status"), [(3, 0), (7, 1)], ids=["null", "full"])
def test_device_is_written_into(minor, status, output):
    try:
        os.mknod(output, stat.S_IFCHR | 0o600, os.makedev(1, minor))
        output.open("wb").close()
    except PermissionError:
        pytest.skip("making a device needs privileges")
    assert command(*WRITERS["compile"]).returncode == status
    assert output.is_char_device()


def test_file_behind_standard_output_is_written_into(folder, output):
    succeed("export", "m.onnx", "-o", "expected")
    output.symlink_to("/proc/self/fd/1")
    with (folder / "log").open("w+b") as log:
        subprocess.run([COMMAND, *WRITERS["export"]], stdout=log, check=True)
        assert log.read() == (folder / "expected").read_bytes()


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_signal_leaves_no_draft(ending, folder, output):
    """The graph is drafted by the time its weights are, and a FIFO holds the command there."""
    size = 2**29 + 1
    with (folder / "zeros").open("wb") as zeros:
        zeros.truncate(4 * size)
    model = make_model([node("Add", ["x", "w"], ["y"])], {"x": f32([1])}, ["y"])
    weights = model.graph.initializer.add(name="w", data_type=1, dims=[size], data_location=1)
    weights.external_data.add(key="location", value="zeros")
    (folder / "m.onnx").write_bytes(model.SerializeToString())
    output.write_text("old")
    pipe = output.with_suffix(".npy.data")
    os.mkfifo(pipe)
    with subprocess.Popen([COMMAND, *WRITERS["export"], "--map"]) as process, pipe.open("rb"):
        process.send_signal(ending)
        assert process.wait() == -ending
    assert set(output.parent.iterdir()) == {output, pipe}
    assert output.read_text() == "old"


def test_reused_folder_loses_only_stale_outputs(output):
    out = output.parent
    kept = ["output_01.npy", "output_1.npy.bak", "output_.pb", "output_1.txt", "my_output_1.pb"]
    for name in [*kept, "output_0.pb", "output_1.npy", "output_12.pb"]:
        (out / name).touch()
    (out / "output_2.npy").mkdir()
    os.mkfifo(out / "output_3.npy")
    shutil.copy("x.npy", out / "output_4.npy")
    output.symlink_to("output_5.npy")
    before = set(out.iterdir())
    assert command("run", "m.onnx", "-o", out).returncode == 1
    assert set(out.iterdir()) == before

    succeed("run", "m.onnx", out / "output_4.npy", "-o", out)
    numbered = [f"output_{n}.npy" for n in (0, 2, 3, 4, 5)]
    assert {path.name for path in out.iterdir()} == {*kept, *numbered}


@pytest.mark.parametrize("name", ["m.onnx", "m.lnx"])
def test_open_model_does_not_notice_its_files(name, folder):
    lonnx.compile("m.onnx", "m.lnx")
    session = lonnx.InferenceSession(name)
    for path in folder.glob("m.*"):
        path.write_bytes(b"\x7f" * path.stat().st_size)
    assert_product(session)
    for path in folder.glob("m.*"):
        path.write_bytes(b"")
    assert_product(session)


@pytest.mark.parametrize("maps", [False, True])
def test_compiled_file_is_mapped_only_on_request(maps, folder):
    options = lonnx.SessionOptions(map_files=maps)
    lonnx.compile("m.onnx", "m.lnx", options)
    session = lonnx.InferenceSession("m.lnx", options)
    assert (str(folder / "m.lnx") in (folder / "/proc/self/maps").read_text()) == maps
    assert_product(session)
    assert_product(lonnx.InferenceSession("m.onnx", options))


@pytest.mark.parametrize("name", ["whole.onnx", "m.data", "m.lnx"])
def test_file_that_is_rewritten_while_it_is_opened_gives_one_version_or_an_error(name, folder):
    versions = []
    for weights in (W, -W):
        (folder / "m.data").write_bytes(weights.tobytes())
        save("whole.onnx", weights)
        lonnx.compile("m.onnx", "m.lnx")
        versions.append((folder / name).read_bytes())

    def rewrite():
        for version in versions * 10:
            (folder / name).write_bytes(version)

    writer = threading.Thread(target=rewrite)
    writer.start()
    while writer.is_alive():
        with suppress(lonnx.Error):
            session = lonnx.InferenceSession(name.replace(".data", ".onnx"))
            (y,) = session.run(None, {"x": X})
            assert any(np.allclose(y, X @ weights, atol=1e-3) for weights in (W, -W))


def test_weights_that_share_their_bytes_survive_each_others_packing(folder):
    nodes = [node("MatMul", ["x", "a"], ["t"]), node("MatMul", ["t", "b"], ["y"])]
    model = make_model([*nodes, node("Add", ["x", "c"], ["z"])], {"x": X}, ["y", "z"])
    for name, rows, offset in (("a", 600, 0), ("b", 600, 0), ("c", 100, 2400 * 300)):
        weights = model.graph.initializer.add(name=name, data_type=1, dims=[rows, 600])
        weights.data_location = onnx.TensorProto.EXTERNAL
        weights.external_data.add(key="location", value="m.data")
        weights.external_data.add(key="offset", value=str(offset))
    (folder / "m.onnx").write_bytes(model.SerializeToString())
    results = lonnx.InferenceSession("m.onnx").run(None, {"x": X})
    assert_same(results, [X @ W @ W, X + W[300:400]], atol=0.1)


def test_what_is_read_must_fit_the_memory_limit():
    lonnx.compile("m.onnx", "m.lnx")
    with pytest.raises(lonnx.Error, match="memory limit"):
        lonnx.InferenceSession("m.lnx", lonnx.SessionOptions(memory_limit=1e6))
    options = lonnx.SessionOptions(memory_limit=1e6, map_files=True)
    assert_product(lonnx.InferenceSession("m.lnx", options))


def strict_json(text):
    """Lone surrogates, which Python's parser lets pass, cannot be encoded."""
    return json.dumps(json.loads(text), ensure_ascii=False).encode().decode()


def test_names_that_are_not_utf8_are_escaped(folder):
    name = "@" * 9 + 'é"'
    nodes = [node("MatMul", ["x", "w"], [name], name=name)]
    model = make_model(nodes, {"x": (f32, [name, 600])}, [name], {"w": W}, domains={name: 1})
    odd = model.SerializeToString().replace(b"@" * 9, b"\xff\x9b\xed\xa0\x80\xc2\x9b\x1b\xc3")
    (folder / "m.onnx").write_bytes(odd)
    stray = r"\xff\x9b\xed\xa0\x80"

    # The command's output is decoded strictly.
    assert stray + r'\xc2\x9b\x1b\xc3é"' in succeed("inspect", "m.onnx").stdout
    assert stray + r'\xc2\x9b\x1b\xc3é"' in succeed("run", "m.onnx", "x.npy").stdout
    quoted = stray.replace("\\", r"\\")
    for text in (
        succeed("inspect", "m.onnx", "--dot").stdout,
        strict_json(succeed("inspect", "m.onnx", "--json").stdout),
        strict_json(succeed("diff", "m.onnx", "x.npy", "--json").stdout),
        strict_json(
            succeed("bench", "m.onnx", "--seconds=0", "--profile", "--json", "--trace=t").stdout
        ),
        strict_json((folder / "t").read_text()),
    ):
        assert quoted in text
    summary = lonnx.inspect("m.onnx")
    assert summary.outputs[0]["name"] == stray + '\x9b\x1b\\xc3é"'
    assert stray.encode() in str(summary).encode()
