"""Early recognition as a method that the cross-validation can run."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

from jaxsurg.data.align import Aligned
from jaxsurg.data.cache import Cache
from jaxsurg.data.checks import Checked
from jaxsurg.data.recording import Segments
from jaxsurg.data.simulators.folder import demo_dataset
from jaxsurg.data.simulators.people import simulate_people
from jaxsurg.evaluation.earliness import earliness
from jaxsurg.evaluation.runs import Run
from jaxsurg.methods.early.config import EarlyOptions
from jaxsurg.methods.early.instances import observed
from jaxsurg.methods.early.job import EarlyInference, EarlyJob
from jaxsurg.methods.early.portable import portable
from jaxsurg.methods.portable import Portable
from jaxsurg.progress import Log
from jaxsurg.training.engine import Engine
from jaxsurg.training.stage import Member


@dataclass(frozen=True)
class EarlyConfig(EarlyOptions):
    """Naming a process from the people in its first seconds."""

    method: ClassVar[str] = "early"
    online: ClassVar[bool] = True

    @property
    def frame_size(self) -> tuple[int, int]:
        return self.appearance.size

    def faults(self) -> Iterator[str]:
        if self.data.streams != ("video", "boxes") or self.data.score_hz not in (None, self.data.hz):
            yield "Early recognition needs --data.streams video boxes, and scores at data.hz."
        if self.steps % self.model.segments or not 0 < self.steps <= 600:
            yield f"observed_s makes {self.steps} steps, which must be 1 to 600 and a multiple of model.segments."
        if any(side % 32 for side in self.appearance.size):
            yield "The sides of appearance.size must be multiples of 32."
        if self.appearance.narrowing > (1 if self.appearance.weights else 64):
            yield "appearance.narrowing is at most 64, and above 1 it needs --appearance.weights None."
        if self.model.kind == "group_residual" and self.model.nodes == "positions":
            yield "group_residual sees only appearance, so model.nodes cannot be positions."

    def numbers(self) -> dict[str, float]:
        return {}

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

    def job(self, data: Checked, members: Sequence[Member], engine: Engine) -> EarlyJob:
        return EarlyJob(self, data, members, engine)

    def scored(self, recording: Aligned) -> Segments:
        return observed(recording, self.steps)

    def summary(self, run: Run, side: str) -> dict[str, Any]:
        return earliness(run, side, self.confident)

    def inference(self, run: Path, recordings: Mapping[str, Aligned], cache: Cache, log: Log) -> EarlyInference:
        return EarlyInference(self, run, recordings, cache, log)

    def portable(self, folder: Path, member: Mapping[str, Any], longest_s: float) -> Portable:
        return portable(self)
