"""Depth and infrared: Azure Kinect files, 16-bit folders, the warp, and several views."""

import json
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

from jaxsurg import InputError
from jaxsurg.data.checks import check_dataset
from jaxsurg.data.config import DataConfig
from jaxsurg.data.readers import open_dataset
from jaxsurg.data.recording import Recording, Source
from jaxsurg.data.simulators import sensors
from jaxsurg.data.simulators.room import Camera, Thing
from jaxsurg.data.video import video_files
from jaxsurg.data.video.depth import open_stream
from jaxsurg.data.video.frames import decode_all
from jaxsurg.data.video.kinect import Rig, Warp
from jaxsurg.evaluation.overview import check

CALIBRATION = sensors._calibration()


def stream(cache, name, hz=5, **paths):
    return open_stream(Recording("a", "a", {key: Source(path, 5) for key, path in paths.items()}), name, hz, cache)


def kinect(path, times, calibration=None):
    """Each track has a frame at each of its `times` in milliseconds, whose value is that time in tenths of seconds."""
    with av.open(str(path), "w") as container:
        streams = {title: container.add_stream("ffv1", 5) for title in times}
        for title, each in streams.items():
            each.width, each.height, each.metadata["title"] = 16, 12 if title == "COLOR" else 16, title
            each.pix_fmt, each.codec_context.time_base = "gray" if title == "COLOR" else "gray16le", Fraction(1, 1000)
        if calibration:
            container.add_attachment("calibration.json", "application/octet-stream", calibration)
        for time, title in sorted((t, name) for name, each in times.items() for t in each):
            shape, dtype = ((12, 16), np.uint8) if title == "COLOR" else ((16, 16), np.uint16)
            frame = av.VideoFrame.from_ndarray(np.full(shape, time // 100, dtype), streams[title].pix_fmt)
            frame.pts = time
            container.mux(streams[title].encode(frame))
    return path


def test_the_real_recording_decodes_exactly_and_its_depth_edges_lie_on_the_colours(shared, cache):
    colour, depth, ir = (
        stream(cache, n, video=shared / "azure_kinect/pyk4a/recording.mkv") for n in ("video", "depth", "ir")
    )
    raw = [next(each._raw(np.zeros(1))) for each in (depth, ir)]
    assert [(x.shape, x.max(), x.sum()) for x in raw] == [
        ((576, 640), 3690, 380924829),
        ((576, 640), 65535, 1041828584),
    ]
    grey, near = next(colour.frames((720, 1280))).mean(2), next(depth.frames((720, 1280)))[..., 0]
    # The left side of a mug, a quarter of a metre away, where the cameras' 32 mm make 75 pixels.
    rows = np.arange(420, 580, 10)
    sides = 250 + ((near[rows, 250:330] > 0) & (near[rows, 250:330] < 400)).argmax(1)
    shifts = np.arange(-30, 31)
    contrast = [np.abs((grey[rows, sides + shift + 3] - grey[rows, sides + shift - 3]).mean()) for shift in shifts]
    assert abs(shifts[np.argmax(contrast)]) <= 6


@pytest.mark.parametrize("size", [(48, 64), (300, 400)])
def test_the_warp_shows_what_the_colour_camera_would(size):
    things = [Thing(0, -3.2, 1.85, 1.95, 0.1, (0, 0, 0)), Thing(0, 0, -5, 9, 20, (0, 0, 0))]
    depth = 1000 * Camera((200, 200), sensors.DEPTH_FOCAL, aside=-sensors.BASELINE).see(things)[1]
    expected = np.round(1000 * Camera(size, sensors.COLOUR_FOCAL).see(things)[1])
    warp = Warp(Rig.parse(CALIBRATION, "a", depth.shape, size), depth.shape, size)
    depth = np.round(depth).astype(np.uint16)
    warped, near = warp(depth), expected == 400
    assert near.mean() > 0.02 and (warped[near] == 400).mean() > 0.9 and (warped[~near] == 400).mean() < 0.01
    inner = np.argwhere(near).min(0) + 1, np.argwhere(near).max(0)
    assert (warped[inner[0][0] : inner[1][0], inner[0][1] : inner[1][1]] == 400).all()  # Nothing shows through.
    shadow = warped[size[0] // 2, size[1] // 2 : size[1] * 3 // 4] == 0
    assert shadow.any() and set(np.unique(warped[size[0] // 2])) == {0, 400, 3600}
    np.testing.assert_array_equal(warp(depth, depth // 100), warped // 100)


def test_tracks_are_paired_by_time_through_delays_and_dropped_frames(tmp_path, cache):
    times = {"COLOR": [400, 600, 800, 1000, 1200], "DEPTH": [203, 403, 603, 1003, 1203]}
    file = kinect(tmp_path / "a.mkv", times)
    values = [
        [int(frame.mean()) for frame in stream(cache, name, video=file).frames((4, 4))] for name in ("video", "depth")
    ]
    assert values == [[4, 6, 8, 10, 12], [4, 6, 6, 10, 12]]


def test_a_missing_track_or_calibration_works_where_it_can(tmp_path, cache):
    times = [0, 200, 400]
    dark = kinect(tmp_path / "dark.mkv", {"DEPTH": times, "IR": times}, CALIBRATION)
    passive = kinect(tmp_path / "passive.mkv", {"COLOR": times, "IR": times}, CALIBRATION)
    bare = kinect(tmp_path / "bare.mkv", {"COLOR": times, "DEPTH": times})
    (tmp_path / "calibration.json").write_bytes(CALIBRATION)
    assert stream(cache, "depth", depth=dark).registered and stream(cache, "ir", depth=dark).registered
    assert not stream(cache, "ir", video=passive).registered and not stream(cache, "depth", video=bare).registered
    assert stream(cache, "depth", video=bare, calibration=tmp_path / "calibration.json").registered
    for name, file, cause in (
        ("video", dark, "no COLOR track, only DEPTH and IR"),
        ("depth", passive, "no DEPTH track"),
    ):
        with pytest.raises(InputError, match=f"{file.name} has {cause}"):
            stream(cache, name, video=file)
    (tmp_path / "calibration.json").write_text("{}")
    with pytest.raises(InputError, match=r"calibration\.json holds no Azure Kinect calibration"):
        stream(cache, "depth", video=bare, calibration=tmp_path / "calibration.json")
    (tmp_path / "manifest.csv").write_text("id,depth\ndark,dark.mkv\nbare,bare.mkv")
    problems = check_dataset(open_dataset(tmp_path), DataConfig(("depth",)), cache).problems
    assert [p.recording for p in problems if "has no calibration" in p.message] == ["bare"]


def test_a_folder_keeps_its_16_bits_and_its_zeros(tmp_path, cache, log):
    frame = np.kron([[0, 65535], [300, 4001]], np.ones((5, 5))).astype(np.uint16)
    for kind, image in (("depth", frame), ("flat", frame.astype(np.uint8))):
        (tmp_path / kind).mkdir()
        Image.fromarray(image).save(tmp_path / kind / "0.png")
    decode_all([depth := stream(cache, "depth", depth=tmp_path / "depth")], (3, 3), cache, log)
    cached = np.load(depth.entry((3, 3), cache))
    assert (cached.dtype, np.unique(cached).tolist()) == (np.uint16, [0, 300, 4001, 65535])
    with pytest.raises(InputError, match=r"0\.png.*16-bit"):
        next(stream(cache, "depth", depth=tmp_path / "flat").frames((3, 3)))
    video_files.write_video(tmp_path / "a.mp4", np.zeros((2, 16, 16, 3), np.uint8), 5)
    with pytest.raises(InputError, match="yuv420p frames, and depth and infrared are 16-bit"):
        stream(cache, "depth", depth=tmp_path / "a.mp4")


def test_views_share_a_fold_and_the_folds_rotate(rooms, cache):
    config = DataConfig(("depth",), protocol="k-fold", k=4, validate=True)
    folds = check_dataset(open_dataset(rooms), config, cache).folds
    assert folds[0].test == ("case1-surgical", "case1-workflow")
    assert [fold.validation for fold in folds] == [fold.test for fold in (*folds[1:], folds[0])]
    assert all(len(fold.train) == 4 and not set(fold.train) & set(fold.held_out) for fold in folds)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [("id,view\na1,1\na2,2", "which are of one case"), ("id,view,split\na,1,train\na,2,test", "differ")],
)
def test_views_that_could_leak_are_refused(tmp_path, rows, cause):
    (tmp_path / "manifest.csv").write_text(rows)
    with pytest.raises(InputError, match=cause):
        open_dataset(tmp_path)


@pytest.mark.parametrize("config", [DataConfig(), DataConfig(("video", "depth")), DataConfig(("depth",))])
def test_check_opens_the_depth_track_of_a_recording_that_is_named_as_video(tmp_path, cache, config):
    for shade, (name, depth_frames) in enumerate({"short": 20, "none": 0, "whole": 40}.items()):
        colour = {"COLOR": np.full((16, 16, 3), 50 * shade, np.uint8)}
        both = colour | {"DEPTH": np.full((16, 16), 1000 + shade, np.uint16)}
        video_files.write_tracks(tmp_path / f"{name}.mkv", [both] * depth_frames + [colour] * (40 - depth_frames), 5)
    (tmp_path / "labels.csv").write_text("start_s,end_s,label\n0,4,cut\n4,8,sew\n")
    rows = [f"{name},{name}.mkv,labels.csv" for name in ("short", "none", "whole")]
    (tmp_path / "manifest.csv").write_text("\n".join(["id,video,labels", *rows]))
    problems = [p["message"] for p in check(tmp_path, config, cache=cache.folder)["problems"] if ".mkv" in p["message"]]
    assert len(problems) == 2 and "end at 4.0 s of 8.0 s" in problems[0] and "no DEPTH track" in problems[1]


def test_check_reports_a_chosen_stream_that_the_dataset_lacks(simulated, cache):
    problems = check(simulated, DataConfig(("video", "depth")), cache=cache.folder)["problems"]
    assert {problem["message"] for problem in problems} == {
        "it has no depth stream. To do without it, pass --data.streams video."
    }


@pytest.mark.parametrize("colour_size", [(720, 1280), (1536, 2048)])
def test_a_legacy_calibration_of_16_by_9_gives_the_same_lens(colour_size):
    """The SDK puts the 2304 rows of a legacy calibration in the middle of the sensor's 3072."""

    def rig(rows, centre_row):
        calibration = json.loads(CALIBRATION)
        camera = calibration["CalibrationInformation"]["Cameras"][1]
        camera |= {"SensorWidth": 4096, "SensorHeight": rows}
        camera["Intrinsics"]["ModelParameters"][:4] = 0.49, centre_row / rows, 0.48, 1960 / rows
        return Rig.parse(json.dumps(calibration).encode(), "a", (576, 640), colour_size)

    legacy, usual = rig(2304, 1600 - 384).colour, rig(3072, 1600).colour
    np.testing.assert_allclose([legacy.centre, legacy.focal], [usual.centre, usual.focal])
    with pytest.raises(InputError, match="4096x4096, which is neither"):
        rig(4096, 1600)
