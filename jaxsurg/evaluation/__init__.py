"""Scores and reports, in NumPy: nothing here imports JAX."""
