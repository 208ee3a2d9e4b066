"""The jaxsurg side of each case: timing the product's own steps and commands."""

import json
import os
import resource
import shutil
import subprocess
import sys
import time
from dataclasses import asdict
from importlib.metadata import version
from itertools import islice
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks import fixtures
from benchmarks.timing import REPEATS, host_peak_bytes, measure, summary
from benchmarks.workloads import Training, Workloads
from jaxsurg.data.checks import check_dataset
from jaxsurg.data.readers import open_dataset
from jaxsurg.data.store import prefetched
from jaxsurg.data.video.frames import decode_all, usable_cores
from jaxsurg.options import changed
from jaxsurg.pipeline.cross_validation import cross_validate
from jaxsurg.pipeline.ensemble import load
from jaxsurg.storage import digest
from jaxsurg.training import devices
from jaxsurg.training.feed import Feed
from jaxsurg.training.layout import DataParallel, Stacked
from jaxsurg.training.memory import make_stepper
from jaxsurg.training.optimiser import trained_parameters
from jaxsurg.training.stage import Member
from jaxsurg.training.step import SHORT_STEPS_PER_CALL, Stepper

Result = dict[str, Any]
ENDLESS = 10**8


def _flops(traced: Any, per_device: int = 1) -> float | None:
    """As XLA counts them in an accelerator's forms, since it counts a loop's body once and a CPU's have many loops."""
    counted = traced.lower(lowering_platforms=("cuda",)).cost_analysis()
    return (counted or {}).get("flops", 0) * per_device or None


class Bench:
    """A method for each kind of case."""

    def __init__(self, work: str, seconds: float, config: str = "grad", overrides: str = "", **options: Any) -> None:
        self.workloads = workloads = Workloads(work, config, overrides, demo=bool(options.get("demo")))
        self.work, self.config, self.cache, self.log = workloads.work, workloads.config, workloads.cache, workloads.log
        self.seconds, self.options = seconds, options

    def run(self, kind: str) -> Result:
        result = getattr(self, kind)()
        if "peak_bytes" not in result:
            stats = jax.local_devices()[0].memory_stats()
            result["peak_bytes"] = stats["peak_bytes_in_use"] if stats else host_peak_bytes()
        return result | {"config": asdict(self.config) | {"window_s": self.config.window_s}}

    def device(self) -> Result:
        """The machine, and the best rate of a large matrix product in the type that training uses."""
        side = 2048 if devices.on_cpu() else 8192
        x, product = jnp.ones((side, side), devices.compute_dtype("auto")), jax.jit(jnp.matmul)
        rates = [measure(lambda: product(x, x).block_until_ready(), int, 2 * side**3, 0.1)["per_s"] for _ in range(3)]
        peak = max(rates) * (1 if devices.on_cpu() else jax.device_count())
        return {"device": devices.describe(), "cpu": devices.on_cpu(), "peak_flops": peak, "jax": version("jax")}

    def _jpegs(self) -> Result:
        """The simulated video as the peers read it."""
        return {
            "jpegs": fixtures.for_peers(self.workloads.video_job().data.checked, self.config.frame_size, self.cache)
        }

    def _steps(self, stepper: Stepper, members: list[Member], fed: bool = False, first: int = 0) -> Result:
        count = stepper.steps_per_call
        carry, batch = [stepper.init(members)], stepper.batch(members, 0, count)
        with prefetched(lambda call: stepper.batch(members, call * count, count), 0, ENDLESS, 2) as batches:

            def step(fresh: bool = fed) -> None:
                carry[0] = stepper.step(carry[0], next(batches) if fresh else batch, count)[0]

            for _ in range(first // count):
                step(fresh=True)
            items = stepper.stage.items * len(members)
            result = measure(step, lambda: jax.block_until_ready(carry), items * count, self.seconds)
        flops = _flops(stepper.traced, stepper.layout.mesh.size if stepper.stage.stacked else 1)
        trained = trained_parameters(stepper.blank.state.variables["params"], stepper.stage.groups)
        sizes = [x.size for x in jax.tree.leaves(trained)]
        return result | {"flops": flops and flops / items, "parameters": sum(sizes) // stepper.layout.members}

    def _train(self, training: Training, first: int = 0, fed: bool = False) -> Result:
        start = time.perf_counter()
        stepper = make_stepper(*training)
        compile_s = time.perf_counter() - start
        # Members that do not fit at once take further rounds of this same step.
        return self._steps(stepper, training.members[: stepper.layout.members], fed, first) | {"compile_s": compile_s}

    def _fed(self, training: Training, budget: int | None) -> Result:
        start = time.perf_counter()
        stepper = make_stepper(*training, budget=budget)
        compile_s = time.perf_counter() - start
        bare, fed = (self._steps(stepper, training.members, fed) for fed in (False, True))
        return fed | {"compile_s": compile_s, "of_bare_step": fed["per_s"] / bare["per_s"]}

    def frames(self) -> Result:
        return self._train(self.workloads.frames()) | self._jpegs()

    def fed(self) -> Result:
        return self._fed(self.workloads.frames(), 2**62 if self.options["resident"] else 0) | self._jpegs()

    def clips(self) -> Result:
        training = self.workloads.frames()
        return (self._fed(training, None) if self.options["fed"] else self._train(training)) | self._jpegs()

    def points(self) -> Result:
        return self._train(self.workloads.points(self.options["members"]))

    def pipeline(self) -> Result:
        stage, stores, (member,) = self.workloads.frames()
        layout = DataParallel(stage.items)
        feed = Feed(stores, layout, budget=0)

        def make(step: int) -> Any:
            return jax.device_put(feed.on_host(stage.sample(member, step)), layout.batch)

        with prefetched(make, 0, ENDLESS) as batches:
            result = measure(lambda: jax.block_until_ready(next(batches)), int, stage.items, self.seconds)
        return result | self._jpegs()

    def features(self) -> Result:
        predictor, weights, rows = self.workloads.features()
        outputs = predictor(weights, {"video": np.resize(rows["video"], 10**7)})
        # The predictor runs a few batches ahead, so they arrive in bursts, and a step here is several.
        next(outputs)
        count = self.options.get("batches", 8)
        result = measure(lambda: list(islice(outputs, count)), int, count * predictor.size, self.seconds)
        flops = _flops(predictor.program(weights, rows).traced, predictor.layout.mesh.size)
        compile_s = self.log.seconds()["compiling"]
        return result | self._jpegs() | {"flops": flops and flops / predictor.size, "compile_s": compile_s}

    def temporal(self) -> Result:
        training = self.workloads.temporal(self.options["window"], self.options["members"])
        first = training.stage.steps(training.members[0]) if self.options["train_first"] else 0
        return self._train(training, first, fed=True) | {"host_ms": self._host_ms(training)}

    def _host_ms(self, training: Training) -> float:
        """One core's time to draw and send a step's batches for all members, with the data on the devices."""
        stage, _, members = training
        layout, steps = Stacked(len(members), jax.local_devices()[:1]), np.arange(SHORT_STEPS_PER_CALL)

        def draw() -> None:
            batches = layout.shard([stage.sample_many(member, steps) for member in members])
            jax.block_until_ready(layout.put(batches, layout.batch))

        return 1000 / measure(draw, int, len(steps), self.seconds)["per_s"]

    def scaling(self) -> Result:
        """The frames stage on 1, 2, 4 and so on of this host's devices, with the config's batch on each."""
        everything, rates = jax.local_devices(), {}
        for count in sorted({*(2**n for n in range(len(everything).bit_length())), len(everything)}):
            self.workloads.config = changed(self.config, {"frames.batch": count * self.config.frames.batch})
            stage, stores, members = self.workloads.frames()
            stepper = Stepper(stage, stores, DataParallel(stage.items, everything[:count]), members[0], 0)
            result = self._steps(stepper, members)
            rates[count] = result["per_s"]
        return result | {"by_devices": rates}

    def stream(self) -> Result:
        """One model that has hardly trained, given 640x480 frames."""
        folder = fixtures.simulated(self.work, surgeons=2, trials=1, seconds=8)
        run = self.workloads.run_folder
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
