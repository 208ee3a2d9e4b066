"""Fitting a stage into the devices' memory, and what to say when it does not fit."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import jax

from jaxsurg.errors import InputError
from jaxsurg.training import devices
from jaxsurg.training.hosts import Hosts
from jaxsurg.training.layout import DataParallel, Stacked
from jaxsurg.training.stage import Member, Stage
from jaxsurg.training.step import Stepper

MOST_PER_DEVICE = 64
RESIDENT_SHARE = 0.5
"""Of an accelerator's free memory, for cached data."""


def resident_budget() -> int:
    return int((devices.free_memory() or 0) * RESIDENT_SHARE)


def host_memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def _room(stepper: Stepper) -> float:
    """How many times over a step fits. A CPU's devices share the host's memory."""
    free = devices.free_memory() or host_memory() // len(stepper.layout.mesh.local_devices)
    return 0.9 * free / max(stepper.scratch_bytes(), 1)


def make_stepper(
    stage: Stage,
    members: Sequence[Member],
    stack: int | None = None,
    budget: int | None = None,
    hosts: Hosts | None = None,
) -> Stepper:
    """Compiles a stage for as many members at once as fit, or for `stack` of them. `budget` is the `Feed`'s.

    A stack stays on this host, and a batch is shared by all `hosts`.
    """
    hosts = Hosts() if stage.stacked or not hosts else hosts
    budget = min(hosts.gather(resident_budget() if budget is None else budget))
    # On a CPU, a second member on a core only pushes the first out of its cache.
    most = stack or jax.local_device_count() * (1 if devices.on_cpu() else MOST_PER_DEVICE)
    size, team = len(next(iter(stage.batch(members[0], 0).values()))), jax.devices() if hosts.count > 1 else None
    while True:
        rounds = -(-len(members) // most)
        layout = Stacked(-(-len(members) // rounds)) if stage.stacked else DataParallel(size, team)
        stepper = Stepper(stage, layout, members[0], budget)
        if (room := min(hosts.gather(_room(stepper)))) >= 1:
            return stepper
        if layout.members > (fewest := 1 if devices.on_cpu() else layout.mesh.size):
            most = fewest * max(int(layout.members / fewest * 0.9 * room), 1)
        elif stepper.feed.resident:
            budget = 0
        else:
            raise MemoryError(f"a step needs {stepper.scratch_bytes() / 1e9:.1f} GB on each device")
        del stepper


@contextmanager
def advising(doing: str, advice: str) -> Iterator[None]:
    """Turns running out of memory into a message."""
    try:
        yield
    except (MemoryError, jax.errors.JaxRuntimeError, ValueError) as error:
        first = str(error).partition("\n")[0][:200]
        if not (isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in first or "out of memory" in first.lower()):
            raise
        raise InputError(f"Out of memory while {doing} ({first.rstrip('.')}). {advice}") from error
