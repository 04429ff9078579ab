"""Holds the rules' rows against onnx.defs.

One row may serve several versions of an operator, and then admits what any of them does.
"""

import json
from collections import defaultdict
from functools import cache

import numpy as np
import pytest
from helpers import command
from onnx import AttributeProto, defs, helper

LETTERS = {
    AttributeProto.FLOAT: "f",
    AttributeProto.INT: "i",
    AttributeProto.STRING: "s",
    AttributeProto.TENSOR: "t",
    AttributeProto.SPARSE_TENSOR: "t",
    AttributeProto.GRAPH: "g",
    AttributeProto.FLOATS: "F",
    AttributeProto.INTS: "I",
    AttributeProto.STRINGS: "S",
    AttributeProto.TYPE_PROTO: "y",
}
UNBOUNDED = 2**31 - 1
LATEST = {domain: last for domain, (_, last) in defs.C.schema_version_map().items()}
OPERATORS = sorted({(s.domain, s.name) for s in defs.get_all_schemas_with_history()})

# These were written in the default domain before they were standard.
EARLIER_THAN_ONNX = {"LayerNormalization", "MeanVarianceNormalization", "ThresholdedRelu"}
ALSO_A_VENDORS = {"Expm1", "Log1p"}  # The vendor's row has every opset, and yields to ONNX's.
MISSPELLINGS = {"foward": "forward"}  # In GRU-1.


@cache
def registry():
    rows = defaultdict(list)
    for line in command("ops", "--format", "json").stdout.splitlines():
        row = json.loads(line)
        if row["name"] in ALSO_A_VENDORS and row["opsets"] == [1, None]:
            continue
        rows["" if row["domain"] == "ai.onnx" else row["domain"], row["name"]].append(row)
    return rows


def span(pair):
    return range(pair[0], (UNBOUNDED if pair[1] is None else pair[1]) + 1)


def schemas(domain, name):
    """By opset."""
    opsets = range(1, LATEST[domain] + 1)
    return {v: defs.get_schema(name, v, domain) for v in opsets if defs.has(name, v, domain)}


def arity_faults(row, versions):
    for side in ("input", "output"):
        least = min(getattr(schema, f"min_{side}") for schema in versions)
        most = max(getattr(schema, f"max_{side}") for schema in versions)
        if span(row[f"{side}s"]) != range(least, most + 1):
            yield f"{side}s are {row[side + 's']}, not {[least, most]}"


def is_default(text, attribute):
    value = helper.get_attribute_value(attribute.default_value)
    if isinstance(value, bytes):
        return text == MISSPELLINGS.get(value.decode(), value.decode())
    return bool(text) and np.float32(text) == np.float32(value)


def attribute_faults(row, versions):
    declared = dict(word.split(":", 1) for word in row["attributes"].split() if word != "*")
    known = {name for schema in versions for name in schema.attributes} - {"consumed_inputs"}
    for name in known ^ declared.keys():
        yield f"{name} is {'missing' if name in known else 'unknown'}"
    for name in known & declared.keys():
        letter, rest = declared[name][0], declared[name][1:]
        forms = [schema.attributes[name] for schema in versions if name in schema.attributes]
        if any(LETTERS[int(form.type)] != letter for form in forms):
            yield f"{name} has the wrong type"
        if (rest == "!") != (len(forms) == len(versions) and all(f.required for f in forms)):
            yield f"{name} is wrongly {'required' if rest == '!' else 'optional'}"
        defaults = [form for form in forms if letter in "fis" and form.default_value.type]
        if not all(is_default(rest[1:], form) for form in defaults):
            yield f"{name} has the wrong default"


@pytest.mark.parametrize(("domain", "name"), OPERATORS)
def test_rows_agree_with_the_schemas(domain, name):
    rows, by_opset = registry()[domain, name], schemas(domain, name)
    covered = [v for v in range(1, LATEST[domain] + 1) for row in rows if v in span(row["opsets"])]
    first = 1 if name in EARLIER_THAN_ONNX else min(by_opset)
    assert covered == list(range(first, LATEST[domain] + 1))
    faults = []
    for row in rows:
        versions = [schema for v, schema in by_opset.items() if v in span(row["opsets"])]
        if versions and not row["refusal"]:
            found = [*arity_faults(row, versions), *attribute_faults(row, versions)]
            faults += [f"opsets {row['opsets']}: {fault}" for fault in found]
    assert not faults, "; ".join(faults)
