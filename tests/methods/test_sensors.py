"""The modality study on a simulated room."""

import json
import shutil

import jax
import numpy as np
import pandas as pd
import pytest

import jaxsurg
from jaxsurg import InputError
from jaxsurg.cli import main
from jaxsurg.data.cache import Cache
from jaxsurg.data.video import video_files, write_video
from jaxsurg.methods.sampling import ByRecording
from jaxsurg.methods.sweep import Sweep
from jaxsurg.methods.training_data import Targets
from jaxsurg.models.network import DataSpec
from jaxsurg.options import override
from jaxsurg.training.stage import Member
from jaxsurg.training.weights import load_tensors
from tests.helpers import assert_close, probabilities, shrunk, tiny

FOLDS = ["case1+case5", "case2+case6"]


def demo(options=""):
    return override(jaxsurg.load_config("sensors").demo(), options.split())


@pytest.fixture(scope="module")
def study(once):
    """The demo's data and sizes, on two folds. Late fusion comes last, and may train no backbone."""

    def run(folder):
        data = demo().demo_data(Cache())
        singles = {"rgb": {"data.streams": ("video",)}, "depth": {"data.streams": ("depth",)}}
        singles["frames"] = {"data.streams": ("video",), "clips.frames": 1}
        variants = Sweep(demo(), singles | {"late": {"save_features": True}}, [0])
        assert jaxsurg.sweep(variants, data, folder / "out", folds=FOLDS, cache=folder / "cache", quiet=True)[
            "complete"
        ]
        (folder / "data").symlink_to(data)

    return once("study", run)


def results(study, name):
    return json.loads((study / "out" / name / "results.json").read_text())


@pytest.mark.long
def test_late_fusion_beats_each_modality_and_reuses_their_models(study):
    late, *alone = (results(study, name)["metrics"] for name in ("late", "rgb", "depth"))
    for metric in ("balanced_accuracy", "balanced_map", "map"):
        assert late[metric]["mean"] > max(each[metric]["mean"] for each in alone) + 3
    log = (study / "out/late/train.log").read_text()
    assert "the rgb stage is in the cache" in log and "Training rgb" not in log and "Training depth" not in log
    assert results(study, "late")["validation"]["metrics"]["map"]["n"] == 2
    table = pd.read_csv(study / "out/tables/table.csv").set_index("variant")
    assert table.loc["late", "GFLOP"] > table.loc["rgb", "GFLOP"] + table.loc["depth", "GFLOP"] > 0


@pytest.mark.long
def test_clips_tell_rolling_in_from_rolling_out_and_frames_cannot(study):
    clips, frames = (
        np.mean([results(study, n)["classes"][c]["recall"] for c in ("roll_in", "roll_out")]) for n in ("rgb", "frames")
    )
    assert frames < 65 and clips > 80


@pytest.mark.long
def test_predict_takes_an_mkv(study, tmp_path):
    options = "--video", str(study / "data/case1_workflow.mkv"), "--fold", FOLDS[0], "--out", str(tmp_path / "a.csv")
    assert main(["predict", str(study / "out/late"), *options]) == 0
    stored = study / f"out/late/fold-{FOLDS[0]}/seed-0/predictions/case1-workflow.csv"
    assert_close(probabilities(tmp_path / "a.csv"), probabilities(stored), 1e-3)
    video_files.write_tracks(tmp_path / "bare.mkv", [{"DEPTH": np.ones((16, 16), np.uint16)}] * 9, 5)
    with pytest.raises(InputError, match=r"own camera's view.*--calibration"):
        jaxsurg.load(study / "out/depth").predict(depth=tmp_path / "bare.mkv")


@pytest.mark.long
def test_clip_features_feed_the_temporal_model(study, tmp_path):
    config = tiny("--data.streams video --data.hz 1 --temporal.steps 150 --frames.views rgb wavelet fourier")
    found = jaxsurg.cross_validate(config, study / "out/late/features", tmp_path, folds=FOLDS[:1], quiet=True)
    assert found["simulated"] and found["metrics"]["accuracy"]["mean"] > 70


@pytest.mark.long
@pytest.mark.mostly_compiles
def test_a_depth_run_touches_no_colour_and_first_adapts_only_its_early_layers(rooms, tmp_path, monkeypatch):
    monkeypatch.delattr(video_files, "decode")
    options = "--data.streams depth --data.view surgical --clips.backbone resnet50 --clips.narrowing 16"
    options += " --training.per_video 12"
    config = demo(f"{options} --training.adapt_epochs 1 --training.whole_epochs 1 --training.adapt.weight_decay 0")
    jaxsurg.cross_validate(config, rooms, tmp_path / "run", folds=["case1"], cache=tmp_path / "cache", quiet=True)
    assert {np.load(file).dtype.name for file in tmp_path.glob("cache/frames/*")} == {"uint16"}
    adapted, whole = (
        load_tensors(tmp_path / f"run/fold-case1/seed-0/{n}.safetensors") for n in ("depth-adapt", "depth")
    )
    for name in ("params/{}/c/bias", "batch_stats/{}/c/mean"):
        early, late = (name.format(f"backbone_depth/{layer}") for layer in ("stage2.0", "stage3.0"))
        assert (adapted[early].any(), adapted[late].any(), whole[late].any()) == (True, False, True)


def test_without_kinetics_weights_it_stops_and_says_how_to_get_them(rooms, tmp_path):
    with pytest.raises(InputError, match=r"Download https://.*X3D_M.pyth.*jaxsurg convert"):
        jaxsurg.cross_validate("sensors", rooms, tmp_path / "run", quiet=True)
    assert not (tmp_path / "run").exists()


def images_of(config, modality, batch, train):
    network, rngs = config.network(DataSpec(config.data.streams)), {"dropout": jax.random.key(0)}
    return np.asarray(network.apply({}, modality, batch, train=train, method="images", rngs=rngs))


def test_augmentation_moves_streams_together_and_keeps_invalid_depth():
    config = demo("--fusion early --augment.degrees 30 --augment.depth_noise 0.05")
    marked = np.random.default_rng(0).random((1, 1, 36, 40, 1)).repeat(2, 0).repeat(3, 1) < 0.5
    batch = {"video": (marked * np.uint8(200)).repeat(3, 4), "depth": marked * np.uint16(3000)}
    batch = jax.device_put(batch)
    images = images_of(config, "rgbd", batch, train=True)
    lit, depth = images[..., 0] > 0.4, images[..., 3]
    assert ((depth > 1e-6) == lit).all() and (lit[0, 0] == lit[0, 2]).all() and (lit[0] != lit[1]).any()
    assert (depth[lit].mean(), depth[lit].std()) == pytest.approx((0.5, 0.025), rel=0.1)
    plain = images_of(config, "rgbd", batch, train=False)
    still = demo("--fusion early " + " ".join(f"--augment.{name} 0" for name in vars(demo().augment)))
    assert_close(images_of(still, "rgbd", batch, train=True), plain)


def test_depth_is_colour_mapped_over_infrared():
    batch = {"depth": np.array([0, 1500, 4500], np.uint16), "ir": np.array([65535, 0, 500], np.uint16)}
    batch = {name: np.broadcast_to(x[:, None, None, None, None], (3, 1, 36, 40, 1)) for name, x in batch.items()}
    pixels = images_of(demo(), "depth_ir", jax.device_put(batch), train=False)[:, 0, 0, 0]
    assert_close(pixels, np.array([[0.5, 0.5, 0.5], [0, 0.25, 0.5], [0.75, 0.5, 0.25]]))


def test_each_video_and_each_of_its_classes_is_drawn_as_often():
    labels = np.array([0] * 90 + [1] * 5 + [-1] * 5 + [0] * 4)
    sampler = ByRecording(
        Targets(["a", "b"], ["long", "short"], np.array([0, 100, 104]), labels, labels), "test", balanced=True
    )
    drawn, classes = sampler.draw(Member(jaxsurg.data.recording.Fold("A", (), ()), 0), 3, 400)
    assert sum(name == "short" for name, _ in drawn) == 200 and 80 < classes.sum() < 120 and classes.min() == 0


@pytest.mark.long
def test_robustness_harms_the_colour_of_a_fused_model(study, tmp_path):
    run = shutil.copytree(study / "out/late", tmp_path / "late")
    found = jaxsurg.robustness(run, data=study / "data", only=["black_video"], cache=study / "cache", quiet=True)
    assert found["clean"] == pytest.approx(results(study, "late")["metrics"]["accuracy"]["mean"])
    assert found["accuracy"]["black_video"][-1] < found["clean"] - 20


@pytest.mark.long
def test_unfamiliar_video_is_marked_and_streaming_equals_the_batch(study, tmp_path):
    video, model = sorted((study / "data").glob("case1*.mkv"))[0], jaxsurg.load(study / "out/rgb", fold=FOLDS[0])
    batch, online = model.predict(video), model.predict(video, online=True)
    assert not batch.columns and not online.columns
    np.testing.assert_allclose(online.probabilities, batch.probabilities, atol=2e-3)
    write_video(tmp_path / "black.mp4", np.zeros((40, 36, 40, 3), np.uint8), 4)
    for flag in (False, True):
        assert model.predict(tmp_path / "black.mp4", online=flag).columns["unfamiliar_video"].all()


@pytest.mark.long
@pytest.mark.mostly_compiles
def test_a_later_seed_keeps_the_saved_features_and_a_baseline_reads_them_all(rooms, tmp_path):
    config = shrunk(jaxsurg.load_config("sensors"), "--save_features True --clips.backbone resnet50")
    arrays = []
    for seeds in ([0], [0, 1]):
        jaxsurg.cross_validate(config, rooms, tmp_path / "run", folds=["case1"], seeds=seeds, quiet=True, report=False)
        arrays.append({file: file.read_bytes() for file in (tmp_path / "run/features").glob("fold-*/*.npy")})
    assert arrays[0] and arrays[0] == arrays[1]
    baseline = tiny("--data.streams video --data.hz 1 --baseline.width 4", "lstm")
    jaxsurg.cross_validate(baseline, tmp_path / "run/features", tmp_path / "lstm", folds=["case1"], quiet=True)
    assert jaxsurg.load(tmp_path / "lstm").network.view_names == ("rgb", "depth")
