"""The modality study's two tables: each backbone on each input, in each view, with operation counts."""

from jaxsurg.methods.sweep import Changes, Sweep, grid

INPUTS: dict[str, Changes] = {
    "RGB": {"data.streams": ("video",)},
    "depth": {"data.streams": ("depth",)},
    "IR": {"data.streams": ("ir",)},
    "depth over IR": {"data.streams": ("depth", "ir"), "fusion": "blend"},
    "early fusion": {"data.streams": ("video", "depth"), "fusion": "early"},
    "late fusion": {"data.streams": ("video", "depth"), "fusion": "late"},
}


def get_sweep() -> Sweep:
    backbones = {name: {"clips.backbone": name} for name in ("resnet50", "x3d_m")}
    # The paper runs I3D only as earlier work used it.
    i3d = {"i3d, depth over IR": {"clips.backbone": "i3d", **INPUTS["depth over IR"]}}
    title = "Backbones and modalities"
    return Sweep("sensors", {**grid(backbones, INPUTS), **i3d}, seeds=(0,), each_view=True, title=title)
