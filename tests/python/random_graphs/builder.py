"""Builds a graph, evaluating each node as it is added, and makes the patterns' common choices."""

import contextlib
import dataclasses
import functools
import itertools
import math
import random
from collections.abc import Callable
from typing import NamedTuple

import helpers
import numpy as np
from onnx import helper, numpy_helper

import lonnx

from . import extremes, qdq
from .rounding import RULES
from .value import RUNS, Value, as_size, is_fixed, most_elements, per_run, shapes_of

f32 = np.float32
MICROSOFT, CAFFE2 = "com.microsoft", "org.pytorch._caffe2"
OPSETS = [helper.make_opsetid(*pair) for pair in {"": 22, MICROSOFT: 1, CAFFE2: 1}.items()]
AS_WRITTEN = lonnx.SessionOptions(intra_op_num_threads=1, reference=True)

# How a pattern's operands are written. "weights" quantizes those alone.
FORMS = ["float", "qdq", "float", "qdq", "weights", "half"]
CHANNELS = [1, 2, 3, 4, 4, 5, 6, 7, 8, 8, 9, 12, 15, 16, 17, 24, 32, 33, 48, 64, 65, 70]
MOST_ELEMENTS = 12_000  # Of a value that later steps read.


class Pattern(NamedTuple):
    add: Callable
    weight: int
    forms: tuple[str, ...]


PATTERNS = {}


def pattern(weight=1, forms=tuple(FORMS)):
    """Registers a function that adds nodes to a builder, and returns their result."""

    def register(add):
        PATTERNS[add.__name__] = Pattern(add, weight, forms)
        return add

    return register


def any_pattern(chooser):
    return chooser.choices(list(PATTERNS), [p.weight for p in PATTERNS.values()])[0]


def element_type(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def declare(value):
    shape = [size if is_fixed(size) else None for size in value.dims]
    return helper.make_tensor_value_info(value.name, element_type(value.dtype), shape)


def serialize(nodes, inputs, outputs, initializers):
    outputs = [helper.make_empty_tensor_value_info(name) for name in outputs]
    graph = helper.make_graph(nodes, "random", inputs, outputs, initializers)
    return helper.make_model(graph, opset_imports=OPSETS, ir_version=10)


class Builder:
    """`g.Relu(x)` adds a node. An operand is a Value, None, an array or a list of integers."""

    def __init__(self, seed, form, is_extreme):
        self.random = random.Random(seed)
        self.usual_form = self.form = form
        self.is_extreme = is_extreme
        self.departures = 0.06
        self.has_free_sizes = self.chance(0.6)
        self.has_empties = self.chance(0.15)
        self.is_on_grid = self.chance(0.85)
        self.nodes, self.pool, self.inputs, self.constants = [], [], {}, []
        self.shared, self.used, self.counter = {}, set(), itertools.count()
        self.has_dialect, self.has_dead_branch, self.latest = False, False, None
        self.is_empty_in = [False] * RUNS
        self.main_nodes, self.extra_outputs = self.nodes, []

    # ---- Choices ----

    def chance(self, probability):
        return self.random.random() < probability

    def rarely(self):
        """Whether to depart from a pattern here."""
        return self.chance(self.departures)

    def one_of(self, *options):
        return self.random.choice(options)

    def between(self, low, high):
        return self.random.randint(low, high)

    def shuffled(self, *items):
        return self.random.sample(items, len(items))

    def axis(self, axis, rank):
        """Counted from either end."""
        return axis % rank - self.one_of(0, rank)

    def size(self, most=6, may_be_empty=True):
        """A size that may change from run to run."""
        sizes = [self.one_of(1, *3 * [self.between(1, most)]) for _ in range(RUNS)]
        if may_be_empty and self.has_empties and self.chance(0.4):
            sizes[self.between(0, RUNS - 1)] = 0
        return as_size(sizes) if self.has_free_sizes and self.chance(0.6) else sizes[0]

    def channels(self, most=70):
        return self.one_of(*(count for count in CHANNELS if count <= most))

    def dims(self, rank):
        if rank >= 3 and self.chance(0.6):
            pixels = (self.size({3: 30, 4: 9}.get(rank, 4), False) for _ in range(rank - 2))
            return self.size(2), self.channels(33), *pixels
        leading = (self.size(40 if rank == 2 else 5) for _ in range(rank - 1))
        return (*leading, self.channels(70 if rank < 5 else 8))[:rank]

    def broadcastable(self, dims):
        """Dimensions that broadcast with these, in either direction."""
        style = self.one_of("same", "same", "single", "last", "channel", "any", "any")
        keeps = {"same": range(len(dims)), "last": [len(dims) - 1], "channel": [1]}.get(style, [])
        other = [size if axis in keeps else 1 for axis, size in enumerate(dims)]
        for axis, size in enumerate(dims if style == "any" else ()):
            stretched = self.size(3) if most_elements(dims) < 500 else 1
            pairs = zip(per_run(size), per_run(stretched), strict=True)
            other[axis] = self.one_of(
                1, size, as_size([b if a == 1 else self.one_of(a, 1) for a, b in pairs])
            )
        while other and other[0] == 1 and self.chance(0.7):
            other.pop(0)
        if self.rarely() and len(dims) < 5:
            other = [self.one_of(1, 2)] + [1] * (len(dims) - len(other)) + other
        return tuple(other)

    # ---- Operands ----

    def generator(self):
        return np.random.default_rng(self.random.getrandbits(32))

    def _named(self, arrays, prefix):
        value = Value(f"{prefix}{next(self.counter)}", arrays)
        value.bulk = value.largest
        self._note_empties(value)
        return value

    def _note_empties(self, value):
        for run, array in enumerate(value.arrays):
            self.is_empty_in[run] |= not array.size

    def local(self, number):
        """An input of a body."""
        return self._named([np.asarray(number)] * RUNS, "b")

    def constant(self, array):
        value = self._named([np.asarray(array)] * RUNS, "c")
        value.initializer = numpy_helper.from_array(value.arrays[0], value.name)
        self.constants.append(value)
        return value

    def input(self, arrays):
        """Sizes that change are named or not, and others are sometimes left free as well."""
        value = self._named([np.asarray(array) for array in arrays], "x")
        shape = [
            size if is_fixed(size) and not self.rarely() else self.one_of(f"n{size}", None)
            for size in value.dims
        ]
        self.inputs[value] = helpers.declare(value.name, (value.dtype, shape))
        return value

    def tensor(self, dims, fill, fed=0.15):
        """A constant, which may be shared, or with that probability an input."""
        rng = self.generator()
        if not is_fixed(*dims) or self.chance(fed):
            return self.input([fill(rng, shape) for shape in shapes_of(dims)])
        array = np.asarray(fill(rng, dims))
        key = array.shape, array.dtype, fill.__code__
        if key not in self.shared or self.chance(0.7):
            self.shared[key] = self.constant(array)
        return self.shared[key]

    def spoiled(self, rng, array):
        return extremes.spoil(rng, array) if self.is_extreme else array

    def reals(self, dims, dtype=f32, fed=0.15, most=8):
        """Quarters, of up to that many."""

        def fill(rng, shape):
            if self.is_on_grid:
                array = np.asarray(rng.integers(-most, most, shape, endpoint=True) / 4, dtype)
            else:
                array = np.asarray(rng.normal(0, most / 8, shape), dtype)
            return self.spoiled(rng, array)

        return self.tensor(dims, fill, fed)

    def factors(self, dims, dtype=f32):
        """Numbers to multiply or divide by."""
        options = [0.25, 0.5, 1, 2, -0.5, -1] if self.is_on_grid else [0.3, 1.7, 6, -0.9]

        def fill(rng, shape):
            return self.spoiled(rng, np.asarray(rng.choice(options, shape), dtype))

        return self.tensor(dims, fill)

    def booleans(self, dims, fed=0.7):
        return self.tensor(dims, lambda rng, shape: np.asarray(rng.random(shape) < 0.6), fed)

    def number(self, number, beside):
        """A constant of one element, which rarely raises the rank."""
        rank = beside.rank + 1 if self.rarely() else self.one_of(0, 0, 0, 1, beside.rank)
        return self.constant(np.full((1,) * min(rank, max(beside.rank, 5)), number, beside.dtype))

    def find(self, suits):
        """Usually the latest result, or else another value or None."""
        if self.latest in self.pool and suits(self.latest) and self.chance(0.8):
            return self.latest
        candidates = [value for value in self.pool if suits(value)]
        return self.one_of(*candidates) if candidates and self.chance(0.8) else None

    def fresh(self, dims):
        value = self.reals(dims, np.float16 if self.form == "half" else f32, fed=0.97)
        self.pool.append(value)
        return value

    def in_form(self, x):
        if self.form == "half" and x.dtype == f32:
            return self.Cast(x, to=element_type(np.float16))
        if self.form != "half" and x.dtype != f32:
            x = self.Cast(x, to=element_type(f32))
        is_due = self.form == "qdq" and x.op != "DequantizeLinear" and not x.error
        return qdq.round_trip(self, x) if is_due and self.chance(0.85) else x

    def operand(self, ranks=(0, 1, 2, 2, 3, 3, 4, 4, 4, 5), suits=lambda _: True, fresh=None):
        """A float value, in the step's form. fresh gives the dimensions of a new one that suits."""
        x = self.find(lambda v: v.is_real and v.rank in ranks and suits(v))
        while not x:
            x = self.fresh(fresh() if fresh else self.dims(self.one_of(*ranks)))
            x = x if suits(x) and most_elements(x.dims) <= MOST_ELEMENTS else None
        return self.in_form(x)

    def partner(self, x, dims=None):
        """A second operand for x: x itself, a value of its shape, or one that broadcasts."""
        twins = [v for v in self.pool if (v.dims, v.dtype) == (dims or x.dims, x.dtype)]
        if twins and self.chance(0.4):
            other = self.one_of(*twins)
        else:
            other = self.reals(self.broadcastable(x.dims) if dims is None else dims, x.dtype)
        return self.in_form(other) if x.op == "DequantizeLinear" and self.form == "qdq" else other

    def weights(self, dims, axis, dtype):
        """A layer's, whose results run along the axis."""
        is_quantized = self.form in ("qdq", "weights") and dtype == f32
        if is_quantized and not self.rarely():
            return qdq.weights(self, dims, axis)
        return self.reals(dims, dtype, fed=0.1, most=3)

    # ---- Nodes ----

    def _operands(self, operands):
        return [x if x is None or isinstance(x, Value) else self.constant(x) for x in operands]

    def emit(self, op, operands, outputs=1, domain=None, **attributes):
        """Adds a node without evaluating it."""
        names = [x.name if x else "" for x in self._operands(operands)]
        while names and not names[-1]:
            names.pop()
        results = [f"{op}{next(self.counter)}" for _ in range(outputs)]
        self.used.update(names)
        self.has_dialect |= op.startswith(("Ascend", "Int8"))
        self.nodes.append(helper.make_node(op, names, results, domain=domain, **attributes))
        return self.nodes[-1]

    def __getattr__(self, op):
        def add(*operands, outputs=1, **attributes):
            operands = self._operands(operands)
            node = self.emit(op, operands, outputs, **attributes)
            results = [Value(*pair, op) for pair in self._evaluate(node, operands)]
            for y in results:
                error, y.bulk = RULES[op](y, *operands)
                y.error = math.inf if math.isnan(error) else error
                evaluate = functools.partial(self._evaluate_on, node, operands)
                if self.is_extreme and extremes.is_open(y, operands, evaluate):
                    y.error = math.inf
                y.operands = operands
                self._note_empties(y)
                self.offer(y)
            return results[0] if outputs == 1 else results

        return add

    def _evaluate(self, node, operands):
        operands = dict.fromkeys(x for x in operands if x)
        fed = [x for x in operands if not x.initializer]
        stored = [x.initializer for x in operands if x.initializer]
        model = serialize([node], [declare(x) for x in fed], node.output, stored)
        session = lonnx.InferenceSession(model.SerializeToString(), AS_WRITTEN)
        runs = [session.run(None, {x.name: x.arrays[run] for x in fed}) for run in range(RUNS)]
        return zip(node.output, map(list, zip(*runs, strict=True)), strict=True)

    def _evaluate_on(self, node, operands, arrays):
        others = {x.name: Value(x.name, each) for x, each in zip(operands, arrays, strict=True)}
        return next(self._evaluate(node, others.values()))[1]

    def offer(self, y):
        """Lets later steps read the value, if its bound leaves room for theirs."""
        is_half = y.dtype == np.float16
        is_tame = not y.is_wild and y.bulk < (100 if is_half else 2**14)
        is_tame |= self.is_extreme and math.isfinite(y.error)
        is_sharp = y.error <= y.largest * (2**-6 if is_half else 2**-10)
        is_small = y.rank <= 5 and most_elements(y.dims) <= MOST_ELEMENTS
        is_native = y.dtype.type.__module__ == "numpy"  # onnxruntime returns no others.
        if is_tame and is_sharp and is_small and is_native:
            self.pool.append(y)
        return y

    def keep(self, *values):
        """Makes them outputs, unless they are in a body."""
        self.extra_outputs += values if self.nodes is self.main_nodes else ()

    @contextlib.contextmanager
    def scope(self):
        """Gives a list for the nodes added meanwhile, which the graph and its later steps lack."""
        outer = self.nodes, self.pool, self.latest
        self.nodes, self.pool = [], list(self.pool)
        yield self.nodes
        self.nodes, self.pool, self.latest = outer

    def instead(self, literal, op, *operands, **attributes):
        """Adds one node that means what the literal form, built in a scope, does."""
        node = self.emit(op, operands, **attributes)
        return self.offer(
            dataclasses.replace(literal, name=node.output[0], op=op, initializer=None)
        )

    # ---- The graph ----

    def step(self, name):
        add, _, forms = PATTERNS[name]
        self.departures = self.one_of(0.03, 0.1, 0.2)
        self.form = self.one_of(*FORMS) if self.chance(0.06) else self.usual_form
        self.form = self.form if self.form in forms else "float"
        y = add(self)
        if self.form == "qdq" and y.dtype == f32 and y in self.pool and self.chance(0.7):
            y = qdq.round_trip(self, y, may_stay=True)
        self.latest = y if y in self.pool else self.latest
        return y

    def choose_outputs(self, results):
        read = {name for node in self.nodes for name in node.input}
        outputs = [y for y in results if y is results[-1] or y.name not in read or self.chance(0.1)]
        outputs += [y for y in self.pool if self.chance(0.03)]
        outputs += [y for y in dict.fromkeys(self.extra_outputs) if y not in outputs]
        if self.chance(0.1):
            twice = self.one_of(*outputs)
            outputs.append(self.Identity(twice) if self.chance(0.5) else twice)
        return outputs

    def model(self, outputs):
        needed = self.used | {y.name for y in outputs}
        stored = [x.initializer for x in self.constants if x.name in needed]
        return serialize(self.nodes, self.inputs.values(), [y.name for y in outputs], stored)

    def feed(self, run):
        return {x.name: x.arrays[run] for x in self.inputs}
