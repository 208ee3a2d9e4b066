"""GRAD as a method that the pipeline can run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import pywt

from jaxsurg.errors import InputError
from jaxsurg.methods.base import Encoder, Method
from jaxsurg.methods.grad import stages
from jaxsurg.methods.grad.baselines import BaselineNetwork
from jaxsurg.methods.grad.config import GradOptions
from jaxsurg.methods.grad.network import GradNetwork
from jaxsurg.methods.grad.unused import unused_options
from jaxsurg.methods.grad.windows import training_window_s
from jaxsurg.methods.training_data import TrainingData
from jaxsurg.models.backbones import BACKBONES
from jaxsurg.models.backbones.base import STAGE_COUNT
from jaxsurg.models.backbones.surgformer import MOST_FRAMES
from jaxsurg.models.baselines import BASELINES
from jaxsurg.models.fusion import ACROSS_TIME
from jaxsurg.models.network import STATISTICS, DataSpec
from jaxsurg.models.prior import TransitionPrior
from jaxsurg.options import Unused
from jaxsurg.training.stage import Stage
from jaxsurg.training.variables import Variables


@dataclass(frozen=True)
class GradConfig(GradOptions, Method):
    """GRAD: video and kinematics, fused by graph attention."""

    method: ClassVar[str] = "grad"

    def cpu_hint(self, streams: Sequence[str]) -> str:
        if "video" not in streams or not self.frames.finetune:
            return super().cpu_hint(streams)
        if "kinematics" not in streams:
            return "With --frames.finetune False the backbone is not trained, which is many times faster."
        return "--config grad_cpu, with a frozen backbone and small frames, is made for a CPU."

    def network(self, spec: DataSpec) -> GradNetwork:
        return BaselineNetwork(self, spec) if self.baseline.name else GradNetwork(self, spec)

    def encoders(self, network: GradNetwork) -> list[Encoder]:
        return [stages.frame_encoder(network)] if "video" in network.spec.streams else []

    def stages(self, network: GradNetwork, data: TrainingData) -> list[Stage]:
        has_video = "video" in network.spec.streams
        if self.frames.clip and not has_video:
            raise InputError(f"{self.frames.backbone} works on clips of frames, and this run reads no video.")
        if self.joint.enabled:
            if not has_video:
                raise InputError("joint.enabled trains on frames, and this run reads no video.")
            return [stages.joint_stage(network, data)]
        first = [stages.frames_stage(network, data)] if has_video and self.frames.finetune else []
        return [*first, stages.temporal_stage(network, data)]

    @property
    def final_stage(self) -> str:
        return "joint" if self.joint.enabled else "temporal"

    @property
    def model_name(self) -> str:
        if self.frames.backbone == "surgformer":
            return "Surgformer"
        if self.baseline.name:
            return f"The baseline {self.baseline.name}"
        return "GRAD" if len(self.data.streams) > 1 else "GRAD's temporal network"

    def smoother(self, variables: Variables) -> TransitionPrior | None:
        if not self.prior.enabled:
            return None
        return TransitionPrior(variables[STATISTICS]["transitions"], self.prior.evidence_hz / self.data.hz)

    @property
    def frame_size(self) -> tuple[int, int]:
        return self.frames.size

    @property
    def window_s(self) -> float | None:
        if self.online:
            return None
        return self.joint.window_s if self.joint.enabled else training_window_s(self)

    def unused_options(self, streams: Sequence[str]) -> Iterator[Unused]:
        return unused_options(self, streams)

    @property
    def _has_heads(self) -> bool:
        """Whether any layer of graph attention has several."""
        if self.baseline.name:
            return False
        return not any(unused.covers("model.graph.heads") for unused in self.unused_options(self.data.streams))

    def faults(self) -> Iterator[str]:
        frames, model = self.frames, self.model
        yield from self.backbone_choice.faults()
        for name, values in (("data.streams", self.data.streams), ("frames.views", frames.views)):
            if not values or len(set(values)) < len(values):
                yield f"{name} needs at least one value, and none twice."
        if set(self.data.streams) - {"video", "kinematics"}:
            yield "GRAD's data.streams are video and kinematics."
        if frames.wavelet not in pywt.wavelist(kind="discrete"):
            yield f"frames.wavelet is {frames.wavelet!r}, not a discrete wavelet of PyWavelets such as haar or db2."
        if frames.crop and frames.crop > min(frames.size):
            yield f"frames.crop is {frames.crop}, more than a side of frames.size {frames.size}."
        if any(side % 4 for side in frames.image_size):
            yield "frames.crop, or frames.size where there is no crop, must be a multiple of 4."
        yield from self._stage_faults()
        if self._has_heads and model.width % model.graph.heads:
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
        yield from self._clip_faults()
        if self.joint.carry_state and not (self.baseline.name and self.online):
            yield "joint.carry_state needs a causal baseline, such as lstm."
        if self.joint.enabled and not frames.finetune:
            yield "joint.enabled trains the backbones, so it needs frames.finetune."

    def _stage_faults(self) -> Iterator[str]:
        frames, backbone = self.frames, self.backbone_choice.name
        has_stages = backbone in BACKBONES and bool(BACKBONES[backbone].layers_by_stage)
        if frames.last_stage > STAGE_COUNT:
            yield f"frames.last_stage is at most {STAGE_COUNT}."
        if frames.last_stage < STAGE_COUNT and not has_stages:
            yield f"{backbone} cannot end early, so frames.last_stage must be {STAGE_COUNT}."
        most_frozen = min(frames.last_stage, STAGE_COUNT) - 1 if has_stages else 0
        if frames.frozen_stages > most_frozen:
            yield f"frames.frozen_stages is at most {most_frozen} for {backbone} up to stage {frames.last_stage}."
        if frames.frozen_stages and self.joint.enabled:
            yield "joint.enabled trains whole backbones, so frames.frozen_stages must be 0."

    def _clip_faults(self) -> Iterator[str]:
        frames, choice = self.frames, self.backbone_choice
        if not frames.clip:
            return
        if choice.name in BACKBONES and not BACKBONES[choice.name].takes_clips:
            yield f"frames.clip needs a frames.backbone of clips, such as surgformer, and {choice.name} is of images."
        if not 2 <= frames.clip <= MOST_FRAMES:
            yield f"frames.clip is {frames.clip}, and must be from 2 to {MOST_FRAMES}."
        if frames.lstm_clip or frames.grid or self.joint.enabled:
            yield "frames.clip goes with none of frames.lstm_clip, frames.grid and joint.enabled."

    def demo(self) -> Self:
        """Small enough for two cores, and with random weights so that it needs no network."""
        frames = replace(self.frames, size=(40, 48), crop=32, width=16, weights=None, epochs=1.0, batch=32)
        if frames.clip:
            frames = replace(frames, clip=4, clip_spacing=1, architecture='{"depth": 2, "heads": 2, "patch": 8}')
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
            ),
            data=data,
            frames=frames,
            model=model,
            temporal=replace(self.temporal, steps=400, optimiser=optimiser),
        )
