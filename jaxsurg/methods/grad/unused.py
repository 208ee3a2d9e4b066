"""Which of GRAD's options have no effect, given the others."""

from collections.abc import Iterator, Sequence
from dataclasses import fields

from jaxsurg.methods.grad.config import FramesConfig, GradOptions, ModelConfig
from jaxsurg.methods.grad.windows import receptive_field
from jaxsurg.models.baselines import BASELINES, SIZES
from jaxsurg.options import Unused

ADVERSARY = "loss.target loss.all_views temporal.adversary"


def _all_but(group: str, kind: type, kept: str) -> str:
    return " ".join(f"{group}.{field.name}" for field in fields(kind) if field.name != kept)


def _by_streams(streams: Sequence[str]) -> Iterator[Unused]:
    if "features" in streams:
        yield Unused(_all_but("frames", FramesConfig, "views"), "the dataset has ready-made features in place of video")
    elif "video" not in streams:
        encoder = "model.video_layers model.video_dropout model.projection model.relative_video"
        yield Unused(f"frames {encoder}", "no video is read")
    if "kinematics" not in streams:
        encoder = "model.kinematics model.kinematics_layers model.arms"
        inputs = "relative_kinematics kinematics_change augment.gain augment.shift augment.drop_columns"
        yield Unused(f"{encoder} {inputs}", "no kinematics are read")
    if len(streams) == 1:
        hiding = "augment.hide_video augment.hide_kinematics augment.hide_s"
        yield Unused(f"model.fusion loss.delta {ADVERSARY} {hiding} vote", "there is only one stream")


def _by_stages(config: GradOptions) -> Iterator[Unused]:
    if not config.frames.finetune:
        yield Unused(
            "frames.epochs frames.batch frames.dropout frames.remat frames.optimiser frames.frozen_stages "
            "frames.flip frames.zoom frames.colour frames.lstm_clip frames.contrastive",
            "backbones are frozen",
        )
    for view, option in (("wavelet", "frames.wavelet"), ("fourier", "frames.fourier_log")):
        if view not in config.frames.views:
            yield Unused(option, f"frames.views has no {view}")
    if not config.frames.clip:
        yield Unused("frames.clip_spacing", "frames.clip is None")
    if config.joint.enabled:
        of_frames = "frames.batch frames.dropout frames.lstm_clip frames.contrastive"
        of_sequences = "temporal.window_s temporal.batch temporal.steps"
        yield Unused(f"{of_frames} {of_sequences}", "joint.enabled trains both stages at once")
        if config.joint.carry_state:
            yield Unused("augment.stretch", "joint.carry_state takes every step in order")
    else:
        yield Unused("joint.window_s joint.batch joint.carry_state", "joint.enabled is False")
    window_s, receptive_s = config.temporal.window_s, receptive_field(config) / config.data.hz
    if config.online and isinstance(window_s, float | int) and window_s < receptive_s:
        yield Unused("temporal.window_s", f"a causal model trains on no less than it sees, which is {receptive_s:g} s")
    if not (config.augment.hide_video or config.augment.hide_kinematics):
        yield Unused("augment.hide_s", "no stream is hidden")
    if not config.prior.enabled:
        yield Unused("prior.evidence_hz", "prior.enabled is False")
    elif config.prior.evidence_hz > config.data.hz:
        yield Unused("prior.evidence_hz", "a step counts for at most one observation, so it is at most data.hz")


def _by_baseline(config: GradOptions) -> Iterator[Unused]:
    name = str(config.baseline.name)
    own_parts = f"{_all_but('model', ModelConfig, 'video_dropout')} loss.delta {ADVERSARY} vote"
    yield Unused(own_parts, f"{name} takes the place of GRAD's temporal model, and its options are baseline.*")
    # A subclass may read any of the sizes, so it does not inherit this list.
    for size in set(SIZES) - set(vars(BASELINES[name]).get("sizes", SIZES)):
        yield Unused(f"baseline.{size}", f"{name} has no such size")
    if BASELINES[name].has_own_loss:
        terms = "loss.gamma loss.calibration loss.noise_tolerance loss.branches loss.smoothing"
        yield Unused(terms, f"{name} has a loss of its own")
    has_one_stage = config.baseline.stages == 1 and name in ("ms_tcn", "tecno", "asformer")
    if has_one_stage or vars(BASELINES[name]).get("has_one_stage"):
        yield Unused("loss.branches", f"{name} has a single classifier")


def _by_encoders(model: ModelConfig, has_video: bool) -> Iterator[Unused]:
    if model.kinematics == "lstm":
        yield Unused("model.kinematics_layers", "model.kinematics is lstm")
        if not has_video:
            yield Unused(
                "model.encoder" if model.refine_layers else "model.encoder model.dropout", "the only node is an LSTM"
            )
    if model.encoder == "dilated":
        yield Unused("model.kernel model.norm", "model.encoder is not ed_tcn")
    else:
        dropout = "" if model.refine_layers else "model.dropout"
        yield Unused(f"model.video_layers model.kinematics_layers {dropout}", "model.encoder is ed_tcn")


def _by_graph(config: GradOptions, streams: Sequence[str]) -> Iterator[Unused]:
    model, weights = config.model, "model.alpha model.beta"
    has_one_node = (
        not model.arms if tuple(streams) == ("kinematics",) else len(config.frames.views) == len(streams) == 1
    )
    if has_one_node and "features" not in streams:
        yield Unused(f"model.graph {weights}", "a single node makes no graph")
    elif model.fusion != "graph" and len(streams) > 1:
        yield Unused("model.graph", f"model.fusion is {model.fusion}")
    elif not model.graph.layers:
        yield Unused(f"model.graph.kind model.graph.heads model.graph.dropout {weights}", "model.graph.layers is 0")
    elif model.graph.kind != "gat" or model.graph.layers == 1:
        yield Unused("model.graph.heads", "only graph attention has several heads, and not in its last layer")


def unused_options(config: GradOptions, streams: Sequence[str]) -> Iterator[Unused]:
    yield from _by_streams(streams)
    yield from _by_stages(config)
    if config.baseline.name:
        yield from _by_baseline(config)
        return
    yield Unused(" ".join(f"baseline.{size}" for size in SIZES), "no baseline.name is given")
    yield from _by_encoders(config.model, has_video=tuple(streams) != ("kinematics",))
    yield from _by_graph(config, streams)
    if not config.loss.delta:
        yield Unused(ADVERSARY, "loss.delta is 0")
    if len(config.frames.views) == 1 and "video" in streams:
        yield Unused("loss.all_views", "there is only one view")
    if not config.loss.branches:
        yield Unused("vote", "loss.branches is 0, so no stream has a classifier of its own")
