"""GRAD's first stage: a ResNet-18 for each view, trained on single frames."""

import inspect
import sys
from collections.abc import Callable, Mapping
from dataclasses import asdict
from functools import cached_property, lru_cache, partial
from operator import itemgetter
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float, PRNGKeyArray, UInt8

from jaxsurg.data.checks import Checked
from jaxsurg.data.recording import Fold
from jaxsurg.data.store import Store
from jaxsurg.methods.grad.config import FramesConfig
from jaxsurg.methods.targets import Targets, class_room, classification
from jaxsurg.models import conv_norm, resnet
from jaxsurg.models.layers import Classifier, dropout
from jaxsurg.ops import views
from jaxsurg.storage import digest
from jaxsurg.training import optimiser
from jaxsurg.training.devices import Devices, stacks
from jaxsurg.training.stage import Batch, Member, State, Weights
from jaxsurg.training.weights import load_pretrained


class Backbones:
    """Frames to features. Three separate networks run faster than one mapped over three sets of weights."""

    def __init__(self, config: FramesConfig, dtype: DTypeLike) -> None:
        self.config, self.network = config, resnet.ResNet18(config.width, dtype, config.remat)
        self.views: dict[str, Callable[[Array], Array]] = {
            "rgb": views.rgb_view,
            "wavelet": partial(views.wavelet_view, family=config.wavelet),
            "fourier": partial(views.fourier_view, log=config.fourier_log),
        }
        self.feature_shape = (len(config.views), 8 * config.width)

    def _fresh(self, key: PRNGKeyArray) -> Any:
        return self.network.init(key, jnp.zeros((1, 4, 4, 3)), train=False)

    @cached_property
    def start(self) -> Weights | None:
        """One network's pretrained variables. Frozen random ones are fixed, since all members share their features."""
        if self.config.weights is None:
            return None if self.config.finetune else jax.device_get(jax.jit(self._fresh)(jax.random.key(0)))
        shapes = jax.eval_shape(self._fresh, jax.random.key(0))
        kind = f"torchvision or timm ResNet-18 of width {self.config.width}"
        return load_pretrained(self.config.weights, resnet.from_torch, shapes, kind)

    @cached_property
    def key(self) -> str:
        """A hash of all but the weights that turns frames into features, this code included."""
        c = self.config
        code = [inspect.getsource(module) for module in (conv_norm, resnet, views, sys.modules[__name__])]
        settings = c.views, c.size, c.crop, c.wavelet, c.fourier_log, c.width, jnp.dtype(self.network.dtype).name
        return digest(settings, code)

    def init(self, start: Weights | None, key: Any = None) -> Weights:
        """Each view's network, from `start` or else at random."""
        names = self.config.views
        each: dict[str, Any] = dict.fromkeys(names, start)
        if start is None:
            stacked = jax.vmap(self._fresh)(jax.random.split(key, len(names)))  # One compiles faster than three.
            each = {view: jax.tree.map(itemgetter(i), stacked) for i, view in enumerate(names)}
        return {
            "params": {"backbones": {view: each[view]["params"] for view in names}},
            "batch_stats": {view: each[view]["batch_stats"] for view in names},
        }

    def apply(
        self, weights: Weights, frames: UInt8[Array, "b h w 3"], key: PRNGKeyArray | None = None
    ) -> tuple[Float[Array, "b view c"], Any]:
        """Features, and the batch statistics after them. It trains when given a key."""
        frames = views.crop(frames, self.config.crop, key) if self.config.crop else frames
        images = frames.astype(jnp.float32) / 255
        features, stats = [], {}
        for view in self.config.views:
            variables = {"params": weights["params"]["backbones"][view], "batch_stats": weights["batch_stats"][view]}
            output, changed = self.network.apply(
                variables, self.views[view](images), train=key is not None, mutable="batch_stats"
            )
            features.append(output)
            stats[view] = changed["batch_stats"]
        return jnp.stack(features, 1), stats


class Heads(nn.Module):
    """A classifier on each view's features, which serves only to train them."""

    rate: float

    @nn.compact
    def __call__(self, features: Float[Array, "b view c"], known: Array) -> Float[Array, "b view classes"]:
        each = jnp.unstack(dropout(self, self.rate, features), axis=1)
        return jnp.stack([Classifier()(x, known) for x in each], 1)


class FrameStage:
    """Fine-tunes the backbones on a fold's labelled frames."""

    name, unit = "frames", "frames"
    scalars: tuple[str, ...] = ("loss", "accuracy")
    lighter = (
        "With a new --out, try --frames.remat True, or halve --frames.batch and set --frames.optimiser.accumulate 2."
    )

    def __init__(
        self,
        backbones: Backbones,
        frames: Store,
        data: Checked,
        targets: Mapping[Fold, Targets],
        target: Devices | None = None,
    ) -> None:
        self.config, self.backbones, self.data, self.targets = backbones.config, backbones, data, targets
        self.stores, self.items, self.heads = {"frames": frames}, self.config.batch, Heads(self.config.dropout)
        self.optimisers = dict.fromkeys(("backbones", "heads"), self.config.optimiser)
        self.stacked = stacks(self.items * self.config.pixels * self.config.width, target)
        self.dtype = backbones.network.dtype
        self._recipe = digest(backbones.key, backbones.start, asdict(self.config) | {"weights": None})
        self._epoch = lru_cache(4)(self._shuffled)

    def steps(self, member: Member) -> int:
        return int(np.ceil(self.config.epochs * len(self.targets[member.fold].labelled) / self.items))

    def key(self, member: Member) -> str:
        targets = self.targets[member.fold]
        videos = [video.key for i in targets.ids if (video := self.data.recordings[i].video)]
        labels = targets.labels, targets.starts, len(targets.classes), class_room(self.targets)
        return digest(self._recipe, member.fold.name, member.seed, videos, labels)

    def given(self, member: Member) -> Any:
        return self.backbones.start, self.targets[member.fold].known(class_room(self.targets))

    def init(self, given: Any, key: PRNGKeyArray) -> State:
        (start, known), (network_key, heads_key) = given, jax.random.split(key)
        weights = self.backbones.init(start, network_key) | {"known": known}
        weights["params"]["heads"] = self.heads.init(heads_key, jnp.zeros((1, *self.backbones.feature_shape)), known)
        return State(weights, optimiser.start(self.optimisers, weights["params"]))

    def _shuffled(self, member: Member, epoch: int) -> np.ndarray:
        """The row and the label of each labelled frame, in the order of one epoch."""
        targets, store = self.targets[member.fold], self.stores["frames"]
        rows = np.concatenate([store.rows(i, np.arange(n)) for i, n in zip(targets.ids, np.diff(targets.starts))])
        order = member.rng("frames", epoch).permutation(targets.labelled)
        return np.stack([rows[order], targets.labels[order]])

    def batch(self, member: Member, step: int) -> Batch:
        places = np.arange(step * self.items, (step + 1) * self.items)
        epochs, places = np.divmod(places, len(self.targets[member.fold].labelled))
        parts = [self._epoch(member, int(epoch))[:, places[epochs == epoch]] for epoch in np.unique(epochs)]
        rows, labels = np.concatenate(parts, 1)
        return {"frames": rows, "labels": labels}

    def update(self, state: State, batch: Batch, key: PRNGKeyArray, progress: Array) -> tuple[State, dict[str, Array]]:
        crop_key, dropout_key = jax.random.split(key)

        def objective(weights: Weights) -> tuple[Array, dict[str, Array], Weights]:
            features, stats = self.backbones.apply(weights, batch["frames"], crop_key)
            heads, rngs = weights["params"]["heads"], {"dropout": dropout_key}
            logits: Any = self.heads.apply(heads, features, weights["known"], rngs=rngs)
            labels = jnp.broadcast_to(batch["labels"][:, None], logits.shape[:2])
            loss, scalars = classification(logits, labels)
            return loss * logits.shape[1], scalars | {"loss": loss * logits.shape[1]}, {"batch_stats": stats}

        return optimiser.minimise(objective, self.optimisers, state, progress)
