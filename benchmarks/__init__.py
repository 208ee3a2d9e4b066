"""Throughput benchmarks, beside PyTorch."""
