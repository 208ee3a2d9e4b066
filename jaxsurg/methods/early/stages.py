"""Early recognition's training. The backbone is frozen, so there is one stage, on each person's cached features."""

import math
from dataclasses import asdict
from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from jaxsurg.methods.backbones import BackboneSetup
from jaxsurg.methods.base import Encoder
from jaxsurg.methods.early.losses import prefix_loss
from jaxsurg.methods.early.network import EarlyNetwork
from jaxsurg.methods.losses import window_logits
from jaxsurg.methods.sampling import Epochs
from jaxsurg.methods.training_data import Targets, TrainingData
from jaxsurg.models.network import STATISTICS, Inputs
from jaxsurg.training import devices
from jaxsurg.training.optimiser import ParameterGroup
from jaxsurg.training.stage import Batch, Member, Stage
from jaxsurg.training.variables import Variables


class Instance(NamedTuple):
    """One occurrence of a process."""

    recording: str
    answers: np.ndarray
    label: int


def appearance_encoder(network: EarlyNetwork) -> Encoder:
    config = network.config.appearance
    backbone = BackboneSetup(network.backbone(), ["backbone"], network.config.backbone_choice, config.size)
    return Encoder(
        name="features",
        reads=("video", "boxes"),
        shape=(network.config.data.most_people, config.bins**2 * backbone.backbone.features),
        pixels=math.prod(config.size),
        settings=[backbone.settings, asdict(config) | {"weights": None, "revision": None}],
        frozen_variables=backbone.frozen,
        flops=backbone.flops(math.prod(config.size)),
    )


def _flops_per_prefix(network: EarlyNetwork, people: int, features: int) -> float:
    """A rough count: embedding each person of one frame, and the MLPs on that frame's share of the pairs of nodes."""
    model = network.config.model
    nodes = network.config.steps / model.segments * people
    pairs = model.layers * nodes**2 / 3 if model.kind == "points" else 8 * people
    return 6 * model.width * (people * features + 2 * pairs * model.hidden)


def graph_stage(network: EarlyNetwork, data: TrainingData) -> Stage:
    """Trains the models of many folds at once. All prefixes of an instance are computed together."""
    config, shapes = network.config.training, data.timeline.method.input_shapes(network)
    steps, people = np.arange(network.config.steps), next(iter(data.timeline.tables["boxes"].values())).shape[1]

    def instances_in(targets: Targets) -> list[Instance]:
        return [
            Instance(recording, answers, labels[answers[0]])
            for recording, labels in targets.by_recording.items()
            for answers in data.timeline.answers_by_sequence(recording)
        ]

    instances = {fold: instances_in(targets) for fold, targets in data.targets.items()}

    def shuffled_instances(member: Member, rng: np.random.Generator) -> np.ndarray:
        """Each class is spread evenly over the epoch, since a batch of so few instances would often be of one."""
        labels = np.array([label for *_, label in instances[member.fold]])
        places = np.zeros(len(labels))
        for is_of_class in (labels == label for label in np.unique(labels)):
            count = is_of_class.sum()
            places[is_of_class] = (rng.permutation(count) + rng.random(count)) / count
        return places.argsort()

    def batch_of(member: Member, drawn: list[Instance]) -> Batch:
        """Steps past an instance's end repeat its last one, and are not valid."""
        valid = np.array([steps < len(answers) for _, answers, _ in drawn])
        batch = {
            name: np.array([data.rows(member, name, i, answers.take(steps, mode="clip")) for i, answers, _ in drawn])
            for name in shapes
        }
        return batch | {
            "valid": valid,
            "labels": np.where(valid, [[label] for *_, label in drawn], -1).astype(np.int32),
        }

    def sample(member: Member, step: int) -> Batch:
        return batch_of(member, [instances[member.fold][number] for number in epochs.draw(member, step, config.batch)])

    def validation_instances(member: Member, targets: Targets) -> Batch:
        return batch_of(member, [instance for instance in instances_in(targets) if instance.label >= 0])

    def init(key: PRNGKeyArray) -> Variables:
        # The shortest process that the segments allow has the same parameters, and is quicker to trace.
        segments = network.config.model.segments
        example = Inputs.without_gaps({name: jnp.zeros((segments, 1, shape[1])) for name, shape in shapes.items()})
        return dict(network.init(key, example, train=False))

    epochs, features = Epochs("instances", shuffled_instances), shapes.get("features", (1, 1))[1]
    return Stage(
        name="graphs",
        reads=tuple(shapes),
        sample=sample,
        loss=partial(prefix_loss, network, tuple(shapes)),
        groups=[ParameterGroup(config.optimiser)],
        steps=lambda member: math.ceil(config.epochs * len(instances[member.fold]) / config.batch),
        init=init,
        init_inputs=lambda member: {STATISTICS: {"class_mask": data.class_mask(member)}},
        validation=data.validation(validation_instances, partial(window_logits, network, tuple(shapes))),
        items=config.batch * len(steps),
        unit="samples",
        dtype=network.dtype,
        # A stack of one member would leave all but one of a CPU's cores idle, so they share its batch instead.
        stacked=data.member_count > 1 or not devices.on_cpu(data.target),
        flops_per_item=_flops_per_prefix(network, people, features),
        parameter_count=network.config.model.segments * features * network.config.model.width,
        out_of_memory_hint="Try a smaller --stack or, with a new --out, more --model.segments or a "
        "smaller --training.batch.",
    )
