"""A function for each kind of case."""

import copy
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from benchmarks.peers.clips import Clips, JpegClips
from benchmarks.peers.frames import CLASSES, Frames, Jpegs, fold_batch_norms
from benchmarks.peers.job import cross_validate
from benchmarks.peers.temporal import COLUMNS, Memory, Temporal, optimiser_groups
from benchmarks.peers.tuning import CORES, DEVICE, Tuning, in_parallel, wait
from benchmarks.timing import measure

Result = dict[str, Any]


def _count(*modules: torch.nn.Module) -> int:
    return sum(p.numel() for module in modules for p in module.parameters() if p.requires_grad)


def _timed(prepare: Callable[[], Callable], items: int, seconds: float) -> Result:
    start = time.perf_counter()
    step = prepare()
    return {"compile_s": time.perf_counter() - start} | measure(step, wait, items, seconds)


def _jpeg_batches(jpegs: str, size: int, kind: Callable = Jpegs) -> Callable[[], list[Tensor]]:
    batches = iter(kind(sorted(Path(jpegs).glob("*/*"))).loader(size, steps=10**4))
    return lambda: [x.to(DEVICE, non_blocking=True) for x in next(batches)]


def pipeline(config: Any, jpegs: str, seconds: float) -> Result:
    return measure(_jpeg_batches(jpegs, config.frames.batch), wait, config.frames.batch, seconds)


def frames(config: Any, jpegs: str, seconds: float, jpeg: bool = False, **options: bool) -> Result:
    tuning, c = Tuning(**options), config.frames
    model = Frames(c, tuning).to(DEVICE, memory_format=tuning.memory_format)
    step = tuning.training_step(tuning.compile(model), tuning.adam((model.parameters(), c.optimiser)))
    fresh = _jpeg_batches(jpegs, c.batch)
    if not jpeg:
        batch = fresh()
        fresh = batch.copy  # This also ends the loader's workers.
    return _timed(lambda: tuning.captured(lambda: step(*fresh())), c.batch, seconds) | {"parameters": _count(model)}


def features(config: Any, jpegs: str, seconds: float, batch: int, **options: bool) -> Result:
    tuning = Tuning(**options)
    model, images = Frames(config.frames, tuning).eval(), _jpeg_batches(jpegs, batch)()[0]
    if tuning.fused:
        fold_batch_norms(model)
    model.networks.to(torch.bfloat16 if tuning.half else torch.float32)
    forward = tuning.compile(model.to(DEVICE, memory_format=tuning.memory_format))
    with torch.no_grad(), tuning.autocast():
        return _timed(lambda: tuning.captured(lambda: forward(images)), batch, seconds)


def clips(config: Any, jpegs: str, seconds: float, jpeg: bool = False, **options: bool) -> Result:
    tuning, batch, o = Tuning(**options), config.training.batch, config.training.whole
    model = Clips(config.clips, tuning).to(DEVICE)
    sgd = torch.optim.SGD(
        model.parameters(), o.learning_rate, o.momentum, weight_decay=o.weight_decay, fused=tuning.fused or None
    )
    step, length = tuning.training_step(tuning.compile(model), sgd), 1 if model.flat else config.clips.frames
    fresh = _jpeg_batches(jpegs, batch, partial(JpegClips, length=length))
    fresh = fresh if jpeg else fresh().copy
    return _timed(lambda: tuning.captured(lambda: step(*fresh())), batch, seconds) | {"parameters": _count(model)}


def _stacked_loss(models: list[Temporal], memories: list[Memory], tuning: Tuning) -> tuple[Callable, dict[str, Tensor]]:
    params, _ = torch.func.stack_module_state(models)
    template = copy.deepcopy(models[0]).to("meta")
    each = torch.vmap(lambda p, *batch: torch.func.functional_call(template, p, batch), randomness="different")
    each = tuning.compile(each)

    def loss(features: Tensor, kinematics: Tensor, labels: Tensor) -> Tensor:
        remembered = torch.stack([memory(k) for memory, k in zip(memories, kinematics)])
        return each(params, features, kinematics, remembered, labels).sum()

    return loss, params


def temporal(
    config: Any, jpegs: None, seconds: float, window: int, members: int, stacked: bool = False, **options: bool
) -> Result:
    """`members=0` is one per core."""
    tuning, members = Tuning(**options), members or min(CORES, 8)
    models = [Temporal(config, 512, tuning.reformulated).to(DEVICE) for _ in range(members)]
    memories = [Memory(config).to(DEVICE) for _ in range(members)]
    batch = (
        torch.randn(members, window, 3, 512, device=DEVICE),
        torch.randn(members, window, COLUMNS, device=DEVICE),
        torch.randint(CLASSES, (members, window), device=DEVICE),
    )

    def single(i: int) -> Callable:
        forward = tuning.compile(models[i])
        groups = optimiser_groups(config, dict(models[i].named_parameters()), [memories[i]])
        step = tuning.training_step(lambda x, k, y: forward(x, k, memories[i](k), y), tuning.adam(*groups))
        return tuning.captured(lambda: step(*(x[i] for x in batch)))

    def prepare() -> Callable:
        if not stacked:
            return in_parallel([single(i) for i in range(members)])
        loss, params = _stacked_loss(models, memories, tuning)
        step = tuning.training_step(loss, tuning.adam(*optimiser_groups(config, params, memories)))
        return tuning.captured(lambda: step(*batch))

    return _timed(prepare, members * window, seconds) | {"parameters": _count(models[0], memories[0])}


def points(
    config: Any,
    jpegs: None,
    seconds: float,
    people: int,
    features: int,
    members: int,
    shared: bool = False,
    **options: bool,
) -> Result:
    """`members=0` is one per core."""
    from benchmarks.peers.points import Points

    tuning, members, steps = Tuning(**options), members or min(CORES, 8), round(config.observed_s * config.data.hz)
    shape = config.training.batch, steps, people
    models = [Points(config, steps, people, features, shared).to(DEVICE) for _ in range(members)]
    drawn = torch.rand(*shape, features).half(), torch.rand(*shape, 3), torch.randint(CLASSES, shape[:1])
    batch = [x.to(DEVICE) for x in drawn]

    def single(model: Points) -> Callable:
        step = tuning.training_step(tuning.compile(model), tuning.adam((model.parameters(), config.training.optimiser)))
        return tuning.captured(lambda: step(*batch))

    items = members * config.training.batch * steps
    return _timed(lambda: in_parallel(list(map(single, models))), items, seconds) | {"parameters": _count(models[0])}


def job(config: Any, jpegs: str, seconds: float, **options: bool) -> Result:
    return {"accuracy": cross_validate(config, Path(jpegs), Tuning(**options))}
