"""A folder of frames is known by its content, and survives a damaged image."""

import os
import shutil

import numpy as np
import pytest
from PIL import Image

from jaxsurg.data.recording import Source
from jaxsurg.data.video import images
from jaxsurg.data.video.frames import Video, decode_all
from jaxsurg.errors import InputError
from tests.data.films import SIZE, number_of, picture

ARCHIVE_DATE = (315532800, 315532800)


def folder_of(path, numbers, suffix="bmp"):
    path.mkdir(exist_ok=True)
    for place, number in enumerate(numbers):
        Image.fromarray(picture(number)).save(path / f"{place}.{suffix}")
        os.utime(path / f"{place}.{suffix}", ARCHIVE_DATE)
    return path


def numbers_in(folder, cache, log, hz=5):
    opened = Video.open(Source(folder, 5), hz, cache)
    decode_all([opened], SIZE, cache, log)
    return list(map(number_of, np.load(opened.entry(SIZE, cache))))


@pytest.mark.parametrize("remembered_bytes", [0, 2**20])
def test_the_cache_follows_the_content_and_not_names_sizes_or_dates(
    tmp_path, cache, log, monkeypatch, remembered_bytes
):
    monkeypatch.setattr(images, "REMEMBERED_BYTES", remembered_bytes)
    assert numbers_in(folder_of(tmp_path / "x", [0, 1, 2]), cache, log) == [0, 1, 2]
    assert numbers_in(folder_of(tmp_path / "y", [0, 101, 102]), cache, log) == [0, 101, 102]
    assert numbers_in(folder_of(tmp_path / "x", [0, 1, 7]), cache, log) == [0, 1, 7]
    monkeypatch.delattr(images, "decode")
    copy = shutil.copytree(tmp_path / "y", tmp_path / "z", copy_function=shutil.copyfile)
    assert numbers_in(copy, cache, log) == [0, 101, 102]


def test_stored_runs_know_a_folder_by_the_hash_that_they_stored(tmp_path, cache):
    (tmp_path / "x").mkdir()
    for place in range(3):
        (tmp_path / f"x/{place}.png").write_bytes(bytes([place]))
        os.utime(tmp_path / f"x/{place}.png", ARCHIVE_DATE)
    assert Video.open(Source(tmp_path / "x", 5), 5, cache).identity == "cd2583362532b05aa816804ee659305d"


@pytest.mark.parametrize("suffix", ["png", "jpg", "bmp"])
@pytest.mark.parametrize("kept", [0, 0.5])
def test_an_undecodable_image_counts_as_dropped(tmp_path, cache, log, suffix, kept):
    folder = folder_of(tmp_path / "x", range(12), suffix)
    for place in (0, 5, 11):
        file = folder / f"{place}.{suffix}"
        file.write_bytes(file.read_bytes()[: int(kept * file.stat().st_size)])
    assert numbers_in(folder, cache, log) == [1, 1, 2, 3, 4, 4, 6, 7, 8, 9, 10, 10]
    assert numbers_in(folder, cache, log, hz=1) == [1, 4, 10]
    assert Video.open(Source(folder, 5), 5, cache).size(cache).tolist() == list(SIZE)


@pytest.mark.parametrize(
    ("lost", "cause"), [(range(5, 20), "no frame from 1.0 s to 4.0 s"), (range(25), "no frame that can be decoded")]
)
def test_seconds_of_undecodable_images_are_refused(tmp_path, cache, log, lost, cause):
    folder = folder_of(tmp_path / "x", range(25))
    for place in lost:
        (folder / f"{place}.bmp").write_bytes(b"")
    with pytest.raises(InputError, match=cause):
        numbers_in(folder, cache, log)
