"""A stage's compiled programs: initialising straight into shards, and one donated step."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array

from jaxsurg.data.store import Store
from jaxsurg.data.video.frames import usable_cores
from jaxsurg.training import optimiser
from jaxsurg.training.devices import compiler_options, inference_compiler_options, on_cpu, quick_options
from jaxsurg.training.feed import Feed, Uploads
from jaxsurg.training.layout import Layout
from jaxsurg.training.optimiser import State
from jaxsurg.training.programs import Program, Programs
from jaxsurg.training.stage import Batch, Member, Stage
from jaxsurg.training.variables import Variables, merged

CURVE_POINTS = 50
CPU_STEPS_PER_CALL = 10
"""On a CPU, XLA asks the system for fresh scratch memory at each call, and touching that for the first time is a third
of a large network's step. So one call takes several steps."""
CPU_FLOPS_PER_CALL = 3e12
"""About half a minute's work for two cores. A call does no more, since progress and Ctrl-C wait for it to end."""
SHORT_STEPS_PER_CALL = 50
CALL_BYTES = 2**27
"""On an accelerator a small model's step is as short as the host's work for a call. So a call takes several steps,
unless their batches would be larger than this."""
GENERATOR = "threefry2x32"
"""Named, so that JAX's default cannot change a run. Its key is two 32-bit words."""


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
    variables = merged(stage.init(jax.random.wrap_key_data(seeds[0], impl=GENERATOR)), init_inputs)
    state = optimiser.start(stage.groups, variables)
    if stage.dtype == jnp.float16:
        state = state._replace(loss_scale=optimiser.initial_loss_scale())
    sums = {name: jnp.zeros(CURVE_POINTS) for name in stage.scalars}
    return Carry(state, jnp.zeros((), jnp.int32), steps, seeds[1], sums)


def _step_member(stage: Stage, fetch: Callable, carry: Carry, batch: Batch, resident: dict[str, Array]) -> Carry:
    key = jax.random.fold_in(jax.random.wrap_key_data(carry.seed, impl=GENERATOR), carry.step)
    batch, progress = fetch(batch, resident), (carry.step + 0.5) / carry.steps
    state, scalars = optimiser.minimise(lambda x: stage.loss(x, batch, key), stage.groups, carry.state, progress)
    sums = {name: x.at[stretch(carry.step, carry.steps)].add(scalars[name]) for name, x in carry.sums.items()}
    return carry._replace(state=state, step=carry.step + 1, sums=sums)


def _take_steps(step: Callable, layout: Layout, carry: Carry, batches: Batch, common: tuple) -> tuple[Carry, Array]:
    """One member's steps on the first `count` of its batches, which are arrays of (batch, step, ...)."""
    count, resident = common

    def next_step(number: Array | int, carry: Carry) -> Carry:
        return step(carry, {name: x[:, number] for name, x in batches.items()}, resident)

    if layout.members == 1 and next(iter(batches.values())).shape[1] == 1:
        carry = next_step(0, carry)
    elif layout.in_lockstep:
        carry = jax.lax.fori_loop(0, count, next_step, carry)
    else:
        # A member that has taken all its steps waits for those on the other devices.
        carry = jax.lax.fori_loop(0, jnp.minimum(count, carry.steps - carry.step), next_step, carry)
    return carry, carry.sums["loss"].sum()


def _validate_member(
    logits_of: Callable, fetch: Callable, variables: Variables, batch: Batch, resident: Batch
) -> Array:
    """The number of labels in a batch, the sum of their cross-entropies, and how many of them are predicted."""
    logits, labels = logits_of(variables, fetch(batch, resident)), batch["labels"]
    losses = optax.softmax_cross_entropy(logits, jax.nn.one_hot(labels, logits.shape[-1]))
    return jnp.array([(labels >= 0).sum(), losses.sum(), (logits.argmax(-1) == labels).sum()], jnp.float32)


def _steps_per_call(stage: Stage, feed: Feed, layout: Layout, example: Member) -> int:
    if on_cpu(layout.mesh.local_devices):
        step_flops = max(stage.items * stage.flops_per_item, 1)
        return int(np.clip(CPU_FLOPS_PER_CALL // step_flops, 1, CPU_STEPS_PER_CALL))
    if not stage.stacked:
        return 1
    step_bytes = sum(x.nbytes for x in feed.blank_on_host(stage.sample(example, 0)).values()) * layout.members
    return min(max(CALL_BYTES // step_bytes, 1), SHORT_STEPS_PER_CALL)


class Stepper:
    """Compiles once for any members of a stage, `layout.members` at a time.

    Tracing and compiling need only shapes, so the layout's devices may be ones that this machine does not have.
    """

    def __init__(
        self,
        stage: Stage,
        stores: Mapping[str, Store],
        layout: Layout,
        example: Member,
        budget: int,
        programs: Programs | None = None,
        uploads: Uploads | None = None,
    ) -> None:
        self.stage, self.layout, self.feed = stage, layout, Feed(stores, layout, budget, uploads)
        self._example = example
        self.steps_per_call = _steps_per_call(stage, self.feed, layout, example)
        self._programs, target = programs or Programs(), layout.mesh.local_devices

        init = jax.jit(layout.lift(layout.in_device_order(partial(_init_member, stage))), out_shardings=layout.state)
        start = layout.abstract(self._start([example]), layout.state)
        init_options = quick_options(stage.parameter_count, target)
        self.init_program = self._programs.get(f"{stage.name}/init", init, (start, None, None), init_options)
        self.blank = jax.tree.map(
            lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=layout.state), self.init_program.traced.out_info
        )
        """The shapes of what `init` gives."""

        step = layout.in_device_order(partial(_step_member, stage, self.feed.on_device))
        steps = jax.jit(layout.lift(partial(_take_steps, step, layout)), out_shardings=layout.state, donate_argnums=0)
        batches = layout.abstract(self.feed.blank_on_host(self._row_numbers([example], 0, 1)), layout.batch)
        common = layout.abstract(np.int32(0), layout.common), self.feed.resident_shapes
        self.step_program = self._programs.get(
            stage.name, steps, (self.blank, batches, common), compiler_options(target)
        )

    @property
    def traced(self) -> Any:
        return self.step_program.traced

    @cached_property
    def compiled(self) -> Any:
        self._programs.compile_ahead(self.init_program)
        compiled = self.step_program.compiled
        _ = self.init_program.compiled  # All compiling is waited for at once, where it is timed.
        return compiled

    def _start(self, members: Sequence[Member]) -> Any:
        def start(member: Member) -> tuple:
            seeds = member.rng(self.stage.name).integers(2**32, size=(2, 2), dtype=np.uint32)
            return self.stage.init_inputs(member), np.int32(self.stage.steps(member)), seeds

        # Each member's statistics are a pass over its data.
        with ThreadPoolExecutor(usable_cores()) as pool:
            return self.layout.join(list(pool.map(start, members)))

    @cached_property
    def _counts(self) -> dict[int, Array]:
        """Each number of steps that a call can take, on the devices."""
        return self.layout.put({n: np.int32(n) for n in range(1, self.steps_per_call + 1)}, self.layout.common)

    def init(self, members: Sequence[Member]) -> Carry:
        return self.init_program.compiled(self.layout.put(self._start(members), self.layout.state), None, None)

    def restore(self, leaves: Sequence[list[np.ndarray]]) -> Carry:
        """From the arrays of each member's carry. Raises ValueError if they have other shapes than this program's."""
        (blank, structure), joined = jax.tree.flatten(self.blank), self.layout.join(leaves)
        if [x.shape for x in joined] != [x.shape for x in blank]:
            raise ValueError("the shapes differ")
        return self.layout.put(jax.tree.unflatten(structure, joined), self.layout.state)

    def _row_numbers(self, members: Sequence[Member], first: int, count: int) -> Batch:
        """The places that a call leaves unused repeat its last step."""
        steps = first + np.minimum(np.arange(self.steps_per_call), count - 1)
        return self.layout.shard([self.stage.sample_many(member, steps) for member in members])

    def batch(self, members: Sequence[Member], first: int, count: int = 1) -> Batch:
        """The batches of `count` steps from `first`, which are at most `steps_per_call`, on the devices."""
        return self.layout.put(self.feed.on_host(self._row_numbers(members, first, count)), self.layout.batch)

    def step(self, carry: Carry, batches: Batch, count: int = 1) -> tuple[Carry, Array]:
        """Takes `count` steps, and gives up `carry` for the one after them.

        Also returns the sum of all losses so far, which remembers any NaN.
        """
        return self.compiled(carry, batches, (self._counts[count], self.feed.resident))

    @cached_property
    def validation_program(self) -> Program | None:
        stage, layout = self.stage, self.layout
        if stage.validation is None:
            return None
        score = layout.in_device_order(partial(_validate_member, stage.validation.logits, self.feed.on_device))
        batch = self.feed.blank_on_host(layout.shard([stage.sample(self._example, 0)]))
        shapes = self.blank.state.variables, layout.abstract(batch, layout.batch), self.feed.resident_shapes
        jitted = jax.jit(layout.lift(score), out_shardings=layout.state)
        options = inference_compiler_options(layout.mesh.local_devices)
        return self._programs.get(f"{stage.name}/validation", jitted, shapes, options)

    def validate(self, carry: Carry, batches: Sequence[Batch]) -> Array:
        """What `_validate_member` gives for each member, on a batch of its own row numbers."""
        assert self.validation_program is not None
        batch = self.feed.on_host(self.layout.shard(batches))
        on_devices = self.layout.put(batch, self.layout.batch)
        return self.validation_program.compiled(carry.state.variables, on_devices, self.feed.resident)

    def scratch_bytes(self) -> int:
        """What a step needs on each device besides the resident stores."""
        stats: Any = self.compiled.memory_analysis()
        return stats.temp_size_in_bytes + stats.output_size_in_bytes if stats else 0
