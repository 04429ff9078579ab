"""Random graphs, made of the patterns that the passes match and of their near misses.

Hypothesis draws and shrinks a `Recipe`. Each of its steps is a pattern, and a seed for the
pattern's many small choices, so `build(recipe)` makes the same graph again from a failure's report.
"""

import random
from typing import NamedTuple

from hypothesis import strategies as st

from . import activations, basic, control, integer, layers, transformer, vendors  # noqa: F401
from .builder import FORMS, Builder, any_pattern


class Recipe(NamedTuple):
    seed: int
    form: str
    steps: list[tuple[str, int]]


def _recipe(seed, steps):
    patterns = [(any_pattern(random.Random(f"{seed} {step}")), step) for step in steps]
    return Recipe(seed, random.Random(f"{seed} form").choice(FORMS), patterns)


# Each byte is a step. With a list of draws, Hypothesis spends most examples on copying its items.
recipes = st.builds(_recipe, st.integers(0, 2**64 - 1), st.binary(min_size=1, max_size=8))


def build(recipe, is_extreme=False):
    """The builder that holds the graph, and the graph's outputs."""
    g = Builder(recipe.seed, recipe.form, is_extreme)
    results = []
    for name, seed in recipe.steps:
        g.random = random.Random(f"{recipe.seed} {name} {seed}")
        results.append(g.step(name))
    g.random = random.Random(recipe.seed)
    return g, g.choose_outputs(results)
