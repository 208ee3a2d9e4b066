"""Each frame is shown at its time, or the file is refused: when it is cut, truncated, joined or damaged."""

from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxsurg.data.recording import SLACK_S, Source
from jaxsurg.data.video import video_files
from jaxsurg.data.video.frames import Video
from jaxsurg.errors import InputError
from jaxsurg.storage import digest
from tests.data.films import SIZE, destroy, number_of, remux, shown, write

KINDS = [
    ("mp4", "libx264"),
    ("mp4", "libx265"),
    ("mov", "mpeg4"),
    ("mov", "mjpeg"),
    ("mkv", "libx264"),
    ("mkv", "mpeg2video"),
    ("webm", "libvpx"),
    ("webm", "libvpx-vp9"),
    ("avi", "mpeg4"),
    ("avi", "libx264"),
    ("ts", "libx264"),
    ("ts", "mpeg2video"),
    ("mpg", "mpeg2video"),
]
ONE_OF_EACH = [("mp4", "libx264"), ("mkv", "libx264"), ("webm", "libvpx"), ("avi", "mpeg4")]
MPEG_STREAMS = [("ts", "libx264"), ("ts", "mpeg2video"), ("mpg", "mpeg2video")]
WRAP_S = 2**33 / 90000


def seconds(count):
    return np.arange(25 * count) / 25


def earlier(packets, ticks):
    if ticks:
        for packet in packets:
            packet.pts, packet.dts = packet.pts - ticks, packet.dts - ticks
    return packets


def cut_head(path, packets):
    """A copy without about its first `packets` frames."""
    cut = path.with_stem("cut")
    if path.suffix in (".ts", ".mpg"):
        with av.open(str(path)) as container:
            places = [packet.pos for packet in container.demux(video=0) if packet.size]
        place = next(place for place in places[packets:] if place)
        cut.write_bytes(path.read_bytes()[place if path.suffix == ".ts" else place // 2048 * 2048 :])
        return cut
    return remux(path, cut, lambda old: earlier(old[packets:], old[packets].dts if path.suffix == ".avi" else 0))


@settings(max_examples=60)
@given(
    kind=st.sampled_from(KINDS),
    rate=st.sampled_from([25, Fraction(30000, 1001), 50]),
    b_frames=st.sampled_from([0, 2]),
    open_gop=st.booleans(),
    variable=st.booleans(),
    sound=st.booleans(),
    cut=st.sampled_from([0, 1, 5, 12, 17, 29]),
    hz=st.sampled_from([1, 5, 30]),
    threads=st.sampled_from([1, 3]),
)
def test_each_frame_is_the_one_due_at_its_time(
    tmp_path_factory, kind, rate, b_frames, open_gop, variable, sound, cut, hz, threads
):
    (suffix, codec), count, gop = kind, 90, 12
    if codec in ("mjpeg", "libvpx", "libvpx-vp9"):
        b_frames = 0
    # AVI cannot store the times of reordered frames at a variable rate, and a program stream times only some frames.
    variable = variable and suffix != "mpg" and not (suffix == "avi" and b_frames)
    slots = np.cumsum(np.random.default_rng(cut).choice([1, 1, 2, 5] if variable else [1], count))
    times = (slots - slots[0]) / float(rate)
    path = tmp_path_factory.mktemp("film") / f"a.{suffix}"
    sound_s = (0, times[-1] + 3) if sound else None
    write(path, times, codec, rate=rate, gop=gop, b_frames=b_frames, open_gop=open_gop, sound_s=sound_s)
    if cut:
        path = cut_head(path, cut)

    edges = video_files.frame_edges(path)
    # A cut leaves the end alone, so the last frame tells what time the file's clock starts at.
    zero = times[-1] - edges[-2]
    assert cut or zero == pytest.approx(0, abs=SLACK_S)
    asked = np.arange(edges[0], edges[-1], 1 / hz) + 0.005
    asked = asked[np.abs(asked[:, None] - edges).min(1) > 2 * SLACK_S]  # At an edge, either frame is right.
    asked = asked[asked < edges[-1]]
    wanted = edges[:-1].searchsorted(asked) - 1
    due, found = times.searchsorted(asked + zero) - 1, np.array(shown(path, wanted, threads))
    first_decodable = shown(path, [0])[0]
    assert first_decodable <= (cut and cut + 2 * gop)
    np.testing.assert_array_equal(found, np.maximum(due, first_decodable))


@pytest.mark.parametrize("suffix", ["ts", "mkv", "mp4", "avi"])
def test_time_starts_at_a_cut_and_the_first_keyframe_stands_in_until_it_is_due(tmp_path, cache, suffix):
    path = cut_head(write(tmp_path / f"a.{suffix}", seconds(16), gop=200), 30)
    edges = video_files.frame_edges(path)
    assert edges[-1] - edges[0] == pytest.approx(14.8)
    assert shown(path) == [200] * 170 + list(range(200, 400))
    assert shown(path, [369]) == [399] and video_files.upright_size(path) == SIZE
    assert "stands in for the 6.8 s" in Video.open(Source(path), 5, cache).notes()[0]


def test_an_edit_list_hides_the_frames_before_a_cut(tmp_path):
    def start_at_frame_30(packets):
        return earlier(packets, round(Fraction(30, 25) / packets[0].time_base))

    path = remux(write(tmp_path / "a.mp4", seconds(16), gop=100, b_frames=2), tmp_path / "b.mp4", start_at_frame_30)
    assert shown(path) == list(range(30, 400)) and shown(path, [350]) == [380]


@pytest.mark.parametrize(("suffix", "codec"), MPEG_STREAMS)
def test_a_clock_that_wraps_goes_on(tmp_path, suffix, codec):
    path = write(tmp_path / f"a.{suffix}", seconds(6), codec, b_frames=2, muxer={"output_ts_offset": str(WRAP_S - 3)})
    assert video_files.frame_edges(path)[-1] == pytest.approx(6) and shown(path) == list(range(150))


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_a_picture_that_starts_after_the_sound_is_as_late_as_in_a_player(tmp_path, cache, suffix):
    for part in (1, 2):
        path = write(tmp_path / f"{part}.{suffix}", 1 + seconds(2), first=50 * (part - 1), sound_s=(0, 3))
    assert video_files.frame_edges(path)[[0, -1]] == pytest.approx([1, 3], abs=0.03)
    frames = Video.open(Source(tmp_path / f"*.{suffix}"), 5, cache).frames(SIZE, np.array([0, 2.035, 4.035]))
    assert list(map(number_of, frames)) == [0, 25, 75]


@pytest.mark.parametrize(("suffix", "codec"), ONE_OF_EACH + MPEG_STREAMS)
def test_sound_may_outlast_the_picture(tmp_path, suffix, codec):
    path = write(tmp_path / f"a.{suffix}", seconds(3), codec, sound_s=(0, 9))
    assert video_files.frame_edges(path)[-1] == pytest.approx(3) and shown(path) == list(range(75))


@pytest.mark.parametrize(
    ("name", "codec", "muxer"),
    [
        ("a.mkv", "libx264", {"live": "1"}),
        ("a.webm", "libvpx", {"live": "1"}),
        ("a.mp4", "libx264", {"movflags": "frag_keyframe+empty_moov"}),
    ],
)
def test_a_recording_needs_no_duration_in_its_header(tmp_path, name, codec, muxer):
    path = write(tmp_path / name, seconds(6), codec, sound_s=(0, 6), muxer=muxer)
    assert video_files.frame_edges(path)[-1] == pytest.approx(6, abs=0.03) and shown(path) == list(range(150))


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_the_last_frame_may_be_held(tmp_path, suffix):
    def hold(packets):
        packets[-1].duration = round(5 / packets[-1].time_base)
        return packets

    path = remux(write(tmp_path / "a.mp4", seconds(2)), tmp_path / f"b.{suffix}", hold)
    assert video_files.frame_edges(path)[-2:] == pytest.approx([1.96, 6.96])


@pytest.mark.parametrize(("suffix", "codec"), ONE_OF_EACH)
def test_other_bytes_after_the_end_are_no_damage(tmp_path, suffix, codec):
    path = write(tmp_path / f"a.{suffix}", seconds(2), codec)
    path.write_bytes(path.read_bytes() + b"A camera's own notes." * 9)
    assert shown(path) == list(range(50))


@pytest.mark.parametrize(("suffix", "codec"), ONE_OF_EACH)
@pytest.mark.parametrize("share", [0.5, 0.94])
@pytest.mark.parametrize("sound_s", [None, (0, 12)])
def test_a_truncated_file_is_refused(tmp_path, suffix, codec, share, sound_s):
    path = write(tmp_path / f"a.{suffix}", seconds(12), codec, sound_s=sound_s, muxer={"movflags": "faststart"})
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(InputError, match=f"a.{suffix} is truncated"):
        video_files.frame_edges(path)


def test_a_download_that_left_zeros_is_refused(tmp_path):
    path = write(tmp_path / "a.mkv", seconds(12), sound_s=(0, 12))
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))
    with pytest.raises(InputError, match=r"a\.mkv is truncated or damaged: its frames end at [56]\.\d s of 12\.0 s"):
        video_files.frame_edges(path)


@pytest.mark.parametrize(("suffix", "codec"), MPEG_STREAMS)
def test_a_stream_that_stops_is_read_to_its_end(tmp_path, suffix, codec):
    path = write(tmp_path / f"a.{suffix}", seconds(8), codec, sound_s=(0, 8))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2 + 77])
    *whole, _ = shown(path)
    assert len(whole) > 80 and whole == list(range(len(whole)))


@pytest.mark.parametrize(
    ("suffix", "codec", "muxer"),
    [
        *((suffix, codec, None) for suffix, codec in ONE_OF_EACH + MPEG_STREAMS),
        ("ts", "libx264", {"output_ts_offset": "500"}),
        ("webm", "libvpx", {"live": "1"}),
        ("mp4", "libx264", {"movflags": "frag_keyframe+empty_moov"}),
    ],
)
@pytest.mark.parametrize("first_s", [1, 4])
def test_a_joined_file_is_refused(tmp_path, suffix, codec, muxer, first_s):
    first = write(tmp_path / f"1.{suffix}", seconds(first_s), codec, muxer=muxer)
    second = write(tmp_path / f"2.{suffix}", seconds(3), codec, muxer=muxer if suffix != "ts" else None)
    (path := tmp_path / f"joined.{suffix}").write_bytes(first.read_bytes() + second.read_bytes())
    with pytest.raises(InputError, match=f"joined.{suffix} is several videos joined"):
        video_files.frame_edges(path)


def test_joined_segments_of_one_stream_are_read_whole(tmp_path):
    parts = [write(tmp_path / f"{i}.ts", 1 + 2 * i + seconds(2), first=50 * i).read_bytes() for i in range(3)]
    (path := tmp_path / "joined.ts").write_bytes(b"".join(parts))
    assert video_files.frame_edges(path)[-1] == pytest.approx(6) and shown(path) == list(range(150))


@pytest.mark.parametrize(("suffix", "codec"), [*ONE_OF_EACH, ("mkv", "mjpeg"), ("avi", "mjpeg"), ("avi", "libx264")])
@pytest.mark.parametrize("threads", [1, 3])
def test_an_undecodable_frame_counts_as_dropped(tmp_path, suffix, codec, threads):
    # Frames 47 and 359 are the last before a keyframe, so no others depend on them.
    path = destroy(write(tmp_path / f"a.{suffix}", seconds(15), codec), [47, 359])
    assert shown(path, threads=threads) == [number - (number in (47, 359)) for number in range(375)]
    assert shown(path, [5, 47, 48, 359, 374], threads) == [5, 46, 48, 358, 374]
    assert shown(path, [359], threads) == [358]


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi"])
def test_frames_after_a_lost_b_frame_keep_their_times(tmp_path, suffix):
    path = destroy(write(tmp_path / f"a.{suffix}", seconds(4), b_frames=1), [26])
    found = shown(path)
    assert found[:23] == list(range(23)) and found[25] == 24 and found[28:] == list(range(28, 100))
    assert shown(path, [25, 99]) == [24, 99]


def test_the_first_and_last_frames_may_be_undecodable(tmp_path):
    path = destroy(write(tmp_path / "a.mkv", seconds(1), "mjpeg"), [0, 24])
    assert shown(path) == [1, *range(1, 24), 23] and video_files.upright_size(path) == SIZE


@pytest.mark.parametrize("codec", ["mjpeg", "libx264"])
@pytest.mark.parametrize(("lost", "span"), [((24, 96), "1.0 s to 3.8 s"), ((72, 150), "2.9 s to 6.0 s")])
def test_seconds_of_undecodable_frames_are_refused(tmp_path, codec, lost, span):
    path = destroy(write(tmp_path / "a.mp4", seconds(6), codec), range(*lost))
    with pytest.raises(InputError, match=f"a.mp4 is damaged: no frame from {span} can be decoded"):
        shown(path)


def test_only_a_video_that_was_read_shifted_is_other_data_to_a_stored_run(tmp_path, cache):
    whole = write(tmp_path / "a.ts", seconds(2), b_frames=2, sound_s=(0, 2))
    late = write(tmp_path / "late.ts", 1 + seconds(2), sound_s=(0, 3))
    for path, same in ((whole, True), (cut_head(whole, 5), False), (late, False)):
        stored = digest(1, [cache.content_key(path)], 0.0, None, 5)
        opened = Video.open(Source(path), 5, cache)
        assert (opened.identity == stored) == same and opened.key != stored
