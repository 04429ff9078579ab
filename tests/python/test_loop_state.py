"""What a loop keeps from turn to turn, and what it gives without one."""

import numpy as np
import pytest
from helpers import (
    assert_matches_onnxruntime,
    assert_same,
    declare,
    node,
    open_lonnx,
    parse,
    run_lonnx,
)

import lonnx

X = np.arange(6, dtype="f4").reshape(2, 3)


def looping(body, ports="float[] y", rows=""):
    """A loop that carries v as w, and may read x."""
    names = ", ".join(port.split()[-1] for port in ports.split("; "))
    return parse(f"""g (int64 n, float[N,M] x) => ({ports.replace(";", ",")}) {{
        {names} = Loop(n, "", x) <body = b (int64 i, bool c, float[] v)
                                  => (bool d, float[] w {rows}) {{ d = Identity(c) {body} }}>
    }}""")


def branch(result, then, otherwise):
    return f"""{result} = If(c) <then_branch = t () => (float[] t{result}) {{ t{result} = {then} }},
                else_branch = e () => (float[] e{result}) {{ e{result} = {otherwise} }}>"""


@pytest.mark.parametrize("step", ["Add(v, v)", "Concat<axis = 0>(v, v)"])
def test_the_old_state_outlives_a_branch_that_makes_the_new(step):
    body = branch("w", step, "Neg(v)") + " row = ReduceSum<keepdims = 0>(v)"
    model = looping(body, "float[] y; float[] sums", ", float[] row")
    for reference in (False, True):
        _, sums = run_lonnx(model, {"n": np.array(16), "x": X}, reference=reference)
        assert_same([sums], [15 * 2 ** np.arange(16, dtype="f4")])


INNER = """w = Loop(i, "", v) <body = e (int64 j, bool k, float[] u) => (bool l, float[] z) {
    l = Less(j, j)
    z = Identity(u)
}>"""


@pytest.mark.parametrize(
    "body",
    [
        "w = Identity(v)",
        "w = Identity(x)",
        "shape = Shape(x) w = Reshape(v, shape)",
        "p = Less(i, n) " + branch("w", "Identity(v)", "Neg(v)").replace("If(c)", "If(p)"),
        INNER,
    ],
    ids=["identity", "capture", "view", "branch", "loop"],
)
def test_a_state_that_is_passed_on_is_not_copied(body):
    """Copies would move 1.6 TB, so the limit is far from both cases."""
    x = np.arange(2**22, dtype="f4").reshape(4, -1)
    options = lonnx.SessionOptions(time_limit=30)
    session = lonnx.InferenceSession(looping(body).SerializeToString(), options)
    assert np.array_equal(session.run(None, {"n": np.array(100_000), "x": x})[0], x)


def test_a_shift_register_keeps_each_state():
    model = parse("""g (int64 n, float[2,3] x) => (float[] a, float[] b, float[] c, float[] d) {
        a, b, c, d = Loop(n, "", x, x, x, x) <body = b
            (int64 i, bool k, float[] p, float[] q, float[] r, float[] s)
            => (bool l, float[] new, float[] p2, float[] q2, float[] r2) {
            l = Identity(k)
            new = Add(p, s)
            p2 = Identity(p)
            q2 = Identity(q)
            r2 = Identity(r)
        }>
    }""")
    assert_matches_onnxruntime(model, {"n": np.array(12), "x": X})


# ---- No trips ----


@pytest.mark.parametrize(
    ("row", "declared", "shape"),
    [
        ("Neg(v)", "float[2,3]", (0, 2, 3)),
        ("Neg(v)", "float[K,3]", (0, 0, 3)),
        ("Squeeze(v)", "float[2,3]", (0, 2, 3)),
        ("Squeeze(v)", "float[K,L]", (0, 0, 0)),
    ],
)
def test_an_empty_stack_has_the_declared_shape(row, declared, shape, tmp_path):
    model = looping(f"w = Identity(v) row = {row}", "float[] y; float[] rows", f", {declared} row")
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    lonnx.compile(tmp_path / "m.onnx", tmp_path / "m.lnx")
    compiled = lonnx.InferenceSession(tmp_path / "m.lnx")
    assert compiled.get_recompiled() is None
    for session in (compiled, open_lonnx(model, reference=True)):
        assert session.run(None, {"n": np.array(0), "x": X})[1].shape == shape
        # The declaration is wrong for these rows, and decides nothing.
        assert session.run(None, {"n": np.array(2), "x": X.T.copy()})[1].shape == (2, 3, 2)


def test_the_shape_of_an_empty_stack_can_be_read():
    model = looping("w = Identity(v) row = Neg(v)", "float[] y; float[] rows", ", float[2,3] row")
    model.graph.node.append(node("Shape", ["rows"], ["shape"]))
    model.graph.output[1].CopyFrom(declare("shape", ("i8", None)))
    assert run_lonnx(model, {"n": np.array(0), "x": X})[1].tolist() == [0, 2, 3]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("row = MatMul(x, x)", "MatMul"),
        ("k = Constant<value = int64 {7}>() row = Gather(x, k)", "out of range"),
        ("k = Constant<value = int64 {0}>() q = Div(k, k) row = Cast<to = 1>(q)", "zero"),
        ("t = Transpose(wide) row = Add(t, x)", "Add"),
    ],
)
def test_a_fault_in_a_body_is_left_to_the_run_that_makes_a_trip(fault, message, tmp_path):
    model = parse(f"""g (int64 n, float[2,3] x) => (float[] y, float[] rows) {{
        size = Constant<value = int64[2] {{99, 99}}>()
        wide = ConstantOfShape(size)
        y, rows = Loop(n, "", x) <body = b (int64 i, bool c, float[] v)
                                  => (bool d, float[] w, float[] row) {{
            d = Identity(c) w = Neg(v) {fault}
        }}>
    }}""")
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    lonnx.compile(tmp_path / "m.onnx", tmp_path / "m.lnx")
    for session in (open_lonnx(model), lonnx.InferenceSession(tmp_path / "m.lnx")):
        with pytest.raises(lonnx.Error, match=f"Loop.*{message}"):
            session.run(None, {"n": np.array(1), "x": X})
        y, rows = session.run(None, {"n": np.array(0), "x": X})
        assert_same([y], [X])
        assert (rows.dtype, len(rows)) == (np.float32, 0)


def test_a_fault_in_a_body_that_is_sure_to_run_is_refused_at_once():
    with pytest.raises(lonnx.Error, match="MatMul"):
        open_lonnx(
            parse("""g (float[2,3] x) => (float[] y) {
                n = Constant<value = int64 {1}>()
                y = Loop(n, "", x) <body = b (int64 i, bool c, float[] v) => (bool c, float[] w) {
                    w = MatMul(v, v)
                }>
            }""")
        )


@pytest.mark.parametrize("empty", [0, 1])
def test_an_empty_stack_joins_any_other(empty):
    model = parse("""g (float[A,B] a, float[C,D] b) => (float[] y, int64[] shape) {
        y = Concat<axis = 0>(a, b)
        shape = Shape(y)
    }""")
    parts = [X, X]
    parts[empty] = X[:0, :0]
    assert_matches_onnxruntime(model, dict(zip("ab", parts, strict=True)))
    parts[empty] = X[:1, :0]
    with pytest.raises(lonnx.Error, match="cannot be joined"):
        run_lonnx(model, dict(zip("ab", parts, strict=True)))


# ---- Random numbers ----


@pytest.mark.parametrize("op", ["RandomNormalLike", "RandomUniformLike"])
@pytest.mark.parametrize("reference", [False, True])
def test_a_seeded_node_advances_and_repeats_in_a_new_session(op, reference):
    body = f"w = Identity(v) row = {op}<seed = 5.0>(x)"
    model = looping(body, "float[] y; float[] rows", ", float[] row")

    def draws():
        session = open_lonnx(model, reference=reference)
        return np.stack([session.run(None, {"n": np.array(4), "x": X})[1] for _ in range(3)])

    first = draws()
    assert len(np.unique(first)) == first.size
    assert np.array_equal(draws(), first)


def test_a_seeded_node_advances_when_an_initializer_is_overridden():
    model = parse("""g (float k) => (float[] y) <float k = {1}> {
        r = RandomUniform<seed = 5.0, shape = [4]>()
        y = Mul(r, k)
    }""")
    plain, mixed = open_lonnx(model), open_lonnx(model)
    for feed in ({}, {"k": np.array(1, "f4")}) * 2:
        assert_same(mixed.run(None, feed), plain.run(None, {}), rtol=0, atol=0)
