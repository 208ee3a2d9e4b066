"""Simulated datasets, written as ordinary files."""
