"""Spoils the attributes, inputs or types of a good model, and checks what lonnx makes of it.

It must compute or refuse, in the same way with and without optimization, and work afterwards.
`pytest --spoil N` does that N times to the first model that each test runs.
"""

import copy
import math
import random
import re

import numpy as np
import onnx
from onnx import AttributeProto, TensorProto, helper, numpy_helper

import lonnx

# -2**62 and the numbers below it are how lonnx writes sizes that are not known yet.
INTEGERS = [
    *(0, 1, 2, 3, 5, 13, 1000, -1, -2, -3, -1000),
    *(2**31 - 1, 2**31, 2**32 + 1, 2**47, 2**62, 2**63 - 1),
    *(-(2**31), -(2**32), -(2**62), -(2**62) - 1, -(2**63)),
]
FLOATS = [0.0, -1.0, 0.3, 7.0, 1e-30, 1e10, -1e10, 3e38, -(2.0**62), math.inf, -math.inf, math.nan]
TYPES = [*range(TensorProto.FLOAT, TensorProto.INT4 + 1)]


def resized(items, rng, fresh):
    return rng.choice([[], items[:-1], [*items, fresh], items * 2, [fresh] * 13])


def spoil_list(items, choices, rng):
    fresh = rng.choice(choices)
    if not items or rng.random() < 0.25:
        return resized(items, rng, fresh)
    place = rng.choice([None, *[rng.randrange(len(items))] * 3])
    return [fresh if place in (None, i) else item for i, item in enumerate(items)]


def spoil_values(array, rng):
    if array.dtype.kind == "O":
        return np.full(array.shape, rng.choice(["", "\0", "1e999", "é" * 300]), object)
    is_whole = array.dtype.kind in "iub"
    array = array.copy()
    if array.size:
        place = rng.choice([slice(None), *[rng.randrange(array.size)] * 3])
        with np.errstate(all="ignore"):
            fresh = np.array(rng.choice(INTEGERS if is_whole else FLOATS)).astype(array.dtype)
        array.reshape(-1)[place] = fresh
    return array


def with_shape(array, shape):
    if math.prod(shape) > 10000 or math.prod(max(size, 1) for size in shape) > 2**46:
        shape = []
    values = array.reshape(-1) if array.size else with_type(np.ones(1, int), array.dtype)
    return np.resize(values, math.prod(shape)).reshape(shape)


def with_type(array, dtype):
    if dtype.kind == "O":
        return np.full(array.shape, "1", object)
    with np.errstate(all="ignore"):
        return (array if array.dtype.kind in "iub" else np.ones(array.shape)).astype(dtype)


def spoil_shape(array, rng):
    shape = spoil_list(list(array.shape), [0, 0, 1, 1, 2, 3, 7], rng)[:12]
    if rng.random() < 0.1:
        shape = [rng.choice([0, 2**31, 2**40]), *shape[1:-1], 0]
        rng.shuffle(shape)
    return with_shape(array, shape)


def spoil_type(array, rng):
    return with_type(array, helper.tensor_dtype_to_np_dtype(rng.choice(TYPES)))


def spoil_array(array, rng):
    return rng.choice([spoil_values] * 3 + [spoil_shape] * 3 + [spoil_type])(array, rng)


def declared_attributes(model, node):
    """The attributes that ONNX allows the node, as pairs of a name and a type."""
    opset = next((o.version for o in model.opset_import if o.domain == node.domain), 0)
    if not onnx.defs.has(node.op_type, opset, node.domain):
        return []
    schema = onnx.defs.get_schema(node.op_type, opset, node.domain)
    return sorted((name, int(attribute.type)) for name, attribute in schema.attributes.items())


def spoil_attribute(model, node, rng):
    known = [(a.name, a.type) for a in node.attribute] * 2 + declared_attributes(model, node)
    if not known:
        return None
    name, kind = rng.choice(known)
    attribute = next((a for a in node.attribute if a.name == name), None)
    if attribute and rng.random() < 0.1:
        node.attribute.remove(attribute)
        return f"no {name}"
    attribute = attribute or node.attribute.add(name=name, type=kind)
    match kind:
        case AttributeProto.INT:
            attribute.i = rng.choice(INTEGERS)
        case AttributeProto.FLOAT:
            attribute.f = rng.choice(FLOATS)
        case AttributeProto.INTS:
            attribute.ints[:] = spoil_list(list(attribute.ints), INTEGERS, rng)
        case AttributeProto.FLOATS:
            attribute.floats[:] = spoil_list(list(attribute.floats), FLOATS, rng)
        case AttributeProto.STRINGS:
            attribute.strings[:] = spoil_list(list(attribute.strings), [b"", b"LEAF"], rng)
        case AttributeProto.TENSOR if attribute.t.data_type:
            array = spoil_array(numpy_helper.to_array(attribute.t), rng)
            attribute.t.CopyFrom(numpy_helper.from_array(array))
        case AttributeProto.STRING if attribute.s:
            letters = spoil_list(list(attribute.s), list(attribute.s), rng)
            attribute.s = bytes(letters)
        case _:
            return None
    return f"{name}={helper.get_attribute_value(attribute)}"[:200]


def spoil_node(model, rng):
    """Say what was done to the model, or give None if nothing came to mind."""
    node = rng.choice(model.graph.node)
    chance = rng.random()
    if chance < 0.05 and node.input:
        place = rng.randrange(len(node.input))
        node.input[place] = rng.choice(["", *node.input])
        return f"input {place} is {node.input[place]!r}"
    if chance < 0.1:
        opset = rng.choice(model.opset_import)
        opset.version = rng.randint(1, max(opset.version, 1))
        return f"opset {opset.version}"
    return spoil_attribute(model, node, rng)


def rebuild(model, arrays, constants, sizes):
    """The model for these arrays. sizes is "fixed", "free" or "any rank"."""
    model = copy.deepcopy(model)
    graph = model.graph
    others = [value for value in graph.input if value.name not in arrays]
    for field in ("input", "initializer", "value_info"):
        graph.ClearField(field)
    graph.input.extend(others)
    for name, array in arrays.items():
        if name in constants:
            graph.initializer.append(numpy_helper.from_array(array, name))
        else:
            shape = {"fixed": array.shape, "free": [None] * array.ndim}.get(sizes)
            element = helper.np_dtype_to_tensor_dtype(array.dtype)
            graph.input.append(helper.make_tensor_value_info(name, element, shape))
    for output in graph.output:
        output.ClearField("type")
    return model.SerializeToString()


def attempt(action, *arguments):
    """The result, or a refusal that names a node or a tensor."""
    if isinstance(action, lonnx.Error):
        return action
    try:
        return action(*arguments)
    except lonnx.Error as error:
        if not re.search(r'node|(in|out)put "', str(error)) or "IR is broken" in str(error):
            raise
        return error


def open_model(content, reference):
    """A loop may rightly run for ever, so it is soon stopped."""
    seconds = 0.2 if b"Loop" in content else 60
    options = lonnx.SessionOptions(
        intra_op_num_threads=1,
        reference=reference,
        memory_limit=16e6,
        time_limit=seconds,
    )
    return attempt(lambda: lonnx.InferenceSession(content, options).run)


def assert_alike(got, expected, compares_values):
    assert type(got) is type(expected), (got, expected)
    if isinstance(expected, list):
        for pair in zip(got, expected, strict=True):
            assert_alike(*pair, compares_values)
    elif isinstance(expected, np.ndarray):
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
        if not compares_values or not expected.size:
            return
        if expected.dtype.kind in "Ob" or expected.dtype in ("i8", "u8"):
            np.testing.assert_array_equal(got, expected)
        else:
            got, expected = got.astype(complex), expected.astype(complex)
            scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
            np.testing.assert_allclose(got, expected, atol=scale / 100)


def is_tame(model, arrays):
    """Whether float32 and the reference evaluator's doubles must agree on these numbers."""
    numbers = [[a.f, *a.floats] for node in model.graph.node for a in node.attribute]
    numbers += [x.astype(float) for x in arrays.values() if x.size and x.dtype.kind in "fV"]
    sizes = [np.abs(np.asarray(x)) for x in numbers]
    return all(np.all((x < 1e9) & ((x > 1e-20) | (x == 0))) for x in sizes)


def met_a_limit(content, *results):
    """Whether a run needed too much, which two ways of running need not agree on."""
    refusals = " ".join(str(result) for result in results if isinstance(result, lonnx.Error))
    assert "time limit" not in refusals or b"Loop" in content
    return "time limit" in refusals or "out of memory" in refusals


def spoil_alike(arrays, rng):
    """Change one size or one type in every array, so that they still suit each other."""
    example = arrays[rng.choice(sorted(arrays))]
    if example.ndim and rng.random() < 0.7:
        old, new = rng.choice(example.shape), rng.choice([0, 0, 1, 2, 17])
        return {
            name: with_shape(x, [new if size == old else size for size in x.shape])
            for name, x in arrays.items()
        }
    dtype = helper.tensor_dtype_to_np_dtype(rng.choice(TYPES))
    return {k: with_type(x, dtype) if x.dtype == example.dtype else x for k, x in arrays.items()}


class Trial:
    """A model and its inputs with something spoiled, in a form that is picked at random."""

    def __init__(self, model, feeds, rng):
        self.model = copy.deepcopy(model)
        good = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
        stored = set(good)
        good |= {
            k: np.asarray(x) for k, x in feeds.items() if not isinstance(x, list | dict | None)
        }
        self.containers = {name: x for name, x in feeds.items() if name not in good}
        self.good, self.bad, self.changes = good, dict(good), []
        for _ in range(rng.choice([1, 1, 1, 2])):
            self.spoil(rng)
        self.constants = rng.choice([set(), stored, set(good) - set(list(feeds)[:1]), set(good)])
        self.sizes = rng.choice(["fixed", "fixed", "free", "any rank"])

    def spoil(self, rng):
        chance = rng.random()
        if chance < 0.4 and (change := spoil_node(self.model, rng)):
            self.changes.append(change)
        elif self.bad and chance < 0.55:
            self.bad = spoil_alike(self.bad, rng)
        elif self.bad:
            name = rng.choice(sorted(self.bad))
            self.bad[name] = spoil_array(self.bad[name], rng)

    def __str__(self):
        arrays = [
            f"{name}={x.dtype}{x.shape} {x.reshape(-1)[:8].tolist()}"
            for name, x in self.bad.items()
            if x is not self.good[name]
        ]
        form = [f"{self.sizes} sizes", f"constants {sorted(self.constants)}"]
        return "; ".join([*self.changes, *arrays, *form])

    def feeds(self, arrays):
        return {k: x for k, x in arrays.items() if k not in self.constants} | self.containers

    def check(self):
        """Return the reference evaluator's outputs, or its refusal."""
        content = rebuild(self.model, self.bad, self.constants, self.sizes)
        is_random = re.search(b"Random|Bernoulli|Multinomial|Dropout", content)
        results = []
        for reference in (False, True):
            run = open_model(content, reference)
            before = attempt(run, None, self.feeds(self.good))
            results.append(attempt(run, None, self.feeds(self.bad)))
            after = attempt(run, None, self.feeds(self.good))
            if not met_a_limit(content, before, after):
                assert_alike(after, before, not is_random)
        if not met_a_limit(content, *results):
            assert_alike(*results, is_tame(self.model, self.bad) and not is_random)
        return results[1]


def sweep(model, feeds, seed, count):
    """Return how many of the spoiled models were refused."""
    refused = 0
    for number in range(count):
        trial = Trial(model, feeds, random.Random(f"{seed} {number}"))
        print(f"trial {number}: {trial}", flush=True)  # The last line tells what crashed.
        refused += isinstance(trial.check(), lonnx.Error)
    return refused


def is_small(content, feeds):
    arrays = [x for x in feeds.values() if isinstance(x, np.ndarray)]
    return len(content) < 30000 and all(x.size < 6000 for x in arrays)
