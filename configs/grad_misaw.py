"""GRAD as published, on MISAW's steps: 17 cases to train and 10 to test, scored at the labels' 30 Hz.

The paper names six steps and no idle, so the main scores leave idle time out. The results have them with it too.
"""

from dataclasses import replace

from jaxsurg import load_config
from jaxsurg.methods.base import Method
from jaxsurg.methods.grad import DataConfig


def get_config() -> Method:
    data = DataConfig(level="step", rename=(("Idle Step", "Idle"),), unscored=("Idle",), score_hz=30.0)
    return replace(load_config("grad_paper"), data=data)
