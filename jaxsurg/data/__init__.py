"""From files to batches. It knows no model, and nothing here imports JAX."""
