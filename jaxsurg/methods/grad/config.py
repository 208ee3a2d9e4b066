"""GRAD's options. The defaults are the `grad` recipe."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Literal

from jaxsurg.data.config import DataConfig
from jaxsurg.methods.backbone_choice import BackboneChoice, BackboneOptions
from jaxsurg.models.backbones.base import STAGE_COUNT
from jaxsurg.models.baselines import BASELINES, BaselineConfig
from jaxsurg.models.fusion import Kind
from jaxsurg.options import Count, NonNegative, Positive, Rate, Share, Size
from jaxsurg.training.devices import Precision
from jaxsurg.training.optimiser import Optimiser

VIEWS = ("rgb", "wavelet", "fourier")
PAPER_METRICS = ("accuracy", "edit", "op", "or", "of1", "cp", "cr", "cf1")
"""The columns of the paper's tables."""
HYPERPARAMETER_OPTIONS = (
    *(f"loss.{name}" for name in ("gamma", "delta", "calibration", "branches", "smoothing")),
    *(f"augment.{name}" for name in ("gain", "shift", "hide_video", "hide_kinematics")),
    *(f"temporal.{part}.{name}" for part in ("optimiser", "adversary") for name in ("learning_rate", "weight_decay")),
    "model.alpha",
    "model.beta",
)
"""The options that each member carries as data, so that members that differ in them share a program."""
SWITCHES = ("loss.delta", "loss.branches", "loss.smoothing", "augment.hide_video", "augment.hide_kinematics")
"""The hyperparameters whose value 0 changes the loss or what the model can do without, and so needs another program."""


@dataclass(frozen=True)
class FramesConfig(BackboneOptions):
    """The first stage: a backbone for each view of a frame."""

    views: tuple[Literal["rgb", "wavelet", "fourier"], ...] = ("rgb", "wavelet", "fourier")
    size: tuple[Size, Size] = (256, 320)
    """Height and width that frames are cached at."""
    crop: Size | None = 224
    """The side of a square cut at random in training and from the centre otherwise. None keeps the whole frame."""
    wavelet: str = "haar"
    """Any discrete family in PyWavelets."""
    fourier_log: bool = True
    """Whether the Fourier view is log(1 + amplitude), or the plain amplitude of equation 4."""
    weights: str | None = "timm/resnet18.tv_in1k"
    """A Hugging Face model, a .safetensors file, or imagenet for the backbone's usual ones. None is random weights."""
    width: Size = 64
    """Channels of a ResNet's first layer. Other backbones are narrowed in proportion. Pretrained weights need 64."""
    finetune: bool = True
    """Whether the backbones are trained on each fold, or frozen and shared by all."""
    frozen_stages: Count = 0
    """How many of a backbone's first stages, with its stem, stay as they are. The first two are 60% of a step."""
    last_stage: Size = STAGE_COUNT
    """Which of a backbone's four stages gives the features. Early ones keep finer detail and cost less."""
    grid: tuple[Size, Size] | None = None
    """Rows and columns of cells that each keep their own features, so that these say where things are. None averages
    over the whole frame."""
    epochs: Positive = 3.0
    """Passes over the training frames."""
    batch: Size = 128
    """Frames per step, or clips for a backbone of clips."""
    dropout: Rate = 0.5
    """Of a backbone's features, before its classifier."""
    remat: bool = False
    """Whether to compute blocks again for the gradient, which saves memory and costs time."""
    optimiser: Optimiser = field(default_factory=lambda: Optimiser(4e-4, schedule="cosine", warmup=0.1))
    flip: bool = False
    """Whether training mirrors half of the frames. Leave it off where a label tells the left hand from the right."""
    zoom: Rate = 0.0
    """Training sees a random part of each frame, whose sides are shorter by up to this share."""
    colour: Rate = 0.0
    """The largest share by which training changes a frame's brightness, contrast and saturation."""
    crop_borders: bool = False
    """Whether the black borders around an endoscope's image are cut off, and the rest is stretched to `size`."""
    clip: Size | None = None
    """For a backbone of clips, such as surgformer: how many frames up to each step it sees."""
    clip_spacing: Size = 1
    """The steps from one frame of such a clip to the next."""
    lstm_clip: Size | None = None
    """With a number, backbones are fine-tuned through an LSTM on clips of so many frames, a second apart."""
    contrastive: NonNegative = 0.0
    """Weight of a supervised contrastive loss in fine-tuning, which draws the features of one class together."""

    @property
    def image_size(self) -> tuple[int, int]:
        """The height and width of the image that a backbone sees."""
        return (self.crop, self.crop) if self.crop else self.size

    @property
    def pixels(self) -> int:
        """How many a backbone sees for one step."""
        return math.prod(self.image_size) * (self.clip or 1)


@dataclass(frozen=True)
class GraphConfig:
    """Graph attention over the nodes of each time step."""

    kind: Literal["gat", "gcn", "rgcn"] = "gat"
    layers: Count = 2
    """0 leaves the graph out."""
    heads: Size = 4
    """Heads of every layer but the last, which has one."""
    dropout: Rate = 0.5
    """Of the attention weights."""


@dataclass(frozen=True)
class ModelConfig:
    """The temporal model."""

    width: Size = 64
    encoder: Literal["dilated", "ed_tcn"] = "dilated"
    """The TCN of each node. The paper's is ed_tcn."""
    video_layers: Size = 4
    """Depth of each view's dilated encoder."""
    kinematics_layers: Size = 6
    """Depth of the dilated encoder of kinematics."""
    kernel: Size = 51
    """Taps of ed_tcn."""
    norm: Literal["step", "recording"] = "step"
    """What ed_tcn's channel norm takes its maximum over."""
    projection: Size | None = None
    """Width of a linear layer and ReLU between a view's features and its TCN."""
    relative_video: bool = False
    """Whether a view's TCN sees how its features differ from their mean over nearby steps, and from step to step."""
    kinematics: Literal["both", "tcn", "lstm"] = "both"
    """The encoders of kinematics, which are averaged (equation 2)."""
    dropout: Rate = 0.5
    """Inside dilated layers."""
    video_dropout: Rate = 0.5
    """Of video features (equation 5). With `relative_video`, a feature is dropped for a whole window."""
    arms: bool = False
    """Whether each arm is a node. Columns named left are one arm's or, without such names, the first half."""
    fusion: Kind = "graph"
    """What joins the nodes: the graph, or one of the paper's alternatives."""
    causal: bool = False
    """Whether it sees nothing later than the step that it predicts."""
    graph: GraphConfig = field(default_factory=GraphConfig)
    alpha: NonNegative = 0.3
    """Weight of the nodes themselves in the decoder (equation 12)."""
    beta: NonNegative = 0.7
    """Weight of the graph's output in the decoder (equation 12)."""
    refine_layers: Count = 6
    """Depth of a dilated TCN after fusion. 0 leaves it out, as the paper does."""


@dataclass(frozen=True)
class LossConfig:
    """The terms of the temporal stage's loss."""

    gamma: NonNegative = 0.9
    """Weight of classification (equation 16)."""
    delta: NonNegative = 0.1
    """Weight of the adversarial loss (equation 16). 0 leaves the adversary out."""
    target: Literal["kinematics", "video"] = "kinematics"
    """The modality that the adversary makes the other resemble."""
    all_views: bool = True
    """Whether the adversary takes every view for video, or only the first."""
    calibration: NonNegative = 0.02
    """Lambda of equation 15. 0 is plain cross-entropy."""
    noise_tolerance: Rate = 0.0
    """q of the generalised cross-entropy, which learns less from labels that it finds unlikely. 0 is the usual one."""
    branches: NonNegative = 1.0
    """Weight of the loss of each modality's own classifiers. The views share theirs."""
    smoothing: NonNegative = 0.15
    """Weight of MS-TCN's penalty on changes in log-probability from step to step."""
    class_balance: Share = 0.0
    """Each class's loss is divided by its frequency to this power, in both stages. With 1, all classes count alike."""


@dataclass(frozen=True)
class AugmentConfig:
    """Augmentation of the temporal stage. 0 turns any of them off."""

    stretch: NonNegative = 0.3
    """Time runs faster or slower by a factor of up to exp(stretch)."""
    gain: NonNegative = 0.1
    """Standard deviation of a gain on each standardised kinematics column."""
    shift: NonNegative = 0.2
    """Standard deviation of an offset on each standardised kinematics column."""
    drop_columns: Rate = 0.0
    """The share of kinematics columns that are set to their mean, each for a whole window."""
    hide_video: Rate = 0.4
    """The share of time for which fusion sees no video. With 0, the model cannot predict without it."""
    hide_kinematics: Rate = 0.1
    """The same for kinematics. It never loses both."""
    hide_s: Positive = 200.0
    """Length of the spans that are hidden. Within a short one, the model would lean on the video either side."""


@dataclass(frozen=True)
class TemporalConfig:
    """Training of the second stage."""

    window_s: Positive | Literal["auto"] | None = "auto"
    """Length of the sequences that it trains and predicts on. None takes whole recordings. auto is 102.4 s, or longer
    if the model sees further, as it does at low rates."""
    batch: Size = 1
    """Sequences per step."""
    steps: Size | None = None
    """None is 1,500, doubled until that makes 20 passes over the training data."""
    optimiser: Optimiser = field(default_factory=lambda: Optimiser(2e-3, 0.05, "cosine", 0.1))
    adversary: Optimiser = field(default_factory=lambda: Optimiser(1e-4))
    """The discriminator's own optimiser."""


@dataclass(frozen=True)
class PriorConfig:
    """A prior on which class follows which, which removes short false segments."""

    enabled: bool = True
    evidence_hz: Positive = 2.5
    """How many independent observations a second of the model's output counts for."""


@dataclass(frozen=True)
class JointConfig:
    """Training both stages at once, for `frames.epochs`."""

    enabled: bool = False
    window_s: Positive = 6.4
    batch: Size = 4
    """Windows per step."""
    carry_state: bool = False
    """Whether each window follows on from that of the step before, and a causal baseline keeps its state over them."""


@dataclass(frozen=True)
class GradOptions:
    """GRAD: video and kinematics, fused by graph attention."""

    data: DataConfig = field(default_factory=DataConfig)
    frames: FramesConfig = field(default_factory=FramesConfig)
    model: ModelConfig = field(default_factory=ModelConfig)
    loss: LossConfig = field(default_factory=LossConfig)
    augment: AugmentConfig = field(default_factory=AugmentConfig)
    temporal: TemporalConfig = field(default_factory=TemporalConfig)
    prior: PriorConfig = field(default_factory=PriorConfig)
    baseline: BaselineConfig = field(default_factory=BaselineConfig)
    joint: JointConfig = field(default_factory=JointConfig)
    relative_kinematics: bool = True
    """Whether kinematics come with a copy standardised over nearby steps, which hides a surgeon's own range."""
    kinematics_change: bool = False
    """Whether kinematics also come with each column's change over two steps."""
    vote: bool = True
    """Whether a fused model's prediction is the geometric mean of its fusion's and each present stream's own."""
    precision: Precision = "auto"
    """Of activations. auto is float32 on a CPU, bfloat16 on accelerators that have it, and float16 on the others."""

    @property
    def online(self) -> bool:
        baseline = BASELINES.get(self.baseline.name or "")
        return baseline.causal if baseline else self.model.causal

    @property
    def has_relative_video(self) -> bool:
        return self.model.relative_video and not self.baseline.name

    @property
    def backbone_choice(self) -> BackboneChoice:
        side = min(self.frames.image_size)
        return BackboneChoice(self, "frames", "frames.weights", "resnet18", side, clips_allowed=bool(self.frames.clip))

    def optional_streams(self, streams: Sequence[str]) -> list[str]:
        def hidden_share(stream: str) -> float:
            return self.augment.hide_kinematics if stream == "kinematics" else self.augment.hide_video

        return [stream for stream in streams if len(streams) > 1 and hidden_share(stream) > 0]

    def hyperparameters(self) -> dict[str, float]:
        values = {name: float(attrgetter(name)(self)) for name in HYPERPARAMETER_OPTIONS}
        return {name: value for name, value in values.items() if value or name not in SWITCHES}
