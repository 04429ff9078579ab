"""If and Loop, whose bodies are made of the other patterns and read the values around them."""

import dataclasses

import helpers
import numpy as np
from onnx import helper

from .builder import any_pattern, declare, element_type, pattern, serialize
from .nests import make_nest
from .value import RUNS, Value


def body_result(g):
    """Adds a few steps, and gives a float32 result that is the body's own."""
    for _ in range(g.between(1, 2)):
        y = g.step(any_pattern(g.random))
    return g.Cast(y, to=element_type(np.float32))


def graph(nodes, inputs, outputs):
    outputs = [helper.make_tensor_value_info(y.name, element_type(y.dtype), None) for y in outputs]
    return helper.make_graph(nodes, "body", [declare(x) for x in inputs], outputs)


@pattern()
def branch(g):
    bodies, results = [], []
    for _ in range(2):
        with g.scope() as nodes:
            y = body_result(g)
            if results and y.rank != results[0].rank:
                y = g.Reshape(g.ReduceSum(y), np.ones(results[0].rank, np.int64))
        results.append(y)
        bodies.append(graph(nodes, [], [y]))
    condition = g.booleans((), fed=1 if g.has_dialect else 0.85)  # Export needs both branches.
    g.has_dead_branch |= condition.initializer is not None
    arrays = [results[not condition.arrays[run]].arrays[run] for run in range(RUNS)]
    literal = Value("", arrays, "If", max(y.error for y in results), max(y.bulk for y in results))
    return g.instead(literal, "If", condition, then_branch=bodies[0], else_branch=bodies[1])


@pattern()
def loop(g):
    """Carries one value as it is, and adds up what each trip makes of it."""
    trips, start = g.between(1, 3), g.operand()
    with g.scope() as nodes:
        trip, goes_on = g.local(np.int64(0)), g.local(np.True_)
        carried = g.latest = g.offer(dataclasses.replace(start, name=g.local(0).name, op=""))
        carried.initializer = None
        term = body_result(g)
        total = dataclasses.replace(term, name=g.local(0).name)
        outputs = [g.Identity(goes_on), g.Identity(carried), g.Add(total, term), g.Identity(term)]
    body = graph(nodes, [trip, goes_on, carried, total], outputs)
    zeros = g.input([np.zeros_like(array) for array in term.arrays])
    count = g.constant(np.int64(trips)) if g.chance(0.5) else g.input([np.int64(trips)] * RUNS)
    with g.scope():
        sums = term
        for _ in range(trips - 1):
            sums = g.Add(sums, term)
        stack = g.Concat(*[g.Unsqueeze(term, [0])] * trips, axis=0)
    names = g.emit("Loop", [count, np.True_, start, zeros], 3, body=body).output
    literals = zip((start, sums, stack), names, strict=True)
    results = [dataclasses.replace(y, name=n, op="Loop", initializer=None) for y, n in literals]
    return g.one_of(*[g.offer(y) for y in results][1:])


@pattern()
def nest(g):
    """Carries an exact result through nested control flow. The oracle gives its values."""
    found = g.find(lambda v: not v.error and not v.is_wild and all(a.size for a in v.arrays))
    x = g.Cast(found or g.reals((g.size(9, False),)), to=element_type(np.float32))
    x = g.Reshape(x, [-1])
    counter = g.input([np.int64(g.between(0, 9)) for _ in range(RUNS)])
    nodes, results = make_nest(g.random, [x.name], counter.name, g.counter)
    name = g.one_of(*results)
    model = serialize(nodes, [declare(x), declare(counter)], [name], [])
    oracle = helpers.open_lonnx(model, reference=True)
    feeds = ({v.name: v.arrays[run] for v in (x, counter)} for run in range(RUNS))
    y = Value(name, [oracle.run(None, feed)[0] for feed in feeds], "Loop")
    y.bulk = y.largest
    g.nodes += nodes
    g.used.add(x.name)
    return g.offer(y)
