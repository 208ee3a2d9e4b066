"""Compiling a job's programs ahead, in the background, while videos are decoded and earlier stages train.

A program depends only on shapes. So the job is rehearsed on blank frames and features, and it later finds each program
ready. If a shape turns out otherwise, that program is simply compiled when it is needed.
"""

from collections.abc import Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from jaxsurg.data.recording import VIDEO_STREAMS
from jaxsurg.data.store import Store
from jaxsurg.methods.timeline import Timeline
from jaxsurg.methods.training_data import TrainingData
from jaxsurg.pipeline.prediction import RecordingPredictor
from jaxsurg.training import memory
from jaxsurg.training.engine import Engine
from jaxsurg.training.stage import Member, Stage
from jaxsurg.training.step import Stepper
from jaxsurg.training.variables import Variables, blank, merged


def _as_read_from_a_file(variables: Variables) -> Variables:
    return unflatten_dict(flatten_dict(variables))


def _blank_store(timeline: Timeline, stream: str) -> Store:
    if stream not in VIDEO_STREAMS:
        return timeline.store(stream)
    videos = {name: timeline.recordings[name].videos[stream] for name in timeline.steps}
    size = timeline.method.frame_size
    return Store(blank({n: jax.ShapeDtypeStruct((v.steps, *size, v.channels), v.dtype) for n, v in videos.items()}))


class Rehearsal:
    def __init__(
        self,
        data: TrainingData,
        stages: Sequence[Stage],
        predictor: RecordingPredictor,
        members: Sequence[Member],
        engine: Engine,
    ) -> None:
        """`data` is a copy, whose stores it fills, and `stages` read that copy."""
        self._data, self._predictor, self._members, self._engine = data, predictor, members, engine
        self._stages = {stage.name: stage for stage in stages}
        self._variables: dict[str | None, Variables] = {}
        """Blanks of what each stage trains, and under None the frozen backbones' variables."""
        self._feature_rows: dict[str, Any] = {}
        """The shape and type of each encoder's features at one step."""

    def _encoder(self, name: str) -> None:
        features = self._predictor.features[name]
        stores = {stream: _blank_store(self._data.timeline, stream) for stream in features.encoder.reads}
        rows = features.rows(next(iter(self._data.timeline.steps)), stores)
        program = features.new_predictor(stores).program(self._variables[features.encoder.trained_in], rows)
        self._engine.programs.compile_ahead(program)
        self._feature_rows[name] = jax.ShapeDtypeStruct(
            program.traced.out_info.shape[1:], program.traced.out_info.dtype
        )

    def _add_blank_features(self, name: str) -> None:
        """Members with the same weights share their files of features, as they will in the job."""
        stage, row = self._stages.get(self._predictor.features[name].encoder.trained_in or ""), self._feature_rows[name]
        steps, files, arrays = self._data.timeline.steps, {}, dict[Path, np.ndarray]()
        for member in self._members:
            weights = "frozen" if stage is None else stage.cache_key(member) or member.name
            files[member] = {recording: Path(weights, recording) for recording in steps}
            arrays |= {files[member][i]: np.zeros((len(steps[i]), *row.shape), row.dtype) for i in steps}
        self._data.add_features(name, files, arrays)

    def _stage(self, stage: Stage) -> None:
        data, members = self._data, self._members
        encoded = {name: partial(self._add_blank_features, name) for name in self._predictor.features}
        data.fill_stores(stage.reads, members, encoded, partial(_blank_store, data.timeline))
        if stage.starts_from is not None:
            earlier = self._variables[stage.starts_from]
            stage = stage.going_on_from(lambda _: earlier)
        engine, budget = self._engine, memory.resident_budget(self._engine.target)
        stand_ins = [members[0]] * engine.planned_count(stage, members)
        layout = memory.choose_layout(stage, stand_ins, engine.devices, engine.stack)
        stepper = Stepper(stage, dict(data.stores), layout, members[0], budget, engine.programs)
        if not all(engine.has_weights(stage, member) for member in members):
            engine.programs.compile_ahead(stepper.init_program, stepper.step_program)
            if stepper.validation_program:
                engine.programs.compile_ahead(stepper.validation_program)
        self._variables[stage.name] = _as_read_from_a_file(layout.split(blank(stepper.blank.state.variables))[0])

    def run(self, frozen: Sequence[Variables]) -> None:
        """Goes through the programs in the order in which the job will need them."""
        self._variables[None] = merged(*frozen)
        for stage in (None, *self._stages):
            if self._engine.programs.is_closed:
                return
            if stage is not None:
                with np.errstate(all="ignore"):  # Blank data has no variance to divide by.
                    self._stage(self._stages[stage])
            for name, features in self._predictor.features.items():
                if features.encoder.trained_in == stage:
                    self._encoder(name)
        self._windows()
        import_module("matplotlib.backends.backend_pdf")  # The report needs it, and it takes a second.

    def _windows(self) -> None:
        member = self._members[0]
        if recordings := [name for name in member.fold.held_out if name in self._data.timeline.steps]:
            variables = self._variables[self._predictor.method.final_stage]
            program = self._predictor.window_program(variables, member.fold.name, recordings, self._feature_rows)
            self._engine.programs.compile_ahead(program)
