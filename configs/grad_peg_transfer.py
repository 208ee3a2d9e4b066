"""GRAD as published, on the CUHK-JHU dVRK peg transfer in three folds. docs/reference/datasets.md has its manifest."""

from dataclasses import replace

from jaxsurg import load_config
from jaxsurg.methods.base import Method
from jaxsurg.methods.grad import DataConfig

STEPS = ("idle", "reach", "lift", "exchange", "place")


def get_config() -> Method:
    data = DataConfig(k=3, rename=tuple((str(number), step) for number, step in enumerate(STEPS)), score_hz=30.0)
    return replace(load_config("grad_paper"), data=data)
