"""From recordings to a member's predictions. Training, `predict` and `robustness` all take this route."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxsurg.data.align import Aligned
from jaxsurg.data.recording import VIDEO_STREAMS
from jaxsurg.data.store import Store
from jaxsurg.errors import InputError
from jaxsurg.evaluation.predictions import Prediction
from jaxsurg.methods.timeline import Timeline
from jaxsurg.models.network import Inputs, Network
from jaxsurg.ops.examples import each
from jaxsurg.pipeline.combining import Combiner
from jaxsurg.pipeline.features import Features
from jaxsurg.pipeline.frame_levels import levels_at, mark_names, tested_streams, with_mark
from jaxsurg.pipeline.members import StoredMember, read_variables
from jaxsurg.pipeline.windows import StepOutputs, blend_on_host, predict_window, window_positions
from jaxsurg.progress import Log
from jaxsurg.training import devices, sharing
from jaxsurg.training.engine import Engine, predictor_on
from jaxsurg.training.hosts import Hosts
from jaxsurg.training.inference import Predictor
from jaxsurg.training.perturbations import Perturbation
from jaxsurg.training.programs import Program
from jaxsurg.training.stage import Batch
from jaxsurg.training.variables import Variables

MOST_BACKBONES_AT_ONCE = 10
"""With more sets of weights, frames are stored, so that the devices hold one set at a time."""
PRESENT = "has_"
"""In a batch of windows, this and an input's name mark the steps at which that input has data."""


def _predict_windows(network: Network, names: Sequence[str], variables: Variables, batch: Batch) -> StepOutputs:
    inputs = Inputs(
        {name: batch[name] for name in names}, {name: batch[PRESENT + name] for name in names}, batch["valid"]
    )
    return each(partial(predict_window, network, variables), inputs)


class RecordingPredictor:
    """Predicts the recordings of a timeline with any members of one run."""

    def __init__(self, network: Network, timeline: Timeline, log: Log, engine: Engine | None = None) -> None:
        self.method, self.timeline, self.shapes = timeline.method, timeline, timeline.method.input_shapes(network)
        self.features = {
            encoder.name: Features(network, encoder, timeline, log, engine) for encoder in self.method.encoders(network)
        }
        self._log, self._engine = log, engine
        self.network = network
        lengths = [len(steps) for sequences in timeline.sequences.values() for steps in sequences]
        self._window = self.method.window_steps(max(lengths, default=1))
        self._windows = self._new_window_predictor()

    def _new_window_predictor(self) -> Predictor:
        on_cpu = devices.on_cpu(self._engine.target if self._engine else None)
        per_device = 1 if on_cpu else self.method.windows_at_once(self._window)
        function = partial(_predict_windows, self.network, tuple(self.shapes))
        return predictor_on(self._engine, "windows", function, {}, per_device, self._log)

    @property
    def reads_each_frame_once(self) -> bool:
        """Whether predicting can take frames straight from the decoder."""
        encoders = [features.encoder for features in self.features.values()]
        is_simple = len(encoders) == 1 and encoders[0].reads == ("video",) and encoders[0].clip_length is None
        return is_simple and not tested_streams(self.timeline, self.network)

    def read_videos(self, members: Sequence[StoredMember]) -> None:
        """Does what `predict` needs done to a new recording's videos, and stores their frames only if it must."""
        videos = [video for recording in self.timeline.recordings.values() for video in recording.videos.values()]
        if videos and self.reads_each_frame_once:
            (features,) = self.features.values()
            if len({member.file(features.encoder.trained_in) for member in members}) <= MOST_BACKBONES_AT_ONCE:
                return features.extract_from_decoder(members)
        sharing.decode(videos, self.method.frame_size, self.timeline.cache, Hosts(), self._log)

    def window_program(
        self, variables: Variables, fold: str, names: Sequence[str], feature_rows: Mapping[str, Any]
    ) -> Program:
        """The program that will predict some recordings. `feature_rows` has the shape and type of a step's features."""
        recordings, stores = {name: self.timeline.recordings[name] for name in names}, {}
        for name in self.shapes:
            if (row := feature_rows.get(name)) is not None:
                stores[name] = Store(dict.fromkeys(recordings, np.zeros((1, *row.shape), row.dtype)))
            else:
                stores[name] = self._store(StoredMember(Path(), "", fold, ()), name, recordings, None)
        rows = self._window_rows(stores, recordings[names[0]], self.timeline.answers_by_sequence(names[0])[0])
        return self._new_window_predictor().reading(stores).program(variables, rows)

    def _streams_of(self, name: str) -> Sequence[str]:
        """The recording's streams that the input `name` comes from."""
        return self.features[name].encoder.reads if name in self.features else (name,)

    def _store(
        self, member: StoredMember, name: str, recordings: Mapping[str, Aligned], perturbation: Perturbation | None
    ) -> Store:
        """Each recording's rows of the input `name`. An absent stream gets a row of zeros, and is one long gap."""
        first, arrays = next(iter(recordings.values())), dict[str, Any]()
        if name in self.features:
            if all(stream in first.videos for stream in self._streams_of(name) if stream in VIDEO_STREAMS):
                arrays |= self.features[name].of(member, list(recordings), perturbation)
        elif name != "features":
            arrays = self.method.tables(recordings, {i: self.timeline.steps[i] for i in recordings}).get(name, {})
        elif first.features:
            if (shape := next(iter(first.feature_shapes))) != self.shapes[name]:
                raise InputError(
                    f"--features has rows of shape {shape}, and the run was trained on {self.shapes[name]}."
                )
            arrays = {i: recording.features[member.fold] for i, recording in recordings.items()}
            if perturbation is not None and perturbation.stream == "video":
                arrays = {i: perturbation.of_features(i, np.load(file), first.hz) for i, file in arrays.items()}
        return Store(arrays or dict.fromkeys(recordings, np.zeros((1, *self.shapes[name]), np.float32)))

    def _window_rows(self, stores: Mapping[str, Store], recording: Aligned, answers: np.ndarray) -> Batch:
        """The windows of one sequence. Positions past its end repeat its last answer, and are not valid."""
        positions = window_positions(len(answers), self._window)
        at = answers.take(positions, mode="clip")
        batch = {name: store.rows(recording.id, at) for name, store in stores.items()}
        for name in stores:
            is_missing = np.any([recording.missing(stream, self.method.online) for stream in self._streams_of(name)], 0)
            batch[PRESENT + name] = ~is_missing[self.timeline.steps[recording.id][at]]
        return batch | {"valid": positions < len(answers)}

    def _outputs(
        self, member: StoredMember, names: Sequence[str], perturbation: Perturbation | None
    ) -> Iterator[StepOutputs]:
        """A member's outputs at each answer of some recordings, after any prior and before its temperature."""
        recordings = {name: self.timeline.recordings[name] for name in names if name in self.timeline.steps}
        if perturbation is not None:
            recordings = {name: perturbation.of_kinematics(recording) for name, recording in recordings.items()}
        variables = read_variables(self.method, member.file(self.method.final_stage))
        sequences = {name: self.timeline.answers_by_sequence(name) for name in names}
        windows: Iterator[StepOutputs] = iter(())
        if recordings:
            stores = {name: self._store(member, name, recordings, perturbation) for name in self.shapes}
            rows = [self._window_rows(stores, r, answers) for i, r in recordings.items() for answers in sequences[i]]
            batches = self._windows.reading(stores)(variables, jax.tree.map(lambda *x: np.concatenate(x), *rows))
            windows = (StepOutputs(*window) for batch in batches for window in zip(*batch))
        for name in names:
            parts = [blend_on_host(windows, len(answers), self._window) for answers in sequences[name]]
            if prior := self.method.smoother(variables):
                parts = [x._replace(probabilities=prior.sequence(x.probabilities, self.method.online)) for x in parts]
            no_answers = StepOutputs(
                np.zeros((0, len(member.classes))), np.zeros((0, 0)), np.zeros((0, len(self.network.mark_names)))
            )
            yield jax.tree.map(lambda *x: np.concatenate(x), *parts) if parts else no_answers

    def predict(
        self, members: Sequence[StoredMember], names: Sequence[str], perturbation: Perturbation | None = None
    ) -> Iterator[tuple[str, Prediction]]:
        """The mean of some members' predictions, for each of some recordings."""
        combiner = Combiner(members, mark_names(self.network), self.method.data.hz / self.method.answer_every)
        tested = {stream for member in members for stream in member.frame_limits} if perturbation is None else set()
        by_member = [list(self._outputs(m, names, perturbation)) for m in members]
        for name, outputs in zip(names, zip(*by_member)):
            steps = {name: self.timeline.steps[name]} if name in self.timeline.steps else {}
            given = tested & set(self.timeline.recordings[name].videos)  # A fused model may do without video.
            levels = {stream: levels_at(self.timeline, stream, steps) for stream in given if steps}
            marked = [with_mark(x, self.network, levels, member.frame_limits) for member, x in zip(members, outputs)]
            prediction = combiner.combine(marked)
            yield name, self.method.annotate(prediction, self.timeline.sequences[name])
