"""The rules' rows against ONNX's schemas, and the commands that list operators."""

import json

import helpers
import numpy as np
import onnx
import pytest
from onnx import defs, helper

LATEST = defs.onnx_opset_version()
LETTERS = {1: "f", 2: "i", 3: "s", 4: "t", 5: "g", 6: "F", 7: "I", 8: "S", 11: "t", 13: "y"}


@pytest.fixture(scope="module")
def rows():
    lines = helpers.command("ops", "--format", "json").stdout.splitlines()
    return [json.loads(line) for line in lines]


def schemas_of(row):
    first, last = row["opsets"]
    found = (
        defs.get_schema(row["name"], v, row["domain"]) for v in range(first, (last or first) + 1)
    )
    return {schema.since_version: schema for schema in found}.values()


def differences(row, schema):
    for what, least, most in (
        ("inputs", schema.min_input, schema.max_input),
        ("outputs", schema.min_output, schema.max_output),
    ):
        if row[what][0] > least or (row[what][1] is not None and row[what][1] < most):
            yield what
    declared = dict(word.split(":", 1) for word in row["attributes"].split() if word != "*")
    for name, attribute in schema.attributes.items():
        text = declared.get(name, "?")
        if name == "consumed_inputs":
            continue
        if text[0] != LETTERS[attribute.type.value] or (text[1:] == "!" and not attribute.required):
            yield name
        elif attribute.default_value.type in (1, 2, 3):
            default = helper.get_attribute_value(attribute.default_value)
            parse = {"f": lambda t: np.float32(t or 0), "i": lambda t: int(t or 0), "s": str.encode}
            if parse[text[0]](text[2:]) != default:
                yield f"the default of {name}"


def test_standard_rows_admit_what_their_schemas_do(rows):
    standard = [row for row in rows if row["standard"] and not row["refusal"]]
    assert len(standard) > 100
    faults = [
        f"{row['name']}-{schema.since_version}: {what}"
        for row in standard
        for schema in schemas_of(row)
        for what in differences(row, schema)
    ]
    # The schemas' own slips: a default spelt "foward", and a pool that needs no kernel.
    assert faults == ["GRU-1: the default of direction", "LpPool-1: kernel_shape"]


def test_an_operators_rows_cover_all_its_opsets_once(rows):
    covered = {}
    for row in rows:
        if row["standard"] and not row["domain"]:
            first, last = row["opsets"]
            covered.setdefault(row["name"], []).extend(range(first, (last or LATEST) + 1))
    history = defs.get_all_schemas_with_history()
    for name, opsets in covered.items():
        began = min(s.since_version for s in history if (s.name, s.domain) == (name, ""))
        assert opsets == list(range(began, LATEST + 1)), name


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
