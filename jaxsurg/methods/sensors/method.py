"""The modality study as a method that the cross-validation can run."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, ClassVar, Self

from jaxsurg.data.align import Aligned
from jaxsurg.data.cache import Cache
from jaxsurg.data.checks import Checked
from jaxsurg.data.recording import VIDEO_STREAMS, Segments
from jaxsurg.data.simulators.folder import demo_dataset
from jaxsurg.data.simulators.sensors import simulate_sensors
from jaxsurg.errors import InputError
from jaxsurg.evaluation.by_fold import by_fold, mean_average_precision
from jaxsurg.evaluation.runs import Run
from jaxsurg.methods.portable import Portable
from jaxsurg.methods.sensors.config import INPUTS, SensorsOptions, WeightsConfig
from jaxsurg.methods.sensors.job import SensorsInference, SensorsJob
from jaxsurg.methods.sensors.network import Network
from jaxsurg.methods.sensors.portable import portable
from jaxsurg.progress import Log
from jaxsurg.training.engine import Engine
from jaxsurg.training.optimiser import Optimiser
from jaxsurg.training.stage import Member


@dataclass(frozen=True)
class SensorsConfig(SensorsOptions):
    """Actions in the operating room, from colour, depth and infrared."""

    method: ClassVar[str] = "sensors"
    online: ClassVar[bool] = True

    @property
    def frame_size(self) -> tuple[int, int]:
        return self.clips.size

    def faults(self) -> Iterator[str]:
        clips, streams = self.clips, self.data.streams
        if not streams or len(set(streams) & set(VIDEO_STREAMS)) < len(streams):
            yield "data.streams takes one or more of video, depth and ir, and none twice."
        elif self.fusion != "late" and set(streams) != set(needed := INPUTS[self.inputs[0]]):
            yield f"fusion is {self.fusion}, which needs --data.streams {' '.join(needed)}."
        if clips.crop > min(clips.size) or clips.crop % 4:
            yield f"clips.crop is {clips.crop}, and must be a multiple of 4 that fits in clips.size {clips.size}."
        if (clips.narrowing > 1 or clips.most_blocks) and getattr(self.weights, clips.backbone):
            yield f"A smaller network has no pretrained weights. Pass --weights.{clips.backbone} None."
        if clips.narrowing > 24 or (clips.backbone == "i3d" and clips.frames < 2):
            yield "clips.narrowing is at most 24, and i3d needs 2 or more clips.frames."
        if not (self.training.adapt_epochs or self.training.whole_epochs):
            yield "training.adapt_epochs and training.whole_epochs are both 0."
        if abs(self.data.hz / self.every - (self.data.score_hz or self.data.hz)) > 1e-9:
            yield "data.score_hz is the rate of predictions here, so data.hz must be a whole multiple of it."

    def numbers(self) -> dict[str, float]:
        return {}

    def demo(self) -> Self:
        """Small enough for two cores. Its weights are random, so there is nothing to freeze while the rest adapts."""
        clips = replace(self.clips, frames=8, size=(36, 40), crop=32, narrowing=3, most_blocks=1)
        whole = Optimiser(5e-3, 1e-2, "cosine", 0.1)
        training = replace(self.training, adapt_epochs=0, whole_epochs=20, batch=8, dropout=0.1, whole=whole)
        late, weights = replace(self.late, widths=(64, 32), dropout=0.2, steps=300), WeightsConfig(None, None, None)
        data = replace(self.data, level=None, unscored=(), view=None)
        return replace(self, data=data, clips=clips, weights=weights, training=training, late=late)

    def demo_data(self, cache: Cache) -> Path:
        return demo_dataset(simulate_sensors, cache)

    def job(self, data: Checked, members: Sequence[Member], engine: Engine) -> SensorsJob:
        if "features" in data.streams:
            raise InputError(f"{data.dataset.path} has features in place of video, and this method reads frames.")
        return SensorsJob(self, data, members, engine)

    def scored(self, recording: Aligned) -> Segments:
        return recording.labels

    def _cost(self) -> dict[str, float]:
        """Of one prediction, without the last layer, whose size is the dataset's."""
        costs = [Network(self, name).cost() for name in self.inputs]
        widths = (len(costs) * self.clips.shape.features, *self.late.widths) if len(costs) > 1 else ()
        costs += [((a + 1) * b, 2 * a * b) for a, b in pairwise(widths)]
        return {"parameters": sum(n for n, _ in costs), "gflop": sum(flops for _, flops in costs) / 1e9}

    def summary(self, run: Run, side: str) -> dict[str, Any]:
        if not (found := by_fold(run, side)):
            return {}
        found["metrics"] |= mean_average_precision(run, side)
        headline = [name for name in ("balanced_accuracy", "map", "accuracy") if name in found["metrics"]]
        return found | ({"headline": headline, "cost": self._cost()} if side == "test" else {})

    def inference(self, run: Path, recordings: Mapping[str, Aligned], cache: Cache, log: Log) -> SensorsInference:
        return SensorsInference(self, run, recordings, cache, log)

    def portable(self, folder: Path, member: Mapping[str, Any], longest_s: float) -> Portable:
        return portable(self)
