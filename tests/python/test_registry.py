"""The commands that list operators."""

import helpers
import numpy as np
import onnx


def test_the_table_in_the_docs_is_current():
    page = (helpers.ROOT / "docs" / "operators.md").read_text()
    table = helpers.command("ops", "--format", "markdown").stdout
    assert page[page.index("| Domain") :] == table, "run `make docs`"


def test_check_lists_every_unsupported_operator(tmp_path):
    inner = helpers.make_model(
        [helpers.node("Fancy", ["x"], ["a"], domain="acme")], {}, ["a"]
    ).graph
    nodes = [
        helpers.node("If", ["x"], ["b"], then_branch=inner, else_branch=inner),
        helpers.node("Gelu", ["b"], ["c"]),
        helpers.node("Odd\x1b[0m", ["c"], ["y"]),
    ]
    model = helpers.make_model(nodes, {"x": np.array(True)}, ["y"], opset=13, domains={"acme": 2})
    onnx.save(model, tmp_path / "m.onnx")
    done = helpers.command("check", tmp_path / "m.onnx")
    assert done.returncode == 1
    assert done.stdout.splitlines() == [
        "Fancy\tacme\topset 2\t2 nodes",
        "Gelu\tai.onnx\topset 13\t1 node\tit begins at opset 20",
        "Odd\\x1b[0m\tai.onnx\topset 13\t1 node",
    ]


def test_check_passes_a_good_model_and_names_a_bad_node(tmp_path):
    for axis, status, text in ((0, 0, "every operator is supported"), (3, 1, "axis 3")):
        nodes = [helpers.node("Softmax", ["x"], ["y"], axis=axis)]
        onnx.save(helpers.make_model(nodes, {"x": np.float32([1])}, ["y"]), tmp_path / "m.onnx")
        done = helpers.command("check", tmp_path / "m.onnx")
        assert (done.returncode, text in done.stdout + done.stderr) == (status, True)
