"""A package for each paper, and what they build their stages from. `base.Method` is where to start reading."""
