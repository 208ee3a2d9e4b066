"""The ways to make a PyTorch step fast."""

import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import torch

CUDA = torch.cuda.is_available()
DEVICE = "cuda" if CUDA else "cpu"
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
torch.backends.cudnn.benchmark = True


def wait() -> None:
    if CUDA:
        torch.cuda.synchronize()


@dataclass
class Tuning:
    """All off is plain PyTorch: eager, at default precision."""

    half: bool = False
    fused: bool = False
    """Fused Adam, channels-last and TF32. `half` implies it."""
    compiled: bool = False
    graph: bool = False
    """One CUDA graph per step, where there is CUDA."""
    reformulated: bool = False
    """jaxsurg's space-to-depth stem, and its convolutions over time as matrix products."""

    channels_first: bool = False
    """For clips, whose convolutions may be faster that way."""

    def __post_init__(self) -> None:
        self.fused |= self.half
        self.graph &= CUDA
        torch.backends.cuda.matmul.allow_tf32 = self.fused

    @property
    def memory_format(self) -> torch.memory_format:
        return torch.channels_last if self.fused else torch.contiguous_format

    def autocast(self) -> Any:
        return torch.autocast(DEVICE, torch.bfloat16, self.half, cache_enabled=False)

    def compile(self, function: Callable) -> Callable:
        mode = "max-autotune-no-cudagraphs" if CUDA else None
        return torch.compile(function, mode=mode, dynamic=False) if self.compiled else function

    def adam(self, *groups: tuple[Iterable[torch.Tensor], Any]) -> torch.optim.Optimizer:
        """For pairs of parameters and the product's options for them."""
        listed = [{"params": list(p), "lr": o.learning_rate, "weight_decay": o.weight_decay} for p, o in groups]
        return torch.optim.AdamW(listed, fused=self.fused or None, capturable=self.graph)

    def training_step(self, loss: Callable[..., torch.Tensor], optimiser: torch.optim.Optimizer) -> Callable:
        def step(*batch: torch.Tensor) -> None:
            optimiser.zero_grad(set_to_none=True)
            with self.autocast():
                value = loss(*batch)
            value.backward()
            optimiser.step()

        return step

    def captured(self, step: Callable[[], Any]) -> Callable[[], Any]:
        """`step` after its first calls, which compile, and as a CUDA graph if that is asked for."""
        if not self.graph:
            if self.compiled:
                step()
            return step
        stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(3):
                step()
        torch.cuda.current_stream().wait_stream(stream)
        with torch.cuda.graph(graph):
            step()
        # The graph replays on the tensors that `step` holds, so it must stay alive.
        return lambda keep=step: graph.replay()  # type: ignore[misc]


def in_parallel(steps: Sequence[Callable[[], Any]]) -> Callable[[], None]:
    """All of `steps` at once: each on its own CUDA stream, or on its own core."""
    if len(steps) == 1:
        return steps[0]
    if not CUDA:
        pool = ThreadPoolExecutor(len(steps), initializer=torch.set_num_threads, initargs=(1,))

        def on_cores() -> None:
            list(pool.map(lambda step: step(), steps))

        return on_cores
    streams = [torch.cuda.Stream() for _ in steps]

    def on_streams() -> None:
        for stream, step in zip(streams, steps):
            with torch.cuda.stream(stream):
                step()

    return on_streams
