"""Tracing a case's programs for absent devices, and compiling them. This is what each case's own process runs."""

import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

from benchmarks.gpu_compile import faults, hlo, roofline
from benchmarks.gpu_compile.cards import CARDS, absent_devices
from benchmarks.gpu_compile.cases import CASES, Case
from benchmarks.workloads import Inference, Training, Workloads
from jaxsurg.methods.grad.windows import training_window_s
from jaxsurg.ops.corruptions import CORRUPTIONS, trace_corruption
from jaxsurg.pipeline import streaming
from jaxsurg.pipeline.features import encode
from jaxsurg.training import devices
from jaxsurg.training.layout import DataParallel
from jaxsurg.training.memory import choose_layout
from jaxsurg.training.step import Stepper

SHORT_VIDEO = {"surgeons": 2, "trials": 1, "seconds": 60, "size": (32, 40), "fps": 5}
"""Frames are cached at the config's size whatever the video's is, so a small video gives the same programs."""
PAPER_WINDOW = 1024
"""Steps, for a config that trains on whole recordings."""


class Programs:
    """A method for each kind of case, which gives its traced programs."""

    def __init__(self, case: Case, target: devices.Devices, work: Path) -> None:
        self.workloads = Workloads(work, case.config, case.overrides, target=target, video_options=SHORT_VIDEO)
        self.config, self.target = self.workloads.config, target

    def _stepper(self, training: Training) -> Stepper:
        """With all data on the card, as it is when it fits."""
        stage, stores, members = training
        return Stepper(stage, stores, choose_layout(stage, members, self.target), members[0], budget=2**62)

    def _inference(self, inference: Inference) -> Any:
        return inference.predictor.program(inference.weights, inference.rows).traced

    def frames(self) -> Iterator[Any]:
        yield self._stepper(self.workloads.frames(members=8)).traced

    def features(self) -> Iterator[Any]:
        yield self._inference(self.workloads.features())

    def _temporal_stepper(self, members: int) -> Stepper:
        window_s = training_window_s(self.config)
        window = round(window_s * self.config.data.hz) if window_s else PAPER_WINDOW
        return self._stepper(self.workloads.temporal(window, members))

    def temporal(self) -> Iterator[Any]:
        yield self._temporal_stepper(members=8).traced

    def clips(self) -> Iterator[Any]:
        yield self._stepper(self.workloads.frames()).traced

    def appearance(self) -> Iterator[Any]:
        yield self._inference(self.workloads.appearance())

    def points(self) -> Iterator[Any]:
        yield self._stepper(self.workloads.points(members=9)).traced

    def stream(self) -> Iterator[Any]:
        """One step of one model, on one card: its backbones, and then its temporal model."""
        job, layout = self.workloads.video_job(), DataParallel(1, self.target)
        rows = {"video": np.zeros((1, *self.config.frames.size, 3), np.uint8)}
        arguments: Any = self.workloads.features().weights, rows
        yield jax.jit(partial(encode, job.network, "features")).trace(*layout.abstract(arguments, layout.common))
        stacked = self._temporal_stepper(members=1).blank.state.variables
        variables = jax.tree.map(lambda x: np.zeros(x.shape[1:], x.dtype), stacked)
        inputs = streaming.step_inputs(job.predictor.shapes, {})
        arguments = variables, streaming.initial_state(job.network, variables, inputs), inputs
        yield jax.jit(partial(streaming.advance, job.network)).trace(*layout.abstract(arguments, layout.common))

    def corruptions(self) -> Iterator[Any]:
        size = self.config.frames.size
        count = len(self.target) * devices.inference_batch(self.config.frames.pixels, self.target)
        layout = DataParallel(count, self.target)
        batch = np.zeros((count, *size, 3), np.uint8), np.zeros((count, 2), np.uint32)
        frames, seeds = layout.abstract(batch, layout.batch)
        for name in CORRUPTIONS:
            yield trace_corruption(frames, seeds, name)


def _memory(compiled: Any) -> int:
    """Of each card. A result that is written over a donated argument takes no more."""
    stats = compiled.memory_analysis()
    inputs_and_outputs = stats.argument_size_in_bytes + stats.output_size_in_bytes - stats.alias_size_in_bytes
    return inputs_and_outputs + stats.temp_size_in_bytes


def run(case: str, gpu: str, count: int, work: str, hlo_file: str | None) -> dict[str, Any]:
    """A case's figures. With several programs, the memory is the largest, and the others are sums."""
    programs = Programs(CASES[case], absent_devices(gpu, count), Path(work))
    traced = list(getattr(programs, CASES[case].kind)())
    start = time.perf_counter()
    compiled = [each.lower().compile() for each in traced]
    compile_s = time.perf_counter() - start
    texts = [each.as_text() for each in compiled]
    if hlo_file:
        Path(hlo_file).write_text("\n".join(texts), "utf-8")
    parsed = [hlo.parse(text) for text in texts]
    kernels = [kernel for program in parsed for kernel in roofline.kernels(program)]
    found = list(faults.float32_convolutions(kernels))
    for program in parsed:
        found += faults.half_precision_sums(program)
    return {
        "precision": np.dtype(devices.compute_dtype(programs.config.precision, programs.target)).name,
        "programs": len(compiled),
        "compile_s": round(compile_s, 1),
        "memory_bytes": max(map(_memory, compiled)),
        "kernels": sum(kernel.runs for kernel in kernels),
        "bytes_moved": round(sum(kernel.runs * kernel.bytes_moved for kernel in kernels)),
        "collectives": sum(kernel.runs for kernel in kernels if kernel.is_collective),
        "roofline_ms": round(1000 * sum(kernel.seconds(CARDS[gpu]) for kernel in kernels), 2),
        "faults": found,
    }
