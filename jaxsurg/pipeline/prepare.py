"""Decoding a dataset ahead of training, on a machine that needs no accelerator."""

from collections.abc import Sequence
from pathlib import Path

from jaxsurg.data import prepared
from jaxsurg.data.cache import Cache
from jaxsurg.data.checks import check_dataset
from jaxsurg.data.readers import open_dataset
from jaxsurg.data.video.frames import decode_all, room_for
from jaxsurg.methods.base import Method
from jaxsurg.methods.configs import load_config, require_valid
from jaxsurg.progress import Log
from jaxsurg.storage import require_space


def prepare(
    config: Method | str | Path,
    data: Path | str,
    cache: Path | str,
    *,
    exclude: Sequence[str] = (),
    quiet: bool = False,
) -> str:
    """Checks a dataset, and puts all that `config` reads of it into `cache`, which may be on a bucket.

    Returns the name to give as `data` when training from that cache, where the dataset's own files need not be.
    """
    config = load_config(config)
    require_valid(config)
    store = Cache(cache)
    checked = check_dataset(open_dataset(data, config.data).without(exclude), config.data, store)
    checked.require_sound()
    log = Log(quiet)
    for note in checked.notes():
        log.say(note)
    videos = [video for recording in checked.recordings.values() for video in recording.videos.values()]
    missing = [video for video in videos if not store.has(video.entry(config.frame_size, store))]
    require_space({store.folder: room_for(missing, config.frame_size, store)})
    store.note_use(checked.dataset.path)
    decode_all(missing, config.frame_size, store, log)
    for video in videos:
        store.publish(video.entry(config.frame_size, store))
    prepared.store(checked, config.data, store)
    store.note_use(checked.dataset.path)
    return checked.dataset.path.resolve().name
