"""Linen modules. They do no I/O."""
