"""Predicting with trained members."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from jaxsurg.data.align import Aligned
from jaxsurg.data.cache import Cache
from jaxsurg.data.pipeline import Store
from jaxsurg.errors import InputError
from jaxsurg.evaluation.predictions import Prediction
from jaxsurg.evaluation.runs import fold_and_seed
from jaxsurg.methods.grad.config import GradOptions
from jaxsurg.methods.grad.features import FrameEncoder
from jaxsurg.methods.grad.frames import Backbones
from jaxsurg.methods.grad.network import Network
from jaxsurg.methods.grad.windows import Inputs, member_inputs, predict_recordings, window_steps
from jaxsurg.progress import Log
from jaxsurg.training import devices
from jaxsurg.training.engine import FROZEN_FILE
from jaxsurg.training.extraction import Extractor
from jaxsurg.training.hosts import Hosts
from jaxsurg.training.inference import Predictor
from jaxsurg.training.weights import load_weights

ACCELERATOR_STEPS = 4096


class Sequences:
    """The temporal model's predictions, for recordings of up to `longest` steps."""

    def __init__(self, config: GradOptions, stores: Mapping[str, Store], longest: int, log: Log) -> None:
        self._file = "joint.safetensors" if config.joint.enabled else "temporal.safetensors"
        window_s = config.joint.window_s if config.joint.enabled else config.temporal.window_s
        self._hz, self._window = config.data.hz, window_steps(window_s, config.data.hz, longest)
        per_device = 1 if devices.on_cpu() else max(ACCELERATOR_STEPS // self._window, 1)
        self._predictor = Predictor(Network(config).predict, stores, per_device, log)

    def predict(
        self, folder: Path, inputs: Inputs, lengths: Mapping[str, int], classes: Sequence[str]
    ) -> Iterator[tuple[str, Prediction]]:
        """With the member whose weights are in `folder`."""
        if not lengths:
            return
        weights = load_weights(folder / self._file)
        weights = weights | {"params": {"temporal": weights["params"]["temporal"]}, "batch_stats": {}}
        for name, store in inputs.stores.items():
            if store.shape[1:] != (trained := weights[name]["mean"].shape):
                raise InputError(f"--{name} has rows of shape {store.shape[1:]}, and the run was trained on {trained}.")
        outputs = predict_recordings(self._predictor, weights, inputs, lengths, self._window)
        for name, (probabilities, attention) in zip(lengths, outputs):
            yield name, Prediction(self._hz, classes, probabilities[:, : len(classes)], attention)


def predict(
    config: GradOptions, run: Path, members: Mapping[str, Sequence[str]], recording: Aligned, cache: Cache, log: Log
) -> Iterator[Prediction]:
    """What each member, given by its name with its classes, makes of a new recording."""
    features: dict[str, Mapping[str, Path]] = {
        name: {recording.id: recording.features[fold_and_seed(name)[0]]} for name in members if recording.features
    }
    if recording.video:
        backbones = Backbones(config.frames, devices.compute_dtype(config.precision))
        encoder = FrameEncoder(backbones, {recording.id: recording.video}, cache)
        extract = partial(Extractor(encoder, cache, Hosts(), log).fill, recordings=[recording.id])
        if config.frames.finetune:
            file = "joint.safetensors" if config.joint.enabled else "frames.safetensors"
            features = {name: extract(encoder.part_of(load_weights(run / name / file)), owner=name) for name in members}
        else:
            features = dict.fromkeys(members, extract(backbones.init(load_weights(run / FROZEN_FILE))))
    inputs = member_inputs({recording.id: recording}, {name: features.get(name, {}) for name in members})
    sequences = Sequences(config, next(iter(inputs.values())).stores, recording.steps, log)
    for name, classes in members.items():
        yield from dict(sequences.predict(run / name, inputs[name], {recording.id: recording.steps}, classes)).values()
