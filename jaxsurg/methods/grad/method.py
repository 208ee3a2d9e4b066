"""GRAD as a method that the cross-validation can run."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import pywt

from jaxsurg.data.align import Aligned
from jaxsurg.data.cache import Cache
from jaxsurg.data.checks import Checked
from jaxsurg.data.recording import Segments
from jaxsurg.data.simulators.folder import demo_dataset
from jaxsurg.data.simulators.pegs import simulate
from jaxsurg.evaluation.runs import Run
from jaxsurg.methods.grad.config import GradOptions
from jaxsurg.methods.grad.job import GradJob
from jaxsurg.methods.grad.portable import portable
from jaxsurg.methods.grad.predict import GradInference
from jaxsurg.methods.portable import Portable
from jaxsurg.models.baselines import BASELINES
from jaxsurg.models.fusion import ACROSS_TIME
from jaxsurg.progress import Log
from jaxsurg.training.engine import Engine
from jaxsurg.training.stage import Member


@dataclass(frozen=True)
class GradConfig(GradOptions):
    """GRAD: video and kinematics, fused by graph attention."""

    method: ClassVar[str] = "grad"

    @property
    def frame_size(self) -> tuple[int, int]:
        return self.frames.size

    def faults(self) -> Iterator[str]:
        frames, model = self.frames, self.model
        for name, values in (("data.streams", self.data.streams), ("frames.views", frames.views)):
            if not values or len(set(values)) < len(values):
                yield f"{name} needs at least one value, and none twice."
        if set(self.data.streams) - {"video", "kinematics"}:
            yield "GRAD's data.streams are video and kinematics."
        if frames.wavelet not in pywt.wavelist(kind="discrete"):
            yield f"frames.wavelet is {frames.wavelet!r}, not a discrete wavelet of PyWavelets such as haar or db2."
        if frames.crop and frames.crop > min(frames.size):
            yield f"frames.crop is {frames.crop}, more than a side of frames.size {frames.size}."
        if any(side % 4 for side in ((frames.crop,) if frames.crop else frames.size)):
            yield "frames.crop, or frames.size where there is no crop, must be a multiple of 4."
        if model.width % model.graph.heads:
            yield f"model.width is {model.width}, which model.graph.heads, {model.graph.heads}, must divide."
        if max(model.video_layers, model.kinematics_layers, model.refine_layers, self.baseline.layers) > 16:
            yield "A dilated TCN has at most 16 layers."
        if self.baseline.name and self.baseline.name not in BASELINES:
            known = ", ".join(BASELINES)
            yield f"baseline.name is {self.baseline.name!r}, not one of {known}. If it is your own, give its --config."
        if model.causal and not self.baseline.name and (model.encoder != "dilated" or model.fusion in ACROSS_TIME):
            yield f"model.causal needs the dilated model.encoder, and none of the fusions {', '.join(ACROSS_TIME)}."
        if self.augment.hide_video + self.augment.hide_kinematics > 1:
            yield "augment.hide_video and augment.hide_kinematics add up to more than 1."
        if self.joint.enabled and not frames.finetune:
            yield "joint.enabled trains the backbones, so it needs frames.finetune."

    def demo(self) -> Self:
        """Small enough for two cores, and with random weights so that it needs no network."""
        frames = replace(self.frames, size=(40, 48), crop=32, width=16, weights=None, epochs=1.0, batch=32)
        model = replace(self.model, width=32, kernel=min(self.model.kernel, 15))
        optimiser = replace(self.temporal.optimiser, learning_rate=2e-3)
        data = replace(self.data, level=None, unscored=(), columns=None)  # These name parts of a real dataset.
        return replace(
            self,
            baseline=replace(
                self.baseline,
                width=32,
                layers=min(self.baseline.layers, 5),
                stages=min(self.baseline.stages, 2),
                span=min(self.baseline.span, 15),
            ),
            data=data,
            frames=frames,
            model=model,
            temporal=replace(self.temporal, steps=400, optimiser=optimiser),
        )

    def demo_data(self, cache: Cache) -> Path:
        return demo_dataset(simulate, cache)

    def job(self, data: Checked, members: Sequence[Member], engine: Engine) -> GradJob:
        return GradJob(self, data, members, engine)

    def scored(self, recording: Aligned) -> Segments:
        return recording.labels

    def summary(self, run: Run, side: str) -> dict[str, Any]:
        return {}

    def inference(self, run: Path, recordings: Mapping[str, Aligned], cache: Cache, log: Log) -> GradInference:
        return GradInference(self, run, recordings, cache, log)

    def portable(self, folder: Path, member: Mapping[str, Any], longest_s: float) -> Portable:
        return portable(self, folder, member, longest_s)
