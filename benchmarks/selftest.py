"""A first run on new hardware: losses against the CPU's, saving and resuming, and fast forms against plain ones."""

import argparse
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks import formulations
from benchmarks.timing import measure
from benchmarks.workloads import Training, Workloads
from jaxsurg.errors import InputError
from jaxsurg.progress import Log
from jaxsurg.storage import as_path, write_json
from jaxsurg.training import devices
from jaxsurg.training.checkpoints import Checkpoints
from jaxsurg.training.hosts import Hosts
from jaxsurg.training.layout import DataParallel, Layout, Stacked
from jaxsurg.training.lease import exclusive
from jaxsurg.training.stage import Member, Stage
from jaxsurg.training.step import Carry, Stepper

Row = dict[str, Any]
STEPS = 10
TOLERANCES = {"float32": 2e-3, "bfloat16": 5e-2, "float16": 5e-2}
SMALL = "--frames.size 64 80 --frames.crop 64 --frames.width 8 --frames.views fourier --frames.weights None"
# Adam turns a rounding error in a tiny gradient into a whole step, which at the usual rates soon shows in the loss.
SMALL += " --frames.optimiser.learning_rate 1e-5 --temporal.optimiser.learning_rate 1e-4 --temporal.steps 100"
SMALL_CLIPS = "--weights.x3d_m None --clips.size 36 40 --clips.crop 32 --clips.frames 4 --clips.narrowing 3"
SMALL_CLIPS += " --clips.most_blocks 1 --training.adapt_epochs 0 --training.whole.learning_rate 1e-3"
SMALL_CLIPS += " --data.streams video --data.hz 5 --data.k 2 --data.validate False"
SHORT_VIDEO = {"surgeons": 2, "trials": 1, "seconds": 60, "size": (64, 80), "fps": 5}


def _losses(stepper: Stepper, member: Member, carry: Carry, steps: range) -> tuple[Carry, list[float]]:
    """The sum of the losses so far, after each step, from each of this host's devices."""
    sums = []
    for step in steps:
        carry, total = stepper.step(carry, stepper.batch([member], step))
        sums.append(np.atleast_1d(jax.device_get(total)))
    return carry, np.array(sums).tolist()


def _layout(stage: Stage, where: Sequence[Any]) -> Layout:
    local = [device for device in where if device.process_index == jax.process_index()]
    return Stacked(len(local), local) if stage.name == "temporal" else DataParallel(stage.items, where)


def _resumes(stepper: Stepper, member: Member, expected: list[float], saved: Checkpoints) -> bool:
    carry, _ = _losses(stepper, member, stepper.init([member]), range(STEPS // 2))
    saved.save(STEPS // 2, jax.tree.leaves(stepper.layout.split(carry)[0]))
    start, leaves = saved.newest(Log(quiet=True))
    saved.delete()
    resumed = _losses(stepper, member, stepper.restore([leaves]), range(start, STEPS))[1]
    return np.allclose(resumed, expected[STEPS // 2 :], rtol=1e-3)


def _small_stages(work: str, precision: str) -> dict[str, Training]:
    batch = max(jax.device_count(), 16)
    grad_options = f"{SMALL} --precision {precision} --frames.batch {batch}"
    clip_options = f"{SMALL_CLIPS} --precision {precision} --training.batch {batch}"
    grad = Workloads(work, "grad", grad_options, video_options=SHORT_VIDEO)
    sensors = Workloads(work, "sensors", clip_options, video_options=SHORT_VIDEO)
    return {"frames": grad.frames(), "temporal": grad.temporal(128, 1), "X3D": sensors.frames()}


def check_training(work: str, out: Path, hosts: Hosts, precisions: Sequence[str]) -> Iterator[Row]:
    references: dict[str, np.ndarray] = {}
    for precision in precisions:
        for name, (stage, stores, (member,)) in _small_stages(work, precision).items():
            with jax.default_matmul_precision("highest" if precision == "float32" else "default"):
                if name not in references:
                    cpu = Stepper(stage, stores, _layout(stage, jax.local_devices(backend="cpu")[:1]), member, 0)
                    references[name] = np.diff(
                        _losses(cpu, member, cpu.init([member]), range(STEPS))[1], axis=0, prepend=0
                    )
                hosts.wait()
                stepper = Stepper(stage, stores, _layout(stage, jax.devices()), member, 2**30)
            sums = _losses(stepper, member, stepper.init([member]), range(STEPS))[1]
            error = float(np.abs(np.diff(sums, axis=0, prepend=0) / references[name] - 1).max())
            found = f"within {error:.0e} of the CPU's, where {TOLERANCES[precision]:.0e} passes"
            yield {
                "check": f"{name} losses in {precision}",
                "passed": error < TOLERANCES[precision],
                "found": found,
            }
            if precision == "float32":
                saved = Checkpoints(out / f"host-{hosts.index}.checkpoints", Path(work))
                passed = bool(_resumes(stepper, member, sums, saved))
                yield {"check": f"{name} saved and resumed", "passed": passed, "found": f"through {out}"}


def time_formulations(batch: int, seconds: float) -> Iterator[Row]:
    for name, pair in formulations.pairs(batch).items():
        dtype, rng = jnp.float32 if pair.float32 else devices.compute_dtype("auto"), np.random.default_rng(0)
        arguments = [jnp.asarray(0.1 * rng.standard_normal(shape, np.float32), dtype) for shape in pair.shapes]

        def rate(function: Any, arguments: list = arguments) -> float:
            step = jax.jit(jax.value_and_grad(lambda xs: jnp.square(function(*xs)).mean(dtype=jnp.float32)))
            last: list[Any] = [None]
            return measure(
                lambda: last.__setitem__(0, step(arguments)), lambda: jax.block_until_ready(last), 1, seconds
            )["per_s"]

        ratio = rate(pair.fast) / rate(pair.plain)
        yield {"check": name, "passed": None, "found": f"{ratio:.2f} times as fast as its plain form", "ratio": ratio}


def time_step(work: str, per_device: int) -> Row:
    """With a fixed number of steps, since all hosts must take as many."""
    options = f"--frames.weights None --frames.batch {per_device * jax.device_count()}"
    stage, stores, (member,) = Workloads(work, "grad", options, video_options=SHORT_VIDEO).frames()
    stepper = Stepper(stage, stores, DataParallel(stage.items, jax.devices()), member, 2**32)
    carry, start = _losses(stepper, member, stepper.init([member]), range(2))[0], time.perf_counter()
    for step in range(STEPS):
        carry = stepper.step(carry, stepper.batch([member], step))[0]
    jax.block_until_ready(carry)
    rate = STEPS * stage.items / (time.perf_counter() - start)
    return {
        "check": "grad's frames stage",
        "passed": None,
        "found": f"{rate:,.0f} frames/s at batch {stage.items}",
        "per_s": rate,
    }


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.selftest", description=__doc__)
    parser.add_argument("--out", required=True, help="a folder, best on the bucket that runs will use")
    parser.add_argument("--quick", action="store_true", help="only the checks in float32, and no timings")
    args, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as work:
        devices.configure(Path(work, "compiled"))
        out, hosts = as_path(args.out), Hosts.join()
        batch, log = 2 if devices.on_cpu() else 64, Log(quiet=True)

        half_precision = "bfloat16" if devices.on_cpu() else jnp.dtype(devices.compute_dtype("auto")).name

        def everything() -> Iterator[Row]:
            yield from check_training(work, out, hosts, ["float32"] if args.quick else ["float32", half_precision])
            if not args.quick:
                yield time_step(work, batch)
                yield from time_formulations(batch, 0.3) if hosts.leads else ()

        with hosts.together(), exclusive(out / f"host-{hosts.index}", log):
            for row in everything():
                rows.append(row)
                verdict = {True: "ok", False: "FAILED", None: "timed"}[row["passed"]]
                print(f"{verdict:6} {row['check']}: {row['found']}", flush=True)
            passed = all(hosts.gather(all(row["passed"] is not False for row in rows)))
            if hosts.leads:
                write_json(out / "selftest.json", {"device": devices.describe(), "passed": passed, "rows": rows})
    return 0 if passed else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except InputError as error:
        sys.exit(f"selftest: {error}")
