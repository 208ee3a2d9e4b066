"""Decoding videos for a reader that needs each frame only once, so that none is stored."""

import queue
import threading
from collections.abc import Hashable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any

import numpy as np

from jaxsurg.data.video.frames import Video, usable_cores, with_share_of_cores

BLOCK_FRAMES = 32
Block = tuple[Any, np.ndarray]


@contextmanager
def decoded_blocks(
    videos: Mapping[Hashable, tuple[Video, np.ndarray]], size: Sequence[int]
) -> Iterator[Iterator[Block]]:
    """Blocks of the frames at some steps of each video, with that video's key. A video's own blocks are in order."""
    blocks: queue.Queue[Block | BaseException] = queue.Queue(2 * usable_cores())
    stop, total = threading.Event(), sum(len(steps) for _, steps in videos.values())

    def put(item: Block | BaseException) -> None:
        while not stop.is_set():
            with suppress(queue.Full):
                return blocks.put(item, timeout=0.1)

    def decode(key: Hashable) -> None:
        video, steps = videos[key]
        try:
            times = np.minimum(steps, video.steps - 1) / video.hz
            frames = with_share_of_cores(video, len(steps) / total).frames(size, times)
            while not stop.is_set() and (block := list(islice(frames, BLOCK_FRAMES))):
                put((key, np.stack(block)))
        except BaseException as error:  # The reader raises it.
            put(error)

    def read() -> Iterator[Block]:
        left = total
        while left:
            item = blocks.get()
            if isinstance(item, BaseException):
                raise item
            left -= len(item[1])
            yield item

    with ThreadPoolExecutor(usable_cores()) as pool:
        try:
            for key in sorted(videos, key=lambda key: -len(videos[key][1])):
                pool.submit(decode, key)
            yield read()
        finally:
            stop.set()
            pool.shutdown(cancel_futures=True)
