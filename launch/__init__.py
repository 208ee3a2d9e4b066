"""Launchers for Cloud TPU and Slurm. They need only the standard library."""
