"""If, Loop, Scan, functions, sequences and optionals, beyond ONNX's own cases."""

import os
import subprocess
import sys

import numpy as np
import onnx
import pytest
from helpers import (
    assert_matches_onnxruntime,
    assert_same,
    command,
    kernels,
    make_model,
    node,
    open_lonnx,
    parse,
    run_lonnx,
    run_onnxruntime,
)
from onnx import numpy_helper

import lonnx

X = np.arange(6, dtype="f4").reshape(2, 3)


GROWING = """g (int64 n, float[N,3] x) => (float[] y, float[] sums) {
    yes = Constant<value = bool {1}>()
    y, sums = Loop(n, yes, x) <body = b (int64 i, bool c, float[] v)
                               => (bool d, float[] w, float s) {
        d = Identity(c)
        w = Concat<axis = 0>(v, x)
        size = Size(v)
        s = Cast<to = 1>(size)
    }>
}"""


def test_a_carried_value_changes_shape_and_may_make_no_trip():
    session = open_lonnx(parse(GROWING))
    for trips in (3, 0, 700, -1, 1):
        count = max(trips, 0)
        expected = [np.tile(X, (count + 1, 1)), np.arange(1, count + 1, dtype="f4") * 6]
        assert_same(session.run(None, {"n": np.array(trips), "x": X}), expected)


def test_nested_loops_swap_values_and_stop_on_a_condition():
    model = parse("""g (int64 n, float[2,3] x) => (float[] p, float[] q, float[] rows) {
        yes = Constant<value = bool {1}>()
        z = Neg(x)
        p, q, rows = Loop("", yes, x, z) <body = b (int64 i, bool c, float[] a, float[] b)
                                          => (bool d, float[] b2, float[] a2, float[] row) {
            d = Less(i, n)
            a2 = Loop(i, yes, a) <body = e (int64 j, bool k, float[] v) => (bool l, float[] w) {
                l = Identity(k)
                w = Add(v, x)
            }>
            b2 = Identity(b)
            row = Mul(a2, b)
        }>
    }""")
    assert_matches_onnxruntime(model, {"n": np.array(5), "x": X})


def test_a_carried_value_changes_rank():
    model = parse("""g (int64 n, float[2,3] x) => (float[] y) {
        y = Loop(n, "", x) <body = b (int64 i, bool c, float[] v) => (bool d, float[] w) {
            d = Identity(c)
            axes = Constant<value = int64[1] {0}>()
            w = Unsqueeze(v, axes)
        }>
    }""")
    assert_same(run_lonnx(model, {"n": np.array(2), "x": X}), [X[None, None]])


def test_scan_outputs_must_keep_their_shape():
    model = parse(GROWING.replace("Cast<to = 1>(size)", "Neg(v)"))
    with pytest.raises(lonnx.Error, match=r"Loop.*a scan output"):
        run_lonnx(model, {"n": np.array(2), "x": X})


def test_a_body_packs_outer_weights_that_fold_late():
    weights = np.random.default_rng(0).normal(size=(96, 96)).astype("f4") / 10
    model = parse("""g (int64 n, float[2,96] x) => (float[] y) {
        t = Transpose(weights)
        y = Loop(n, "", x) <body = b (int64 i, bool c, float[] v) => (bool d, float[] w) {
            d = Identity(c)
            w = MatMul(v, t)
        }>
    }""")
    model.graph.initializer.append(numpy_helper.from_array(weights, "weights"))
    assert_matches_onnxruntime(model, {"n": np.array(3), "x": weights[:2]})
    assert "matmul.gemm" in kernels(model)


SCAN_BODY = """num_scan_inputs = 2, body = b (float[] t, float[] u, float[] v)
                                     => (float[] next, float[] row) {
    product = Mul(t, u)
    next = Add(product, v)
    row = Neg(next)
}"""


def test_scan_follows_axes_and_directions():
    model = parse(f"""g (float[3] s, float[N,3] a, float[3,M] b) => (float[] y, float[] rows) {{
        y, rows = Scan(s, a, b) <scan_input_axes = [0, -1], scan_input_directions = [1, 0],
            scan_output_axes = [-1], scan_output_directions = [1], {SCAN_BODY}>
    }}""")
    assert_matches_onnxruntime(model, {"s": X[1], "a": X, "b": X.T + 1})
    empty = run_lonnx(model, {"s": X[1], "a": X[:0], "b": X[:0].T})
    assert_same(empty, [X[1], X[:0].T])
    with pytest.raises(lonnx.Error, match="out of range"):
        run_lonnx(model, {"s": X[1], "a": X, "b": X[:1].T})


def test_the_oldest_scan_pads_each_row_of_a_batch():
    text = f"""g (int64[2] n, float[2,3] s, float[2,4,3] a) => (float[] y, float[] rows) {{
        y, rows = Scan(n, s, a, a) <directions = [0, 1], {SCAN_BODY}>
    }}"""
    feeds = {"n": np.array([4, 2]), "s": X, "a": np.arange(24, dtype="f4").reshape(2, 4, 3)}
    assert_matches_onnxruntime(parse(text, opset=8), feeds)


def branching(other):
    return parse(f"""g (bool c, float[2,3] x) => (float[] z) {{
        y = If(c) <then_branch = t () => (float[] a) {{ a = Neg(x) }},
                   else_branch = e () => (float[] b) {{ {other} }}>
        z = Abs(y)
    }}""")


def test_branches_differ_in_rank():
    session = open_lonnx(branching("b = ReduceSum<keepdims = 0>(x)"))
    for taken in (True, False, True):
        assert_same(session.run(None, {"c": np.array(taken), "x": X}), [X if taken else X.sum()])


def test_an_unsuitable_branch_fails_only_when_taken():
    session = open_lonnx(branching("n = Neg(x) b = MatMul(n, x)"))
    with pytest.raises(lonnx.Error, match=r"If.*else_branch node 1 \(MatMul"):
        session.run(None, {"c": np.array(False), "x": X})
    assert_same(session.run(None, {"c": np.array(True), "x": X}), [X])


@pytest.mark.parametrize("other", ["b = Neg(typo)", "b = Neg<axis = 1>(x)"])
def test_a_malformed_branch_is_refused_at_once(other):
    with pytest.raises(lonnx.Error, match="else_branch"):
        open_lonnx(branching(other))


def test_deeply_nested_loops_open_quickly():
    inner = "v0 = Concat<axis = 0>(x, x)"
    for i in range(1, 25):
        inner = f"""v{i} = Loop(n, "", x) <body = b (int64 i{i}, bool c{i}, float[] u{i})
                        => (bool c{i}, float[] v{i - 1}) {{ {inner} }}>"""
    model = parse(f"g (int64 n, float[2,3] x) => (float[] v24) {{ {inner} }}")
    assert_same(run_lonnx(model, {"n": np.array(1), "x": X}), [np.tile(X, (2, 1))])


# ---- Functions ----

FUNCTION = '<domain: "f", opset_import: ["": 21, "f": 1]>'


def test_functions_pass_attributes_and_leave_out_inputs():
    model = parse(f"""g (float[2,3] x) => (float[] a, float[] b, float[] c) {{
        a = f.Outer<slope = 0.5>(x)
        b = f.Outer(x, top)
        c = f.Old(x)
        top = Constant<value = float {{-1}}>()
    }}
    {FUNCTION} Outer <slope: float = 3.0> (x, top) => (y) {{
        n = Neg(x)
        l = f.Inner<alpha: float = @slope>(n)
        y = Clip(l, "", top)
    }}
    {FUNCTION} Inner <alpha, absent> (x) => (y) {{
        l = LeakyRelu<alpha: float = @alpha>(x)
        y = Flatten<axis: int = @absent>(l)
    }}
    <domain: "f", opset_import: ["": 11]> Old (x) => (y) {{ y = Unsqueeze<axes = [0]>(x) }}""")
    assert_same(run_lonnx(model, {"x": X}), [X * -0.5, np.minimum(X * -3, -1), X[None]])


def test_overloads_are_different_functions():
    model = parse(f"""g (float[2,3] x) => (float[] a, float[] b) {{ a = f.F(x) b = f.F(x) }}
        {FUNCTION} F (x) => (y) {{ y = Neg(x) }}
        {FUNCTION} F (x) => (y) {{ y = Add(x, x) }}""")
    with pytest.raises(lonnx.Error, match="defined twice"):
        open_lonnx(model)
    model.functions[1].overload = model.graph.node[1].overload = "twice"
    assert_same(run_lonnx(model, {"x": X}), [-X, 2 * X])


@pytest.mark.parametrize(
    ("count", "body", "last", "message"),
    [
        (3, "y = f.NEXT(x)", "y = f.F1(x)", '"F1" calls itself'),
        (40, "t = f.NEXT(x) y = f.NEXT(t)", "y = Neg(x)", "limit of 500000 nodes"),
        (200, "y = f.NEXT(x)", "y = Neg(x)", "nested more than 64"),
        (2, "y = f.NEXT(x)", "y = f.Mystery(x)", "1 unsupported operator: Mystery"),
    ],
)
def test_functions_that_cannot_be_expanded(count, body, last, message):
    bodies = [*(body.replace("NEXT", f"F{i + 1}") for i in range(count)), last]
    functions = "".join(f"{FUNCTION} F{i} (x) => (y) {{ {b} }}" for i, b in enumerate(bodies))
    with pytest.raises(lonnx.Error, match=message):
        open_lonnx(parse("g (float[2] x) => (float[] y) { y = f.F0(x) }" + functions))


# ---- Sequences and optionals ----

EDITING = """g (float[SHAPE] x) => (float[] y, float[] item, int64 length) {
    one = Constant<value = int64 {1}>()
    back = Constant<value = int64 {-2}>()
    parts = SplitToSequence<axis = -1, keepdims = 0>(x)
    item = SequenceAt(parts, back)
    left = SequenceInsert(parts, item)
    other = Neg(item)
    right = SequenceInsert(parts, other)
    fewer = SequenceErase(right, one)
    more = SequenceInsert(fewer, item, back)
    a = ConcatFromSequence<axis = -1, new_axis = 1>(more)
    b = ConcatFromSequence<axis = 1, new_axis = 1>(left)
    y = Sub(a, b)
    length = SequenceLength(more)
}"""


@pytest.mark.parametrize("shape", ["2,3", "N,M"])
def test_known_sequences_leave_no_step(shape):
    model = parse(EDITING.replace("SHAPE", shape))
    assert_matches_onnxruntime(model, {"x": X})
    assert any("container" in kernel for kernel in kernels(model)) == (shape == "N,M")


@pytest.mark.parametrize("split", [2, [1, 0, 2]])
def test_parts_of_sizes_from_the_run(split):
    model = parse("""g (float[N,M] x, int64[] s) => (seq(float[]) y) {
        y = SplitToSequence<axis = 1>(x, s)
    }""")
    feeds = {"x": X, "s": np.array(split)}
    assert_same(run_lonnx(model, feeds)[0], run_onnxruntime(model, feeds)[0])


def test_appending_in_a_loop_takes_linear_time():
    model = parse("""g (int64 n) => (int64[] y) {
        none = SequenceEmpty<dtype = 7>()
        all = Loop(n, "", none) <body = b (int64 i, bool c, seq(int64) s)
                                 => (bool c, seq(int64) t) {
            t = SequenceInsert(s, i)
        }>
        y = ConcatFromSequence<axis = 0, new_axis = 1>(all)
    }""")
    assert_same(run_lonnx(model, {"n": np.array(300_000)}), [np.arange(300_000)])


def test_a_loop_frees_the_items_and_strings_that_it_drops(tmp_path):
    model = parse("""g (int64 n, seq(float[]) s, string w) => (seq(float[]) y, string[] words) {
        y, words = Loop(n, "", s) <body = b (int64 i, bool c, seq(float[]) t)
                                   => (bool c, seq(float[]) u, string word) {
            zero = Constant<value = int64 {0}>()
            first = SequenceAt(t, zero)
            rest = SequenceErase(t, zero)
            changed = Neg(first)
            u = SequenceInsert(rest, changed)
            digits = Cast<to = 8>(i)
            word = StringConcat(w, digits)
        }>
    }""")
    onnx.save(model, tmp_path / "model.onnx")
    script = """if True:
        import lonnx, numpy as np, resource
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        items = [np.full(2**16, i, "f4") for i in (1, 2)]
        feeds = {"n": np.array(3001), "s": items, "w": np.array("w")}
        y, words = lonnx.InferenceSession("model.onnx").run(None, feeds)
        assert [set(item) for item in y] == [{2}, {-1}]
        assert list(words) == [f"w{i}" for i in range(3001)]
        assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 400_000"""
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=env, check=True)


PORTS = """g (seq(float[]) s, optional(float[2,3]) o, int64 at)
           => (float[] item, optional(float[2,3]) same, seq(float[]) longer) {
    item = SequenceAt(s, at)
    same = Identity(o)
    longer = SequenceInsert(s, item)
}"""


def test_python_takes_lists_and_none():
    session = open_lonnx(parse(PORTS))
    types = [port.type for port in session.get_inputs()]
    assert types == ["seq(tensor(float))", "optional(tensor(float))", "tensor(int64)"]
    item, same, longer = session.run(None, {"s": [X, X[0]], "at": np.array(-1)})
    assert same is None
    assert_same([item, *longer], [X[0], X, X[0], X[0]])
    assert_same(session.run(["same"], {"s": [X], "o": X, "at": np.array(0)}), [X])


@pytest.mark.parametrize(
    ("feeds", "message"),
    [
        ({"s": X}, "must be a list"),
        ({"s": [X, X.astype("f8")]}, "item 1: must be float32"),
        ({"s": []}, "position 0 is out of range for 0 items"),
        ({"s": [X], "o": X[0]}, r"must be float32\[2,3\]"),
    ],
)
def test_unsuitable_containers_are_refused(feeds, message):
    with pytest.raises(lonnx.Error, match=message):
        run_lonnx(parse(PORTS), {"at": np.array(0), **feeds})


def test_an_ordinary_operator_refuses_a_sequence():
    with pytest.raises(lonnx.Error, match="must be a tensor, but is sequence"):
        open_lonnx(parse("g (seq(float[]) s) => (int64[] y) { y = Shape(s) }"))


def test_the_command_reads_and_writes_containers(tmp_path):
    onnx.save(parse(PORTS), tmp_path / "model.onnx")
    inputs = [
        numpy_helper.from_list([X]),
        numpy_helper.from_optional(None),
        numpy_helper.from_array(np.array(0)),
    ]
    for i, value in enumerate(inputs):
        (tmp_path / f"{i}.pb").write_bytes(value.SerializeToString())
    arguments = ["run", "model.onnx", "0.pb", "1.pb", "2.pb"]
    assert "[0 1 2 3 4 5] [0 1 2 3 4 5]" in command(*arguments, cwd=tmp_path).stdout
    assert command(*arguments, "-o", ".", cwd=tmp_path).returncode == 0
    same = onnx.OptionalProto.FromString((tmp_path / "output_1.pb").read_bytes())
    longer = onnx.SequenceProto.FromString((tmp_path / "output_2.pb").read_bytes())
    assert numpy_helper.to_optional(same) is None
    assert_same(numpy_helper.to_list(longer), [X, X])
    assert "not a sound sequence" in command("run", "model.onnx", "2.pb", cwd=tmp_path).stderr


def test_a_model_above_2_gb_runs(tmp_path):
    """The file is sparse, and the indices are constant so that the table is never copied."""
    rows, width = 2**21 + 1, 1024
    last = np.arange(width).astype("u1")
    with (tmp_path / "table.bin").open("wb") as file:
        file.seek(2**32 + (rows - 1) * width)
        file.write(last.tobytes())
    table = onnx.TensorProto(name="table", data_type=2, dims=[rows, width], data_location=1)
    table.external_data.add(key="location", value="table.bin")
    table.external_data.add(key="offset", value=str(2**32))
    feeds = {"x": np.array(0, "u1")}
    nodes = [node("Gather", ["table", "i"], ["t"]), node("Add", ["t", "x"], ["y"])]
    model = make_model(nodes, feeds, ["y"], {"i": [0, rows - 1]})
    model.graph.initializer.append(table)
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    got = lonnx.InferenceSession(tmp_path / "model.onnx").run(None, feeds)
    assert_same(got, [np.stack([last * 0, last])])
