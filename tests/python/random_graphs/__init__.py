"""Random graphs, made of the patterns that the passes match and of their near misses.

Hypothesis draws and shrinks a `Recipe`. Each of its steps is a pattern, and a seed for the
pattern's many small choices, so `build(recipe)` makes the same graph again from a failure's report.
"""

import random
from typing import NamedTuple

from hypothesis import strategies as st

from . import basic, control, integer, layers, transformer, vendors  # noqa: F401
from .builder import FORMS, PATTERNS, Builder


class Recipe(NamedTuple):
    seed: int
    form: str
    steps: list[tuple[str, int]]


def _recipes():
    seeds = st.integers(0, 2**32 - 1)
    names = st.sampled_from([name for name, p in PATTERNS.items() for _ in range(p.weight)])
    steps = st.lists(st.tuples(names, seeds), min_size=1, max_size=8)
    return st.builds(Recipe, seed=seeds, form=st.sampled_from(FORMS), steps=steps)


recipes = _recipes()


def build(recipe):
    """The builder that holds the graph, and the graph's outputs."""
    g = Builder(recipe.seed, recipe.form)
    results = []
    for name, seed in recipe.steps:
        g.random = random.Random(f"{recipe.seed} {name} {seed}")
        results.append(g.step(name))
    g.random = random.Random(recipe.seed)
    return g, g.choose_outputs(results)
