"""Video is converted to RGB with the matrix that it names, and untagged HD with that of the run."""

import json
import shutil

import av
import numpy as np
import pytest

import jaxsurg
from jaxsurg import InputError, options
from jaxsurg.data.align import align
from jaxsurg.data.config import DataConfig
from jaxsurg.data.recording import Recording, Source
from jaxsurg.data.video import video_files
from jaxsurg.data.video.frames import decode_all
from jaxsurg.pipeline.new_recording import opened
from tests.fixtures.make_format import FILES, FOLDER

RED = (200, 60, 50)
RED_AS_BT601 = (186, 45, 52)
"""What RED becomes if it is encoded by BT.709 and decoded by BT.601."""
RED_AND_BLUE_WEIGHTS = {"bt709": (0.2126, 0.0722), "bt601": (0.299, 0.114)}
TAGS = {"bt709": 1, "bt601": 6}
HD, SD = (720, 1280), (576, 720)


def red_film(path, size, matrix, tagged=False, full_range=False, codec="libx264"):
    (red, green, blue), (of_red, of_blue) = np.array(RED) / 255, RED_AND_BLUE_WEIGHTS[matrix]
    luma = of_red * red + (1 - of_red - of_blue) * green + of_blue * blue
    chroma = np.array([(blue - luma) / (2 - 2 * of_blue), (red - luma) / (2 - 2 * of_red)])
    levels = [255 * luma, *(128 + 255 * chroma)] if full_range else [16 + 219 * luma, *(128 + 224 * chroma)]
    pixels = size[0] * size[1]
    planes = np.repeat(np.round(levels).astype(np.uint8), [pixels, pixels // 4, pixels // 4]).reshape(-1, size[1])
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, 5)
        stream.codec_context.height, stream.codec_context.width = size
        if tagged:
            stream.codec_context.colorspace = TAGS[matrix]
        if full_range:
            stream.codec_context.color_range = 2
        for _ in range(2):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")))
        container.mux(stream.encode())
    return path


def colour(path, **more):
    return next(video_files.decode(path, np.array([0]), video_files.frame_edges(path), (8, 8), **more))[4, 4].tolist()


@pytest.mark.parametrize(
    ("size", "matrix"),
    [(HD, "bt709"), (HD[::-1], "bt709"), ((1080, 1920), "bt709"), (SD, "bt601"), (SD[::-1], "bt601")],
)
@pytest.mark.parametrize("full_range", [False, True])
def test_untagged_video_has_the_matrix_of_its_size(tmp_path, size, matrix, full_range):
    assert colour(red_film(tmp_path / "a.mp4", size, matrix, full_range=full_range)) == pytest.approx(RED, abs=3)


@pytest.mark.parametrize("size", [HD, SD])
@pytest.mark.parametrize("matrix", TAGS)
@pytest.mark.parametrize("full_range", [False, True])
def test_tags_are_honoured(tmp_path, size, matrix, full_range):
    path = red_film(tmp_path / "a.mp4", size, matrix, tagged=True, full_range=full_range)
    for untagged_hd in TAGS:
        assert colour(path, untagged_hd=untagged_hd) == pytest.approx(RED, abs=3)


def test_motion_jpeg_is_bt601_at_any_size(tmp_path):
    path = red_film(tmp_path / "a.avi", HD, "bt601", full_range=True, codec="mjpeg")
    assert colour(path) == pytest.approx(RED, abs=3)


@pytest.mark.parametrize("size", [HD, (48, 64)])
def test_simulated_video_comes_back_as_it_was_written(tmp_path, size):
    video_files.write_video(tmp_path / "a.mp4", np.full((2, *size, 3), RED, np.uint8), 5)
    assert colour(tmp_path / "a.mp4") == pytest.approx(RED, abs=3)


def test_the_two_matrices_share_no_cache_entry(tmp_path, cache, log):
    recording = Recording("a", "a", {"video": Source(red_film(tmp_path / "a.mp4", HD, "bt709"))})
    for config, expected in ((DataConfig(), RED), (DataConfig(untagged_hd="bt601"), RED_AS_BT601)):
        film = align(recording, ["video"], config, [], cache).video
        decode_all([film], (8, 8), cache, log)
        assert np.load(film.entry((8, 8), cache))[0, 4, 4].tolist() == pytest.approx(expected, abs=4)


@pytest.mark.parametrize("name", ["grad-run", "grad"])
def test_a_stored_run_or_export_predicts_with_its_own_matrix(tmp_path, cache, log, name):
    model, files = jaxsurg.load(FOLDER / name), {"video": red_film(tmp_path / "a.mp4", HD, "bt709")}
    with opened(model.folder, model.config, model.members, files, None, {}, cache.folder, log) as timeline:
        (recording,) = timeline.recordings.values()
        frames = np.array(list(recording.video.frames(model.config.frame_size)))
    assert frames[0, 4, 4].tolist() == pytest.approx(RED_AS_BT601, abs=4)


def test_a_stored_run_resumes_without_the_option_and_keeps_its_matrix(tmp_path):
    run, data = shutil.copytree(FOLDER / "grad-run", tmp_path / "run"), FILES["grad"]["video"].parent
    as_typed = options.changed(jaxsurg.load(run).config, {"data.untagged_hd": DataConfig().untagged_hd})
    finished = (run / "fold-A/seed-0/model.json").stat().st_mtime_ns
    for _ in range(2):
        jaxsurg.cross_validate(as_typed, data, run, folds=["A"], quiet=True, report=False)
        assert json.loads((run / "config.json").read_text())["data"]["untagged_hd"] == "bt601"
    assert (run / "fold-A/seed-0/model.json").stat().st_mtime_ns == finished
    (run / "config.json").write_text((run / "config.json").read_text().replace("bt601", "bt709"))
    with pytest.raises(InputError, match="untagged_hd was 'bt709' and is now 'bt601'"):
        jaxsurg.cross_validate(options.changed(as_typed, {"data.untagged_hd": "bt601"}), data, run, folds=["A"])
