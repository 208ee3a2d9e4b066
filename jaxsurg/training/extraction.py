"""Running an encoder over whole recordings: into the cache and shared out among the hosts, or on perturbed video."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate
from pathlib import Path

import numpy as np

from jaxsurg.data.cache import Cache, write_rows
from jaxsurg.ops.corruptions import CORRUPTIONS, corrupt
from jaxsurg.progress import Log
from jaxsurg.training import sharing
from jaxsurg.training.hosts import Hosts
from jaxsurg.training.inference import Predictor, row_count
from jaxsurg.training.perturbations import BLACK, Perturbation
from jaxsurg.training.stage import Batch
from jaxsurg.training.variables import Variables


def _joined(batches: Iterable[Batch]) -> Batch:
    first, *others = batches
    return {name: np.concatenate([batch[name] for batch in (first, *others)]) for name in first}


def _write(
    outputs: Iterator[np.ndarray], fillers: Mapping[Path, int], counts: Mapping[Path, int], log: Log, title: str
) -> None:
    """Cuts the batches of `outputs` into files. Batches span recordings, so that only the last is padded.

    `fillers` lists the files in order, each with the number of rows before it that are thrown away.
    """
    left_over = next(outputs)

    def take(count: int) -> Iterator[np.ndarray]:
        nonlocal left_over
        while count:
            block, left_over = np.split(left_over if len(left_over) else next(outputs), [count])
            count -= len(block)
            yield block

    def counted(blocks: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        for block in blocks:
            advance(len(block))
            yield block

    with log.bar(title, sum(counts[path] for path in fillers), "steps") as advance:
        for path, filler in fillers.items():
            list(take(filler))
            write_rows(path, (counts[path], *left_over.shape[1:]), left_over.dtype, counted(take(counts[path])))
    next(outputs, None)  # This ends the predictor's loop, and with it the threads that prefetch.


def fill(
    predictor: Predictor,
    variables: Variables,
    rows: Mapping[Path, Batch],
    cache: Cache,
    hosts: Hosts,
    log: Log,
    title: str,
) -> None:
    """Leaves the outputs for each cache entry's `rows` in that entry, on every host. Every host must call it."""
    counts = {entry: row_count(batch) for entry, batch in rows.items()}
    offsets = dict(zip(counts, accumulate(counts.values(), initial=0)))

    def write(entries: list[Path]) -> None:
        # A CPU's rounding depends on a row's place in its batch. So each keeps the place that it has when no entry is
        # in the cache yet, and a run that was killed gets the same features as one that was not.
        batches, fillers, end = [], {}, 0
        for entry in sorted(entries, key=offsets.__getitem__):
            fillers[entry] = (offsets[entry] - end) % predictor.size
            end = offsets[entry] + counts[entry]
            batches.append({name: x[np.arange(-fillers[entry], len(x)).clip(0)] for name, x in rows[entry].items()})
        _write(predictor(variables, _joined(batches)), fillers, counts, log, title)

    sharing.fill(counts, write, cache, hosts)


def perturbed(
    predictor: Predictor, variables: Variables, rows: Mapping[str, Batch], perturbation: Perturbation, hz: float
) -> dict[str, np.ndarray]:
    """The outputs for each recording's `rows`, with its colour video perturbed."""
    batches = []
    for name, batch in rows.items():
        frames = predictor.stores["video"].rows(name)
        steps = batch["video"] - frames[0]
        shown, seeds = perturbation.shown(name, len(frames), hz)[steps], perturbation.seeds(name, len(frames))[steps]
        batches.append(batch | {"video": frames[shown], "is_lit": shown != BLACK, "seeds": seeds})

    # Frames are changed before the network's program sees them, so that one program serves every perturbation.
    def change(batch: Batch) -> Batch:
        frames, is_lit, seeds = (batch.pop(name) for name in ("video", "is_lit", "seeds"))
        if perturbation.name in CORRUPTIONS:
            return batch | {"video": corrupt(frames, seeds, perturbation.name, perturbation.severity)}
        return batch | {"video": frames * is_lit[..., None, None, None]}

    outputs = np.concatenate(list(predictor(variables, _joined(batches), change)))
    return dict(zip(rows, np.split(outputs, np.cumsum([row_count(batch) for batch in batches]))))
