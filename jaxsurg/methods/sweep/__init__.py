"""Many variants of a config from one command, and the table that compares them."""

from jaxsurg.methods.sweep.search import Search
from jaxsurg.methods.sweep.variants import Changes, Sweep, grid

__all__ = ["Changes", "Search", "Sweep", "grid"]
