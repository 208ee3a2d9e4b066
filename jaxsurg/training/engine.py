"""The training loop."""

import shutil
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path

import jax
import numpy as np

from jaxsurg.data.cache import Cache
from jaxsurg.data.pipeline import prefetched
from jaxsurg.errors import InputError
from jaxsurg.progress import Log
from jaxsurg.storage import atomic
from jaxsurg.training import devices
from jaxsurg.training.board import Board
from jaxsurg.training.checkpoints import Checkpoints
from jaxsurg.training.layout import DataParallel, Stacked
from jaxsurg.training.stage import Member, Stage
from jaxsurg.training.step import Carry, Stepper, stretch
from jaxsurg.training.weights import save_weights

MOST_PER_DEVICE = 64
LOOK_EVERY = 10
"""Steps between the host's looks at the loss."""
RESIDENT_SHARE = 0.5
"""Of an accelerator's free memory, for cached data."""


def resident_budget() -> int:
    return int((devices.free_memory() or 0) * RESIDENT_SHARE)


def make_stepper(
    stage: Stage, members: Sequence[Member], stack: int | None = None, budget: int | None = None
) -> Stepper:
    """Compiles a stage for as many members at once as fit, or for `stack` of them. `budget` is the `Feed`'s."""
    budget = resident_budget() if budget is None else budget
    if not stage.stacked:
        size = len(next(iter(stage.batch(members[0], 0).values())))
        return Stepper(stage, DataParallel(size), members[0], budget)
    # On a CPU, a second member on a core only pushes the first out of its cache.
    most = stack or jax.device_count() * (1 if devices.on_cpu() else MOST_PER_DEVICE)
    while True:
        rounds = -(-len(members) // most)
        layout = Stacked(-(-len(members) // rounds))
        stepper = Stepper(stage, layout, members[0], budget)
        free = devices.free_memory()
        if free is None or layout.per_device == 1 or stepper.scratch_bytes() < 0.9 * free:
            return stepper
        most = jax.device_count() * max(int(layout.per_device * 0.8 * free / stepper.scratch_bytes()), 1)
        del stepper


def _curves(carry: Carry) -> dict[str, list[float]]:
    counts = np.bincount(stretch(np.arange(int(carry.steps)), carry.steps))
    means = {name: (sums[: len(counts)] / counts).round(5).tolist() for name, sums in carry.sums.items()}
    return {"step": counts.cumsum().tolist(), **means}


class LossWatch:
    """Reads the sums of losses one look late, so that the device never waits for the host."""

    def __init__(self, start: int, members: int) -> None:
        self._pending: tuple[int, jax.Array] | None = None
        self._sums = np.full(members, np.nan if start else 0.0)
        self.step, self.alive = start, True
        self.losses: dict[int, float] = {}
        """The mean loss between the last two looks, by place in the stack, where it is known and finite."""

    def look(self, step: int, sums: jax.Array) -> int:
        """Takes the sums after `step`, reads those of the look before, and returns how many steps that adds."""
        pending, self._pending = self._pending, (step, sums)
        if pending is None:
            return 0
        steps, read = pending[0] - self.step, np.atleast_1d(jax.device_get(pending[1]))[: len(self._sums)]
        self.alive = bool(np.isfinite(read).any())
        known = np.flatnonzero(np.isfinite(read) & np.isfinite(self._sums))
        self.losses = {int(place): (read[place] - self._sums[place]) / steps for place in known}
        self.step, self._sums = pending[0], read
        return steps


def _copy(source: Path, target: Path) -> None:
    with atomic(target) as scratch:
        shutil.copyfile(source, scratch)


@dataclass
class Engine:
    """Trains stages into a run's folder, and picks up where an earlier process stopped."""

    folder: Path
    cache: Cache
    log: Log
    stack: int | None = None
    """The most members to train at once."""
    checkpoint_s: float = 120.0
    board: Board | None = None
    planned: int | None = None
    """How many members the command asks for. Stacks are sized by this and not by how many are left, so that a resumed
    run uses the same program, with the same rounding."""
    diverged: dict[Member, str] = field(default_factory=dict)
    """Members whose loss turned non-finite, each with where it did."""

    def weights_file(self, member: Member, stage: str) -> Path:
        return self.folder / member.name / f"{stage}.safetensors"

    def _shared_file(self, stage: Stage, member: Member) -> Path | None:
        key = stage.key(member)
        return self.cache.entry("stages", key, ".safetensors") if key else None

    def fit(self, stage: Stage, members: Sequence[Member]) -> list[Member]:
        """Returns the members that have weights afterwards: all but those that diverge."""
        with ExitStack() as cleanup:
            saved: dict[Member, Checkpoints] = {}
            alike: dict[tuple[int, int], list[Member]] = defaultdict(list)
            for member in members:
                file, shared = self.weights_file(member, stage.name), self._shared_file(stage, member)
                if not file.exists() and shared and shared.exists():
                    self.log.say(f"{member.name}: the {stage.name} stage is in the cache.")
                    _copy(shared, file)
                if not file.exists():
                    saved[member] = cleanup.enter_context(closing(Checkpoints(file.with_suffix(".checkpoints"))))
                    alike[saved[member].latest(), stage.steps(member)].append(member)
            if alike:
                with self.log.timing("compiling"):
                    stepper = make_stepper(stage, [members[0]] * (self.planned or len(members)), self.stack)
            for (start, _), group in alike.items():
                for at in range(0, len(group), stepper.layout.members):
                    self._train(stepper, {m: saved[m] for m in group[at : at + stepper.layout.members]}, start)
        return [member for member in members if member not in self.diverged]

    def _train(self, stepper: Stepper, saved: dict[Member, Checkpoints], start: int) -> None:
        stage, layout, members, log = stepper.stage, stepper.layout, list(saved), self.log
        steps, items = stage.steps(members[0]), stage.items * len(members)
        who = ", ".join(m.name for m in members) if len(members) < 3 else f"{len(members)} members"
        if start:
            log.say(f"Resuming {stage.name} of {who} at step {start} of {steps}.")
            restored = layout.join([c.restore(start, stepper.blank) for c in saved.values()])
            if [x.shape for x in jax.tree.leaves(restored)] != [x.shape for x in jax.tree.leaves(stepper.blank)]:
                raise InputError(f"The checkpoint of {who} was made beside other folds. Resume with the same --folds.")
            carry = jax.device_put(restored, layout.state)
        else:
            carry = stepper.init(members)
        watch, saved_at = LossWatch(start, len(members)), time.monotonic()
        with (
            log.timing("computing"),
            log.bar(f"Training {stage.name} of {who}", (steps - start) * items, stage.unit) as advance,
            prefetched(lambda step: stepper.batch(members, step), start, steps) as batches,
        ):

            def look(done: int, sums: jax.Array) -> None:
                gained = watch.look(done, sums)
                advance(gained * items, f"loss {np.mean(list(watch.losses.values())):.3f}" if watch.losses else "")
                for place, loss in watch.losses.items():
                    if self.board:
                        self.board.scalar(members[place].name, f"{stage.name}/loss", watch.step, loss)

            for done in range(start + 1, steps + 1):
                with log.timing("waiting for input"):
                    batch = next(batches)
                carry, losses = stepper.step(carry, batch)
                if done % LOOK_EVERY == 0 or done == steps:
                    look(done, losses)
                if not watch.alive:
                    break
                if done < steps and time.monotonic() - saved_at > self.checkpoint_s:
                    for checkpoints, tree in zip(saved.values(), layout.split(carry)):
                        checkpoints.save(done, tree)
                    saved_at = time.monotonic()
            look(done, losses)
        for member, tree in zip(members, layout.split(carry)):
            self._finish(stage, member, tree)
            saved[member].delete()
        if self.board:
            self.board.close()

    def _finish(self, stage: Stage, member: Member, carry: Carry) -> None:
        curves, file = _curves(carry), self.weights_file(member, stage.name)
        bad = [step for step, loss in zip(curves["step"], curves["loss"]) if not np.isfinite(loss)]
        if bad or not all(np.isfinite(x).all() for x in jax.tree.leaves(carry.state.weights)):
            step = min([*bad, int(carry.step)])
            self.diverged[member] = f"the loss of the {stage.name} stage turned non-finite by step {step}"
            self.log.say(f"{member.name} diverged: {self.diverged[member]}.")
            return
        save_weights(file, carry.state.weights, curves)
        if shared := self._shared_file(stage, member):
            _copy(file, shared)
