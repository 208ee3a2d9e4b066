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
from jaxsurg.data.video.frames import decode_all
from jaxsurg.methods.configs import load_config
from jaxsurg.methods.early.appearance import PeopleEncoder
from jaxsurg.methods.grad.temporal import TemporalStage
from jaxsurg.methods.grad.windows import member_inputs
from jaxsurg.methods.sensors.clips import ClipEncoder
from jaxsurg.methods.sensors.network import Network
from jaxsurg.options import override
from jaxsurg.progress import Log
from jaxsurg.storage import digest
from jaxsurg.training import devices
from jaxsurg.training.engine import Engine
from jaxsurg.training.inference import Predictor
from jaxsurg.training.stage import Batch, Member, Stage, Weights


class Training(NamedTuple):
    stage: Stage
    members: list[Member]


class Inference(NamedTuple):
    predictor: Predictor
    weights: Weights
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

    def _job(self, folder: Path, members: int = 1) -> Any:
        data = check_dataset(open_dataset(folder), self.config.data, self.cache)
        numbers, folds = tuple(self.config.numbers().items()), data.folds
        chosen = [Member(folds[i % len(folds)], i // len(folds), "", numbers) for i in range(members)]
        return self.config.job(data, chosen, Engine(self.run_folder, self.cache, self.log, target=self.target))

    def video_job(self) -> Any:
        return self._job(fixtures.simulated(self.work, **self._video_options))

    def frames(self) -> Training:
        """GRAD's first stage."""
        job = self.video_job()
        return Training(job.first_stage(), job.members)

    def features(self) -> Inference:
        """GRAD's backbones with random weights, on every frame."""
        job = self.video_job()
        weights = jax.device_get(jax.jit(lambda key: job.backbones.init(None, key))(jax.random.key(0)))
        rows = np.arange(job.encoder.stores["frames"].shape[0], dtype=np.int32)
        return Inference(job.engine.extractor(job.encoder).predictor, weights, {"frames": rows})

    def temporal(self, window: int, members: int) -> Training:
        """GRAD's second stage, on recordings of `window` steps."""
        job = self._job(fixtures.with_features(self.work, window, self.cache), members)
        inputs = member_inputs(job.data.recordings, job.features())
        return Training(TemporalStage(job.config, inputs, job.targets), job.members)

    def clips(self) -> Training:
        """The first phase that the modality study's colour backbone trains."""
        job = self.video_job()
        decode_all(job.videos, self.config.clips.size, self.cache, self.log)
        encoder = ClipEncoder(Network(job.config, "rgb"), job.data.recordings, self.cache)
        return Training(job.first_stage(encoder), job.members)

    def _people_job(self, members: int = 1) -> Any:
        return self._job(fixtures.simulated(self.work, simulate_people, shorter=2), members)

    def appearance(self) -> Inference:
        """Early recognition's frozen backbone, on the people of one recording."""
        job = self._people_job()
        decode_all(job.videos, self.config.appearance.size, self.cache, self.log)
        encoder = PeopleEncoder(job.appearance, job.people, self.cache)
        rows = encoder.rows(next(iter(job.people.steps)))
        return Inference(job.engine.extractor(encoder).predictor, job.appearance.start, rows)

    def points(self, members: int) -> Training:
        """Early recognition's graphs. Noise stands in for the cached features of each person's appearance."""
        job, rng = self._people_job(members), np.random.default_rng(0)
        width = self.config.appearance.bins**2 * job.appearance.channels
        features = {
            name: rng.random((*boxes.shape[:2], width), np.float32).astype(np.float16)
            for name, boxes in job.people.boxes.items()
        }
        return Training(job.graph_stage(job.people.stores(features)), job.members)
