"""How long the temporal model's windows are, and the receptive fields that decide it."""

from dataclasses import replace

from jaxsurg.methods.grad.config import GradOptions
from jaxsurg.models.baselines import BASELINES, Baseline
from jaxsurg.models.fusion import ACROSS_TIME, REACH
from jaxsurg.models.temporal import dilated_reach, encoder_decoder_reach

USUAL_WINDOW_S = 102.4
WINDOW_MARGIN = 4 / 3
"""An automatic window is this much longer than the receptive field, so that many steps see no padding."""


def baseline_model(config: GradOptions) -> Baseline:
    """The config's baseline, unbound, with its span in steps."""
    kind, sizes = BASELINES[str(config.baseline.name)], config.baseline
    span, spacing = (sizes.span, 1) if sizes.span else kind.usual_span(config.data.hz)
    return kind(replace(sizes, span=span), spacing=spacing, parent=None)


def receptive_field(config: GradOptions) -> int:
    """How many steps can reach one output through convolutions and attention."""
    if config.baseline.name:
        return baseline_model(config).reach + 1
    model, tcn_depths = config.model, []
    if "video" in config.data.streams:
        tcn_depths.append(model.video_layers)
    if "kinematics" in config.data.streams and model.kinematics != "lstm":
        tcn_depths.append(model.kinematics_layers)
    reach = dilated_reach(max(tcn_depths, default=0))
    if tcn_depths and model.encoder == "ed_tcn":
        reach = encoder_decoder_reach(model.kernel)
    if model.fusion in ACROSS_TIME:
        reach += 2 * REACH
    return reach + dilated_reach(model.refine_layers) + 1


def training_window_s(config: GradOptions) -> float | None:
    """The length of the temporal stage's windows, or None for whole recordings.

    A causal model predicts with its whole receptive field, so it never trains on less. Any other model predicts on
    the windows that it trains on.
    """
    given, receptive_s = config.temporal.window_s, receptive_field(config) / config.data.hz
    if given is None:
        return None
    if given == "auto":
        return max(USUAL_WINDOW_S, WINDOW_MARGIN * receptive_s)
    return max(given, receptive_s) if config.online else given
