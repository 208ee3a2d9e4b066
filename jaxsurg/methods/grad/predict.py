"""Predicting with trained members."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from jaxsurg.data.align import Aligned
from jaxsurg.data.cache import Cache
from jaxsurg.errors import InputError
from jaxsurg.evaluation.predictions import Prediction
from jaxsurg.evaluation.runs import fold_and_seed
from jaxsurg.methods.grad.config import GradOptions
from jaxsurg.methods.grad.features import FrameEncoder
from jaxsurg.methods.grad.frames import Backbones
from jaxsurg.methods.grad.network import Network
from jaxsurg.methods.grad.prior import Prior
from jaxsurg.methods.grad.windows import Inputs, predict_recordings, sequence_stores, window_steps
from jaxsurg.progress import Log
from jaxsurg.training import devices
from jaxsurg.training.engine import FROZEN_FILE
from jaxsurg.training.extraction import Extractor
from jaxsurg.training.hosts import Hosts
from jaxsurg.training.inference import Predictor
from jaxsurg.training.perturbations import BLACK, Damage
from jaxsurg.training.stage import Weights
from jaxsurg.training.weights import load_weights

ACCELERATOR_STEPS = 4096


def temporal_weights(config: GradOptions, folder: Path) -> Weights:
    weights = load_weights(folder / f"{config.stages[-1]}.safetensors")
    return weights | {"params": {"temporal": weights["params"]["temporal"]}, "batch_stats": {}}


def backbone_weights(config: GradOptions, backbones: Backbones, run: Path, member: str) -> Weights:
    if not config.frames.finetune:
        return backbones.init(load_weights(run / FROZEN_FILE))
    return FrameEncoder.part_of(load_weights(run / member / f"{config.stages[0]}.safetensors"))


class Sequences:
    """The temporal model's predictions, for recordings of up to `longest` steps."""

    def __init__(self, config: GradOptions, longest: int, log: Log) -> None:
        self.config, self._window = config, window_steps(config.predicted_s, config.data.hz, longest)
        per_device = 1 if devices.on_cpu() else max(ACCELERATOR_STEPS // self._window, 1)
        self._predictor = Predictor(Network(config).predict, {}, per_device, log)

    def predict(
        self, weights: Weights, inputs: Inputs, recordings: Mapping[str, Aligned], classes: Sequence[str]
    ) -> Iterator[tuple[str, Prediction]]:
        c, count = self.config, len(classes)
        for name, store in inputs.stores.items():
            if store.shape[1:] != (trained := weights[name]["mean"].shape):
                raise InputError(f"--{name} has rows of shape {store.shape[1:]}, and the run was trained on {trained}.")
        outputs = predict_recordings(
            self._predictor.reading(inputs.stores), weights, inputs, recordings, self._window, c.online
        )
        for (name, r), (probabilities, attention, used) in zip(recordings.items(), outputs):
            if "transitions" in weights:
                probabilities = Prior(c.prior, c.data.hz, weights["transitions"]).sequence(probabilities, c.online)
            probabilities = probabilities[:, :count]
            distrusted = (used[:, 0] < 0.5) & ~r.missing("video", c.online) & ~r.missing("features", c.online)
            yield (
                name,
                Prediction(c.data.hz, classes, probabilities, attention, distrusted_s=distrusted.sum() / c.data.hz),
            )


class GradInference:
    """A run's members on some recordings, whose frames are in the cache."""

    def __init__(
        self, config: GradOptions, run: Path, recordings: Mapping[str, Aligned], cache: Cache, log: Log
    ) -> None:
        self.config, self.run, self.recordings, self.cache, self.log = config, run, recordings, cache, log
        self._videos = {name: r.video for name, r in recordings.items() if r.video}
        self._backbones = Backbones(config.frames, devices.compute_dtype(config.precision))
        self._sequences = Sequences(config, max(r.steps for r in recordings.values()), log)
        self._weights = lru_cache(1)(lambda member: backbone_weights(config, self._backbones, run, member))

    @cached_property
    def _extractor(self) -> Extractor:
        return Extractor(FrameEncoder(self._backbones, self._videos, self.cache), self.cache, Hosts(), self.log)

    def _features(self, member: str, names: Sequence[str], damage: Damage | None) -> Mapping[str, Path | np.ndarray]:
        if self._videos:
            weights = self._weights(member if self.config.frames.finetune else "")
            return self._extractor.of(weights, names, damage, self.config.data.hz, member)
        files = {name: r.features[fold_and_seed(member)[0]] for name in names if (r := self.recordings[name]).features}
        if not damage or damage.stream != "video":
            return files
        arrays = {name: np.load(file) for name, file in files.items()}
        shown = {name: damage.shown(name, len(x), self.config.data.hz) for name, x in arrays.items()}
        return {name: x[shown[name]] * (shown[name] != BLACK)[:, None, None] for name, x in arrays.items()}

    def predict(
        self, member: str, classes: Sequence[str], names: Sequence[str], damage: Damage | None = None
    ) -> Iterator[tuple[str, Prediction]]:
        weights, features = temporal_weights(self.config, self.run / member), self._features(member, names, damage)
        recordings = {
            name: damage.of_kinematics(self.recordings[name]) if damage else self.recordings[name] for name in names
        }
        # A stream that is absent has a row of zeros, which its gaps tell the model to ignore.
        blank = {
            name: np.zeros((1, *weights[name]["mean"].shape), np.float32)
            for name in ("features", "kinematics")
            if name in weights
        }
        stores = sequence_stores(recordings, features, {stream: dict.fromkeys(names, x) for stream, x in blank.items()})
        return self._sequences.predict(weights, Inputs(stores), recordings, classes)
