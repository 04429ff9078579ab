"""Odd but ordinary files give the clean file's result, also once compiled or exported."""

import struct

import numpy as np
import onnx
import pytest
from helpers import assert_same, declare, make_model, node, run_lonnx
from onnx import TensorProto, helper, numpy_helper
from wire import field, group, model_of, rewrite, varint

import lonnx

X = np.float32([[1, -2, 3], [-4, 5, -6]])
W = np.arange(3000, dtype=np.float32).reshape(3, 1000) % 7 - 3
BIAS = np.float32(np.arange(1000) == 5)
EXPECTED = -(np.where(X @ W > 0, X @ W, X @ W / 2) + 2 * BIAS).T


def graph(nodes, inputs, outputs, constants=None):
    return make_model(nodes, inputs, outputs, constants).graph


def clean():
    """A model with a function, and with a loop that reads an outer name."""
    body = graph(
        [node("Mul", ["bias", "one"], ["step"]), node("Add", ["v", "step"], ["next"])],
        {"i": np.array(0), "go": np.array(True), "v": X @ W},
        ["go", "next"],
        {"one": np.float32(1)},
    )
    nodes = [
        node("MatMul", ["x", "w"], ["p"], "product"),
        node("LeakyRelu", ["p"], ["r"], "leak", alpha=0.5),
        node("Constant", [], ["bias"], value=numpy_helper.from_array(BIAS)),
        node("Loop", ["trips", "", "r"], ["sum"], body=body),
        node("Flip", ["sum"], ["y"], domain="f"),
    ]
    model = make_model(nodes, {"x": X}, ["y"], {"w": W, "trips": np.array(2)}, domains={"f": 1})
    flip = [node("Transpose", ["a"], ["t"], perm=[1, 0]), node("Neg", ["t"], ["b"])]
    model.functions.append(
        helper.make_function("f", "Flip", ["a"], ["b"], flip, model.opset_import)
    )
    return model


def body_of(model):
    return model.graph.node[3].attribute[0].g


def all_nodes(model):
    return [*model.graph.node, *body_of(model).node, *model.functions[0].node]


def rename(model, new_name):
    for n in all_nodes(model):
        n.input[:] = [name and new_name(name) for name in n.input]
        n.output[:] = map(new_name, n.output)
    for g in model.graph, body_of(model):
        for named in *g.input, *g.output, *g.initializer:
            named.name = new_name(named.name)
    for names in model.functions[0].input, model.functions[0].output:
        names[:] = map(new_name, names)


def sparse(array, name):
    (places,) = np.nonzero(array.flatten())
    values = numpy_helper.from_array(array.flatten()[places], name)
    return helper.make_sparse_tensor(values, numpy_helper.from_array(places), array.shape)


ODDITIES = []


def oddity(change):
    """It changes the model in place, or gives other bytes for it."""
    ODDITIES.append(change)
    return change


@oddity
def as_it_is(model):
    pass


@oddity
def unsorted_nodes(model):
    for nodes in body_of(model).node, model.functions[0].node, model.graph.node:
        nodes.reverse()


@oddity
def stale_declarations(model):
    for g in model.graph, body_of(model):
        g.value_info.extend(declare(name, ("i1", [0, 9])) for name in ["p", "step", "x", "gone"])
        g.output[-1].CopyFrom(declare(g.output[-1].name, ("f4", [1, 1, 7])))
    body_of(model).input[2].CopyFrom(declare("v", ("f4", [1, 9])))


@oddity
def negative_dimensions(model):
    model.graph.input[0].CopyFrom(declare("x", ("f4", [-1, -1])))
    model.graph.output[0].CopyFrom(declare("y", ("f4", [-1, -1])))


@oddity
def one_name_for_different_sizes(model):
    model.graph.input[0].CopyFrom(declare("x", ("f4", ["?", "?"])))


@oddity
def odd_names(model):
    rename(model, lambda name: f"../%s%n=\"'\\\n 日本\0{name}")
    for n in all_nodes(model):
        n.name = "same\0%s"
    model.graph.name = ""


@oddity
def long_names(model):
    rename(model, lambda name: "n" * 100_000 + name)


@oddity
def names_that_are_not_utf8(model):
    rename(model, lambda name: f"@@@{name}")
    return model.SerializeToString().replace(b"@@@", b"\xff\xc0\xe9")


@oddity
def inner_names_shadow_outer_ones(model):
    rename(model, lambda name: {"v": "x", "step": "p", "one": "w", "t": "y"}.get(name, name))


@oddity
def initializers_listed_as_inputs(model):
    model.ir_version = 3
    model.graph.input.insert(0, declare("w", W))
    body_of(model).input.append(declare("one", np.float32(1)))


@oddity
def a_newer_ir_version(model):
    model.ir_version = onnx.IR_VERSION + 1


@oddity
def no_ir_version(model):
    model.ClearField("ir_version")


@oddity
def spare_initializers(model):
    unused = numpy_helper.from_array(X)
    model.graph.initializer.extend([model.graph.initializer[0], unused, unused])


@oddity
def default_domain_spelled_out(model):
    for holder in *all_nodes(model), model.opset_import[0]:
        holder.domain = holder.domain or "ai.onnx"


@oddity
def spare_opset_imports(model):
    spare = [("ai.onnx", 21), ("com.unknown", 1000), ("ai.onnx.ml", 99), ("f", 1)]
    model.opset_import.extend(helper.make_opsetid(*pair) for pair in spare)


@oddity
def attributes_without_types(model):
    for n in all_nodes(model):
        for attribute in n.attribute:
            attribute.ClearField("type")


@oddity
def attributes_with_every_field(model):
    for n in all_nodes(model):
        for attribute in n.attribute:
            attribute.f, attribute.i, attribute.s = attribute.f, 0, b""
    attributes_without_types(model)


@oddity
def trailing_empty_names(model):
    model.graph.node[1].input.extend(["", ""])
    model.graph.node[1].output.append("")


@oddity
def sparse_tensors(model):
    del model.graph.initializer[0]
    model.graph.sparse_initializer.append(sparse(W, "w"))
    model.graph.node[2].CopyFrom(node("Constant", [], ["bias"], sparse_value=sparse(BIAS, "")))


@oddity
def sparse_attribute_without_a_type(model):
    sparse_tensors(model)
    attributes_without_types(model)


def joined(fields):
    return b"".join(part for _, parts in fields for part in parts)


@oddity
def fields_in_reverse_order(model):
    return rewrite(model, lambda fields: joined(reversed(fields)))


@oddity
def unknown_fields(model):
    fixed = varint(98 << 3 | 5) + bytes(4) + varint(97 << 3 | 1) + bytes(8)
    unknown = field(99, 1) + field(2**29 - 1, b"\xff") + fixed + group(96, field(1, b"x"), 3)
    return rewrite(model, lambda fields: unknown + joined(fields) + unknown)


@oddity
def scalars_that_are_overwritten(model):
    def arrange(fields):
        is_alpha = any(descriptor.full_name == "onnx.AttributeProto.f" for descriptor, _ in fields)
        return (varint(2 << 3 | 5) + struct.pack("<f", 9)) * is_alpha + joined(fields)

    return rewrite(model, arrange)


@oddity
def a_graph_in_parts(model):
    """Protobuf merges them, so that appending to a file adds to its model."""
    rest = onnx.GraphProto(node=model.graph.node[3:], output=model.graph.output)
    del model.graph.node[3:], model.graph.output[:]
    return model.SerializeToString() + field(7, rest) + field(7, b"")


def assert_gives(source, feeds, expected):
    session = lonnx.InferenceSession(source)
    names = [port.name for port in session.get_inputs()]
    assert_same(session.run(None, dict(zip(names, feeds, strict=True))), expected)


def assert_always_gives(folder, data, feeds, expected):
    (folder / "m.onnx").write_bytes(data)
    lonnx.compile(folder / "m.onnx", folder / "m.lnx")
    lonnx.export(folder / "m.onnx", folder / "exported.onnx")
    for source in data, folder / "m.onnx", folder / "m.lnx", folder / "exported.onnx":
        assert_gives(source, feeds, expected)


@pytest.mark.parametrize("change", ODDITIES, ids=lambda change: change.__name__)
def test_an_odd_file_gives_the_clean_result(tmp_path, change):
    model = clean()
    assert_always_gives(tmp_path, change(model) or model.SerializeToString(), [X], [EXPECTED])


def test_odd_ports(tmp_path):
    inputs = {"x": X, "unused": np.array(1), "none": X[:0]}
    nodes = [node("Concat", ["none", "x", "empty"], ["y"], axis=0), node("Abs", ["x"], ["dead"])]
    outputs = ["y", "x", "w", "y", "none", "empty", "x"]
    model = make_model(nodes, inputs, outputs, {"w": W, "empty": X[:0]})
    expected = [X, X, W, X, X[:0], X[:0], X]
    assert_always_gives(tmp_path, model.SerializeToString(), inputs.values(), expected)


def test_tensors_and_types_in_parts_and_lists_in_either_encoding(tmp_path):
    packed_dims = field(1, varint(2)) + field(1, 3) + field(2, TensorProto.FLOAT)
    floats = field(4, X[0].tobytes()) + b"".join(b"\x25" + v.tobytes() for v in X[1])
    value = field(1, b"value") + field(5, packed_dims) + field(5, floats)
    constant = field(2, b"c") + field(4, b"Constant") + field(5, value)
    shape = field(2, field(1, field(2, field(1, b"") * 2)))
    port = field(1, b"x") + field(2, field(1, field(1, TensorProto.FLOAT))) + shape
    rest = graph([node("Add", ["x", "c"], ["y"])], {}, ["y"]).SerializeToString()
    data = model_of(field(1, constant) + field(11, port) + rest)
    assert lonnx.InferenceSession(data).get_inputs()[0].shape == [None, None]
    assert_always_gives(tmp_path, data, [X], [2 * X])


@pytest.mark.parametrize("reference", [True, False])
@pytest.mark.parametrize(
    "storage", [{"raw_data": b"\0\1\2\xff" * 50}, {"int32_data": [0, 1, 256, -1] * 50}]
)
def test_any_number_but_zero_is_true(storage, reference):
    nodes = [
        node("Cast", ["c"], ["number"], to=TensorProto.INT32),
        node("Not", ["c"], ["not"]),
        *(node(op, ["c", "x"], [op]) for op in ["And", "Xor", "Equal"]),
    ]
    feeds = {"x": np.ones(200, bool)}
    model = make_model(nodes, feeds, [n.output[0] for n in nodes])
    model.graph.initializer.add(name="c", data_type=TensorProto.BOOL, dims=[200], **storage)
    c = np.arange(200) % 4 != 0
    assert_same(run_lonnx(model, feeds, reference=reference), [c.astype("i4"), ~c, c, ~c, c])


def test_the_oldest_files_import_no_opset():
    model = make_model([node("Clip", ["x"], ["y"], min=0.0)], {"x": X}, ["y"])
    model.ir_version = 2
    del model.opset_import[:]
    assert_gives(model.SerializeToString(), [X], [np.maximum(X, 0)])
