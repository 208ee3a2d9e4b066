"""The causal model, streaming, and predicting without a stream."""

import json

import jax
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import jaxsurg
from jaxsurg import InputError
from jaxsurg.cli import main
from jaxsurg.data.cache import Cache
from jaxsurg.data.checks import check_dataset
from jaxsurg.data.readers import open_dataset
from jaxsurg.data.recording import Source
from jaxsurg.data.video.frames import Video
from jaxsurg.methods.training_data import TrainingData
from jaxsurg.models.prior import LEAD, TransitionPrior
from jaxsurg.models.video_gate import VideoQualityGate, video_quality_statistics
from jaxsurg.pipeline.calibration import calibration_folds
from tests.helpers import assert_close, normal, probabilities, tiny


@pytest.fixture(scope="module")
def run(simulated, once):
    config = tiny(
        "--data.calibrate 0.5 --temporal.steps 600 --prior.enabled True --temporal.optimiser.learning_rate 0.01",
        "grad_online",
    )
    return (
        once(
            "online", lambda folder: jaxsurg.cross_validate(config, simulated, folder / "run", folds=["A"], quiet=True)
        )
        / "run"
    )


def stored(run):
    return probabilities(run / "fold-A/seed-0/predictions/A1.csv")


def test_streaming_equals_the_batch_in_constant_memory(run, simulated):
    stream, sizes = jaxsurg.load(run).stream(), set()
    frames = Video.open(Source(simulated / "A1.mp4"), stream.hz, Cache()).frames((20, 24))
    rows = pd.read_csv(simulated / "A1_kinematics.csv")[list(stream.columns)].to_numpy()[::6]
    for frame, row, expected in zip(frames, rows, stored(run), strict=True):
        np.testing.assert_allclose(stream.step(frame, row), expected, rtol=0, atol=1e-4)
        sizes.add(sum(x.size for x in jax.tree.leaves(stream._states)))
    assert len(sizes) == 1 and json.loads((run / "results.json").read_text())["online"]
    stream.reset()
    assert stream.step(np.zeros((480, 640, 3), np.uint8), None).sum() == pytest.approx(1)
    assert "no_kinematics" in stream.marks
    with pytest.raises(InputError, match=r"kinematics has the shape \(3,\)"):
        stream.step(None, [1, 2, 3])


def test_changing_the_future_changes_no_earlier_output(run, simulated, tmp_path):
    frames = np.array(list(Video.open(Source(simulated / "A1.mp4"), 10, Cache()).frames((48, 64))))
    table, found = pd.read_csv(simulated / "A1_kinematics.csv"), []
    for gain in (1, 0):
        frames[120:] *= gain
        table.iloc[360:, 1:] *= gain
        (folder := tmp_path / str(gain)).mkdir()
        for number, frame in enumerate(frames[: 240 if gain else 200]):
            Image.fromarray(frame).save(folder / f"{number}.png")
        table[: 720 if gain else 600].to_csv(tmp_path / "robot.csv", index=False)
        found.append(jaxsurg.load(run).predict(folder, tmp_path / "robot.csv", hz=10).probabilities)
    np.testing.assert_array_equal(found[0][:60], found[1][:60])
    assert np.abs(found[0][60:100] - found[1][60:]).max() > 0.05


def test_gaps_are_predicted_marked_and_the_same_online(run, simulated, tmp_path, capsys):
    table = pd.read_csv(simulated / "A1_kinematics.csv").drop(index=range(150, 360))
    table.loc[600:, "left_x"] = np.nan
    table.to_csv(tmp_path / "robot.csv", index=False)
    files = ["--video", str(simulated / "A1.mp4"), "--kinematics", str(tmp_path / "robot.csv"), "--abstain", "0.6"]
    for name, more in (("batch", []), ("online", ["--online"])):
        assert main(["predict", str(run), *files, *more, "--out", str(tmp_path / f"{name}.csv")]) == 0
        assert "There is no kinematics for 7.0 s" in capsys.readouterr().err
    batch, online = (pd.read_csv(tmp_path / f"{name}.csv") for name in ("batch", "online"))
    assert_close(online.filter(regex="^p_").to_numpy(), batch.filter(regex="^p_").to_numpy())
    assert np.flatnonzero(batch["no_kinematics"]).tolist() == [*range(35, 60), *range(110, 120)]
    assert ((batch["label"] == "-") == (batch["confidence"] < 0.6)).all() and 0 < (batch["label"] == "-").mean() < 1


def as_kinematics_shows(labels):
    """The arms are still in both `hold` and `inspect`. Only the video shows the lamp that tells them apart."""
    return np.where(np.isin(labels, ["hold", "inspect"]), "still", labels)


def test_without_video_it_still_knows_the_steps(run, simulated, trained):
    found = jaxsurg.load(run).predict(kinematics=simulated / "A1_kinematics.csv")
    assert found.columns["no_video"].all()
    with_video = np.array(found.classes)[stored(run).argmax(1)]
    spans = pd.read_csv(simulated / "A1_labels.csv")
    truth = spans["label"].to_numpy()[spans["start_s"].searchsorted(found.times, side="right") - 1]
    steps = as_kinematics_shows(found.labels)
    assert (steps == as_kinematics_shows(with_video)).mean() > 0.7
    assert (steps == as_kinematics_shows(truth)).mean() > 0.7
    with pytest.raises(InputError, match="looks ahead"):
        jaxsurg.load(trained[0]).predict(kinematics=simulated / "A1_kinematics.csv", online=True)


def test_the_temperature_comes_from_training_groups_that_the_twin_never_saw(run):
    found = json.loads((run / "fold-A/seed-0/temperature.json").read_text())
    assert found["recordings"] == ["B1", "B2"] and 0.2 < found["temperature"] != 1
    assert "Training frames of calibration/fold-A-to-B/seed-0" in (run / "train.log").read_text()
    assert not (run / "calibration").exists()


@pytest.mark.parametrize("causal", [False, True])
def test_frozen_noisy_and_strange_features_are_distrusted_unless_training_had_them(causal):
    def smooth(seed):
        return 2**0.5 * np.sin(np.arange(400)[:, None, None] / 9 + 9 * normal(1, 2, 16, seed=seed)).astype(np.float32)

    def distrusted(features, training):
        statistics = video_quality_statistics([training], 5.0)
        return float(
            jax.jit(VideoQualityGate(5.0, causal).apply)({}, features, np.ones(400, bool), statistics)[150:].mean()
        )

    frozen, noise, pausing = 0 * smooth(1), normal(400, 2, 16), smooth(0).repeat(40, 0)[:400]
    assert distrusted(smooth(1), smooth(0)) == 0
    assert [distrusted(x, smooth(0)) for x in (frozen, noise, smooth(1) + 3, smooth(1) + 1)] == [1, 1, 1, 1]
    assert distrusted(noise, normal(400, 2, 16, seed=1)) == distrusted(smooth(1) + 3, smooth(0) + 3) == 0
    assert distrusted(np.roll(pausing, 9, 0), pausing) == 0 and distrusted(frozen, pausing) == 1


def test_the_prior_removes_a_blip_and_keeps_a_change():
    matrix, labels = np.full((3, 3), 0.01) + 0.97 * np.eye(3), np.repeat([0, 2, 0, 1], [10, 1, 10, 10])
    smoothed = TransitionPrior(matrix, 0.5).sequence(0.05 + 0.85 * np.eye(3)[labels], online=False)
    assert smoothed.argmax(1).tolist() == [0] * 21 + [1] * 10
    np.testing.assert_allclose(smoothed[[5, 26]].max(1), 0.9 * LEAD / (0.9 * LEAD + 0.1))
    assert smoothed[10].max() < 0.5


def test_a_calibration_model_that_diverges_makes_the_run_incomplete(simulated, tmp_path, monkeypatch):
    moments = TrainingData.moments

    def spoilt(self, member, name):
        spoils = member.is_calibration_model and member.fold.name == "A-to-B"
        return {key: x * np.float32(np.nan if spoils else 1) for key, x in moments(self, member, name).items()}

    monkeypatch.setattr(TrainingData, "moments", spoilt)
    config = tiny("--baseline.width 4 --data.calibrate 0.5", "lstm")
    found = jaxsurg.cross_validate(config, simulated, tmp_path / "run", folds=["A", "C"], quiet=True, report=False)
    assert not found["complete"] and found["members"] == ["fold-C/seed-0"]
    assert found["diverged"]["fold-A/seed-0"].startswith("in its calibration model")


@pytest.mark.parametrize(("protocol", "models"), [("leave-one-group-out", 3), ("k-fold", 3), ("all-pairs", 28)])
def test_folds_share_calibration_models_that_saw_none_of_their_test_groups(tmp_path, cache, protocol, models):
    config = tiny(f"--data.calibrate 0.3 --data.protocol {protocol}", "kinematics")
    dataset = open_dataset(jaxsurg.simulate(tmp_path / "pegs", surgeons=8, trials=1, seconds=8, size=(16, 16), fps=1))
    found = calibration_folds(config, check_dataset(dataset, config.data, cache))
    assert len(set(found.values())) == models
    for fold, model in found.items():
        assert set(model.train) < set(fold.train) and set(fold.train) - set(model.train) <= set(model.test)
    last = list(found)[-1]
    assert calibration_folds(config, check_dataset(dataset, config.data, cache, [last.name])) == {last: found[last]}
