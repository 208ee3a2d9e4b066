"""Fitting a stage into the devices' memory, and what to say when it does not fit."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import jax

from jaxsurg.data.store import Store
from jaxsurg.errors import InputError
from jaxsurg.training import devices
from jaxsurg.training.devices import Devices
from jaxsurg.training.feed import Uploads
from jaxsurg.training.hosts import Hosts
from jaxsurg.training.layout import DataParallel, Groups, Layout, Stacked
from jaxsurg.training.programs import Programs
from jaxsurg.training.stage import Member, Stage
from jaxsurg.training.step import Stepper

MOST_PER_DEVICE = 64
RESIDENT_SHARE = 0.5
"""Of an accelerator's free memory, for cached data."""


def resident_budget(target: Devices | None = None) -> int:
    return int((devices.free_memory(target) or 0) * RESIDENT_SHARE)


def host_memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def _room(stepper: Stepper) -> float:
    """How many times over a step fits. A CPU's devices share the host's memory."""
    local, needed = stepper.layout.mesh.local_devices, stepper.scratch_bytes()
    jax.block_until_ready(stepper.feed.resident)  # What is free once the data has its share.
    free = devices.free_memory(local) or host_memory() // len(local)
    return 0.9 * free / max(needed, 1)


def _large_model_layout(batch_size: int, member_count: int, target: Devices) -> Layout:
    """A device for each member, which needs no collectives. Only devices that would be left over share a batch."""
    rounds = math.ceil(member_count / len(target))
    members = math.ceil(member_count / rounds)
    if members == 1:
        return DataParallel(batch_size, target)
    group_size = max(size for size in range(1, len(target) // members + 1) if batch_size % size == 0)
    return Stacked(members, target, convolutional=True) if group_size == 1 else Groups(members, group_size, target)


def choose_layout(stage: Stage, members: Sequence[Member], target: Devices, most: int | None = None) -> Layout:
    """A layout for up to `most` of the members, which then train in equal rounds."""
    if not stage.stacked:
        batch_size = len(next(iter(stage.sample(members[0], 0).values())))
        # A CPU's cores share one memory, which would have to hold every member's activations.
        most = most or (1 if devices.on_cpu(target) else len(members))
        return _large_model_layout(batch_size, len(members) if most >= min(len(target), len(members)) else most, target)
    # On a CPU, a second member on a core only pushes the first out of its cache.
    most = most or len(target) * (1 if devices.on_cpu(target) else MOST_PER_DEVICE)
    rounds = math.ceil(len(members) / most)
    return Stacked(math.ceil(len(members) / rounds), target)


def make_stepper(
    stage: Stage,
    stores: Mapping[str, Store],
    members: Sequence[Member],
    stack: int | None = None,
    budget: int | None = None,
    hosts: Hosts | None = None,
    target: Devices | None = None,
    programs: Programs | None = None,
    uploads: Uploads | None = None,
) -> Stepper:
    """Compiles a stage for as many members at once as fit, or for `stack` of them. `budget` is the `Feed`'s.

    Several `hosts` share one member's batch. Without them, the members stay on this host's `target` devices.
    """
    hosts, uploads = hosts or Hosts(), uploads or Uploads()
    uploads.keep_only(stores.values())
    budget = min(
        hosts.gather(resident_budget(target) + uploads.bytes_of(stores.values()) if budget is None else budget)
    )
    target, most = (jax.devices(), 1) if hosts.count > 1 else (target or jax.local_devices(), stack)
    while True:
        layout = choose_layout(stage, members, target, most)
        stepper = Stepper(stage, stores, layout, members[0], budget, programs, uploads)
        if (room := min(hosts.gather(_room(stepper)))) >= 1:
            return stepper
        if not stage.stacked and layout.members > 1:
            most = layout.members // 2
        elif stage.stacked and layout.members > (fewest := 1 if devices.on_cpu(target) else layout.mesh.size):
            most = fewest * max(int(layout.members / fewest * 0.9 * room), 1)
        elif stepper.feed.resident:
            budget = 0
            uploads.keep_only([])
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
