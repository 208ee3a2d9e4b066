"""A rough count of what a job has to do, to warn of a long run and for a sweep's dry run."""

from collections.abc import Iterable
from typing import NamedTuple

import jax

from jaxsurg.data.video.frames import usable_cores
from jaxsurg.training.devices import on_cpu

CORE_FLOPS = 45e9
ACCELERATOR_FLOPS = 100e12
"""What a CPU core and an accelerator sustain, roughly. The second is a guess."""


class Work(NamedTuple):
    key: str
    """Work with one key is done once, however many runs need it."""
    flops: float
    size: float
    """The bytes that it leaves on disk."""
    trains: bool = False


def distinct(work: Iterable[Work]) -> list[Work]:
    return list({each.key: each for each in work}.values())


def hours(work: Iterable[Work]) -> float:
    rate = CORE_FLOPS * usable_cores() if on_cpu() else ACCELERATOR_FLOPS * jax.local_device_count()
    return sum(each.flops for each in distinct(work)) / rate / 3600
