"""Surgical workflow recognition in JAX and Flax."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from jaxsurg.errors import InputError

if TYPE_CHECKING:
    from jaxsurg.data.simulate import simulate
    from jaxsurg.evaluation.overview import check
    from jaxsurg.evaluation.report import report
    from jaxsurg.evaluation.score_files import score
    from jaxsurg.methods.configs import load_config
    from jaxsurg.methods.experiment import cross_validate
    from jaxsurg.methods.model import load
    from jaxsurg.methods.prepare import prepare

__version__ = "0.1.0"
__all__ = ["InputError", "check", "cross_validate", "load", "load_config", "prepare", "report", "score", "simulate"]

# Imported on first use, so that what needs no JAX starts without it.
_MODULES = {
    "check": "evaluation.overview",
    "load": "methods.model",
    "report": "evaluation.report",
    "score": "evaluation.score_files",
    "cross_validate": "methods.experiment",
    "load_config": "methods.configs",
    "prepare": "methods.prepare",
    "simulate": "data.simulate",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'jaxsurg' has no attribute {name!r}")
    return getattr(import_module(f"jaxsurg.{_MODULES[name]}"), name)
