"""A stage's compiled programs: initialising straight into shards, and one donated step."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxsurg.data.store import Store
from jaxsurg.training import optimiser
from jaxsurg.training.devices import compiler_options, on_cpu
from jaxsurg.training.feed import Feed
from jaxsurg.training.layout import Layout
from jaxsurg.training.optimiser import State
from jaxsurg.training.stage import Batch, Member, Stage
from jaxsurg.training.variables import Variables, merged

CURVE_POINTS = 50
CPU_STEPS_PER_CALL = 10
"""On a CPU, XLA asks the system for fresh scratch memory at each call, and touching that for the first time is a third
of a large network's step. So one call takes several steps."""


class Carry(NamedTuple):
    """All that a member carries from step to step, and so all that a checkpoint holds."""

    state: State
    step: Array
    steps: Array
    seed: Array
    sums: dict[str, Array]
    """Of each scalar that the stage reports, over each of CURVE_POINTS stretches of training."""


def stretch(step: Any, steps: Any) -> Any:
    """The point of the curve that a step belongs to."""
    steps_per_point = (steps + CURVE_POINTS - 1) // CURVE_POINTS
    return step // steps_per_point


def _init_member(stage: Stage, start: tuple[Variables, Array, Array], *_: None) -> Carry:
    init_inputs, steps, seeds = start
    variables = merged(stage.init(jax.random.wrap_key_data(seeds[0], impl="threefry2x32")), init_inputs)
    state = optimiser.start(stage.groups, variables)
    if stage.dtype == jnp.float16:
        state = state._replace(loss_scale=optimiser.initial_loss_scale())
    sums = {name: jnp.zeros(CURVE_POINTS) for name in stage.scalars}
    return Carry(state, jnp.zeros((), jnp.int32), steps, seeds[1], sums)


def _step_member(
    stage: Stage, feed: Feed, carry: Carry, batch: Batch, resident: dict[str, Array]
) -> tuple[Carry, Array]:
    key = jax.random.fold_in(jax.random.wrap_key_data(carry.seed, impl="threefry2x32"), carry.step)
    batch, progress = feed.on_device(batch, resident), (carry.step + 0.5) / carry.steps
    state, scalars = optimiser.minimise(lambda x: stage.loss(x, batch, key), stage.groups, carry.state, progress)
    sums = {name: x.at[stretch(carry.step, carry.steps)].add(scalars[name]) for name, x in carry.sums.items()}
    return carry._replace(state=state, step=carry.step + 1, sums=sums), sums["loss"].sum()


def _take_steps(step: Callable, carry: Carry, batches: list[Batch], count: Array, resident: dict[str, Array]) -> Any:
    """A step on each of the first `count` batches."""
    if len(batches) == 1:
        return step(carry, batches[0], resident)
    stacked = jax.tree.map(lambda *each: jnp.stack(each), *batches)

    def next_step(number: Array, carry: Carry) -> Carry:
        return step(carry, jax.tree.map(lambda x: x[number], stacked), resident)[0]

    carry = jax.lax.fori_loop(0, count, next_step, carry)
    return carry, carry.sums["loss"].sum(-1)


class Stepper:
    """Compiles once for any members of a stage, `layout.members` at a time.

    Tracing and compiling need only shapes, so the layout's devices may be ones that this machine does not have.
    """

    def __init__(self, stage: Stage, stores: Mapping[str, Store], layout: Layout, example: Member, budget: int) -> None:
        self.stage, self.layout, self.feed = stage, layout, Feed(stores, layout, budget)
        start = layout.abstract(self._start([example]), layout.state)
        batch = layout.abstract(self._host_batch([example], 0), layout.batch)
        init = jax.jit(layout.lift(partial(_init_member, stage)), out_shardings=layout.state).trace(start, None, None)
        state = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=layout.state), init.out_info)
        self._traced_init = init
        self.blank = state
        """The shapes of what `init` gives."""
        self._on_cpu = on_cpu(layout.mesh.local_devices)
        self.steps_per_call = CPU_STEPS_PER_CALL if self._on_cpu else 1
        count = layout.abstract(np.int32(0), layout.common)
        step = layout.lift(partial(_step_member, stage, self.feed))
        self.traced = jax.jit(partial(_take_steps, step), out_shardings=layout.state, donate_argnums=0).trace(
            state, [batch] * self.steps_per_call, count, self.feed.resident_shapes
        )

    @cached_property
    def _init(self) -> Any:
        # It runs once, so optimising it would take longer than it saves.
        return self._traced_init.lower().compile({"xla_backend_optimization_level": 1} if self._on_cpu else None)

    @cached_property
    def compiled(self) -> Any:
        _ = self._init  # All compiling happens at once, where it is timed.
        return self.traced.lower().compile(compiler_options(self.layout.mesh.local_devices))

    def _start(self, members: Sequence[Member]) -> Any:
        seeds = (member.rng(self.stage.name).integers(2**32, size=(2, 2), dtype=np.uint32) for member in members)
        starts = [(self.stage.init_inputs(m), np.int32(self.stage.steps(m)), seed) for m, seed in zip(members, seeds)]
        return self.layout.join(starts)

    @cached_property
    def _counts(self) -> dict[int, Array]:
        """Each number of steps that a call can take, on the devices."""
        return self.layout.put({n: np.int32(n) for n in range(1, self.steps_per_call + 1)}, self.layout.common)

    def init(self, members: Sequence[Member]) -> Carry:
        return self._init(self.layout.put(self._start(members), self.layout.state), None, None)

    def restore(self, leaves: Sequence[list[np.ndarray]]) -> Carry:
        """From the arrays of each member's carry. Raises ValueError if they have other shapes than this program's."""
        (blank, structure), joined = jax.tree.flatten(self.blank), self.layout.join(leaves)
        if [x.shape for x in joined] != [x.shape for x in blank]:
            raise ValueError("the shapes differ")
        return self.layout.put(jax.tree.unflatten(structure, joined), self.layout.state)

    def _host_batch(self, members: Sequence[Member], step: int) -> Batch:
        return self.feed.on_host(self.layout.shard([self.stage.sample(member, step) for member in members]))

    def batch(self, members: Sequence[Member], step: int) -> Batch:
        return self.layout.put(self._host_batch(members, step), self.layout.batch)

    def step(self, carry: Carry, *batches: Batch) -> tuple[Carry, Array]:
        """Takes a step on each of up to `steps_per_call` batches, and gives up `carry` for the one after them.

        Also returns the sum of all losses so far, which remembers any NaN.
        """
        unused = [batches[-1]] * (self.steps_per_call - len(batches))
        return self.compiled(carry, [*batches, *unused], self._counts[len(batches)], self.feed.resident)

    def scratch_bytes(self) -> int:
        """What a step needs on each device besides the resident stores."""
        stats: Any = self.compiled.memory_analysis()
        return stats.temp_size_in_bytes + stats.output_size_in_bytes if stats else 0
