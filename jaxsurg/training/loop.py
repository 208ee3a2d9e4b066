"""The training loop of one stack of members: step, look at the loss, save now and then, and save before stopping."""

import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import jax
import numpy as np

from jaxsurg.data.store import prefetched
from jaxsurg.errors import Terminated
from jaxsurg.progress import Log
from jaxsurg.training import stopping
from jaxsurg.training.checkpoints import Checkpoints
from jaxsurg.training.hosts import Hosts
from jaxsurg.training.logging import LossWatch, TensorBoardLog
from jaxsurg.training.stage import Member
from jaxsurg.training.step import Carry, Stepper

LOOK_EVERY = 10
"""Steps between the host's looks at the loss, and at the other hosts."""


def who(members: Sequence[Member]) -> str:
    return ", ".join(member.name for member in members) if len(members) < 3 else f"{len(members)} members"


@dataclass
class Loop:
    stepper: Stepper
    log: Log
    hosts: Hosts
    checkpoint_s: float
    board: TensorBoardLog | None

    @property
    def writes(self) -> bool:
        """Each host keeps the members that it stacks, and the first keeps one that all train."""
        return self.stepper.stage.stacked or self.hosts.leads

    def _must_stop(self, reasons: list[BaseException], looking: bool) -> bool:
        if self.stepper.stage.stacked or self.hosts.count == 1:
            reasons += filter(None, [self.hosts.failure()] if looking else [])
            return bool(reasons)
        # Hosts that share a batch stop at one step, or the others would wait in a collective.
        if stop := looking and any(self.hosts.gather(bool(reasons))):
            reasons.append(Terminated())
        return stop

    def run(self, saved: Mapping[Member, Checkpoints], carry: Carry, start: int) -> Carry:
        """Trains to the last step, or until every member has diverged."""
        stepper, members, log = self.stepper, list(saved), self.log
        stage, watch, saved_at = stepper.stage, LossWatch(start, len(members)), time.monotonic()
        steps, items = stage.steps(members[0]), stage.items * len(members)
        saving: list[Future] = []
        with (
            stopping.deferred() as reasons,
            ThreadPoolExecutor(1) as writer,
            log.timing("computing"),
            log.bar(f"Training {stage.name} of {who(members)}", (steps - start) * items, stage.unit) as advance,
            prefetched(lambda step: stepper.batch(members, step), start, steps) as batches,
        ):

            def look(done: int, sums: jax.Array) -> None:
                gained = watch.look(done, sums)
                advance(gained * items, f"loss {np.mean(list(watch.losses.values())):.3f}" if watch.losses else "")
                for place, loss in watch.losses.items():
                    if self.board and self.writes:
                        self.board.scalar(members[place].name, f"{stage.name}/loss", watch.step, loss)

            def save(done: int, carry: Carry) -> None:
                if self.writes:
                    for checkpoints, tree in zip(saved.values(), stepper.layout.split(carry)):
                        saving.append(writer.submit(checkpoints.save, done, jax.tree.leaves(tree)))

            done = start
            while True:
                # Calls end at multiples of their length, so that none runs past a look.
                count = min(stepper.steps_per_call - done % stepper.steps_per_call, steps - done)
                with log.timing("waiting for input"):
                    drawn = [next(batches) for _ in range(count)]
                carry, losses = stepper.step(carry, *drawn)
                done += count
                if looking := done % LOOK_EVERY == 0:
                    look(done, losses)
                if not watch.alive or done == steps:
                    break
                if self._must_stop(reasons, looking):
                    log.say(f"Stopping. Saving {stage.name} of {who(members)} at step {done} of {steps}.")
                    save(done, carry)
                    break
                while saving and saving[0].done():
                    saving.pop(0).result()
                if not saving and time.monotonic() - saved_at > self.checkpoint_s:
                    save(done, carry)
                    saved_at = time.monotonic()
            for _ in range(2):  # The watch reads one look late.
                look(done, losses)
            if reasons and done == steps:
                save(done, carry)
            for future in saving:
                future.result()
        return carry
