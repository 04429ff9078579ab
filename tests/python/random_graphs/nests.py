"""If, Loop and Scan within one another, whose states differ in every turn.

A state may be any value in scope, a view, an item of a sequence, or the result of further control
flow, and its length changes. All arithmetic is exact, so every engine must give the same bytes.
"""

import itertools

import numpy as np
from onnx import TensorProto, helper, numpy_helper

FLOAT, INT64, BOOL = TensorProto.FLOAT, TensorProto.INT64, TensorProto.BOOL
LONGEST = 3000


def port(name, element=FLOAT, shape=(None,)):
    return helper.make_tensor_value_info(name, element, shape)


class Body:
    """Makes nodes on vectors that are never empty. counters are int64 scalars that it may read."""

    def __init__(self, chooser, names, vectors, counters, depth=0):
        self.chooser, self.names, self.depth = chooser, names, depth
        self.vectors, self.counters, self.nodes = list(vectors), list(counters), []

    def name(self):
        return f"n{next(self.names)}"

    def add(self, op, *inputs, outputs=1, **attributes):
        results = [self.name() for _ in range(outputs)]
        inputs = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        self.nodes.append(helper.make_node(op, inputs, results, **attributes))
        return results[0] if outputs == 1 and op not in ("If", "Loop", "Scan") else results

    def constant(self, array):
        return self.add("Constant", value=numpy_helper.from_array(np.asarray(array)))

    def inner(self, vectors=(), counters=()):
        scope = [*self.vectors, *vectors], [*self.counters, *counters]
        return Body(self.chooser, self.names, *scope, self.depth + 1)

    def graph(self, inputs, outputs):
        return helper.make_graph(self.nodes, "body", inputs, outputs)

    def recent(self, values):
        return self.chooser.choice(values[-4:] if self.chooser.random() < 0.7 else values)

    def count(self, limit):
        """From 0 to limit - 1."""
        total = self.add("Add", self.recent(self.counters), self.chooser.randrange(limit))
        return self.add("Mod", total, limit)

    def number(self, x=None):
        """A scalar that depends on the elements of a vector."""
        op = self.chooser.choice(["ReduceMax", "ReduceMin"])
        return self.add(op, x or self.recent(self.vectors), keepdims=0)

    def derive(self, x, keeps_length):
        steps = [self.same, self.view, self.shift, self.shift, self.item]
        steps += [] if keeps_length else [self.other, self.grow, self.shrink]
        steps += [self.branch, self.branch, self.loop, self.scan] if self.depth < 3 else []
        for _ in range(self.chooser.randint(1, 2)):
            x = self.chooser.choice(steps)(x, keeps_length)
            self.vectors.append(x)
        return x

    def results(self, states, keeps_length):
        """A next value for each state. One that changes its length may come from another state."""
        sources = states if keeps_length else self.chooser.choices(states, k=len(states))
        return [self.add("Identity", self.derive(x, keeps_length)) for x in sources]

    def states(self, x):
        return [x, *(self.recent(self.vectors) for _ in range(self.chooser.randint(0, 2)))]

    def same(self, x, _):
        return x

    def other(self, *_):
        return self.recent(self.vectors)

    def view(self, x, _):
        return self.add("Reshape", self.add("Unsqueeze", x, [0]), [-1])

    def shift(self, x, _):
        step = self.add("Cast", self.count(5), to=FLOAT)
        total = self.add("Add", self.add("Sub", self.number(), x), step)
        return self.add("Mod", total, np.float32(97), fmod=1)

    def item(self, x, keeps_length):
        items = self.add("SequenceConstruct", x, self.shift(x, keeps_length))
        return self.add("SequenceAt", items, self.count(2))

    def grow(self, x, _):
        joined = self.add("Concat", self.recent(self.vectors), x, x, axis=0)
        return self.add("Slice", joined, [-LONGEST], [2**31])

    def shrink(self, x, _):
        return self.add("Slice", x, [0], [2**31], [0], [3])

    def branch(self, x, keeps_length):
        states, graphs = self.states(x), {}
        for name in ("then_branch", "else_branch"):
            body = self.inner()
            graphs[name] = body.graph([], list(map(port, body.results(states, keeps_length))))
        results = self.add("If", self.add("Less", self.count(3), 2), outputs=len(states), **graphs)
        self.vectors += results
        return results[0]

    def turn(self, states, counter, keeps_length):
        """A body's inputs and outputs. Its row is read from an old state after the new are made."""
        old = [self.name() for _ in states]
        body = self.inner(old, [counter])
        new = body.results(old, keeps_length)
        row = body.number(self.chooser.choice(old))
        return body, list(map(port, old)), [*map(port, new), port(row, shape=())]

    def finish(self, results):
        self.vectors += [*results[:-1], self.add("Concat", results[-1], results[0], axis=0)]
        return results[0]

    def loop(self, x, keeps_length):
        states, trip, goes_on = self.states(x), self.name(), self.name()
        body, old, new = self.turn(states, trip, keeps_length)
        inputs = [port(trip, INT64, ()), port(goes_on, BOOL, ()), *old]
        graph = body.graph(inputs, [port(body.add("Identity", goes_on), BOOL, ()), *new])
        operands = self.count(6), np.True_, *states
        return self.finish(self.add("Loop", *operands, outputs=len(new), body=graph))

    def scan(self, x, _):
        states, counter = self.states(x), self.name()
        body, old, new = self.turn(states, counter, keeps_length=True)
        graph = body.graph([*old, port(counter, INT64, ())], new)
        scanned = self.add("Range", -1, self.count(4), 1)
        operands = *states, self.add("Abs", scanned)
        return self.finish(
            self.add("Scan", *operands, outputs=len(new), body=graph, num_scan_inputs=1)
        )


def make_nest(chooser, vectors, counter, names=None):
    """Nodes that read the named vectors and counter, and the names of all that they may give."""
    body = Body(chooser, names or itertools.count(), vectors, [counter])
    x = chooser.choice([body.loop, body.loop, body.scan, body.branch])(vectors[0], False)
    body.derive(x, keeps_length=False)
    return body.nodes, [body.add("Identity", y) for y in body.vectors[len(vectors) :]]
