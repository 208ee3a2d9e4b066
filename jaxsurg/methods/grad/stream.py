"""A causal model that is given one step at a time, in constant time and memory."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxsurg.data.align import Aligned
from jaxsurg.data.cache import Cache
from jaxsurg.data.video import video_files
from jaxsurg.errors import InputError
from jaxsurg.evaluation.calibration import tempered
from jaxsurg.evaluation.predictions import Prediction
from jaxsurg.evaluation.runs import fold_and_seed
from jaxsurg.methods.grad.config import GradOptions
from jaxsurg.methods.grad.frames import Backbones
from jaxsurg.methods.grad.network import INPUTS, Network
from jaxsurg.methods.grad.predict import backbone_weights, temporal_weights
from jaxsurg.methods.grad.prior import Prior
from jaxsurg.training import devices
from jaxsurg.training.extraction import as_cached
from jaxsurg.training.stage import Weights


class StreamPrograms:
    """The two compiled programs of a step, and their inputs."""

    def __init__(self, config: GradOptions) -> None:
        self.backbones = Backbones(config.frames, devices.compute_dtype(config.precision))
        self.encode, self.advance = jax.jit(self._features), jax.jit(Network(config).step)

    def _features(self, weights: Weights, frame: Array) -> Array:
        return as_cached(self.backbones.apply(weights, frame[None])[0])

    @staticmethod
    def window(weights: Weights, rows: Mapping[str, Any]) -> dict[str, Any]:
        """A window of one step, from the row of each stream. A stream without a row, or with a NaN, has a gap."""
        window: dict[str, Any] = {"valid": np.ones(1, bool)}
        shapes = {name: weights[name]["mean"].shape for name in INPUTS if name in weights}
        for name, shape in shapes.items():
            row = np.full(shape, np.nan, np.float32) if rows.get(name) is None else np.asarray(rows[name], np.float32)
            if row.size != np.prod(shape):
                raise InputError(f"A step's {name} has the shape {row.shape}, and the run was trained on {shape}.")
            there = np.isfinite(row).all()
            window |= {name: np.where(there, row.reshape(1, *shape), np.float32(0)), f"has_{name}": np.full(1, there)}
        return window

    def initial_state(self, weights: Weights) -> Any:
        """What a model remembers before the first step."""
        shapes = jax.eval_shape(self.advance, weights, {}, self.window(weights, {}))[1]
        return jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), shapes)


class Stream:
    """Call `step` `hz` times for each second of the recording. The members' probabilities are averaged."""

    def __init__(self, config: GradOptions, run: Path, members: Mapping[str, Any], classes: Sequence[str]) -> None:
        first = next(iter(members.values()))
        self.hz, self.classes, self.columns = config.data.hz, classes, tuple(first["columns"])
        self._config, self._members, self._streams = config, members, first["streams"]
        self._programs = StreamPrograms(config)
        weights = {name: temporal_weights(config, run / name) for name in members}
        self._matrices = {name: each.get("transitions") for name, each in weights.items()}
        owners = (list(members) if config.frames.finetune else [""]) if "video" in self._streams else []
        self._weights = jax.device_put(
            (weights, {n: backbone_weights(config, self._programs.backbones, run, n) for n in owners})
        )
        self.reset()
        self.step(
            np.zeros((*config.frames.size, 3), np.uint8) if owners else None
        )  # It compiles now, not mid-operation.
        self.reset()

    def reset(self) -> None:
        """Forgets all steps, for a new recording."""
        self._states: dict[str, Any] = {}
        self._priors: dict[str, Prior] = {}
        for name, weights in self._weights[0].items():
            self._states[name] = self._programs.initial_state(weights)
            if (matrix := self._matrices[name]) is not None:
                self._priors[name] = Prior(self._config.prior, self.hz, matrix)

    def _sized(self, frame: np.ndarray) -> np.ndarray:
        if not isinstance(frame, np.ndarray) or frame.dtype != np.uint8 or frame.shape[2:] != (3,) or not frame.size:
            raise InputError("A frame is a NumPy array of uint8 RGB values, of (height, width, 3).")
        size = tuple(self._config.frames.size)
        return frame if frame.shape[:2] == size else video_files.resized(frame, size)

    def step(self, frame: np.ndarray | None = None, kinematics: Any = None, *, features: Any = None) -> np.ndarray:
        """The probability of each of `classes`, now.

        `frame` is RGB of any size, and `kinematics` has the values of `columns`. None, or any NaN, is a gap.
        """
        if frame is not None and "video" in self._streams:
            frame = self._sized(frame)
        encoded = {
            name: self._programs.encode(weights, frame)
            for name, weights in self._weights[1].items()
            if frame is not None
        }
        total = np.zeros(len(self.classes), np.float32)
        for name, member in self._members.items():
            own = features.get(name) if isinstance(features, Mapping) else features
            rows = {"features": encoded.get(name, encoded.get("", own)), "kinematics": kinematics}
            weights = self._weights[0][name]
            window = self._programs.window(weights, rows)
            found, self._states[name] = self._programs.advance(weights, self._states[name], window)
            found = np.asarray(found)[0]
            found = (self._priors[name].step(found) if name in self._priors else found)[: len(member["classes"])]
            total[[self.classes.index(c) for c in member["classes"]]] += tempered(found, member.get("temperature", 1.0))
        return total / len(self._members)

    def replay(self, recording: Aligned, cache: Cache) -> Prediction:
        """Steps through a whole recording, whose frames are in the cache."""
        frames = recording.video and np.load(recording.video.entry(self._config.frames.size, cache), mmap_mode="r")
        features = {m: np.load(recording.features[fold_and_seed(m)[0]]) for m in self._members if recording.features}
        missing = {name: recording.missing(name, causal=True) for name in self._streams}

        def at(step: int, stream: str, rows: Any) -> Any:
            return None if rows is None or missing[stream][step] else np.array(rows[min(step, len(rows) - 1)])

        found = np.array(
            [
                self.step(
                    at(t, "video", frames),
                    at(t, "kinematics", recording.kinematics),
                    features={m: at(t, "features", x) for m, x in features.items()},
                )
                for t in range(recording.steps)
            ]
        )
        return Prediction(self.hz, self.classes, found, found[:, :0])
