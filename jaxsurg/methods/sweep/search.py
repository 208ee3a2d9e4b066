"""What a sweep's file returns to ask for a random search with successive halving."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from jaxsurg.methods.base import Method


@dataclass(frozen=True)
class Search:
    base: Method | str
    space: Mapping[str, tuple[float, float] | list[Any]]
    """For each dotted option, its choices as a list, or as a tuple the limits of a range on a log scale."""
    trials: int = 27
    budget: tuple[str, int] = ("temporal.steps", 1500)
    """The option that says how long a trial trains, and its value in the last round."""
    rounds: int = 3
    """Each trains `halving` times as long as the one before, on about that share of the trials."""
    halving: int = 3
    metric: str = "accuracy"
    seeds: Sequence[int] = (0,)
    title: str = ""
