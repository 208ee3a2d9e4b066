"""Compiles the product's programs for an NVIDIA GPU that is not there, and reads what the compiler made of them."""
