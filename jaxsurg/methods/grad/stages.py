"""GRAD's training: the backbones on single frames, and then the temporal model on their cached features."""

import math
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from jaxsurg.errors import InputError
from jaxsurg.methods.backbones import BackboneSetup
from jaxsurg.methods.base import Encoder, window_steps
from jaxsurg.methods.grad import losses
from jaxsurg.methods.grad.config import GradOptions
from jaxsurg.methods.grad.network import GradNetwork
from jaxsurg.methods.grad.windows import baseline_model, receptive_field, training_window_s
from jaxsurg.methods.losses import window_logits
from jaxsurg.methods.sampling import Epochs, WindowSampler, WindowsInOrder, consecutive_windows
from jaxsurg.methods.training_data import Targets, TrainingData
from jaxsurg.models.baselines.base import LABEL_STATISTICS
from jaxsurg.models.kinematics_gate import kinematics_limits
from jaxsurg.models.network import HYPERPARAMETERS, STATISTICS, Inputs
from jaxsurg.models.prior import count_transitions
from jaxsurg.models.video_gate import video_quality_statistics
from jaxsurg.training import devices
from jaxsurg.training.optimiser import Optimiser, ParameterGroup
from jaxsurg.training.stage import Batch, Member, Stage
from jaxsurg.training.variables import Variables, merged

FRAME_HEADS = "frame_"
"""How the names begin of the layers that serve only to train the backbones."""
FEWEST_STEPS = 1500
FEWEST_PASSES = 20
STEPS_IN_MEMORY = 4096
SMALL_MODEL_COST = 2
"""How many times longer an operation takes in a temporal model than in a ResNet."""


def backbone_setup(network: GradNetwork) -> BackboneSetup:
    names = tuple(dict.fromkeys(network.backbone_names))
    return BackboneSetup(network.backbone(), names, network.config.backbone_choice, network.config.frames.image_size)


def frame_encoder(network: GradNetwork) -> Encoder:
    frames, backbones = network.config.frames, backbone_setup(network)
    first_stage = "joint" if network.config.joint.enabled else "frames"
    return Encoder(
        name="features",
        reads=("video",),
        shape=(len(frames.views), math.prod(frames.grid or ()) * backbones.backbone.features),
        views=frames.views,
        pixels=frames.pixels,
        settings=[
            backbones.settings,
            frames.views,
            frames.crop,
            frames.wavelet,
            frames.fourier_log,
            frames.crop_borders,
            *([frames.clip, frames.clip_spacing] if frames.clip else []),
            frames.last_stage,
            frames.grid,
        ],
        clip_length=frames.clip,
        clip_spacing=frames.clip_spacing,
        trained_in=first_stage if frames.finetune else None,
        frozen_variables=backbones.frozen,
        flops=len(frames.views) * backbones.flops(frames.pixels),
    )


def _epoch_steps(config: GradOptions, data: TrainingData, frames_per_step: int, member: Member) -> int:
    return math.ceil(config.frames.epochs * len(data.targets[member.fold].labelled) / frames_per_step)


def _trained_layers(network: GradNetwork) -> tuple[str, ...]:
    """How the paths of the backbones' parameters begin, but for those of the frozen stages."""
    if not (frozen := network.config.frames.frozen_stages):
        return ("backbone",)
    layers = [layer for stage in network.backbone().layers_by_stage[frozen:] for layer in stage]
    return tuple(f"{backbone}/{layer}" for backbone in network.backbone_names for layer in layers)


def _backbone_optimiser(network: GradNetwork) -> Optimiser:
    optimiser = network.config.frames.optimiser
    return replace(optimiser, learning_rate=optimiser.learning_rate * network.backbone().learning_rate_scale)


def _frame_groups(network: GradNetwork) -> list[ParameterGroup]:
    """The classifiers are new, so they learn at the full rate also where the backbones do not."""
    optimiser, layers = network.config.frames.optimiser, _trained_layers(network)
    if _backbone_optimiser(network) == optimiser:
        return [ParameterGroup(optimiser, (*layers, FRAME_HEADS))]
    return [ParameterGroup(_backbone_optimiser(network), layers), ParameterGroup(optimiser, (FRAME_HEADS,))]


def _class_statistics(network: GradNetwork, data: TrainingData, member: Member) -> Variables:
    statistics = {"class_mask": data.class_mask(member)}
    if balance := network.config.loss.class_balance:
        statistics["class_weights"] = data.class_weights(member, balance)
    return statistics


def frames_stage(network: GradNetwork, data: TrainingData) -> Stage:
    """Fine-tunes the backbones on a fold's labelled frames."""
    config, backbones, encoder = network.config.frames, backbone_setup(network), frame_encoder(network)
    recipe = (
        backbones.weights_key,
        asdict(config) | {"weights": None, "revision": None},
        network.config.loss.class_balance,
    )

    frames_per_example = config.lstm_clip or 1
    batch_size = max(config.batch // frames_per_example, 1)
    frames_per_step = batch_size * frames_per_example

    def examples(member: Member, targets: Targets, places: np.ndarray) -> Batch:
        """The frames or clips that end at some `places` of `targets.labels`."""
        numbers = targets.starts.searchsorted(places, side="right") - 1
        first, steps = targets.starts[numbers], places - targets.starts[numbers]
        first_rows = np.array([data.rows(member, "video", name, np.zeros(1, int))[0] for name in targets.ids])[numbers]
        if config.lstm_clip:
            spacing = max(int(network.config.data.hz), 1)
            frames = replace(encoder, clip_length=config.lstm_clip, clip_spacing=spacing).frames_at(steps)
            labels = targets.labels[first[:, None] + frames]
        else:
            frames, labels = encoder.frames_at(steps), targets.labels[places]
        return {"video": (frames.T + first_rows).T, "labels": labels}

    def sample(member: Member, step: int) -> Batch:
        return examples(member, data.targets[member.fold], epochs.draw(member, step, batch_size))

    def validation_frames(member: Member, targets: Targets) -> Batch:
        return examples(member, targets, targets.labelled[::frames_per_example])

    def init(key: PRNGKeyArray) -> Variables:
        backbones_key, heads_key = jax.random.split(key)
        features = jnp.zeros((frames_per_example, *encoder.shape))
        heads = dict(network.init(heads_key, features, train=False, method="classify_views"))
        if config.contrastive:
            heads = merged(heads, dict(network.init(heads_key, features, method="project")))
        return merged(backbones.random(backbones_key), heads)

    epochs = Epochs("frames", lambda member, rng: rng.permutation(data.targets[member.fold].labelled))
    return Stage(
        name="frames",
        reads=("video",),
        sample=sample,
        loss=partial(losses.frame_loss, network),
        groups=_frame_groups(network),
        steps=partial(_epoch_steps, network.config, data, frames_per_step),
        init=init,
        init_inputs=lambda member: backbones.pretrained | {STATISTICS: _class_statistics(network, data, member)},
        validation=data.validation(validation_frames, partial(losses.frame_logits, network)),
        items=frames_per_step,
        unit="clips" if config.clip else "frames",
        dtype=network.dtype,
        stacked=devices.stacks(config.batch * config.pixels * config.width, data.target),
        cache_key=lambda member: data.cache_key(member, encoder, data.targets[member.fold], recipe),
        flops_per_item=3 * encoder.flops,
        parameter_count=backbones.parameter_count,
        out_of_memory_hint="With a new --out, try --frames.remat True, or halve --frames.batch and set "
        "--frames.optimiser.accumulate 2.",
    )


def _standardised_features(data: TrainingData, member: Member, moments: Variables) -> Iterator[np.ndarray]:
    """Those of each training recording. A long one comes in parts, to save memory."""
    for name in data.targets[member.fold].ids:
        rows = data.rows(member, "features", name)
        for part in np.array_split(rows, math.ceil(len(rows) / STEPS_IN_MEMORY)):
            yield (data.stores["features"].take(part) - moments["mean"]) * moments["scale"]


def _statistics(network: GradNetwork, data: TrainingData, reads: tuple[str, ...], member: Member) -> Variables:
    """What the temporal model takes from a member's training data, and the member's own hyperparameters."""
    targets, hyperparameters = data.targets[member.fold], dict(member.hyperparameters)
    # In joint training the features change as they train, so they are neither standardised nor tested.
    statistics: Variables = {name: data.moments(member, name) for name in reads if name != "video"}
    statistics |= _class_statistics(network, data, member)
    if network.config.prior.enabled:
        statistics["transitions"] = count_transitions(targets.by_recording.values(), statistics["class_mask"])
    if network.config.baseline.name:
        recordings, class_count = targets.by_recording.values(), data.spec.padded_classes
        if counted := baseline_model(network.config).label_statistics(recordings, class_count):
            statistics["baseline"] = {LABEL_STATISTICS: counted}
    if "features" in reads:
        standardised = _standardised_features(data, member, statistics["features"])
        statistics["video_quality"] = video_quality_statistics(
            standardised, network.config.data.hz, network.config.has_relative_video
        )
    if "kinematics" in reads:
        tables = [data.timeline.tables["kinematics"][name] for name in targets.ids]
        statistics["kinematics_limits"] = kinematics_limits(tables, network.config.data.hz)
    return {STATISTICS: statistics, HYPERPARAMETERS: {name: np.float32(x) for name, x in hyperparameters.items()}}


def _parameter_count(network: GradNetwork) -> int:
    """A rough count for the temporal model, from its widths alone, since tracing it would take seconds."""
    model, baseline = network.config.model, network.config.baseline
    if baseline.name:
        return 8 * baseline.width**2 * (4 if baseline.name == "ed_tcn" else baseline.layers * baseline.stages)
    layers_per_node = model.kernel if model.encoder == "ed_tcn" else model.video_layers + 2
    return 4 * model.width**2 * (layers_per_node * len(network.node_names) + model.refine_layers)


def temporal_stage(network: GradNetwork, data: TrainingData) -> Stage:
    """Trains the temporal model of many members at once."""
    config, shapes = network.config, data.timeline.method.input_shapes(network)
    window_s, longest = training_window_s(config), max(np.diff(each.starts).max() for each in data.targets.values())
    window, reads = window_steps(window_s, config.data.hz, longest), tuple(shapes)

    def steps(member: Member) -> int:
        if config.temporal.steps:
            return config.temporal.steps
        # Doubling keeps folds of about one size at one length, so that they stack.
        targets = data.targets[member.fold]
        per_step = config.temporal.batch * min(window, np.diff(targets.starts).mean())
        doublings = math.log2(FEWEST_PASSES * len(targets.labelled) / (FEWEST_STEPS * per_step))
        return FEWEST_STEPS * 2 ** max(math.ceil(doublings), 0)

    def init(key: PRNGKeyArray) -> Variables:
        example = Inputs.without_gaps({name: jnp.zeros((8, *shape)) for name, shape in shapes.items()})
        variables = dict(network.init(key, example, train=False))
        if network.has_adversary:
            return merged(variables, dict(network.init(key, jnp.zeros(config.model.width), method="discriminate")))
        return variables

    return Stage(
        name="temporal",
        reads=reads,
        sample=WindowSampler(data, reads, config.temporal.batch, window, config.augment.stretch),
        loss=partial(losses.sequence_loss, network),
        groups=[
            ParameterGroup(config.temporal.adversary, ("discriminator",), "temporal.adversary"),
            ParameterGroup(config.temporal.optimiser, option="temporal.optimiser"),
        ],
        steps=steps,
        init=init,
        init_inputs=partial(_statistics, network, data, reads),
        validation=data.validation(
            partial(consecutive_windows, data, reads, window), partial(window_logits, network, reads)
        ),
        items=config.temporal.batch * window,
        unit="time steps",
        scalars=losses.SEQUENCE_SCALARS,
        zeroes_untrained_weights=True,
        dtype=network.dtype,
        flops_per_item=6 * SMALL_MODEL_COST * _parameter_count(network),
        parameter_count=_parameter_count(network),
        out_of_memory_hint="Try a smaller --stack or, with a new --out, a smaller --temporal.window_s or "
        "--temporal.batch.",
    )


def _fresh_states(network: GradNetwork, data: TrainingData, variables: Variables) -> Variables:
    """What a causal network remembers before a recording begins, for each place in a batch."""
    shapes = data.timeline.method.input_shapes(network)
    window = Inputs.without_gaps({name: jnp.zeros((8, *shape)) for name, shape in shapes.items()})
    _, state = jax.eval_shape(partial(losses.forward_from_state, network), variables, {}, window, jax.random.key(0))
    return jax.tree.map(lambda x: jnp.zeros((network.config.joint.batch, *x.shape), x.dtype), state)


def joint_stage(network: GradNetwork, data: TrainingData) -> Stage:
    """The temporal stage with the backbones in front, on short windows of frames."""
    config, temporal, backbones = network.config, temporal_stage(network, data), backbone_setup(network)
    window, pretrained = window_steps(config.joint.window_s, config.data.hz, 2**31), backbones.pretrained
    if config.joint.carry_state and not network.keeps_state:
        raise InputError("joint.carry_state needs a model that keeps its state from step to step.")
    if config.online and window < receptive_field(config):
        raise InputError(
            f"This causal model predicts from the last {receptive_field(config) / config.data.hz:g} s, so "
            "joint.window_s must be as long. Lengthen it, or give the model fewer layers."
        )
    reads, frames_per_step = network.spec.streams, config.joint.batch * window
    sample: Callable[[Member, int], Batch] = WindowSampler(
        data, reads, config.joint.batch, window, config.augment.stretch
    )
    if config.joint.carry_state:
        sample = WindowsInOrder(data, reads, config.joint.batch, window)

    def init(key: PRNGKeyArray) -> Variables:
        variables = temporal.init(key)
        if config.joint.carry_state:
            variables[losses.CARRIED] = _fresh_states(network, data, variables)
        return merged(variables, backbones.random(key))

    return replace(
        temporal,
        name="joint",
        reads=reads,
        sample=sample,
        loss=partial(losses.joint_loss, network),
        groups=[ParameterGroup(_backbone_optimiser(network), ("backbone",)), *temporal.groups],
        steps=partial(_epoch_steps, config, data, frames_per_step),
        init=init,
        init_inputs=lambda member: pretrained | _statistics(network, data, reads, member),
        validation=data.validation(
            partial(consecutive_windows, data, reads, window), partial(losses.joint_logits, network)
        ),
        items=frames_per_step,
        unit="frames",
        stacked=False,
        zeroes_untrained_weights=False,  # A pretrained weight is of use even if this data never moves it.
        flops_per_item=3 * frame_encoder(network).flops,
        parameter_count=backbones.parameter_count,
        out_of_memory_hint="With a new --out, try --frames.remat True, or a smaller --joint.batch or --joint.window_s.",
    )
