"""Early recognition as a method that the pipeline can run. Each labelled span is one instance of a process."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from jaxsurg.data.align import Aligned
from jaxsurg.data.cache import Cache
from jaxsurg.data.recording import SLACK_S, Segments
from jaxsurg.data.simulators.folder import demo_dataset
from jaxsurg.data.simulators.people import simulate_people
from jaxsurg.evaluation.earliness import earliness
from jaxsurg.evaluation.predictions import Prediction
from jaxsurg.evaluation.runs import Run
from jaxsurg.methods.base import Encoder, Method
from jaxsurg.methods.early.config import EarlyOptions
from jaxsurg.methods.early.network import EarlyNetwork, GroupResidualNetwork
from jaxsurg.methods.early.stages import appearance_encoder, graph_stage
from jaxsurg.methods.training_data import TrainingData
from jaxsurg.models.network import DataSpec
from jaxsurg.options import Unused
from jaxsurg.training.stage import Stage


@dataclass(frozen=True)
class EarlyConfig(EarlyOptions, Method):
    """Naming a process from the people in its first seconds."""

    method: ClassVar[str] = "early"
    online: ClassVar[bool] = True
    predicts_from_a_start: ClassVar[bool] = True
    final_stage: ClassVar[str] = "graphs"

    def cpu_hint(self, streams: Sequence[str]) -> str:
        return "Fewer --folds, or --model.layers 1, would shorten it."

    def network(self, spec: DataSpec) -> EarlyNetwork:
        return EarlyNetwork(self, spec) if self.model.kind == "points" else GroupResidualNetwork(self, spec)

    def encoders(self, network: EarlyNetwork) -> list[Encoder]:
        return [] if self.model.nodes == "positions" else [appearance_encoder(network)]

    def stages(self, network: EarlyNetwork, data: TrainingData) -> list[Stage]:
        return [graph_stage(network, data)]

    @property
    def model_name(self) -> str:
        return (
            "A point transformer over the people in the room" if self.model.kind == "points" else "A group residual net"
        )

    @property
    def frame_size(self) -> tuple[int, int]:
        return self.appearance.size

    def window_steps(self, longest: float) -> int:
        return self.steps

    def windows_at_once(self, window: int) -> int:
        return 8

    def _instances(self, recording: Aligned) -> list[tuple[str, np.ndarray]]:
        """Each instance's label and observed steps. A process that is over early has only its own prefixes."""
        labels, instances = recording.labels, []
        for label, *span in zip(labels.labels.tolist(), labels.starts, labels.ends):
            first, end = np.ceil((np.array(span) - SLACK_S) * recording.hz).clip(0, recording.steps).astype(int)
            if first < end:
                instances.append((label, np.arange(first, min(end, first + self.steps))))
        return instances

    def sequences(self, recording: Aligned) -> list[np.ndarray]:
        return [steps for _, steps in self._instances(recording)]

    def tables(self, recordings: Mapping[str, Aligned], steps: Mapping[str, np.ndarray]) -> dict[str, dict[str, Any]]:
        """The boxes at the observed steps, in as many slots as the fullest frame needs."""
        boxes = {name: x[steps[name]] for name in steps if (x := recordings[name].boxes) is not None}
        slots = max([1, *((x[..., 2] > 0).sum(1).max() for x in boxes.values())])
        return {"boxes": {name: np.pad(x, [(0, 0), (0, slots), (0, 0)])[:, :slots] for name, x in boxes.items()}}

    def for_prediction(self, recording: Aligned) -> Aligned:
        """It names one process, which starts at time zero, so no later frame is decoded."""
        videos = {stream: replace(video, limit=self.steps) for stream, video in recording.videos.items()}
        return replace(
            recording, videos=videos, labels=Segments(np.zeros(1), np.full(1, np.inf), np.array(["unknown"]))
        )

    def annotate(self, prediction: Prediction, sequences: Sequence[np.ndarray]) -> Prediction:
        rows = [(number, step, step + 1 - steps[0]) for number, steps in enumerate(sequences, 1) for step in steps]
        instance, step, observed = np.reshape(rows, (-1, 3)).T
        return replace(
            prediction,
            at=step / self.data.hz,
            columns={"instance": instance, "observed_s": observed / self.data.hz, **prediction.columns},
        )

    def scored(self, recording: Aligned) -> Segments:
        instances = self._instances(recording)
        starts, ends = np.reshape([(steps[0], steps[-1] + 1) for _, steps in instances], (-1, 2)).T / recording.hz
        return Segments(starts, ends, np.array([label for label, _ in instances], str))

    def summary(self, run: Run, side: str) -> dict[str, Any]:
        return earliness(run, side, self.confident)

    def faults(self) -> Iterator[str]:
        yield from self.backbone_choice.faults()
        if self.data.streams != ("video", "boxes") or self.data.score_hz not in (None, self.data.hz):
            yield "Early recognition needs --data.streams video boxes, and scores at data.hz."
        if (self.model.kind == "points" and self.steps % self.model.segments) or not 0 < self.steps <= 600:
            yield f"observed_s makes {self.steps} steps, which must be 1 to 600 and a multiple of model.segments."
        multiple = 32 if self.backbone_choice.is_settled and self.backbone_choice.name == "vgg16" else 4
        if any(side % multiple for side in self.appearance.size):
            yield f"The sides of appearance.size must be multiples of {multiple}."
        if self.appearance.narrowing > (1 if self.appearance.weights else 64):
            yield "appearance.narrowing is at most 64, and above 1 it needs --appearance.weights None."
        if self.model.kind == "group_residual" and self.model.nodes == "positions":
            yield "group_residual sees only appearance, so model.nodes cannot be positions."

    def unused_options(self, streams: Sequence[str]) -> Iterator[Unused]:
        if self.model.nodes == "positions":
            yield Unused("appearance", "model.nodes is positions")
        if self.model.kind == "group_residual":
            yield Unused(
                "model.nodes model.absolute model.segments model.dropout model.jraph", "model.kind is group_residual"
            )

    def demo(self) -> Self:
        """Small enough for two cores, and with random weights so that it needs no network."""
        appearance = replace(self.appearance, weights=None, size=(96, 128), bins=2, narrowing=8)
        training = replace(self.training, optimiser=replace(self.training.optimiser, learning_rate=5e-3))
        data = replace(self.data, level=None, view=None, unscored=(), patient_region=None)
        return replace(
            self,
            data=data,
            appearance=appearance,
            model=replace(self.model, width=16, hidden=16, layers=1),
            training=training,
        )

    def demo_data(self, cache: Cache) -> Path:
        return demo_dataset(simulate_people, cache)
