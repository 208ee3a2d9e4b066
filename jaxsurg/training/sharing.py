"""Work on a dataset that hosts share out: looking at its videos, and filling the cache."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path

import numpy as np

from jaxsurg.data.align import align
from jaxsurg.data.cache import Cache
from jaxsurg.data.checks import Checked, check_dataset, folds_of, streams_of
from jaxsurg.data.config import DataConfig
from jaxsurg.data.prepared import KINDS, Prepared
from jaxsurg.data.readers import open_dataset
from jaxsurg.data.recording import VIDEO_STREAMS, Recording
from jaxsurg.data.video.depth import open_stream
from jaxsurg.data.video.frames import Video, decode_all, room_for, usable_cores
from jaxsurg.errors import InputError
from jaxsurg.progress import Log
from jaxsurg.storage import atomic, require_space
from jaxsurg.training.hosts import Hosts

BLOCK_BYTES = 2**24
TRANSFERS = 8


def open_checked(
    folder: Path, config: DataConfig, cache: Cache, only: Sequence[str] | None, exclude: Sequence[str], hosts: Hosts
) -> Checked:
    """The dataset in `folder`. What has been taken away since it was prepared, videos or all, comes from the cache."""
    prepared = Prepared.find(folder, config, cache)
    if not folder.exists():
        if not prepared:
            raise InputError(f"{folder}: no such folder, and the cache has none prepared with these --data.* options.")
        return check_dataset(prepared.dataset.without(exclude), config, cache, only, prepared.align)
    dataset = open_dataset(folder, config).without(exclude)
    wanted, streams = folds_of(dataset, config, only)[1], set(streams_of(dataset, config)) & set(VIDEO_STREAMS)

    def look_at(recording: Recording) -> tuple[str, dict[str, Video]]:
        videos = prepared.absent_videos(recording, folder) if prepared else {}
        for name in filter(recording.source, streams - set(videos)):
            with suppress(InputError, OSError):  # `align` meets it again, and lists it with the other problems.
                videos[name] = open_stream(recording, name, config.hz, cache)
        return recording.id, videos

    with ThreadPoolExecutor(min(usable_cores(), 8)) as pool:
        mine = dict(pool.map(look_at, (wanted[i] for i in hosts.share(range(len(wanted))))))
    opened = {name: videos for each in hosts.gather(mine, KINDS) for name, videos in each.items()}
    return check_dataset(
        dataset, config, cache, only, lambda r, *rest: partial(align, opened=opened.get(r.id))(r, *rest)
    )


def _blocks(entry: Path, sending: bool, size: int) -> Iterator[bytes]:
    from jax.experimental.multihost_utils import broadcast_one_to_all

    with entry.open("rb") if sending else nullcontext() as file:
        for start in range(0, size, BLOCK_BYTES):
            block = np.zeros(BLOCK_BYTES // 4, np.uint32)
            if file:
                file.readinto(block.data)
            yield broadcast_one_to_all(block, sending).tobytes()[: size - start]


def _hand_round(entries: Sequence[Path], hosts: Hosts) -> None:
    """Sends the entries that only some hosts have to the others, over the devices' own links."""
    held = hosts.gather([entry.stat().st_size if entry.exists() else 0 for entry in entries])
    for entry, sizes in zip(entries, zip(*held)):
        if not all(sizes):
            blocks = _blocks(entry, sizes.index(max(sizes)) == hosts.index, max(sizes))
            if sizes[hosts.index]:
                sum(map(len, blocks))  # Every host takes part in a broadcast.
            else:
                with atomic(entry) as scratch, scratch.open("wb") as file:
                    file.writelines(blocks)


def fill(costs: Mapping[Path, float], make: Callable[[list[Path]], None], cache: Cache, hosts: Hosts) -> None:
    """Leaves the entries on every host's disk. Each host is given its share of the missing ones to `make`."""
    entries = list(costs)
    with ThreadPoolExecutor(TRANSFERS) as pool:
        held = np.any(hosts.gather(list(pool.map(cache.has, entries))), 0)
        if mine := hosts.share({entry: costs[entry] for entry, there in zip(entries, held) if not there}):
            make(mine)
            list(pool.map(cache.publish, mine))
        hosts.wait()
        list(pool.map(cache.fetch, entries))
    _hand_round(entries, hosts)


def decode(videos: Iterable[Video], size: Sequence[int], cache: Cache, hosts: Hosts, log: Log) -> None:
    """Leaves the videos' frames in the cache on every host, unless its disk has too little room for them."""
    wanted = {video.entry(size, cache): video for video in videos}
    require_space({cache.folder: room_for(wanted.values(), size, cache)})
    with log.timing("decoding"):
        costs = {entry: len(video.edges) for entry, video in wanted.items()}
        fill(costs, lambda mine: decode_all(map(wanted.__getitem__, mine), size, cache, log), cache, hosts)
