"""Files that are no ONNX model, or a malformed one, are refused with their cause."""

import gzip
import io
import pickle
import re
import resource
import struct
import tarfile
import zipfile

import numpy as np
import onnx
import pytest
from google.protobuf import json_format
from helpers import command, make_model, node
from onnx import TensorProto, helper, numpy_helper
from wire import field, group, model_of

import lonnx

X = {"x": np.float32([1, -2])}


def sound():
    return make_model([node("Add", ["x", "w"], ["y"], "add")], X, ["y"], {"w": X["x"]})


WHOLE = sound().SerializeToString()


def written(write):
    stream = io.BytesIO()
    write(stream)
    return stream.getvalue()


def checkpoint(stream):
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps({}))


def tar(stream):
    with tarfile.open(fileobj=stream, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("model.onnx"))


def safetensors(size):
    return struct.pack("<Q", size) + b'{"w":{"dtype":"F32"}}'.ljust(size) + bytes(8)


TF_GRAPH = field(1, field(1, b"x") + field(2, b"Placeholder")) + field(4, field(1, 27))
LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"a" * 64 + b"\nsize 9\n"

FOREIGN = [
    (b"", "empty file: download"),
    (bytes(5000), "zero bytes"),
    (LFS, "Git LFS pointer: run `git lfs pull`"),
    (b"/annex/objects/SHA256E-s9--ab.onnx\n", "git annex get"),
    (b"../.git/annex/objects/Xk/9w/SHA256E-s9--ab.onnx", "git annex get"),
    (b"<!DOCTYPE html><title>404</title>", "web page.*raw file"),
    (b"\xef\xbb\xbf\r\n\n  <html>", "web page"),
    (b'<?xml version="1.0"?><Error><Code>AccessDenied</Code></Error>', "web page"),
    (b' {"error": "Invalid username or password."}', "JSON text"),
    (b"Entry not found", "text file"),
    ("Accès refusé\n".encode(), "text file"),
    (written(checkpoint), "PyTorch checkpoint.*export"),
    *((pickle.dumps({"w": 1}, protocol), "pickle.*export") for protocol in range(2, 6)),
    *((safetensors(size), "safetensors") for size in (0x38, 0x108, 0x3A08, 0x280)),
    (b"GGUF\3\0\0\0" + bytes(16), "GGUF"),
    (b"\x89HDF\r\n\x1a\n" + bytes(16), "Keras"),
    (b"\x1c\0\0\0TFL3" + bytes(16), "TensorFlow Lite"),
    (b"\x14\0\0\0ORTM" + bytes(16), r"\.ort format"),
    (TF_GRAPH, "TensorFlow GraphDef"),
    (field(1, 1) + field(2, field(1, field(4, b"serve")) + field(2, TF_GRAPH)), "SavedModel"),
    (gzip.compress(WHOLE, mtime=0), "gzip archive: unpack"),
    (written(tar), "tar archive"),
    (written(lambda stream: np.save(stream, X["x"])), "NumPy array: name the model first"),
    (numpy_helper.from_array(X["x"], "x").SerializeToString(), "TensorProto"),
    (helper.make_tensor("i", TensorProto.INT64, [1], [8]).SerializeToString(), "TensorProto"),
    (str(sound()).encode(), "ONNX as text"),
    (onnx.printer.to_text(sound()).encode(), "ONNX as text"),
    (json_format.MessageToJson(sound(), preserving_proto_field_name=True).encode(), "ONNX as text"),
    (np.random.default_rng(0).bytes(4000), "or a corrupt one"),
]


@pytest.mark.parametrize(("data", "verdict"), FOREIGN, ids=[verdict for _, verdict in FOREIGN])
def test_a_foreign_file_is_called_what_it_is(data, verdict):
    with pytest.raises(lonnx.Error, match=f"not an ONNX model.*{verdict}"):
        lonnx.InferenceSession(data)


@pytest.mark.parametrize("producer", ["TFL3", "ORTM", '1234{"', "\n", "x" * 252 + "ustar"])
def test_a_model_is_not_taken_for_a_foreign_file(producer):
    model = sound()
    model.producer_name = producer
    data = model.SerializeToString()
    assert lonnx.InferenceSession(data).run(None, X)[0].tolist() == [2, -4]
    with pytest.raises(lonnx.Error, match="truncated"):
        lonnx.InferenceSession(data[:-20])


def test_every_entry_gives_the_same_message(tmp_path):
    path = tmp_path / "m.onnx"
    path.write_bytes(LFS)
    with pytest.raises(lonnx.Error, match="LFS") as caught:
        lonnx.InferenceSession(path)
    out = ["-o", tmp_path / "out"]
    for name, *rest in ["run"], ["check"], ["inspect"], ["bench"], ["diff", path]:
        done = command(name, path, *rest)
        assert (done.returncode, done.stderr) == (1, f"lonnx: {caught.value}\n")
    for name in "export", "compile":
        assert command(name, path, *out).stderr == f"lonnx: {caught.value}\n"


def test_a_folder(tmp_path):
    with pytest.raises(lonnx.Error, match="it is a folder"):
        lonnx.InferenceSession(tmp_path)


def test_a_link_to_a_file_that_was_never_fetched(tmp_path):
    (tmp_path / "m.onnx").symlink_to(".git/annex/objects/ab")
    with pytest.raises(lonnx.Error, match="link to a missing file"):
        lonnx.InferenceSession(tmp_path / "m.onnx")


def test_a_download_cut_off_at_any_byte():
    model = sound()
    model.producer_name = "maker"
    model.opset_import.insert(0, helper.make_opsetid("ai.onnx.ml", 3))
    whole = model.SerializeToString()
    for size in range(1, len(whole)):
        with pytest.raises(lonnx.Error, match=r"truncated.*download it again"):
            lonnx.InferenceSession(whole[:size])


# ---- Malformed models ----


def changed(change):
    model = sound()
    change(model)
    return model


def of_nodes(*nodes):
    return make_model(nodes, {**X, "flag": np.array(True)}, ["y"])


def branching(*nodes):
    """The second branch is sound, and the one to be taken."""
    graphs = [make_model(n, {}, ["t"]).graph for n in (nodes, [node("Neg", ["x"], ["t"])])]
    return of_nodes(node("If", ["flag"], ["y"], then_branch=graphs[0], else_branch=graphs[1]))


def with_tensor(**fields):
    tensor = TensorProto(**{"name": "w", "data_type": TensorProto.FLOAT, "dims": [2], **fields})
    return changed(lambda model: model.graph.initializer[0].CopyFrom(tensor))


def with_sparse(indices, dims, count=1):
    model = sound()
    for i in range(count):
        values = numpy_helper.from_array(X["x"], f"s{i}")
        stored = numpy_helper.from_array(np.array(indices))
        model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, stored, dims))
    return model


def with_attributes(*attributes):
    model = of_nodes(node("Softmax", ["x"], ["y"], "soft"))
    model.graph.node[0].attribute.extend(onnx.AttributeProto(**a) for a in attributes)
    return model


def call(name, source="x", result="y", **attributes):
    return node(name, [source], [result], domain="f", **attributes)


def with_functions(bodies, model=None, opset=21, **options):
    model = model or of_nodes(call("F0"))
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("f", 1)]
    model.functions.extend(
        helper.make_function("f", f"F{i}", ["x"], ["y"], body, opsets, **options)
        for i, body in enumerate(bodies)
    )
    return model


def doubling(levels, last):
    calls = [[call(f"F{i + 1}", "x", "t"), call(f"F{i + 1}", "t")] for i in range(levels)]
    return with_functions([*calls, last])


def passing_down(numbers):
    """Each call of the last function makes a constant from the first call's attribute."""
    model = doubling(14, [node("Constant", [], ["y"])])
    model.graph.node[0].attribute.append(helper.make_attribute("value_ints", numbers))
    for function in model.functions:
        for n in function.node:
            n.attribute.append(helper.make_attribute_ref("value_ints", onnx.AttributeProto.INTS))
    return model


def colliding_names(count):
    """Undefined names that collide under an unkeyed multiplying hash."""
    first = np.random.default_rng(0).integers(1, 256, (count, 8), np.uint8).view(np.uint64)
    mixed = (first ^ np.uint64(16)) * np.uint64(0x9E3779B97F4A7C15)
    tags = np.full((count, 2), (0x0A, 16), np.uint8)
    names = np.hstack([tags, first.view(np.uint8), (mixed ^ mixed >> np.uint64(32)).view(np.uint8)])
    reader = names.tobytes() + node("Sum", [], ["y"]).SerializeToString()
    return model_of(field(1, reader) + field(12, field(1, b"y")))


def nested_graphs(depth):
    graph = b""
    for _ in range(depth):
        attribute = field(1, b"then_branch") + field(6, graph)
        graph = field(1, field(3, b"n" * 150) + field(4, b"If") + field(5, attribute))
    return model_of(graph)


def nested_types(depth):
    declared = b""
    for _ in range(depth):
        declared = field(4, field(1, declared))
    return model_of(field(11, field(1, b"x") + field(2, declared)))


def applying(op, *shapes, outputs="y", opset=21, **attributes):
    inputs = {f"x{i}": ("f4", shape) for i, shape in enumerate(shapes)}
    return make_model([node(op, inputs, outputs, "it", **attributes)], inputs, ["y"], opset=opset)


def with_opset(version):
    return changed(lambda model: setattr(model.opset_import[0], "version", version))


INT = onnx.AttributeProto.INT
LINK = onnx.AttributeProto(name="axis", type=INT, ref_attr_name="axis")
SOFTMAX_BY_LINK = with_attributes({"name": "axis", "type": INT, "ref_attr_name": "axis"})
LONG_TEXT = helper.make_tensor("", TensorProto.STRING, [], [b"a" * 10**6])
NEG = [node("Neg", ["x"], ["y"])]

MALFORMED = [
    (WHOLE + bytes(100), "zeros at byte"),
    (WHOLE + b"\xff" * 20, f"corrupt.*byte {len(WHOLE)}"),
    (WHOLE + WHOLE, 'two inputs are named "x"'),
    (WHOLE + group(99, b"", 10**6)[:-2], "truncated"),
    (WHOLE + group(99, b"")[2:], "corrupt"),
    (model_of(field(1, field(1, 5))), "node 0: the data is corrupt"),
    (model_of(field(1, b"") * 10**6), "node 0: it names no operator"),
    (model_of(field(1, field(5, b"") * 10**6)), "node 0: an attribute has no name"),
    (model_of(b""), "no outputs"),
    (changed(lambda m: m.ClearField("graph")), "no graph"),
    (changed(lambda m: m.ClearField("opset_import")), "no opset"),
    (field(7, sound().graph), "imports no opset"),
    (changed(lambda m: m.graph.ClearField("output")), "the graph has no outputs"),
    (changed(lambda m: m.graph.input[0].ClearField("type")), '"x" is not declared'),
    (changed(lambda m: setattr(m, "ir_version", 99)), "IR version 99"),
    (with_opset(99), "opset 99"),
    (with_opset(2**40), "opset 1099511627776"),
    (with_opset(0), "no valid opset for Add"),
    (with_opset(-5), "no valid opset for Add"),
    (
        make_model(
            [node("Binarizer", ["x"], ["y"], domain="ai.onnx.ml")],
            X,
            ["y"],
            domains={"ai.onnx.ml": 99},
        ),
        "Binarizer .*opset 99.*known up to opset",
    ),
    (with_functions([NEG], opset=99), "Neg .*opset 99.*known up to opset"),
    # Names
    (of_nodes(node("Relu", ["z"], ["y"])), r'node 0 \(Relu, opset 21\): its input "z" is not def'),
    (of_nodes(node("Relu", ["x"], ["z"])), 'the output "y" is not defined'),
    (of_nodes(node("Add", ["x", "z"], ["y"]), node("Relu", ["y"], ["z"])), 'cycle through "y"'),
    (of_nodes(node("Relu", ["y"], ["y"], "own")), '"own" .*cycle'),
    (of_nodes(*NEG, node("Neg", ["x"], ["y"], "b")), '1 "b" .*"y" is already'),
    (of_nodes(node("Split", ["x"], ["y", "y"], num_outputs=2)), '"y" is already defined'),
    (of_nodes(node("Neg", ["flag"], ["x"]), *NEG), '"x" is already defined'),
    (branching(node("Neg", ["y"], ["t"])), r"\(If.*cycle"),
    (branching(node("Neg", ["t"], ["t"])), "then_branch node 0 .*cycle"),
    (branching(node("Neg", ["z"], ["t"])), 'then_branch node 0 .*"z" is not defined'),
    (
        changed(lambda m: m.graph.initializer.append(numpy_helper.from_array(-X["x"], "w"))),
        '"w" is defined twice',
    ),
    (colliding_names(400_000), "is not defined"),
    (model_of(field(11, b"") * 10**6), "an input or output of the graph has no name"),
    # Attributes
    (with_attributes(*[{"name": "axis", "i": 0}] * 2), '"soft" .*axis is given twice'),
    (with_attributes({"name": "axis", "type": INT, "f": -1}), '"soft": attribute axis: its value'),
    (SOFTMAX_BY_LINK, "outside any function"),
    # Operators
    (applying("Mystery", [2]), 'Mystery .*; the first is in node "it"'),
    (applying("ConvTranspose", [1, 4, 5], [4, 2, 3], group=3), r'"it" .*\[4,2,3\] with group 3'),
    (applying("ConvTranspose", [1, 4, 5], [3, 2, 3]), r'"it" .*channels .*\[3,2,3\]'),
    (applying("DepthToSpace", [1, 6, 2, 2], blocksize=2), "blocksize 2 does not suit axis 1"),
    (applying("SpaceToDepth", [1, 3, 2, 5], blocksize=2), "blocksize 2 does not suit axis 3"),
    (applying("BatchNormalization", [1, 4, 5], [4], [4], [1], [4]), "input 3 .* each channel"),
    (applying("InstanceNormalization", [1, 1, 5], [4], [4]), "input 1 .* each channel"),
    (applying("GroupNormalization", [1, 4, 5], [4], [1], num_groups=2), "input 2 .* each channel"),
    (applying("Split", [2, 5], outputs="yz", opset=13, axis=-1), "does not make 2 equal parts"),
    # Functions and nesting
    (with_functions([[call("F0")]]), '"F0" calls itself'),
    (with_functions([[call("F1")], [call("F0")]]), '"F0" calls itself'),
    (with_functions([branching(call("F0", "x", "t")).graph.node]), '"F0" calls itself'),
    (with_functions([[call(f"F{i + 1}")] for i in range(5000)]), 'nested more than 64.*"F'),
    (doubling(60, NEG), 'expand beyond the limit.*"F'),
    (doubling(14, [node("Sum", ["x"] * 100_000, ["y"])]), "expand beyond the limit of"),
    (doubling(14, [node("Neg", ["x"], ["y"], "n" * 10**6)]), "expand beyond the limit of"),
    (doubling(14, [node("Constant", [], ["y"], value=LONG_TEXT)]), "expand beyond the limit of"),
    (passing_down(range(100_000)), "attributes passed to functions expand beyond the limit"),
    (
        with_functions([[node("Neg", ["y"], ["y"])]], branching(call("F0", "x", "t"))),
        "then_branch .*cycle",
    ),
    (
        with_functions([SOFTMAX_BY_LINK.graph.node], attribute_protos=[LINK]),
        "the default of attribute axis has no value",
    ),
    (nested_graphs(33), 'node 0 "n+": attribute then_branch: .*nested more than 32 deep'),
    (nested_graphs(2000), "nested more than 32 deep"),
    (nested_types(5000), '"x" is nested more than 8 deep'),
    # Tensors
    (with_tensor(raw_data=bytes(7)), r'"w": float32\[2\] needs 8 bytes of raw data, but 7'),
    (with_tensor(raw_data=bytes(12)), '"w": .*but 12'),
    (with_tensor(), '"w": .*needs 2 values, but 0'),
    (with_tensor(float_data=[1, 2, 3]), '"w": .*needs 2 values, but 3'),
    (with_tensor(int64_data=[1, 2]), '"w": .*needs 2 values, but 0'),
    (with_tensor(data_type=TensorProto.STRING, string_data=[b""]), '"w": .*needs 2 strings'),
    (with_tensor(data_type=TensorProto.INT8, int32_data=[1, 300]), '"w": 300 is out of range'),
    (with_tensor(dims=[-1, -2], raw_data=bytes(8)), '"w": dimension 0 is negative'),
    (with_tensor(dims=[10**6, 10**6], raw_data=bytes(8)), '"w": .*needs 4000000000000 bytes'),
    (with_tensor(dims=[2**32, 2**32]), '"w": .*too large'),
    (with_tensor(dims=[1] * 1000, raw_data=bytes(4)), '"w": rank 1000 is above the limit'),
    (with_tensor(data_type=0), '"w": 0 is no known element type'),
    (with_tensor(data_type=999), '"w": 999 is no known element type'),
    (with_sparse([0, 6], [2, 3]), '"s0": sparse index 6 is out of range'),
    (with_sparse([-1, 0], [2, 3]), '"s0": sparse index -1 is out of range'),
    (with_sparse([[0, 0], [0, 3]], [2, 3]), '"s0": sparse index 3 is out of range'),
    (with_sparse([4, 4], [2, 3]), '"s0": sparse index 4 is given twice'),
    (with_sparse([0, 1, 2], [2, 3]), '"s0": sparse indices .* do not suit'),
    (with_sparse([[0, 1], [0, 1], [0, 1]], [2, 2, 2]), '"s0": sparse indices .* do not suit'),
    (with_sparse([0.0, 1.0], [2, 3]), '"s0": sparse indices float64'),
    (with_sparse([0, 1], [10**6, 10**6]), '"s0": the sparse .* is too large'),
    (with_sparse([0, 1], [2**28], count=100), '"s2": the sparse .* is too large'),
]


def cap_memory():
    resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))


@pytest.mark.parametrize(("model", "cause"), MALFORMED, ids=[cause for _, cause in MALFORMED])
def test_a_malformed_model_is_refused_with_its_cause(tmp_path, model, cause):
    path = tmp_path / "m.onnx"
    path.write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
    done = command("run", path, errors="replace", preexec_fn=cap_memory, timeout=20)
    assert done.returncode == 1
    assert re.search(f"m.onnx: .*{cause}", done.stderr), done.stderr
