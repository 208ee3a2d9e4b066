"""The whole cross-validation in PyTorch, fold after fold."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmarks.peers.frames import Frames, Jpegs
from benchmarks.peers.temporal import COLUMNS, Memory, Temporal, optimiser_groups
from benchmarks.peers.tuning import DEVICE, Tuning


def _fit(step: Any, optimiser: torch.optim.Optimizer, batches: Iterable, steps: int) -> None:
    rates = [group["lr"] for group in optimiser.param_groups]
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rates, steps, pct_start=0.1, cycle_momentum=False)
    for batch in batches:
        step(*(x.to(DEVICE, non_blocking=True) for x in batch))
        schedule.step()


def _features(c: Any, folders: list[Path], trains: np.ndarray, held: Tensor | None, tuning: Tuning) -> Tensor:
    """Fine-tunes on the frames that `trains` marks. They are read from JPEG files unless `held` has them."""
    everything, rows = Jpegs(folders), torch.from_numpy(np.flatnonzero(trains))
    model = Frames(c, tuning).to(DEVICE, memory_format=tuning.memory_format)
    steps = -(-int(c.epochs * len(rows)) // c.batch)
    batches: Iterable
    if held is None:
        parents = {everything.files[i].parent for i in rows}
        batches = Jpegs([folder for folder in folders if folder in parents]).loader(c.batch, steps)
    else:
        order = torch.cat([rows[torch.randperm(len(rows))] for _ in range(int(c.epochs) + 2)])
        batches = ((held[i], torch.from_numpy(everything.labels)[i]) for i in order.split(c.batch)[:steps])
    optimiser = tuning.adam((model.parameters(), c.optimiser))
    _fit(tuning.training_step(model, optimiser), optimiser, batches, steps)
    model.eval()
    with torch.no_grad(), tuning.autocast():
        frames = (x for x, _ in everything.loader(256)) if held is None else held.split(256)
        return torch.cat([model(x.to(DEVICE, non_blocking=True)).float() for x in frames])


def cross_validate(config: Any, root: Path, tuning: Tuning) -> float:
    """The mean accuracy over recordings. Tuned, it reads the JPEG files once and keeps them on the device."""
    folders = sorted(root.glob("*/*"))
    tables = [np.load(folder / "tables.npz") for folder in folders]
    labels = [torch.from_numpy(table["labels"]).long().to(DEVICE) for table in tables]
    kinematics = torch.from_numpy(np.concatenate([table["kinematics"] for table in tables])).to(DEVICE)
    lengths, rng, scores, augment = [len(y) for y in labels], np.random.default_rng(0), [], config.augment
    held = torch.cat([x for x, _ in Jpegs(folders).loader(256)]).to(DEVICE) if tuning.fused else None
    for group in sorted({folder.parent for folder in folders}):
        training = np.array([folder.parent != group for folder in folders])
        trains = np.repeat(training, lengths)
        features, motions = (
            ((x - x[trains].mean(0)) / (x[trains].std(0) + 1e-3)).split(lengths)
            for x in (_features(config.frames, folders, trains, held, tuning), kinematics)
        )
        model, memory = Temporal(config, features[0].shape[2]).to(DEVICE), Memory(config).to(DEVICE)

        def window(i: int, features: Any = features, motions: Any = motions) -> tuple[Tensor, ...]:
            steps = torch.arange(0, lengths[i] - 1, np.exp(rng.uniform(-augment.stretch, augment.stretch))).long()
            size = round(config.window_s * config.data.hz)
            steps = steps[rng.integers(max(len(steps) - size, 0) + 1) :][:size]
            gain, shift = torch.randn(2, COLUMNS, device=DEVICE)
            return (
                features[i][steps],
                motions[i][steps] * (1 + augment.gain * gain) + augment.shift * shift,
                labels[i][steps],
            )

        optimiser = tuning.adam(*optimiser_groups(config, dict(model.named_parameters()), [memory]))
        step = tuning.training_step(lambda x, k, y, model=model, memory=memory: model(x, k, memory(k), y), optimiser)
        steps = config.temporal.steps or 1500
        _fit(step, optimiser, map(window, rng.choice(np.flatnonzero(training), steps)), steps)
        model.eval()
        with torch.no_grad():
            for i in np.flatnonzero(~training):
                guessed = model(features[i], motions[i], memory(motions[i])).argmax(1)
                scores.append(100 * (guessed == labels[i]).float().mean().item())
    return float(np.mean(scores))
