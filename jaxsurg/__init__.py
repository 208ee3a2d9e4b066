"""Surgical workflow recognition in JAX and Flax."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from jaxsurg.errors import InputError

if TYPE_CHECKING:
    from jaxsurg.data.simulate import simulate
    from jaxsurg.methods.configs import load_config
    from jaxsurg.methods.experiment import cross_validate

__version__ = "0.1.0"
__all__ = ["InputError", "cross_validate", "load_config", "simulate"]

# Imported on first use, so that what needs no JAX starts without it.
_MODULES = {"cross_validate": "methods.experiment", "load_config": "methods.configs", "simulate": "data.simulate"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'jaxsurg' has no attribute {name!r}")
    return getattr(import_module(f"jaxsurg.{_MODULES[name]}"), name)
