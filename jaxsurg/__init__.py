"""Surgical workflow recognition in JAX and Flax."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from jaxsurg.errors import BucketError, InputError

if TYPE_CHECKING:
    from jaxsurg.data.cache_contents import cache_contents
    from jaxsurg.data.people.detect import detect
    from jaxsurg.data.simulators.pegs import simulate
    from jaxsurg.data.simulators.people import simulate_people
    from jaxsurg.data.simulators.sensors import simulate_sensors
    from jaxsurg.evaluation.overview import check
    from jaxsurg.evaluation.predictions import Prediction
    from jaxsurg.evaluation.report import report
    from jaxsurg.evaluation.score_files import score
    from jaxsurg.methods.configs import load_config
    from jaxsurg.pipeline.convert import convert
    from jaxsurg.pipeline.cross_validation import cross_validate
    from jaxsurg.pipeline.ensemble import Ensemble, load
    from jaxsurg.pipeline.export import export
    from jaxsurg.pipeline.feature_extraction import extract_features
    from jaxsurg.pipeline.prepare import prepare
    from jaxsurg.pipeline.robustness import robustness
    from jaxsurg.pipeline.sweep import sweep
    from jaxsurg.training.logging import Scalar

__version__ = "0.2.0"
__all__ = [
    "BucketError",
    "Ensemble",
    "InputError",
    "Prediction",
    "Scalar",
    "cache_contents",
    "check",
    "convert",
    "cross_validate",
    "detect",
    "export",
    "extract_features",
    "load",
    "load_config",
    "prepare",
    "report",
    "robustness",
    "score",
    "simulate",
    "simulate_people",
    "simulate_sensors",
    "sweep",
]

# Imported on first use, so that what needs no JAX starts without it.
_MODULES = {
    "Ensemble": "pipeline.ensemble",
    "Prediction": "evaluation.predictions",
    "Scalar": "training.logging",
    "cache_contents": "data.cache_contents",
    "check": "evaluation.overview",
    "export": "pipeline.export",
    "extract_features": "pipeline.feature_extraction",
    "load": "pipeline.ensemble",
    "report": "evaluation.report",
    "score": "evaluation.score_files",
    "cross_validate": "pipeline.cross_validation",
    "load_config": "methods.configs",
    "prepare": "pipeline.prepare",
    "convert": "pipeline.convert",
    "simulate_sensors": "data.simulators.sensors",
    "detect": "data.people.detect",
    "simulate_people": "data.simulators.people",
    "sweep": "pipeline.sweep",
    "robustness": "pipeline.robustness",
    "simulate": "data.simulators.pegs",
}


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'jaxsurg' has no attribute {name!r}")
    return getattr(import_module(f"jaxsurg.{_MODULES[name]}"), name)
