"""Running an encoder on frames as they leave the decoder, for one or more sets of weights."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxsurg.data.cache import row_writer
from jaxsurg.data.video.frames import Video
from jaxsurg.data.video.live import Block, decoded_blocks
from jaxsurg.progress import Log
from jaxsurg.training.inference import Predictor
from jaxsurg.training.variables import Variables


class Wanted(NamedTuple):
    """The features of one recording."""

    video: Video
    steps: np.ndarray
    files: Sequence[Path]
    """One for each set of weights."""


def _batches(blocks: Iterator[Block], size: int, log: Log) -> Iterator[tuple[list[str], np.ndarray]]:
    """Batches of frames from any recordings, with the recording of each. Zeros fill the last one."""
    owners, frames = list[str](), np.zeros(0)
    while True:
        with log.timing("decoding"):
            recording, block = next(blocks, ("", np.zeros(0)))
        if not recording:
            break
        for frame in block:
            if not owners:
                frames = np.zeros((size, *frame.shape), frame.dtype)
            frames[len(owners)] = frame
            owners.append(recording)
            if len(owners) == size:
                yield owners, frames
                owners = []
    if owners:
        yield owners, frames


class _Writer:
    """Sorts the rows of batches into the recordings' files, each of which appears when it is whole."""

    def __init__(self, wanted: Mapping[str, Wanted], unfinished: ExitStack) -> None:
        self._wanted, self._unfinished = wanted, unfinished
        self._open: dict[str, tuple[ExitStack, list[Any]]] = {}
        self._written = Counter[str]()

    def add(self, owners: Sequence[str], outputs: Sequence[np.ndarray]) -> None:
        for recording in dict.fromkeys(owners):
            wanted, places = self._wanted[recording], np.flatnonzero(np.array(owners) == recording)
            if recording not in self._open:
                files, shape = self._unfinished.enter_context(ExitStack()), (len(wanted.steps), *outputs[0].shape[1:])
                writes = [files.enter_context(row_writer(file, shape, outputs[0].dtype)) for file in wanted.files]
                self._open[recording] = files, writes
            for write, rows in zip(self._open[recording][1], outputs):
                write(rows[places])
            self._written[recording] += len(places)
            if self._written[recording] == len(wanted.steps):
                self._open.pop(recording)[0].close()


def extract(
    predictor: Predictor, weights: Sequence[Variables], wanted: Mapping[str, Wanted], size: Sequence[int], log: Log
) -> None:
    """Writes each recording's files. `size` is that of the frames."""
    videos: dict[Any, Any] = {name: (each.video, each.steps) for name, each in wanted.items()}
    title, total = f"Features of {len(wanted)} videos", sum(len(each.steps) for each in wanted.values())
    with decoded_blocks(videos, size) as blocks, ExitStack() as unfinished, log.bar(title, total, "steps") as advance:
        writer, running = _Writer(wanted, unfinished), list[tuple[list[str], Any]]()

        def write_oldest() -> None:
            owners, outputs = running.pop(0)
            with log.timing("computing"):
                outputs = jax.device_get(outputs)
            writer.add(owners, outputs)
            advance(len(owners))

        for owners, frames in _batches(blocks, predictor.size, log):
            with log.timing("computing"):
                batch = jax.device_put({"video": frames}, predictor.layout.batch)
                running.append((owners, [predictor.apply(each, batch) for each in weights]))
            if len(running) > 1:  # The devices work on one batch while the one before is written.
                write_oldest()
        write_oldest()
