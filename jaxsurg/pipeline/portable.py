"""An ensemble as one pure function of a whole recording, whose length is symbolic. `export` serialises it."""

import sys
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import unflatten_dict
from jaxtyping import Array

from jaxsurg.data.recording import VIDEO_STREAMS
from jaxsurg.methods.base import Encoder, Method
from jaxsurg.models.network import Network
from jaxsurg.pipeline.combining import ensemble_mean, member_probabilities
from jaxsurg.pipeline.features import encode
from jaxsurg.pipeline.members import StoredMember, classes_of
from jaxsurg.pipeline.windows import predict_any_length
from jaxsurg.training import devices
from jaxsurg.training.variables import Variables

MEANINGS = {
    "video": "upright RGB; the whole frame, resized",
    "depth": "millimetres, 0 where invalid; the whole frame, resized",
    "ir": "the sensor's reading; the whole frame, resized",
    "features": "ready-made features of video; a row with NaN is a gap",
    "kinematics": "the values of `columns`, unscaled; a row with NaN is a gap",
    "boxes": "left, top, right and bottom as shares of the frame, without the patient, in order of their left edges; "
    "then zeros for nobody",
}


class InputSpec(NamedTuple):
    """An array with a row for each step."""

    row: tuple[int, ...]
    dtype: str
    meaning: str


def _in_batches(function: Callable[[Array], Array], count: Any, size: int) -> Array:
    """The rows that `function` gives for the numbers up to `count`, which it takes `size` at a time."""
    numbers = jnp.arange((count + size - 1) // size)[:, None] * size + np.arange(size)[None]
    return jax.lax.map(function, jnp.minimum(numbers, count - 1))[jnp.divmod(jnp.arange(count), size)]


class PortableFunction:
    """`function(tensors, inputs)` gives probabilities of (answer, class). `tensors` holds each of `files` by name."""

    def __init__(
        self,
        method: Method,
        network: Network,
        members: Sequence[StoredMember],
        longest_s: float,
    ) -> None:
        """`longest_s` limits a network that sees a recording whole."""
        self._method, self._network, self._members, self._classes = method, network, members, classes_of(members)
        self._encoders, shapes = method.encoders(network), method.input_shapes(network)
        sees_whole = method.window_s is None
        self._window = method.window_steps(
            longest_s * method.data.hz / method.answer_every if sees_whole else sys.maxsize
        )
        self.most_steps = self._window * method.answer_every if sees_whole else None
        self._tables = [name for name in shapes if name not in {encoder.name for encoder in self._encoders}]
        self.inputs = {name: InputSpec(shapes[name], "float32", MEANINGS[name]) for name in self._tables}
        for stream in (stream for encoder in self._encoders for stream in encoder.reads if stream in VIDEO_STREAMS):
            channels, dtype = (3, "uint8") if stream == "video" else (1, "uint16")
            self.inputs[stream] = InputSpec((*method.frame_size, channels), dtype, MEANINGS[stream])
        stages = [*(encoder.trained_in for encoder in self._encoders), method.final_stage]
        self.files: dict[str, Path] = {self._name(m, stage): m.file(stage) for m in members for stage in stages}
        self._own_stages = list(dict.fromkeys(stage for stage in stages if stage is not None))

    @staticmethod
    def _name(member: StoredMember, stage: str | None) -> str:
        return member.file(stage).relative_to(member.run).as_posix()

    def __call__(self, tensors: Mapping[str, Any], inputs: Mapping[str, Array]) -> Array:
        variables = {name: unflatten_dict(arrays, sep="/") for name, arrays in tensors.items()}
        every = self._method.answer_every
        answer_count = (next(iter(inputs.values())).shape[0] + every - 1) // every

        def features(encoder: Encoder, weights: Variables) -> Array:
            def of_answers(numbers: Array) -> Array:
                frames = encoder.frames_at(numbers * every)
                rows = {s: inputs[s][frames if s in VIDEO_STREAMS else numbers * every] for s in encoder.reads}
                return encode(self._network, encoder.name, weights, rows)

            batch_size = min(devices.inference_batch(encoder.pixels), self.most_steps or sys.maxsize)
            return _in_batches(of_answers, answer_count, batch_size)

        # Tables, and the features of frozen backbones, are the same for all members.
        shared = {name: inputs[name][jnp.arange(answer_count) * every] for name in self._tables}
        for encoder in (encoder for encoder in self._encoders if encoder.trained_in is None):
            shared[encoder.name] = features(encoder, variables[self._name(self._members[0], None)])

        def probabilities_of(member: tuple) -> Array:
            by_stage, temperature, places = member
            own = {e.name: features(e, by_stage[e.trained_in]) for e in self._encoders if e.trained_in is not None}
            final = by_stage[self._method.final_stage]
            probabilities = predict_any_length(self._network, final, shared | own, self._window)
            if prior := self._method.smoother(final):
                probabilities = prior.sequence(probabilities, self._method.online, jax.lax.scan)
            return member_probabilities(probabilities, temperature, places)

        # Members of one shape share a loop, so that 45 compile as fast as one.
        by_shape = defaultdict(list)
        for member in self._members:
            by_stage = {stage: variables[self._name(member, stage)] for stage in self._own_stages}
            by_shape[str(jax.tree.map(np.shape, by_stage))].append(
                (by_stage, member.temperature, member.places(self._classes))
            )
        stacks = [jax.tree.map(lambda *x: jnp.stack(x), *alike) for alike in by_shape.values()]
        each = jnp.concatenate([jax.lax.map(probabilities_of, stack) for stack in stacks])
        return ensemble_mean(each, jnp.concatenate([places for *_, places in stacks]))
