"""The jaxsurg side of each case. It times the product's own steps, built as a run builds them."""

import json
import os
import resource
import shutil
import subprocess
import sys
import time
from dataclasses import asdict
from functools import cached_property
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks import fixtures
from benchmarks.timing import REPEATS, host_peak_bytes, measure, summary
from jaxsurg.data.cache import Cache
from jaxsurg.data.checks import check_dataset
from jaxsurg.data.frames import decode_all, frame_store, usable_cores
from jaxsurg.data.pipeline import prefetched
from jaxsurg.data.readers import open_dataset
from jaxsurg.data.simulators.people import simulate_people
from jaxsurg.methods.configs import load_config
from jaxsurg.methods.early.graphs import GraphStage
from jaxsurg.methods.experiment import cross_validate
from jaxsurg.methods.grad.features import FrameEncoder
from jaxsurg.methods.grad.frames import FrameStage
from jaxsurg.methods.grad.temporal import TemporalStage
from jaxsurg.methods.grad.windows import member_inputs
from jaxsurg.methods.model import load
from jaxsurg.methods.sensors.clips import ClipEncoder
from jaxsurg.methods.sensors.network import Network
from jaxsurg.options import override
from jaxsurg.progress import Log
from jaxsurg.storage import digest
from jaxsurg.training import devices
from jaxsurg.training.engine import Engine
from jaxsurg.training.extraction import Extractor
from jaxsurg.training.feed import Feed
from jaxsurg.training.hosts import Hosts
from jaxsurg.training.layout import DataParallel
from jaxsurg.training.memory import make_stepper
from jaxsurg.training.stage import Member, Stage
from jaxsurg.training.step import Stepper

Result = dict[str, Any]
ENDLESS = 10**8


def _flops(lowered: Any, per_device: int = 1) -> float | None:
    """As XLA counts them, which is once for the body of a loop."""
    return (lowered.cost_analysis() or {}).get("flops", 0) * per_device or None


class Bench:
    """A method for each kind of case."""

    def __init__(self, work: str, seconds: float, config: str = "grad", overrides: str = "", **options: Any) -> None:
        self.work, self.seconds, self.options, self.log = Path(work), seconds, options, Log(quiet=True)
        loaded = load_config(config)
        self.config: Any = override(loaded.demo() if options.get("demo") else loaded, overrides.split())
        self.cache = Cache(self.work / "cache")
        devices.configure(self.cache.folder / "compiled")
        jax.config.update("jax_enable_compilation_cache", False)

    def run(self, kind: str) -> Result:
        result = getattr(self, kind)()
        if "peak_bytes" not in result:
            stats = jax.local_devices()[0].memory_stats()
            result["peak_bytes"] = stats["peak_bytes_in_use"] if stats else host_peak_bytes()
        return result | {"config": asdict(self.config)}

    def device(self) -> Result:
        """The machine, and the best rate of a large matrix product in the type that training uses."""
        side = 2048 if devices.on_cpu() else 8192
        x, product = jnp.ones((side, side), devices.compute_dtype("auto")), jax.jit(jnp.matmul)
        rates = [measure(lambda: product(x, x).block_until_ready(), int, 2 * side**3, 0.1)["per_s"] for _ in range(3)]
        peak = max(rates) * (1 if devices.on_cpu() else jax.device_count())
        return {"device": devices.describe(), "cpu": devices.on_cpu(), "peak_flops": peak, "jax": version("jax")}

    def _job(self, folder: Path, members: int = 1) -> Any:
        data = check_dataset(open_dataset(folder), self.config.data, self.cache)
        numbers = tuple(self.config.numbers().items())
        chosen = [Member(data.folds[i % len(data.folds)], i // len(data.folds), "", numbers) for i in range(members)]
        return self.config.job(
            data, chosen, Engine(self.work / "runs" / digest(asdict(self.config)), self.cache, self.log)
        )

    @cached_property
    def frame_stage(self) -> tuple[FrameStage, Member, Result]:
        job, size = self._job(fixtures.simulated(self.work, size=(256, 320), fps=5)), self.config.frames.size
        decode_all(list(job.videos.values()), size, self.cache, self.log)
        stage = FrameStage(job.backbones, frame_store(job.videos, size, self.cache), job.data, job.targets)
        return stage, job.members[0], {"jpegs": fixtures.for_peers(job.data, size, self.cache)}

    def _steps(self, stepper: Stepper, members: list[Member], fed: bool = False, first: int = 0) -> Result:
        carry, batch = [stepper.init(members)], stepper.batch(members, 0)
        with prefetched(lambda step: stepper.batch(members, step), 0, ENDLESS) as batches:

            def step(fresh: bool = fed) -> None:
                carry[0] = stepper.step(carry[0], next(batches) if fresh else batch)[0]

            for _ in range(first):
                step(fresh=True)
            items = stepper.stage.items * len(members)
            result = measure(step, lambda: jax.block_until_ready(carry), items, self.seconds)
        flops = _flops(stepper.traced.lower(), stepper.layout.mesh.size if stepper.stage.stacked else 1)
        sizes = [x.size for x in jax.tree.leaves(stepper.blank.state.weights["params"])]
        return result | {"flops": flops and flops / items, "parameters": sum(sizes) // stepper.layout.members}

    def _train(self, stage: Stage, members: list[Member], first: int = 0) -> Result:
        start = time.perf_counter()
        stepper = make_stepper(stage, members)
        compile_s = time.perf_counter() - start
        # Members that do not fit at once take further rounds of this same step.
        return self._steps(stepper, members[: stepper.layout.members], first=first) | {"compile_s": compile_s}

    def frames(self) -> Result:
        stage, member, files = self.frame_stage
        return self._train(stage, [member]) | files

    def fed(self) -> Result:
        stage, member, files = self.frame_stage
        return self._fed(stage, member, 2**62 if self.options["resident"] else 0) | files

    def _fed(self, stage: Stage, member: Member, budget: int | None) -> Result:
        start = time.perf_counter()
        stepper = make_stepper(stage, [member], budget=budget)
        compile_s = time.perf_counter() - start
        bare, fed = (self._steps(stepper, [member], fed) for fed in (False, True))
        return fed | {"compile_s": compile_s, "of_bare_step": fed["per_s"] / bare["per_s"]}

    def clips(self) -> Result:
        job, size = self._job(fixtures.simulated(self.work, size=(256, 320), fps=5)), self.config.clips.size
        decode_all(job.videos, size, self.cache, self.log)
        stage = job.first_stage(ClipEncoder(Network(self.config, "rgb"), job.data.recordings, self.cache))
        result = self._fed(stage, job.members[0], None) if self.options["fed"] else self._train(stage, job.members)
        return result | {"jpegs": fixtures.for_peers(job.data, size, self.cache)}

    def points(self) -> Result:
        job = self._job(fixtures.simulated(self.work, simulate_people, shorter=2), self.options["members"])
        return self._train(GraphStage(self.config, job.people, job.stores(), job.targets), job.members)

    def pipeline(self) -> Result:
        stage, member, files = self.frame_stage
        layout = DataParallel(stage.items)
        feed = Feed(stage.stores, layout, budget=0)

        def make(step: int) -> Any:
            return jax.device_put(feed.on_host(stage.batch(member, step)), layout.batch)

        with prefetched(make, 0, ENDLESS) as batches:
            return measure(lambda: jax.block_until_ready(next(batches)), int, stage.items, self.seconds) | files

    def features(self) -> Result:
        stage, _, files = self.frame_stage
        weights = jax.device_get(jax.jit(lambda key: stage.backbones.init(None, key))(jax.random.key(0)))
        videos = {name: r.videos["video"] for name, r in stage.data.recordings.items()}
        predictor = Extractor(
            FrameEncoder(stage.backbones, videos, self.cache), self.cache, Hosts(), self.log
        ).predictor
        outputs = predictor(weights, {"frames": np.arange(10**7, dtype=np.int32) % stage.stores["frames"].shape[0]})
        # The predictor runs a few batches ahead, so they arrive in bursts, and a step here is several.
        next(outputs)
        result = measure(lambda: list(islice(outputs, 8)), int, 8 * predictor.size, self.seconds)
        flops = _flops(predictor.lowered, predictor.layout.mesh.size)
        return (
            result | files | {"flops": flops and flops / predictor.size, "compile_s": self.log.seconds()["compiling"]}
        )

    def temporal_stage(self, window: int, members: int) -> tuple[TemporalStage, list[Member]]:
        job = self._job(fixtures.with_features(self.work, window, self.cache), members)
        return TemporalStage(self.config, member_inputs(job.data.recordings, job.features()), job.targets), job.members

    def temporal(self) -> Result:
        stage, members = self.temporal_stage(self.options["window"], self.options["members"])
        return self._train(stage, members, stage.steps(members[0]) if self.options["train_first"] else 0)

    def scaling(self) -> Result:
        """The frames stage on 1, 2, 4 and so on of this host's devices, with the config's batch on each."""
        (stage, member, _), everything, rates = self.frame_stage, jax.local_devices(), {}
        for count in sorted({*(2**n for n in range(len(everything).bit_length())), len(everything)}):
            stage.items = count * self.config.frames.batch
            result = self._steps(Stepper(stage, DataParallel(stage.items, everything[:count]), member, 0), [member])
            rates[count] = result["per_s"]
        return result | {"by_devices": rates}

    def stream(self) -> Result:
        """One model that has hardly trained, given 640x480 frames."""
        folder = fixtures.simulated(self.work, surgeons=2, trials=1, seconds=8)
        run = self.work / "runs" / digest(asdict(self.config))
        cross_validate(self.config, folder, run, folds=["A"], cache=self.cache.folder, report=False, quiet=True)
        start, stream = time.perf_counter(), load(run).stream(self.cache.folder)
        compile_s = time.perf_counter() - start
        frame = np.random.default_rng(0).integers(0, 256, (480, 640, 3), np.uint8)
        row = np.ones(len(stream.columns))
        return measure(lambda: stream.step(frame, row), int, 1, self.seconds) | {"compile_s": compile_s}

    def decode(self) -> Result:
        seconds, videos = 5 if self.options["quick"] else 20, 2 * usable_cores()
        folder = fixtures.simulated(self.work, surgeons=1, trials=videos, seconds=seconds, size=(480, 640), fps=30)
        recordings, times = check_dataset(open_dataset(folder), self.config.data, self.cache).recordings, []
        for _ in range(REPEATS):
            shutil.rmtree(self.cache.folder / "frames", ignore_errors=True)
            start = time.perf_counter()
            decode_all([r.video for r in recordings.values() if r.video], self.config.frames.size, self.cache, self.log)
            times.append(time.perf_counter() - start)
        return summary(videos * seconds * 30, times) | {"peak_bytes": host_peak_bytes()}

    def job(self) -> Result:
        """The command, from the start of its process, with nothing cached but, if warm, the compiled programs."""
        folder, scratch = fixtures.simulated(self.work, **self.options["data"]), self.work / "job"
        data = check_dataset(open_dataset(folder), self.config.data, self.cache)
        files = {"jpegs": fixtures.for_peers(data, self.config.frames.size, self.cache)}
        config, compiled = self.work / "job.py", self.work / "job-compiled" / digest(asdict(self.config))
        config.write_text(f"from jaxsurg.methods.grad import *\n\ndef get_config():\n    return {self.config!r}\n")
        command = [sys.executable, "-m", "jaxsurg.train", "--config", config, "--data", folder]
        command += ["--out", scratch / "run", "--cache", scratch / "cache"]
        if not self.options["warm"]:
            shutil.rmtree(compiled, ignore_errors=True)
        for _ in range(2 if self.options["warm"] and not compiled.exists() else 1):
            shutil.rmtree(scratch, ignore_errors=True)
            start, environment = time.perf_counter(), os.environ | {"JAX_COMPILATION_CACHE_DIR": str(compiled)}
            subprocess.run(list(map(str, command)), env=environment, check=True)
        seconds, results = time.perf_counter() - start, json.loads((scratch / "run" / "results.json").read_text())
        return files | {
            "per_s": 1 / seconds,
            "compile_s": results["seconds"]["compiling"],
            "peak_bytes": host_peak_bytes(resource.RUSAGE_CHILDREN),
            "accuracy": results["metrics"]["accuracy"]["mean"],
        }


def run(kind: str, **arguments: Any) -> Result:
    return Bench(**arguments).run(kind)
