import os
from fractions import Fraction

import av
import numpy as np
import pytest

from jaxsurg.data.recording import SLACK_S, Source
from jaxsurg.data.video import video_files
from jaxsurg.data.video.frames import Video, decode_all
from jaxsurg.errors import InputError


def film(
    path, times, codec="libx264", rate=30, size=(32, 48), pixels="yuv420p", first=0, rotation=0, x264=None, options=None
):
    """A video whose frames spell their numbers in eight stripes."""
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, rate, options={"x264-params": x264} if x264 else None)
        stream.codec_context.height, stream.codec_context.width, stream.codec_context.pix_fmt = *size, pixels
        base = stream.codec_context.time_base = 1 / Fraction(rate) if path.suffix == ".avi" else Fraction(1, 30000)
        if rotation:
            stream.set_display_rotation(rotation)
        for number, time in enumerate(times, first):
            stripes = np.repeat((number >> np.arange(8)) % 2 * 255, size[0 if rotation else 1] // 8).astype(np.uint8)
            image = np.broadcast_to(stripes[:, None] if rotation else stripes, size)
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "gray")
            frame.pts, frame.time_base = round(time / base), base
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def numbers(source, cache, log):
    opened = Video.open(source, 5, cache)
    decode_all([opened], (4, 8), cache, log)
    return ((np.load(opened.entry((4, 8), cache))[:, 2, :, 1] > 128) @ (1 << np.arange(8))).tolist()


def showing(times, count):
    return [int(np.flatnonzero(times <= step / 5 + 1e-6)[-1]) for step in range(count)]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", {}),
        ("a.mkv", {}),
        ("a.avi", {"codec": "mpeg4"}),
        ("b-frames.avi", {}),
        ("grey.mkv", {"codec": "ffv1", "pixels": "gray"}),
        ("rotated.mp4", {"rotation": 90}),
    ],
)
def test_frames_are_taken_by_time(tmp_path, cache, log, name, options):
    times = np.arange(90) / 30
    assert numbers(Source(film(tmp_path / name, times, **options)), cache, log) == showing(times, 15)


def test_ntsc_rate_and_a_late_first_timestamp(tmp_path, cache, log):
    times = np.arange(240) * 1001 / 30000
    path = film(tmp_path / "a.mp4", times + 7, rate=Fraction(30000, 1001))
    found, expected = numbers(Source(path), cache, log), showing(times - SLACK_S, 41)
    del found[5], expected[5]  # Frame 30 is late by exactly the slack, so either answer is right.
    assert found == expected


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
@pytest.mark.parametrize("threads", [1, 3])
def test_seeking_and_skipping_give_the_frames_of_a_plain_decode(tmp_path, name, threads):
    path = film(tmp_path / name, 3 + np.arange(900) / 30, x264="b-adapt=0:scenecut=0:keyint=100:open-gop=1")
    with av.open(path) as container:
        frames = list(container.decode(video=0))
    assert sum(frame.pict_type == av.video.frame.PictureType.B for frame in frames) > 100
    for wanted in (np.arange(0, 900, 7), np.array([703, 703, 704, 811, 899])):
        found = video_files.decode(path, wanted, video_files.frame_edges(path), (32, 48), threads)
        plain = [frames[n].to_ndarray(format="rgb24", interpolation="AREA") for n in wanted]
        np.testing.assert_array_equal(list(found), plain)


def test_variable_rate(tmp_path, cache, log):
    times = np.cumsum([0] + [0.03] * 30 + [0.5] * 3 + [0.03] * 30)
    assert numbers(Source(film(tmp_path / "a.mp4", times)), cache, log) == showing(times, 17)


def test_parts_of_mixed_sizes_and_an_offset(tmp_path, cache, log):
    film(tmp_path / "part2.mp4", np.arange(10) / 10, rate=10)
    film(tmp_path / "part10.mp4", np.arange(10) / 10, rate=10, size=(64, 64), first=10)
    assert numbers(Source(tmp_path / "part*.mp4", offset_s=-0.5), cache, log) == [5, 7, 9, 11, 13, 15, 17, 19]


def test_a_changed_file_is_decoded_again_and_a_copy_is_not(tmp_path, cache, log, monkeypatch):
    times = np.arange(10) / 10
    assert numbers(Source(film(tmp_path / "a.mp4", times)), cache, log)[0] == 0
    assert numbers(Source(film(tmp_path / "a.mp4", times, first=100)), cache, log)[0] == 100
    monkeypatch.delattr(video_files, "decode")
    assert numbers(Source((tmp_path / "a.mp4").rename(tmp_path / "b.mp4")), cache, log)[0] == 100


def test_a_failed_decode_leaves_nothing(tmp_path, cache, log, monkeypatch):
    def broken(*_):
        yield np.zeros((4, 8, 3), np.uint8)
        raise InputError("broken")

    monkeypatch.setattr(video_files, "decode", broken)
    with pytest.raises(InputError):
        numbers(Source(film(tmp_path / "a.mp4", np.arange(10) / 10)), cache, log)
    assert not list((cache.folder / "frames").iterdir())


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.mp4", {}), ("a.mp4", {"options": {"movflags": "faststart"}}), ("a.mkv", {}), ("a.avi", {"codec": "mpeg4"})],
)
def test_a_truncated_file_is_named(tmp_path, name, options):
    path = film(tmp_path / name, np.arange(250) / 30, size=(128, 128), **options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(InputError, match=f"{name} is truncated"):
        video_files.frame_edges(path)


def test_limits(tmp_path, cache):
    with pytest.raises(InputError, match="limit is 24"):
        Video.open(Source(film(tmp_path / "a.mkv", [0, 1, 25 * 3600])), 5, cache)
    with pytest.raises(InputError, match="limit is 8K"):
        Video.open(Source(film(tmp_path / "b.mkv", [0], "ffv1", size=(4400, 8200), pixels="gray")), 5, cache)


def test_what_a_killed_run_left_is_deleted_once_it_is_old(cache):
    old, fresh = (cache.folder / "frames" / f".{name}.partial.npy" for name in "ab")
    old.parent.mkdir()
    old.touch()
    fresh.touch()
    (cache.folder / "scratch-1/frames").mkdir(parents=True)
    for path in (old, cache.folder / "scratch-1"):
        os.utime(path, (0, 0))
    cache.tidy()
    assert sorted(cache.folder.rglob("*")) == [fresh.parent, fresh, cache.folder / "jaxsurg-cache.json"]
