"""What is compiled. A new model adds a line here, and if it has a new kind of step, a method in programs.py."""

from typing import NamedTuple

RANDOM_FRAMES = "--frames.weights None"
VERSION_2 = '--frames.architecture {"response_norm":true}'
REGISTERS = '--frames.architecture {"registers":4}'
CLIPS = "--weights.x3d_m None --weights.resnet50 None --weights.i3d None"
CLIPS += " --data.streams video --data.hz 5 --data.k 2 --data.validate False"
WHOLE_CLIPS = f"{CLIPS} --training.adapt_epochs 0"


class Case(NamedTuple):
    kind: str
    """The method of `Programs` that traces it."""
    config: str
    overrides: str = ""


CASES = {
    "frames": Case("frames", "grad", RANDOM_FRAMES),
    "frames_frozen": Case("frames", "grad", f"{RANDOM_FRAMES} --frames.frozen_stages 2"),
    "features": Case("features", "grad", RANDOM_FRAMES),
    "phases": Case("frames", "phases", f"{RANDOM_FRAMES} --frames.backbone convnext"),
    "convnext_v2": Case("frames", "phases", f"{RANDOM_FRAMES} --frames.backbone convnext {VERSION_2}"),
    "vit": Case("frames", "phases", f"{RANDOM_FRAMES} --frames.backbone vit {REGISTERS}"),
    "resnet34": Case("frames", "phases", f"{RANDOM_FRAMES} --frames.backbone resnet34"),
    "convnext_features": Case("features", "phases", f"{RANDOM_FRAMES} --frames.backbone convnext"),
    "vit_features": Case("features", "phases", f"{RANDOM_FRAMES} --frames.backbone vit"),
    "temporal": Case("temporal", "grad"),
    "grad_paper": Case("temporal", "grad_paper"),
    "grad_cpu": Case("temporal", "grad_cpu"),
    "grid_features": Case("features", "grad", f"{RANDOM_FRAMES} --frames.last_stage 2 --frames.grid 3 4"),
    "lc_sc_crf": Case("temporal", "lc_sc_crf"),
    "rl_tcn": Case("temporal", "rl_tcn"),
    "tmrnet": Case("temporal", "tmrnet"),
    "tmrnet_frames": Case("frames", "tmrnet", RANDOM_FRAMES),
    "ai_endo_frames": Case("frames", "ai_endo", RANDOM_FRAMES),
    "surgformer": Case("frames", "surgformer", RANDOM_FRAMES),
    "pitfall_bn": Case("frames", "pitfall_bn", RANDOM_FRAMES),
    "x3d_m": Case("clips", "sensors", WHOLE_CLIPS),
    "x3d_m_adapt": Case("clips", "sensors", CLIPS),
    "resnet50": Case("clips", "sensors", f"{WHOLE_CLIPS} --clips.backbone resnet50 --training.batch 128"),
    "i3d": Case("clips", "sensors", f"{WHOLE_CLIPS} --clips.backbone i3d"),
    "appearance": Case("appearance", "early", "--appearance.weights None"),
    "points": Case("points", "early", "--appearance.weights None"),
    "stream": Case("stream", "grad_online", RANDOM_FRAMES),
    "corruptions": Case("corruptions", "grad"),
}
