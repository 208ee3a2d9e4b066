"""The study's training: each backbone in two phases, and then late fusion on their cached features."""

import math
from dataclasses import asdict, replace
from functools import partial

import jax.numpy as jnp
import numpy as np

from jaxsurg.methods.backbones import BackboneSetup
from jaxsurg.methods.base import Encoder
from jaxsurg.methods.sampling import ByRecording
from jaxsurg.methods.sensors import losses
from jaxsurg.methods.sensors.config import MODALITY_STREAMS
from jaxsurg.methods.sensors.network import FEATURES, SensorsNetwork
from jaxsurg.methods.training_data import Targets, TrainingData
from jaxsurg.models.network import STATISTICS, Inputs
from jaxsurg.training import devices
from jaxsurg.training.optimiser import ParameterGroup
from jaxsurg.training.stage import Batch, Member, Stage
from jaxsurg.training.variables import Variables, merged


def backbone_setup(network: SensorsNetwork, modality: str) -> BackboneSetup:
    config, channels = network.config, 4 if modality == "rgbd" else 3
    image_size = config.clips.crop, config.clips.crop
    return BackboneSetup(network.backbone(), [f"backbone_{modality}"], config.backbone_choice, image_size, channels)


def clip_encoder(network: SensorsNetwork, modality: str) -> Encoder:
    clips, backbone = network.config.clips, backbone_setup(network, modality)
    pixels = clips.length * clips.crop**2
    return Encoder(
        name=modality + FEATURES,
        reads=MODALITY_STREAMS[modality],
        shape=(backbone.backbone.features,),
        views=(modality,),
        pixels=pixels,
        settings=[backbone.settings, asdict(clips) | {"revision": None}],
        clip_length=clips.length,
        trained_in=network.config.last_phase(modality),
        frozen_variables=backbone.frozen,
        flops=backbone.flops(pixels),
    )


def clip_stages(network: SensorsNetwork, data: TrainingData, modality: str) -> list[Stage]:
    """A backbone first adapts its early layers and its head, and is then trained whole. Either may be left out."""
    config, backbone, encoder = (
        network.config.training,
        backbone_setup(network, modality),
        clip_encoder(network, modality),
    )
    # A clip may end at any frame, also between two answers.
    every_step = {name: np.arange(recording.steps) for name, recording in data.checked.recordings.items()}
    targets = {fold: Targets.of(data.checked, fold, every_step) for fold in data.targets}
    recipe = backbone.weights_key, asdict(config), asdict(network.config.augment)
    features = jnp.zeros((1, *encoder.shape))

    def validation_clips(member: Member, held_out: Targets) -> Batch:
        clips = {stream: data.labelled_rows(member, held_out, stream, encoder) for stream in encoder.reads}
        return clips | {"labels": held_out.labels[held_out.labelled]}

    def phase(name: str, epochs: int, group: ParameterGroup, early_layers_only: bool) -> Stage:
        samplers = {fold: ByRecording(targets[fold], name, config.balanced) for fold in targets}

        def sample(member: Member, step: int) -> Batch:
            drawn, labels = samplers[member.fold].draw(member, step, config.batch)
            clips = list(zip([i for i, _ in drawn], encoder.frames_at(np.array([last for _, last in drawn]))))
            return {s: np.array([data.rows(member, s, *clip) for clip in clips]) for s in encoder.reads} | {
                "labels": labels
            }

        return Stage(
            name=name,
            reads=encoder.reads,
            sample=sample,
            loss=partial(losses.clip_loss, network.clone(early_layers_only=early_layers_only), modality),
            groups=[group],
            steps=lambda member: math.ceil(epochs * config.per_video * len(targets[member.fold].ids) / config.batch),
            init=lambda key: merged(
                backbone.random(key), dict(network.init(key, modality, features, train=False, method="classify"))
            ),
            init_inputs=lambda member: backbone.pretrained | {STATISTICS: {"class_mask": data.class_mask(member)}},
            validation=data.validation(validation_clips, partial(losses.clip_logits, network, modality)),
            items=config.batch,
            unit="clips",
            dtype=network.dtype,
            stacked=devices.stacks(config.batch * encoder.pixels * 64 // network.config.clips.narrowing, data.target),
            cache_key=lambda member: data.cache_key(member, encoder, targets[member.fold], [name, recipe]),
            flops_per_item=3 * encoder.flops,
            parameter_count=backbone.parameter_count,
            out_of_memory_hint="With a new --out, try --clips.remat True, or halve --training.batch and accumulate in "
            "its optimisers.",
        )

    stages = []
    if config.adapt_epochs:
        adapted = ("head", *(f"backbone_{modality}/{layer}" for layer in backbone.backbone.early_layers))
        stages.append(phase(f"{modality}-adapt", config.adapt_epochs, ParameterGroup(config.adapt, adapted), True))
    if config.whole_epochs:
        whole = phase(modality, config.whole_epochs, ParameterGroup(config.whole), False)
        stages.append(replace(whole, starts_from=stages[0].name if stages else None))
    return stages


def late_fusion_stage(network: SensorsNetwork, data: TrainingData) -> Stage:
    """Trains the dense layers of many members at once. The backbones are frozen, so each clip is encoded only once."""
    config, shapes = network.config.late, data.timeline.method.input_shapes(network)
    samplers = {
        fold: ByRecording(each, "late", network.config.training.balanced) for fold, each in data.targets.items()
    }
    example = Inputs.without_gaps({name: np.zeros((1, *shape), np.float32) for name, shape in shapes.items()})

    def sample(member: Member, step: int) -> Batch:
        drawn, labels = samplers[member.fold].draw(member, step, config.batch)
        return {name: np.array([data.rows(member, name, *clip) for clip in drawn]) for name in shapes} | {
            "labels": labels
        }

    def validation_features(member: Member, held_out: Targets) -> Batch:
        features = {name: data.labelled_rows(member, held_out, name) for name in shapes}
        return features | {"labels": held_out.labels[held_out.labelled]}

    def statistics(member: Member) -> Variables:
        return {
            STATISTICS: {name: data.moments(member, name) for name in shapes} | {"class_mask": data.class_mask(member)}
        }

    return Stage(
        name="late",
        reads=tuple(shapes),
        sample=sample,
        loss=partial(losses.late_fusion_loss, network),
        groups=[ParameterGroup(config.optimiser)],
        steps=lambda _: config.steps,
        init=lambda key: dict(network.init(key, example, train=False)),
        init_inputs=statistics,
        validation=data.validation(validation_features, partial(losses.late_fusion_logits, network)),
        items=config.batch,
        unit="clips",
    )
