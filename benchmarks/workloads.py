"""The product's own stages and predictors on simulated data, built as a run builds them.

The timed benchmarks run these, and `gpu_compile` compiles them for a card that is not there.
"""

from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from benchmarks import fixtures
from jaxsurg.data.cache import Cache
from jaxsurg.data.checks import check_dataset
from jaxsurg.data.readers import open_dataset
from jaxsurg.data.simulators.people import simulate_people
from jaxsurg.data.store import Store
from jaxsurg.methods.configs import load_config
from jaxsurg.options import override
from jaxsurg.pipeline.job import Job
from jaxsurg.progress import Log
from jaxsurg.storage import digest
from jaxsurg.training import devices
from jaxsurg.training.engine import Engine
from jaxsurg.training.inference import Predictor
from jaxsurg.training.stage import Batch, Member, Stage
from jaxsurg.training.variables import Variables


class Training(NamedTuple):
    stage: Stage
    stores: dict[str, Store]
    members: list[Member]


class Inference(NamedTuple):
    predictor: Predictor
    weights: Variables
    rows: Batch


class Workloads:
    """A method for each stage or predictor of one config. Datasets and caches are kept in the folder `work`."""

    def __init__(
        self,
        work: Path | str,
        config: str = "grad",
        overrides: str = "",
        *,
        demo: bool = False,
        target: devices.Devices | None = None,
        video_options: dict[str, Any] | None = None,
    ) -> None:
        """`target` is the devices to compile for, and `video_options` are those of the simulated video dataset."""
        self.work, self.target, self.log = Path(work), target, Log(quiet=True)
        self._video_options = video_options or {"size": (256, 320), "fps": 5}
        loaded = load_config(config)
        self.config: Any = override(loaded.demo() if demo else loaded, overrides.split())
        self.cache = Cache(self.work / "cache")
        devices.configure(self.cache.folder / "compiled")
        jax.config.update("jax_enable_compilation_cache", False)

    @property
    def run_folder(self) -> Path:
        return self.work / "runs" / digest(asdict(self.config))

    def _job(self, folder: Path, members: int = 1) -> Job:
        data = check_dataset(open_dataset(folder), self.config.data, self.cache)
        hyperparameters, folds = tuple(self.config.hyperparameters().items()), data.folds
        chosen = [Member(folds[i % len(folds)], i // len(folds), "", hyperparameters) for i in range(members)]
        return Job(self.config, data, chosen, Engine(self.run_folder, self.cache, self.log, target=self.target))

    def video_job(self, members: int = 1) -> Job:
        job = self._job(fixtures.simulated(self.work, **self._video_options), members)
        job.decode()
        return job

    def _first_stage(self, job: Job) -> Training:
        return Training(job.prepared(job.stages[0], job.members), job.data.stores, job.members)

    def frames(self, members: int = 1) -> Training:
        """The stage that trains a config's first backbone: GRAD's on frames, or the modality study's on clips."""
        return self._first_stage(self.video_job(members))

    def features(self) -> Inference:
        """GRAD's backbones with random weights, on every frame."""
        job = self.video_job()
        weights = jax.device_get(jax.jit(job.stages[0].init)(jax.random.key(0)))
        predictor = job.predictor.features["features"].predictor
        return Inference(predictor, weights, {"video": np.arange(predictor.stores["video"].shape[0], dtype=np.int32)})

    def temporal(self, window: int, members: int) -> Training:
        """GRAD's second stage, on recordings of `window` steps."""
        return self._first_stage(self._job(fixtures.with_features(self.work, window, self.cache), members))

    def _people_job(self, members: int = 1) -> Job:
        return self._job(fixtures.simulated(self.work, simulate_people, shorter=2), members)

    def appearance(self) -> Inference:
        """Early recognition's frozen backbone, on the people of one recording."""
        job = self._people_job()
        job.decode()
        features = job.predictor.features["features"]
        rows = features.rows(next(iter(job.data.timeline.steps)))
        return Inference(features.predictor, features.encoder.frozen_variables(), rows)

    def points(self, members: int) -> Training:
        """Early recognition's graphs. Noise stands in for the cached features of each person's appearance."""
        job, rng = self._people_job(members), np.random.default_rng(0)
        boxes, width = job.data.timeline.tables["boxes"], job.predictor.shapes["features"][1]
        features = {name: rng.random((*x.shape[:2], width), np.float32).astype(np.float16) for name, x in boxes.items()}
        job.data.stores |= {"boxes": Store(boxes), "features": Store(features)}
        return Training(job.stages[0], job.data.stores, job.members)
