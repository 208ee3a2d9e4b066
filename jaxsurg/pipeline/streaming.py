"""A causal model that is given one step at a time."""

import math
from collections import deque
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxsurg.data import video
from jaxsurg.data.recording import VIDEO_STREAMS
from jaxsurg.data.video.frames import with_share_of_cores
from jaxsurg.errors import InputError
from jaxsurg.evaluation.predictions import Prediction
from jaxsurg.methods.base import Method
from jaxsurg.methods.timeline import Timeline
from jaxsurg.models.network import Inputs, Network
from jaxsurg.models.streaming import STREAM
from jaxsurg.pipeline.combining import Combiner
from jaxsurg.pipeline.features import encode
from jaxsurg.pipeline.frame_levels import frame_levels, mark_names, with_mark
from jaxsurg.pipeline.members import StoredMember, read_variables
from jaxsurg.pipeline.windows import StepOutputs, predict_window, step_outputs
from jaxsurg.training.variables import Variables


def advance(network: Network, variables: Variables, state: Any, inputs: Inputs) -> tuple[StepOutputs, Any]:
    """The outputs at the next steps of a network that keeps its state, and its state after them."""
    outputs, changed = network.apply(variables | {STREAM: state}, inputs, train=False, mutable=STREAM)
    return step_outputs(outputs), changed[STREAM]


def step_inputs(shapes: Mapping[str, tuple[int, ...]], rows: Mapping[str, Any]) -> Inputs:
    """A sequence of one step, from each input's row. An input without a row, or with a NaN, has a gap."""
    streams: dict[str, Any] = {}
    present: dict[str, Any] = {}
    for name, shape in shapes.items():
        row = np.full(shape, np.nan, np.float32) if rows.get(name) is None else np.asarray(rows[name], np.float32)
        if row.size != np.prod(shape):
            raise InputError(f"A step's {name} has the shape {row.shape}, and the run was trained on {shape}.")
        present[name] = np.full(1, np.isfinite(row).all())
        streams[name] = np.where(present[name][0], row.reshape(1, *shape), np.float32(0))
    return Inputs(streams, present, cast(Array, np.ones(1, bool)))


def initial_state(network: Network, variables: Variables, example: Inputs) -> Any:
    """What a network that keeps its state remembers before the first step."""
    shapes = jax.eval_shape(partial(advance, network), variables, {}, example)[1]
    return jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), shapes)


def _is_gap(row: Any) -> bool:
    if isinstance(row, Mapping):
        return any(map(_is_gap, row.values()))
    return row is None or (np.asarray(row).dtype.kind == "f" and not np.isfinite(row).all())


class Stream:
    """Call `step` `hz` times for each second of the recording. The members' probabilities are averaged.

    `marks` names what was wrong with the last step's inputs, as the further columns of a prediction do.
    """

    def __init__(self, method: Method, network: Network, members: Sequence[StoredMember]) -> None:
        self._method, self._network, self._members = method, network, members
        self._combiner = Combiner(members, mark_names(network), method.data.hz / method.answer_every)
        self.hz, self.classes, self.columns = method.data.hz, self._combiner.classes, network.spec.columns
        self._encoders, self._shapes = method.encoders(network), method.input_shapes(network)
        self._encode = jax.jit(partial(encode, network), static_argnums=0)
        self._advance, self._predict = jax.jit(partial(advance, network)), jax.jit(partial(predict_window, network))
        stages = [method.final_stage, *(encoder.trained_in for encoder in self._encoders)]
        self._variables = {
            file: jax.device_put(read_variables(method, file)) for file in {m.file(s) for m in members for s in stages}
        }
        self.reset()
        # A first step compiles everything now, and not in the middle of an operation.
        blank = {name: np.zeros((*method.frame_size, 1), np.uint16) for name in ("depth", "ir")}
        self.step(np.zeros((*method.frame_size, 3), np.uint8), **blank)
        self.reset()

    def reset(self) -> None:
        """Forgets all steps, for a new recording."""
        history = max((encoder.history_steps for encoder in self._encoders), default=1)
        self._frames = {stream: deque[np.ndarray](maxlen=history) for e in self._encoders for stream in e.reads}
        self._step_count, self._outputs, self.marks = 0, list[StepOutputs](), list[str]()
        variables = [self._variables[member.file(self._method.final_stage)] for member in self._members]
        self._priors = [self._method.smoother(jax.device_get(each)) for each in variables]
        example, keeps_state = step_inputs(self._shapes, {}), self._network.keeps_state
        self._states: list[Any] = [
            initial_state(self._network, each, example) if keeps_state else [] for each in variables
        ]

    def _sized(self, stream: str, frame: Any) -> np.ndarray:
        size = tuple(self._method.frame_size)
        if stream != "video":
            if np.shape(frame)[:2] != size or np.size(frame) != np.prod(size):
                raise InputError(
                    f"A step's {stream} has the shape {np.shape(frame)}, and the run was trained on {size}."
                )
            return np.asarray(frame, np.uint16).reshape(*size, 1)
        if not isinstance(frame, np.ndarray) or frame.dtype != np.uint8 or frame.shape[2:] != (3,) or not frame.size:
            raise InputError("A frame is a NumPy array of uint8 RGB values, of (height, width, 3).")
        return frame if frame.shape[:2] == size else video.resized(frame, size)

    def _remember(self, frames: Mapping[str, Any]) -> None:
        """Keeps each stream's last frames. Over a gap the frame before holds, unless the model can do without."""
        for stream, recent in self._frames.items():
            if frames[stream] is not None:
                recent.append(np.array(self._sized(stream, frames[stream])))
            elif stream in self._method.optional_streams(self._network.spec.streams):
                recent.clear()
            elif recent:
                recent.append(recent[-1])

    def _features(self) -> dict[tuple[str, Any], Array]:
        """Each encoder's features of the last frames, for each file of weights that the members have for it."""
        features = {}
        for encoder in self._encoders:
            if all(recent := [self._frames[stream] for stream in encoder.reads]):
                rows = {
                    s: np.array(x)[encoder.frames_at(np.array([len(x) - 1]))] for s, x in zip(encoder.reads, recent)
                }
                for file in {member.file(encoder.trained_in) for member in self._members}:
                    features[encoder.name, file] = self._encode(encoder.name, self._variables[file], rows)
        return features

    def _start_member(self, number: int, inputs: Inputs) -> StepOutputs:
        """A member's outputs at this step. The device may still be computing them while the next member starts."""
        variables = self._variables[self._members[number].file(self._method.final_stage)]
        if self._network.keeps_state:
            outputs, self._states[number] = self._advance(variables, self._states[number], inputs)
            return outputs
        # Any other causal network sees its whole past again. That is padded to a power of two, to compile seldom.
        (past := self._states[number]).append(inputs)
        padded_length = max(64, 2 ** math.ceil(math.log2(len(past))))
        padding = [Inputs(inputs.streams, inputs.present, ~inputs.valid)] * (padded_length - len(past))
        sequence = jax.tree.map(lambda *x: np.concatenate(x), *past, *padding)
        return StepOutputs(*(np.asarray(x)[len(past) - 1 : len(past)] for x in self._predict(variables, sequence)))

    def _update_outputs(self, kinematics: Any, features: Any) -> None:
        """Runs every member on this step's rows and on the frames that are remembered."""
        encoded = self._features()
        started = []
        for number, member in enumerate(self._members):
            own_features = features[member.fold] if isinstance(features, Mapping) else features
            rows = {"kinematics": kinematics, "features": own_features}
            rows |= {e.name: encoded.get((e.name, member.file(e.trained_in))) for e in self._encoders}
            started.append(self._start_member(number, step_inputs(self._shapes, rows)))

        levels = {stream: frame_levels(recent[-1][None]) for stream, recent in self._frames.items() if recent}
        self._outputs = []
        for member, prior, on_device in zip(self._members, self._priors, started):
            # These are copies, since a view would keep the device's much larger buffer alive.
            outputs = StepOutputs(*map(np.array, on_device))
            if prior is not None:
                outputs = outputs._replace(probabilities=prior.step(outputs.probabilities[0])[None])
            self._outputs.append(with_mark(outputs, self._network, levels, member.frame_limits))

    def _take_step(self, given: Mapping[str, Any]) -> None:
        """`given` has the frame or row of each stream, or None."""
        self._remember(given)
        if self._step_count % self._method.answer_every == 0:
            self._update_outputs(given["kinematics"], given["features"])
        self._step_count += 1

    def step(
        self, frame: Any = None, kinematics: Any = None, *, features: Any = None, depth: Any = None, ir: Any = None
    ) -> np.ndarray:
        """The probability of each of `classes`, now. A model that answers at a lower rate repeats its last answer.

        `frame` is RGB of any size, and `kinematics` has the values of `columns`. `depth` and `ir` are 16-bit frames
        as the cache would hold them. Ready-made `features` may be given by fold. None, or any NaN, is a gap.
        """
        given = {"video": frame, "depth": depth, "ir": ir, "kinematics": kinematics, "features": features}
        self._take_step(given)
        answer = self._combiner.combine(self._outputs)
        gaps = [f"no_{stream}" for stream in self._network.spec.streams if _is_gap(given[stream])]
        self.marks = list(dict.fromkeys([*gaps, *answer.columns]))
        return answer.probabilities[0]

    def replay(self, timeline: Timeline) -> Prediction:
        """Steps through the one recording of a timeline, decoding its frames as it goes."""
        (recording,) = timeline.recordings.values()
        size = self._method.frame_size
        videos = {stream: with_share_of_cores(video, 1).frames(size) for stream, video in recording.videos.items()}
        frames = dict[str, Any].fromkeys(VIDEO_STREAMS)
        features = {fold: np.load(file) for fold, file in recording.features.items()}
        is_missing = {name: recording.missing(name, causal=True) for name in (*VIDEO_STREAMS, "kinematics", "features")}

        def row(stream: str, rows: Any, step: int) -> Any:
            return None if rows is None or is_missing[stream][step] else rows[min(step, len(rows) - 1)]

        answers = []
        for step in range(recording.steps):
            frames |= {stream: next(video, frames[stream]) for stream, video in videos.items()}
            given = {stream: None if is_missing[stream][step] else frames[stream] for stream in VIDEO_STREAMS}
            given["kinematics"] = row("kinematics", recording.kinematics, step)
            given["features"] = {fold: row("features", rows, step) for fold, rows in features.items()} or None
            self._take_step(given)
            answers.append(self._outputs)
        new_answers = answers[:: self._method.answer_every]
        return self._combiner.combine(jax.tree.map(lambda *x: np.concatenate(x), *new_answers))
