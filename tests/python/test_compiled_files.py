"""lonnx compile, and opening what it writes."""

import resource
import signal
import struct
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from graphs import Graph
from helpers import ROOT, assert_same, command, declare, make_model, node, run_onnxruntime
from onnx import helper

import lonnx

f32, u8, i8 = np.float32, np.uint8, np.int8

# Never write these files again: they stand for those that users have stored.
VERSION_1 = Path(__file__).parent / "data" / "version1.lnx"
TWO_LOCATIONS = VERSION_1.with_name("version1_two_locations.lnx")
MODEL, KEY, PLAN, CONSTANTS, PACKED = 1, 16, 17, 18, 19
PIECE = 1 << 20


def convolutions(g):
    x = g.input(g.floats(1, 16, 12, 12), ["n", 16, 12, 12])
    x = g.Relu(g.Conv(x, g.floats(16, 16, 3, 3), g.floats(16), pads=[1] * 4))
    x = g.Conv(x, g.floats(16, 1, 3, 3), group=16, strides=[2, 2])
    return g.Softmax(g.MatMul(g.Flatten(g.MaxPool(x, kernel_shape=[2, 2])), g.floats(256, 5)))


def integers(g):
    x = g.input(g.integers(u8, 1, 6, 5, 5))
    for w, group in ((g.integers(u8, 6, 6, 3, 3), 1), (g.integers(u8, 6, 1, 3, 3), 6)):
        x = g.QLinearConv(x, 0.1, u8(3), w, 0.001, u8(120), 0.2, u8(9), group=group, pads=[1] * 4)
    return g.MatMulInteger(x, g.integers(i8, 5, 7))


def blocks(g):
    w = g.DequantizeLinear(g.integers(i8, 64, 20), g.floats(2, 20), axis=0, block_size=32)
    return g.MatMul(g.input(g.floats(2, 64)), w)


def tied(g):
    g.constants |= {"w": g.integers(u8, 32, 16), "scales": g.floats(32, 1)}
    options = {"domain": "com.microsoft", "block_size": 32}
    x = g.GatherBlockQuantized("w", g.input(np.int64([3, 0])), "scales", **options)
    options |= {"K": 32, "N": 32, "accuracy_level": 4}
    gate, up = (g.MatMulNBits(x, g.integers(u8, 32, 16), g.floats(32), **options) for _ in "gu")
    return g.MatMulNBits(g.Mul(g.Relu(gate), up), "w", "scales", **options)


def recurrence(g):
    return g.LSTM(g.input(g.floats(3, 2, 4)), g.floats(1, 32, 4), g.floats(1, 32, 8), hidden_size=8)


def movement(g):
    x = g.input(g.floats(2, 3, 4), ["n", 3, "m"])
    rows = g.Reshape(x, g.Concat(g.Slice(g.Shape(x), [0], [1]), [-1], axis=0))
    best, places = g.TopK(g.Pad(g.Transpose(rows), [1, 0, 0, 2]), [2], outputs=2)
    return g.Resize(g.Add(best, g.GatherElements(best, g.Mod(places, [2]))), None, f32([2, 1]))


def control(g):
    x, state = g.input(g.floats(2, 8)), (f32, [2, 8])
    g.constants["w"] = g.floats(8, 8)
    then, otherwise = (
        helper.make_graph([node(op, ["a", other], [op])], op, [], [declare(op, state)])
        for op, other in (("MatMul", "w"), ("Add", x))
    )
    nodes = [
        node("Cast", ["trip"], ["later"], to=onnx.TensorProto.BOOL),
        node("If", ["later"], ["b"], then_branch=then, else_branch=otherwise),
        node("Neg", ["b"], ["row"]),
    ]
    ports = [declare("trip", (np.int64, [])), declare("on", (np.bool_, [])), declare("a", state)]
    results = [ports[1], declare("b", state), declare("row", state)]
    body = helper.make_graph(nodes, "body", ports, results)
    return g.Add(*g.Loop(np.int64(3), None, x, body=body, outputs=2))


def wide(g):
    return g.MatMul(g.input(g.floats(1, 600)), g.floats(600, 600))


def sequence(g):
    return g.ConcatFromSequence(g.SplitToSequence(g.input(g.floats(4, 3), ["n", 3])), axis=1)


PLANNED = [convolutions, integers, blocks, tied, recurrence, movement, control]


def save(build, folder):
    """Returns the model's file, its compiled file and a feed."""
    g = Graph(21)
    output = build(g)
    model = make_model(g.nodes, g.inputs, [output], g.constants)
    helper.set_model_props(model, {"labels": "a,b"})
    source, compiled = folder / "model.onnx", folder / "compiled"
    onnx.save(model, source)
    lonnx.compile(source, compiled)
    return source, compiled, g.feed


@pytest.mark.parametrize("build", [*PLANNED, wide])
def test_plan_runs_as_the_model_does(build, tmp_path):
    source, compiled, feed = save(build, tmp_path)
    original = lonnx.InferenceSession(source)
    sessions = [lonnx.InferenceSession(each) for each in (compiled, compiled.read_bytes())]
    compiled.unlink()
    for session in sessions:
        assert session.get_recompiled() is None
        for getter in ("get_steps", "get_inputs", "get_outputs"):
            assert getattr(session, getter)() == getattr(original, getter)()
        assert_same(session.run(None, feed), original.run(None, feed), rtol=0, atol=0)


@pytest.mark.parametrize("build", PLANNED)
def test_crafted_plans_do_not_crash(build, tmp_path):
    source, _, _ = save(build, tmp_path)
    subprocess.run([ROOT / "build/tests/c/test_crafted_plans", source], check=True)


@pytest.mark.parametrize("build", PLANNED)
def test_compiling_again_gives_the_same_bytes(build, tmp_path):
    _, compiled, _ = save(build, tmp_path)
    first = compiled.read_bytes()
    assert command("compile", compiled, "-o", compiled).returncode == 0
    assert compiled.read_bytes() == first


def test_model_that_has_no_plan_still_opens(tmp_path):
    source, compiled, feed = save(sequence, tmp_path)
    session = lonnx.InferenceSession(compiled)
    assert session.get_recompiled() == "the file holds no plan"
    assert_same(session.run(None, feed), lonnx.InferenceSession(source).run(None, feed))


@pytest.mark.parametrize("caps", [("portable", ""), ("", "portable")])
def test_file_runs_on_another_instruction_set(caps, tmp_path, monkeypatch):
    monkeypatch.setenv("LONNX_ISA", caps[0])
    source, compiled, feed = save(integers, tmp_path)
    original = lonnx.InferenceSession(source)
    monkeypatch.setenv("LONNX_ISA", caps[1])
    session = lonnx.InferenceSession(compiled)
    if session.get_isa() == original.get_isa():
        pytest.skip("this CPU has only the portable kernels")
    assert "another instruction set" in session.get_recompiled()
    assert_same(session.run(None, feed), original.run(None, feed))


def test_version_1_file_opens_with_its_external_weights(tmp_path):
    x = f32([[1, -2, 3, 0.5]])
    expected = [np.maximum(x @ (np.arange(160, dtype=f32).reshape(4, 40) - 70), 0)]
    assert "another build" in lonnx.InferenceSession(VERSION_1).get_recompiled()
    lonnx.compile(VERSION_1, tmp_path / "fresh.lnx")
    lonnx.export(tmp_path / "fresh.lnx", tmp_path / "back.onnx")
    for model in (VERSION_1, VERSION_1.read_bytes(), *tmp_path.iterdir()):
        assert_same(lonnx.InferenceSession(model).run(None, {"x": x}), expected)

    np.save(tmp_path / "x.npy", x)
    result = command("run", VERSION_1, tmp_path / "x.npy")
    assert result.returncode == 0
    assert "was compiled again" in result.stderr


def test_version_1_file_opens_with_two_locations_of_one_file():
    assert_same(lonnx.InferenceSession(TWO_LOCATIONS).run(None, {}), [f32([0, 1, 2, 3])])


def test_truncated_and_damaged_files_are_refused(tmp_path):
    data = save(integers, tmp_path)[1].read_bytes()
    for at in [*range(8, 200), *range(200, len(data), 37), len(data) - 1]:
        with pytest.raises(lonnx.Error, match="compiled file is truncated"):
            lonnx.InferenceSession(data[:at])
        with pytest.raises(lonnx.Error, match=r"compiled file is (damaged|truncated)"):
            lonnx.InferenceSession(data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :])


# What follows reads and writes the container as docs/lnx-format.md describes it.


def xxh64(data, seed):
    p1, p2, p3 = 0x9E3779B185EBCA87, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9
    p4, mask = 0x85EBCA77C2B2AE63, 2**64 - 1

    def rotate(x, bits):
        return (x << bits | x >> 64 - bits) & mask

    def mix(lane, word):
        return rotate(lane + word * p2 & mask, 31) * p1 & mask

    lanes = [seed + offset & mask for offset in (p1 + p2, p2, 0, -p1)]
    for words in struct.iter_unpack("<4Q", data):
        lanes = list(map(mix, lanes, words))
    h = sum(map(rotate, lanes, (1, 7, 12, 18))) & mask
    for lane in lanes:
        h = (h ^ mix(0, lane)) * p1 + p4 & mask
    h = h + len(data) & mask
    h = (h ^ h >> 33) * p2 & mask
    h = (h ^ h >> 29) * p3 & mask
    return h ^ h >> 32


def table_of(data):
    (count,) = struct.unpack_from("<I", data, 12)
    return list(struct.iter_unpack("<4Q", data[32 : 32 + 32 * count]))


def sections_of(data):
    return {kind: data[offset : offset + size] for kind, offset, size, _ in table_of(data)}


def assemble(sections):
    table, body, start = b"", b"", (len(sections) + 2) // 2 * 64
    for kind, content in sections.items():
        padded = content + bytes(-len(content) % 64)
        pieces = (padded[at : at + PIECE] for at in range(0, len(padded), PIECE))
        checksum = sum(xxh64(piece, i) for i, piece in enumerate(pieces)) % 2**64
        table += struct.pack("<4Q", kind, start + len(body), len(content), checksum)
        body += padded
    table = table.ljust(start - 32, b"\0")
    header = struct.pack("<IIQQ", 1, len(sections), start + len(body), xxh64(table, len(sections)))
    return b"\x89LNX\r\n\x1a\n" + header + table + body


def test_format_is_as_documented(tmp_path):
    source, compiled, _ = save(wide, tmp_path)
    sections = sections_of(compiled.read_bytes())
    assert sections[MODEL] == source.read_bytes()
    assert assemble(sections) == compiled.read_bytes()


@pytest.mark.parametrize(
    ("kind", "change", "reason"),
    [
        (KEY, lambda key: b"0.0.1" + key[5:], "another build"),
        (PLAN, lambda plan: plan[:-9], "unsound"),
        (PLAN, lambda plan: plan.replace(b"gemm", b"copy"), "do not suit the step"),
        (PACKED, lambda packed: packed[:-64], "unsound"),
        (PACKED, lambda packed: b"\7" + packed[1:], "packed weights do not suit"),
    ],
)
def test_model_is_compiled_again_if_the_plan_does_not_serve(kind, change, reason, tmp_path):
    source, compiled, feed = save(integers, tmp_path)
    sections = sections_of(compiled.read_bytes())
    changed = sections | {kind: change(sections[kind]), 99: b"from a later release"}
    session = lonnx.InferenceSession(assemble(changed))
    assert reason in session.get_recompiled()
    assert_same(session.run(None, feed), lonnx.InferenceSession(source).run(None, feed))


@pytest.mark.parametrize("kind", [-np.inf, np.nan, 11])
def test_forged_activation_is_refused(kind, tmp_path):
    _, compiled, feed = save(recurrence, tmp_path)
    sections = sections_of(compiled.read_bytes())
    sigmoid_then_tanh = f32([0, 1, 0, 1, 1, 0]).tobytes()
    assert sections[CONSTANTS].count(sigmoid_then_tanh) == 1
    forged = f32(kind).tobytes() + sigmoid_then_tanh[4:]
    sections[CONSTANTS] = sections[CONSTANTS].replace(sigmoid_then_tanh, forged)
    with pytest.raises(lonnx.Error, match=r"LSTM.*activation is unknown"):
        lonnx.InferenceSession(assemble(sections)).run(None, feed)


def test_long_sections_are_checked_when_they_are_needed(tmp_path):
    _, compiled, _ = save(wide, tmp_path)
    data = compiled.read_bytes()
    ends = {kind: offset + size for kind, offset, size, _ in table_of(data)}
    for kind, reader in ((PACKED, "bench"), (MODEL, "check")):
        damaged = bytearray(data)
        damaged[ends[kind] - 1000] ^= 1
        compiled.write_bytes(damaged)
        result = command(reader, compiled)
        assert result.returncode == 1
        assert "does not match its checksum" in result.stderr
    assert lonnx.InferenceSession(compiled).get_recompiled() is None


@pytest.mark.parametrize("action", [signal.SIG_IGN, signal.SIG_DFL], ids=["full disk", "killed"])
def test_failed_write_leaves_the_old_file_whole(action, tmp_path):
    source, compiled, _ = save(wide, tmp_path)
    old = compiled.read_bytes()

    def limit_files():
        signal.signal(signal.SIGXFSZ, action)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(old) // 2,) * 2)

    result = command("compile", source, "-o", compiled, preexec_fn=limit_files)
    assert result.returncode == (1 if action == signal.SIG_IGN else -signal.SIGXFSZ)
    assert compiled.read_bytes() == old


def test_products_with_the_same_weights_store_them_once(tmp_path):
    g = Graph()
    x, w = g.input(g.floats(3, 192)), g.Identity(g.floats(192, 192) / 14)
    y = g.Gemm(g.Relu(g.MatMul(g.Tanh(g.MatMul(x, w)), w)), w, transB=1)
    model = make_model(g.nodes, g.inputs, [y], g.constants)
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    lonnx.compile(tmp_path / "m.onnx", tmp_path / "m.lnx")
    # The file holds the model, and the weights packed as they are and as transposed.
    assert (tmp_path / "m.lnx").stat().st_size < 3.3 * model.ByteSize()
    got = lonnx.InferenceSession(tmp_path / "m.lnx").run(None, g.feed)
    assert_same(got, run_onnxruntime(model, g.feed), 1e-4, 1e-5)
