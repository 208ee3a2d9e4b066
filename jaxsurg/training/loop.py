"""The training loop of one stack of members: step, look at the loss, save now and then, and save before stopping."""

import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise

import jax
import numpy as np

from jaxsurg.data.store import PREFETCHED, prefetched
from jaxsurg.errors import Terminated
from jaxsurg.progress import Log
from jaxsurg.training import stopping
from jaxsurg.training.checkpoints import Checkpoints
from jaxsurg.training.devices import on_cpu
from jaxsurg.training.hosts import Hosts
from jaxsurg.training.logging import LossWatch, ScalarLog
from jaxsurg.training.stage import Batch, Member
from jaxsurg.training.step import Carry, Stepper
from jaxsurg.training.validation import History, Validator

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
    scalars: ScalarLog
    hosts_share_batch: bool = False

    @property
    def writes(self) -> bool:
        """Each host keeps its own members, and the first keeps one that all train."""
        return not self.hosts_share_batch or self.hosts.leads

    def _must_stop(self, reasons: list[BaseException], looking: bool) -> bool:
        if not self.hosts_share_batch:
            reasons += filter(None, [self.hosts.failure()] if looking else [])
            return bool(reasons)
        # Hosts that share a batch stop at one step, or the others would wait in a collective.
        if stop := looking and any(self.hosts.gather(bool(reasons))):
            reasons.append(Terminated())
        return stop

    def run(
        self, saved: Mapping[Member, Checkpoints], carry: Carry, start: int, histories: dict[Member, History]
    ) -> Carry:
        """Trains to the last step, or until every member has diverged or stopped early. It adds to `histories`."""
        stepper, members, log = self.stepper, list(saved), self.log
        stage, watch, saved_at = stepper.stage, LossWatch(start, len(members)), time.monotonic()
        totals, per_call = np.array([stage.steps(member) for member in members]), stepper.steps_per_call
        steps = int(totals.max())
        scalars = self.scalars if self.writes else ScalarLog()
        validator = Validator(stepper, histories, log, scalars)
        # Calls end at multiples of their length, so that a resumed run looks at the same steps.
        ends = {*range(0, steps, per_call), *validator.steps, steps}
        calls = list(pairwise([start, *sorted(end for end in ends if end > start)]))
        if validator.steps and stepper.validation_program:
            with log.timing("compiling"):
                _ = stepper.validation_program.compiled

        def items_until(step: int) -> int:
            return stage.items * int(np.minimum(totals, step).sum())

        def draw(call: int) -> Batch:
            first, end = calls[call]
            return stepper.batch(members, first, end - first)

        has_long_calls = per_call > 1 or on_cpu(stepper.layout.mesh.local_devices)
        saving: list[Future] = []
        with (
            stopping.deferred() as reasons,
            ThreadPoolExecutor(1) as writer,
            log.timing("computing"),
            log.bar(
                f"Training {stage.name} of {who(members)}", items_until(steps) - items_until(start), stage.unit
            ) as advance,
            prefetched(draw, 0, len(calls), PREFETCHED if per_call == 1 else 2) as batches,
        ):

            def look(done: int, sums: jax.Array) -> None:
                before = watch.step
                watch.look(done, sums)
                losses = {place: loss for place, loss in watch.losses.items() if watch.step <= totals[place]}
                note = f"loss {np.mean(list(losses.values())):.3f}" if losses else ""
                advance(items_until(watch.step) - items_until(before), note)
                for place, loss in losses.items():
                    scalars.add(members[place].name, f"{stage.name}/loss", watch.step, loss)

            def save(carry: Carry) -> None:
                if self.writes:
                    for member, tree in zip(members, stepper.layout.split(carry)):
                        arrays = [*jax.tree.leaves(tree), *histories[member].to_arrays()]
                        saving.append(writer.submit(saved[member].save, int(tree.step), arrays))

            for first, done in calls:
                with log.timing("waiting for input"):
                    drawn = next(batches)
                carry, losses = stepper.step(carry, drawn, done - first)
                if looking := has_long_calls or done % LOOK_EVERY == 0:
                    look(done, losses)
                validator.check(carry, done)
                if not watch.alive or validator.have_all_stopped(done):
                    break
                if self._must_stop(reasons, looking):
                    log.say(f"Stopping. Saving {stage.name} of {who(members)} at step {done} of {steps}.")
                    save(carry)
                    break
                while saving and saving[0].done():
                    saving.pop(0).result()
                if not saving and time.monotonic() - saved_at > self.checkpoint_s:
                    save(carry)
                    saved_at = time.monotonic()
            for _ in range(2):  # The watch reads one look late.
                look(done, losses)
            if reasons and validator.have_all_stopped(done):
                save(carry)
            for future in saving:
                future.result()
        validator.report(f"{stage.name} of {who(members)}")
        return carry
