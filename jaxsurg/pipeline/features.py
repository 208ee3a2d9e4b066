"""An encoder's features of whole recordings, computed once for each set of weights."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from itertools import accumulate
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxsurg.data.recording import VIDEO_STREAMS
from jaxsurg.data.store import Store
from jaxsurg.methods.base import Encoder
from jaxsurg.methods.configs import own_code
from jaxsurg.methods.timeline import Timeline
from jaxsurg.models.network import Network
from jaxsurg.pipeline.members import StoredMember, read_variables
from jaxsurg.progress import Log
from jaxsurg.storage import digest
from jaxsurg.training import devices, extraction, live_extraction, sharing
from jaxsurg.training.engine import Engine, predictor_on
from jaxsurg.training.hosts import Hosts
from jaxsurg.training.inference import Predictor
from jaxsurg.training.live_extraction import Wanted
from jaxsurg.training.perturbations import Perturbation
from jaxsurg.training.stage import Batch
from jaxsurg.training.variables import Variables


def encode(network: Network, name: str, variables: Variables, rows: Mapping[str, Array]) -> Array:
    """Features as the cache holds them, in float16. Every route to a prediction rounds them alike."""
    features: Any = network.apply(variables, name, rows, train=False, method="encode")
    limit = jnp.finfo(jnp.float16).max
    return features.clip(-limit, limit).astype(jnp.float16)


class Features:
    """One compiled program serves all members. Frames come from the cache, or straight from the decoder."""

    def __init__(self, network: Network, encoder: Encoder, timeline: Timeline, log: Log, engine: Engine | None) -> None:
        """A job's `engine` brings its hosts, devices, compiled programs and uploaded stores."""
        self.network, self.encoder, self.timeline, self._log, self._engine = network, encoder, timeline, log, engine
        self._hosts = engine.hosts if engine else Hosts()
        self._files: dict[Path, dict[str, Path]] = {}
        """For each file of weights, the cache's file of each recording's features."""
        self._loaded: dict[Path, tuple[str, Variables]] = {}
        """The last file of weights, with their hash and their copy on the devices."""
        self._perturbed: dict[tuple[Path, Perturbation], dict[str, np.ndarray]] = {}
        """The last perturbed features, for members that share a frozen backbone and test recordings."""

    def new_predictor(self, stores: Mapping[str, Store]) -> Predictor:
        function, name = partial(encode, self.network, self.encoder.name), f"encode {self.encoder.name}"
        per_device = devices.inference_batch(self.encoder.pixels, self._engine.target if self._engine else None)
        return predictor_on(self._engine, name, function, stores, per_device, self._log)

    @cached_property
    def predictor(self) -> Predictor:
        return self.new_predictor({stream: self.timeline.store(stream) for stream in self.encoder.reads})

    def rows(self, recording: str, stores: Mapping[str, Store] | None = None) -> Batch:
        """The row numbers of what the encoder reads, for each of a recording's answers."""
        frames = self.encoder.frames_at(self.timeline.steps[recording])
        return {
            stream: store.rows(recording, frames if stream in VIDEO_STREAMS else None)
            for stream, store in (stores or self.predictor.stores).items()
        }

    def _key(self, variables: Variables) -> str:
        return digest(variables, own_code(self.network))

    def _entry(self, weights_key: str, recording: str) -> Path:
        return self.timeline.cache.entry("features", digest(weights_key, self.timeline.key(self.encoder, recording)))

    def extract_from_decoder(self, members: Sequence[StoredMember]) -> None:
        """Computes the features of all recordings without storing a frame, after which `files` needs none.

        The encoder must read single frames of colour video. Every host must call it.
        """
        timeline, predictor = self.timeline, self.new_predictor({})
        weights, entries = [], []
        for file in dict.fromkeys(member.file(self.encoder.trained_in) for member in members):
            variables = read_variables(timeline.method, file)
            key = self._key(variables)
            self._files[file] = {name: self._entry(key, name) for name in timeline.steps}
            if self._files[file] not in entries:
                weights.append(predictor.place(variables))
                entries.append(self._files[file])
        recording_of = {entry: name for name, entry in entries[0].items()}

        # The longest recordings are decoded first. In that order, few batches wait for their last frames.
        lengths = dict(sorted(((name, len(steps)) for name, steps in timeline.steps.items()), key=lambda x: -x[1]))
        offsets = dict(zip(lengths, accumulate(lengths.values(), initial=0)))

        def extract(missing: list[Path]) -> None:
            wanted = {
                name: Wanted(
                    timeline.recordings[name].videos["video"],
                    timeline.steps[name],
                    [e[name] for e in entries],
                    offsets[name],
                )
                for name in map(recording_of.__getitem__, missing)
            }
            live_extraction.extract(predictor, weights, wanted, timeline.method.frame_size, self._log)

        costs = {entry: len(timeline.steps[name]) for entry, name in recording_of.items()}
        sharing.fill(costs, extract, timeline.cache, self._hosts)

    def _weights(self, file: Path) -> tuple[str, Variables]:
        if file not in self._loaded:
            self._loaded.clear()  # The old copy goes first, so that the devices never hold two.
            variables = read_variables(self.timeline.method, file)
            self._loaded[file] = self._key(variables), self.predictor.place(variables)
        return self._loaded[file]

    def files(self, member: StoredMember, recordings: Sequence[str]) -> dict[str, Path]:
        """The cache's file for each recording. Hosts share out the work, so all must ask for any that are new."""
        weights_file, cache = member.file(self.encoder.trained_in), self.timeline.cache
        known = self._files.setdefault(weights_file, {})
        if new := [name for name in recordings if name not in known and name in self.timeline.steps]:
            key, variables = self._weights(weights_file)
            known |= {name: self._entry(key, name) for name in new}
            title = f"Features for {member.name if self.encoder.trained_in else 'all folds'}"
            rows = {known[name]: self.rows(name) for name in new}
            extraction.fill(self.predictor, variables, rows, cache, self._hosts, self._log, title)
        return {name: known[name] for name in recordings if name in known}

    def free_devices(self) -> None:
        """Gives up the frames and weights on the devices, so that training has the memory."""
        self._loaded.clear()
        vars(self).pop("predictor", None)

    def of(
        self, member: StoredMember, recordings: Sequence[str], perturbation: Perturbation | None
    ) -> Mapping[str, Any]:
        """As `files`. The features of perturbed video are many and soon done with, so they stay in memory."""
        if perturbation is None or perturbation.stream not in self.encoder.reads:
            return self.files(member, recordings)
        weights_file = member.file(self.encoder.trained_in)
        known = self._perturbed.get((weights_file, perturbation), {})
        self._perturbed = {(weights_file, perturbation): known}
        if new := {name: self.rows(name) for name in recordings if name not in known}:
            variables, hz = self._weights(weights_file)[1], self.timeline.method.data.hz
            known |= extraction.perturbed(self.predictor, variables, new, perturbation, hz)
        return {name: known[name] for name in recordings}
