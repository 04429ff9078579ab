"""State slots give what feeding the outputs back gives, and extend a cache in place."""

import subprocess

import helpers
import numpy as np
import onnx
import pytest
from helpers import assert_same, parse
from single import build, floats

import lonnx

CACHES = {"past_k": "k", "past_v": "v"}
HEADS = "float[b,2,s,8] new_k, float[b,2,s,8] new_v, float[b,2,p,8] past_k, float[b,2,p,8] past_v"
RESULTS = "float[b,?,s,8] y, float[b,2,t,8] k, float[b,2,t,8] v"
EXTEND = "k = Concat<axis=2>(past_k, new_k) v = Concat<axis=2>(past_v, new_v)"
ATTEND = """kt = Transpose<perm=[0,1,3,2]>({k}) scores = MatMul(q, kt)
    weights = Softmax(scores) y = MatMul(weights, {v})"""
REPEAT = """{x}1 = Unsqueeze({x}, two) {x}2 = Expand({x}1, copies)
    {x}3 = Shape<start=2>({x}) {x}4 = Concat<axis=0>(heads, {x}3) {x}5 = Reshape({x}2, {x}4)"""
CONSTANTS = "<int64[1] two = {2}, int64[5] copies = {1,1,2,1,1}, int64[2] heads = {0,4}>"


def decoder(body, heads=2, results=RESULTS):
    return parse(f"g (float[b,{heads},s,8] q, {HEADS}) => ({results}) {CONSTANTS} {{{body}}}", 23)


DECODERS = {
    "attention": decoder(
        'y, k, v = Attention<is_causal=1>(q, new_k, new_v, "", past_k, past_v)', 4
    ),
    "concat": decoder(EXTEND + ATTEND.format(k="k", v="v")),
    "repeated": decoder(
        f"{EXTEND} {REPEAT.format(x='k')} {REPEAT.format(x='v')} {ATTEND.format(k='k5', v='v5')}", 4
    ),
}
OTHER_READERS = {
    "of the present": decoder(f"{EXTEND} y = Add(k, v)"),
    "of the past": decoder(f"{EXTEND} y = Attention(q, past_k, past_v)"),
    "as an output": decoder(f"{EXTEND} y = Identity(k)"),
    "in the other slot": decoder(f"{EXTEND.replace('past_k', 'past_v')} y = Attention(q, k, v)"),
    "crossed": decoder(
        "v = Concat<axis=2>(past_k, new_k) k = Concat<axis=2>(past_v, new_v) y = Attention(q, k, v)"
    ),
}


class Twin:
    """A state, and a plain loop that it must agree with in every byte."""

    def __init__(self, model, pairs, values, **options):
        self.session = helpers.open_lonnx(model, **options)
        self.state, self.pairs, self.values = self.session._start(pairs), pairs, {}
        self.set(values)

    def set(self, values):
        self.values |= values
        for name, value in values.items():
            self.state.set(name, value)

    def rewind(self, axis, length):
        for name, value in self.values.items():
            self.state.rewind(name, axis, length)
            self.values[name] = value.take(range(length), axis)

    def run(self, names, feed):
        expected = self.session.run([*names, *self.pairs.values()], feed | self.values)
        self.values = dict(zip(self.pairs, expected[len(names) :], strict=True))
        assert_same(self.state.run(names, feed), expected[: len(names)], 0, 0)

    def check(self):
        assert_same(list(map(self.state.get, self.values)), list(self.values.values()), 0, 0)


def step(model, tokens, batch=2):
    heads = model.graph.input[0].type.tensor_type.shape.dim[1].dim_value
    new = {name: floats(batch, 2, tokens, 8) for name in ("new_k", "new_v")}
    return {"q": floats(batch, heads, tokens, 8), **new}


@pytest.mark.parametrize("options", [{}, {"threads": 2}, {"reference": True}])
@pytest.mark.parametrize("name", [*DECODERS, *OTHER_READERS])
def test_a_cache_grows_rewinds_and_resets(name, options):
    model = (DECODERS | OTHER_READERS)[name]
    twin = Twin(model, CACHES, dict.fromkeys(CACHES, floats(2, 2, 1, 8)), **options)
    for tokens in (4, 1, 1, 1, 1, 20, 0, 1):
        twin.run(["y"], step(model, tokens))
    twin.rewind(2, 6)
    twin.run([], step(model, 3))
    twin.run(["y"], step(model, 1))
    twin.rewind(0, 1)
    twin.run(["y"], step(model, 2, batch=1))
    twin.check()
    twin.run(["y"], step(model, 1, batch=1))
    twin.set(dict.fromkeys(CACHES, floats(3, 2, 2, 8)))
    twin.run(["y"], step(model, 2, batch=3))
    twin.check()


def has_room_for_one_copy(model, values, feed):
    """Whether runs fit a memory limit that a second copy of the slots would break."""
    limit = int(1.7 * sum(value.nbytes for value in values.values()))
    options = lonnx.SessionOptions(memory_limit=limit, intra_op_num_threads=1)
    session = lonnx.InferenceSession(model.SerializeToString(), options)
    outputs = [output.name for output in model.graph.output]
    state = session._start(dict(zip(values, outputs[1:], strict=True)))
    for name, value in values.items():
        state.set(name, value)
        state.rewind(name, 2, value.shape[2] - 3)
    try:
        for _ in range(3):
            state.run(outputs[:1], feed)
    except lonnx.Error as error:
        assert "memory limit" in str(error)  # noqa: PT017
        return False
    return True


LONG = np.zeros((1, 2, 1 << 14, 8), np.float32)


@pytest.mark.parametrize("name", [*DECODERS, "of the present"])
def test_a_cache_is_extended_in_place(name):
    model = (DECODERS | OTHER_READERS)[name]
    in_place = has_room_for_one_copy(model, dict.fromkeys(CACHES, LONG), step(model, 1, 1))
    assert in_place == (name in DECODERS)


@pytest.mark.parametrize("name", DECODERS)
def test_a_float16_cache_is_extended_in_place(name):
    model = onnx.ModelProto.FromString(DECODERS[name].SerializeToString())
    for port in (*model.graph.input, *model.graph.output):
        port.type.tensor_type.elem_type = onnx.TensorProto.FLOAT16
    feed = {name: x.astype(np.float16) for name, x in step(model, 1, 1).items()}
    assert has_room_for_one_copy(model, dict.fromkeys(CACHES, LONG.astype(np.float16)), feed)


@pytest.mark.parametrize("op", ["GroupQueryAttention", "MultiHeadAttention", "with a length"])
def test_the_caches_of_onnxruntime_are_extended_in_place(op):
    used, options = LONG.shape[2] - 9, {"outputs": 3, "free": 3, "num_heads": 2}
    if op == "GroupQueryAttention":
        rest, options["kv_num_heads"] = (LONG, LONG, np.int32([used]), np.int32(used + 1)), 2
    else:
        rest = None, None, None, LONG, LONG, np.int32([used]) if op == "with a length" else None
        op = "MultiHeadAttention"
    model, feed = build(f"ms.{op}", *floats(3, 1, 1, 16), *rest, **options)
    caches = {name: feed.pop(name) for name in list(feed) if feed[name].ndim == 4}
    assert has_room_for_one_copy(model, caches, feed)


def grouped(tokens, lengths, dtype):
    qkv = {f"x{i}": floats(2, tokens, 8 * heads, dtype=dtype) for i, heads in enumerate((4, 2, 2))}
    return qkv | {"x5": np.int32(lengths) - 1, "x6": np.array(max(lengths), np.int32)}


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("capacity", [0, 12])
def test_a_failed_run_leaves_a_cache_as_it_was(capacity, dtype):
    past, feed = floats(2, 2, capacity, 8, dtype=dtype), grouped(3, [3, 2], dtype)
    q, k, v, *lengths = feed.values()
    options = {"outputs": 3, "free": 3, "num_heads": 4, "kv_num_heads": 2}
    model, _ = build("ms.GroupQueryAttention", q, k, v, past, past, *lengths, **options)
    model.graph.node.append(helpers.node("Gather", ["y0", "row"], ["picked"]))
    model.graph.input.append(helpers.declare("row", np.array(0)))
    model.graph.output[0].name = "picked"
    twin = Twin(model, {"x3": "y1", "x4": "y2"}, {"x3": past, "x4": past})
    twin.run(["picked"], feed | {"row": np.array(0)})
    for tokens, lengths in ((1, [4, 3]), (1, [2, 4]), (5, [9, 9]), (1, [10, 10])):
        with pytest.raises(lonnx.Error, match="Gather"):
            twin.state.run(["picked"], grouped(tokens, [tokens] * 2, dtype) | {"row": np.array(7)})
        twin.run(["picked"], grouped(tokens, lengths, dtype) | {"row": np.array(1)})
    with pytest.raises(lonnx.Error, match="Gather"):
        twin.state.run(["picked"], grouped(40, [45, 40], dtype) | {"row": np.array(7)})
    twin.check()


def test_rows_that_wrap_around_are_restored():
    model = parse(
        """g (float[1,2,5,3] past, float[1,2,3,3] rows, int64[1] at, int64 row) => (y, present) {
            present = TensorScatter<mode="circular">(past, rows, at) y = Gather(rows, row) }""",
        24,
    )
    twin = Twin(model, {"past": "present"}, {"past": floats(1, 2, 5, 3)})
    for at in range(6):
        feed = {"rows": floats(1, 2, 3, 3), "at": np.int64([at])}
        with pytest.raises(lonnx.Error, match="Gather"):
            twin.state.run(["y"], feed | {"row": np.array(1)})
        twin.check()
        twin.run(["y"], feed | {"row": np.array(0)})


def merged_decoder(kept):
    """As optimum writes one: the first run makes both caches, and later ones extend the first."""
    return parse(
        f"""g (float[1,2,s,8] q, float[1,2,e,8] memory, bool uses_cache,
               float[1,2,p,8] past, float[?,2,c,8] past_cross) => (y, present, cross) {{
            y, present, cross = If(uses_cache) <
                then_branch = later () => (y1, present1, cross1) {{
                    present1 = Concat<axis=2>(past, q) own1 = Attention(q, present1, present1)
                    y1 = Attention(own1, past_cross, past_cross) cross1 = {kept} }},
                else_branch = first () => (y2, present2, cross2) {{
                    present2 = Neg(q) cross2 = Neg(memory) y2 = Attention(q, cross2, cross2) }}>
        }}""",
        23,
    )


@pytest.mark.parametrize("kept", ["Identity(past_cross)", "Constant<value=float[0,2,1,8] {}>()"])
def test_a_merged_decoder(kept):
    pairs, empty = {"past": "present", "past_cross": "cross"}, floats(1, 2, 0, 8)
    twin = Twin(merged_decoder("Identity(past_cross)"), pairs, dict.fromkeys(pairs, empty))
    twin.state = helpers.open_lonnx(merged_decoder(kept))._start(pairs)
    twin.set(twin.values)
    for uses_cache in (False, True, True, True, False, True):
        feed = {"q": floats(1, 2, 1, 8), "memory": floats(1, 2, 5, 8)}
        twin.run(["y"], feed | {"uses_cache": np.array(uses_cache)})
    twin.check()
    feed["uses_cache"] = np.array(True)
    assert has_room_for_one_copy(merged_decoder(kept), dict.fromkeys(pairs, LONG), feed)


def test_any_pair_is_fed_back():
    model = parse(
        """g (float[4] x, float[4] h, float[4] older, float[n] tail) => (y, h2, older2, tail2, last)
            <int64[1] one = {1}, int64[1] end = {99}> {
            sum = Add(x, h) h2 = Tanh(sum) older2 = Identity(h) y = Mul(h2, older)
            tail2 = Slice(tail, one, end) last = Identity(older) }"""
    )
    pairs = {"h": "h2", "older": "older2", "tail": "tail2"}
    twin = Twin(model, pairs, dict.fromkeys(pairs, floats(4)))
    for names in (["y", "last"], ["y"], [], ["last"], ["y"], ["y"]):
        twin.run(names, {"x": floats(4)})
        twin.check()


def test_a_lack_of_memory_changes_no_slot(tmp_path):
    text = """g (float[1,2,s,4] q, float[1,2,p,4] past_k, float[1,2,5,4] past_v, float[4] past_h)
        => (y, present_k, present_v, present_h) {
        present_k = Concat<axis=2>(past_k, q) own = Attention(q, present_k, present_k)
        present_h = Cos(past_h) rows = Add(own, present_h) present_v = TensorScatter(past_v, rows)
        y = Attention(rows, present_v, present_v) }"""
    onnx.save(parse(text, 24), tmp_path / "model.onnx")
    program = helpers.ROOT / "build/tests/c/test_allocations"
    subprocess.run([program, tmp_path / "model.onnx"], check=True)


def test_refusals():
    text = "g (float[2] a, float[n] b) => (c, d) { c = Concat<axis=0>(a, b) d = Cast<to=7>(b) }"
    session = helpers.open_lonnx(parse(text))
    for pairs, message in [
        ({"z": "c"}, 'no input "z"'),
        ({"a": "z"}, "not among the outputs"),
        ({"a": "d"}, "cannot hold both"),
        ({"a": "c", "b": "c"}, "in a state slot already"),
    ]:
        with pytest.raises(lonnx.Error, match=message):
            session._start(pairs)
    state, a = session._start({"a": "c"}), floats(2)
    with pytest.raises(lonnx.Error, match='missing input "a"'):
        state.run(["d"], {"b": a})
    with pytest.raises(lonnx.Error, match="not set"):
        state.get("a")
    state.set("a", a)
    with pytest.raises(lonnx.Error, match=r"is float32\[4\], but input \"a\" must be"):
        state.run(["d"], {"b": a})
    for axis, length in ((0, 1), (0, 3), (1, 0), (0, -1)):
        with pytest.raises(lonnx.Error, match="cannot be rewound"):
            state.rewind("a", axis, length)
    assert_same([state.get("a")], [a])


def test_a_plain_loop_reuses_only_the_memory_of_arrays_that_are_gone():
    text = "g (float[1,2,p,512] past, float[1,2,1,512] x) => (y) { y = Concat<axis=2>(past, x) }"
    session, rows = helpers.open_lonnx(parse(text)), floats(1, 2, 240, 512)
    past, middles, kept = rows[:, :, :200], set(), []
    for length in range(201, 241):
        (past,) = session.run(None, {"past": past, "x": rows[:, :, length - 1 : length]})
        middles.add(past.ctypes.data + past.nbytes // 2)  # An output is centred in its memory.
        if length % 10 == 0:
            kept.append(past[0])
    assert len(middles) < 16
    assert_same(kept, [rows[0, :, :length] for length in (210, 220, 230, 240)], 0, 0)
