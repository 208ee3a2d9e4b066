"""The modality study as a method that the pipeline can run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, ClassVar, Self

from jaxsurg.data.cache import Cache
from jaxsurg.data.recording import VIDEO_STREAMS
from jaxsurg.data.simulators.folder import demo_dataset
from jaxsurg.data.simulators.sensors import simulate_sensors
from jaxsurg.data.video.depth import RangeVideo
from jaxsurg.errors import InputError
from jaxsurg.evaluation.by_fold import by_fold, mean_average_precision
from jaxsurg.evaluation.runs import Run
from jaxsurg.methods.base import Encoder, Method
from jaxsurg.methods.sensors import stages
from jaxsurg.methods.sensors.config import MODALITY_STREAMS, SensorsOptions, WeightsConfig
from jaxsurg.methods.sensors.network import SensorsNetwork
from jaxsurg.methods.training_data import TrainingData
from jaxsurg.models.backbones import BACKBONES
from jaxsurg.models.network import DataSpec
from jaxsurg.options import Unused
from jaxsurg.training.optimiser import Optimiser
from jaxsurg.training.stage import Stage

STREAM_OPTIONS = {
    "video": "augment.brightness augment.contrast",
    "depth": "clips.depth_limit_m augment.depth_noise",
    "ir": "clips.ir_limit",
}


@dataclass(frozen=True)
class SensorsConfig(SensorsOptions, Method):
    """Actions in the operating room, from colour, depth and infrared."""

    method: ClassVar[str] = "sensors"
    online: ClassVar[bool] = True
    window_s: ClassVar[float] = 64.0  # Each clip is classified alone, so any length gives the same result.

    def cpu_hint(self, streams: Sequence[str]) -> str:
        return "Smaller frames, fewer epochs or fewer --folds would shorten it."

    @property
    def model_name(self) -> str:
        return "A clip classifier" if len(self.data.streams) == 1 else f"A clip classifier with {self.fusion} fusion"

    def network(self, spec: DataSpec) -> SensorsNetwork:
        return SensorsNetwork(self, spec)

    def encoders(self, network: SensorsNetwork) -> list[Encoder]:
        return [stages.clip_encoder(network, modality) for modality in self.modalities]

    def stages(self, network: SensorsNetwork, data: TrainingData) -> list[Stage]:
        for video in data.timeline.videos(data.spec.streams):
            if self.fusion == "early" and isinstance(video, RangeVideo) and not video.registered:
                raise InputError(
                    f"{video.source.path} has no calibration, and early fusion needs depth in the colour camera's "
                    "view. Name a calibration.json in the manifest's calibration column, or use --fusion late."
                )
        backbones = [stage for modality in self.modalities for stage in stages.clip_stages(network, data, modality)]
        return [*backbones, stages.late_fusion_stage(network, data)] if len(self.modalities) > 1 else backbones

    @property
    def final_stage(self) -> str:
        return "late" if len(self.modalities) > 1 else self.last_phase(self.modalities[0])

    @property
    def frame_size(self) -> tuple[int, int]:
        return self.clips.size

    def faults(self) -> Iterator[str]:
        clips, streams = self.clips, self.data.streams
        yield from self.backbone_choice.faults()
        if not streams or len(set(streams) & set(VIDEO_STREAMS)) < len(streams):
            yield "data.streams takes one or more of video, depth and ir, and none twice."
        elif self.fusion != "late" and set(streams) != set(needed := MODALITY_STREAMS[self.modalities[0]]):
            yield f"fusion is {self.fusion}, which needs --data.streams {' '.join(needed)}."
        if clips.crop > min(clips.size) or clips.crop % 4:
            yield f"clips.crop is {clips.crop}, and must be a multiple of 4 that fits in clips.size {clips.size}."
        if (clips.narrowing > 1 or clips.most_blocks) and getattr(self.weights, self.weights_field):
            yield f"A smaller network has no pretrained weights. Pass --weights.{self.weights_field} None."
        if clips.narrowing > 24 or (clips.backbone == "i3d" and clips.frames < 2):
            yield "clips.narrowing is at most 24, and i3d needs 2 or more clips.frames."
        if not (self.training.adapt_epochs or self.training.whole_epochs):
            yield "training.adapt_epochs and training.whole_epochs are both 0."
        if abs(self.data.hz / self.answer_every - (self.data.score_hz or self.data.hz)) > 1e-9:
            yield "data.score_hz is the rate of predictions here, so data.hz must be a whole multiple of it."

    def unused_options(self, streams: Sequence[str]) -> Iterator[Unused]:
        backbone = self.backbone_choice.name
        for field in {field.name for field in fields(WeightsConfig)} - {self.weights_field}:
            yield Unused(f"weights.{field}", f"clips.backbone is {backbone}")
        if not BACKBONES[backbone].takes_clips:
            yield Unused("clips.frames", f"{backbone} sees single frames")
        for stream in set(STREAM_OPTIONS) - set(streams):
            yield Unused(STREAM_OPTIONS[stream], f"no {stream} is read")
        if self.fusion != "blend":
            yield Unused("clips.blend", "fusion is not blend")
        if len(self.modalities) == 1:
            yield Unused("late", "there is one backbone, and so no late fusion")
        for phase, epochs in (("adapt", self.training.adapt_epochs), ("whole", self.training.whole_epochs)):
            if not epochs:
                yield Unused(f"training.{phase}", f"training.{phase}_epochs is 0")

    def demo(self) -> Self:
        """Small enough for two cores. Its weights are random, so there is nothing to freeze while the rest adapts."""
        clips = replace(self.clips, frames=8, size=(36, 40), crop=32, narrowing=3, most_blocks=1)
        whole = Optimiser(5e-3, 1e-2, "cosine", 0.1)
        training = replace(self.training, adapt_epochs=0, whole_epochs=20, batch=8, dropout=0.1, whole=whole)
        late, weights = (
            replace(self.late, widths=(64, 32), dropout=0.2, steps=300),
            WeightsConfig(None, None, None, None),
        )
        data = replace(self.data, level=None, unscored=(), view=None)
        return replace(self, data=data, clips=clips, weights=weights, training=training, late=late)

    def demo_data(self, cache: Cache) -> Path:
        return demo_dataset(simulate_sensors, cache)

    def _cost(self) -> dict[str, float]:
        """Of one prediction, without the last layer, whose size is the dataset's."""
        network = self.network(DataSpec(self.data.streams))
        costs = [network.backbone_cost(4 if modality == "rgbd" else 3) for modality in self.modalities]
        widths = (len(costs) * network.backbone().features, *self.late.widths) if len(costs) > 1 else ()
        costs += [((a + 1) * b, 2 * a * b) for a, b in pairwise(widths)]
        return {"parameters": sum(n for n, _ in costs), "gflop": sum(flops for _, flops in costs) / 1e9}

    def summary(self, run: Run, side: str) -> dict[str, Any]:
        if not (found := by_fold(run, side)):
            return {}
        found["metrics"] |= mean_average_precision(run, side)
        headline = [
            name for name in ("balanced_accuracy", "balanced_map", "map", "accuracy") if name in found["metrics"]
        ]
        return found | ({"headline": headline, "cost": self._cost()} if side == "test" else {})
