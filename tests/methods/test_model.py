"""Predicting with a finished run."""

import json
import shutil

import numpy as np
import pytest

import jaxsurg
from jaxsurg import InputError
from jaxsurg.cli import main
from tests.helpers import assert_close, edit, probabilities, tiny


def test_one_fold_reproduces_the_runs_own_prediction(trained, tmp_path):
    run, data = trained
    inputs = ["--video", str(data / "B2.mp4"), "--kinematics", str(data / "B2_kinematics.csv")]
    assert (
        main(
            [
                "predict",
                str(run),
                *inputs,
                "--fold",
                "B",
                "--out",
                str(tmp_path / "p.csv"),
                "--cache",
                str(tmp_path / "c"),
            ]
        )
        == 0
    )
    own = run / "fold-B/seed-0/predictions/B2.csv"
    assert_close(probabilities(tmp_path / "p.csv"), probabilities(own))
    assert (tmp_path / "p.csv").read_text().split("\n")[0] == own.read_text().split("\n")[0]
    assert not list((tmp_path / "c").rglob("*.npy"))


def test_folds_are_averaged_and_columns_found_by_name(trained, tmp_path):
    run, data = trained
    table = shutil.copy(data / "C1_kinematics.csv", tmp_path)
    edit(
        tmp_path / "C1_kinematics.csv",
        lambda text: "\n".join(";".join(["7", *row.split(",")[::-1]]) for row in text.split()),
    )
    both = jaxsurg.load(run).predict(data / "C1.mp4", table)
    each = [jaxsurg.load(run, fold).predict(data / "C1.mp4", data / "C1_kinematics.csv") for fold in "AB"]
    assert_close(both.probabilities, np.mean([p.probabilities for p in each], 0))
    assert "=1+1" in both.classes
    assert both.labels.shape == both.times.shape == (120,)


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({}, "takes --video and --kinematics"),
        ({"video": "C1.mp4", "kinematics": "C1_labels.csv"}, "has no column left_x"),
        ({"video": "gone.mp4", "kinematics": "C1_kinematics.csv"}, "gone.mp4: no such file"),
    ],
)
def test_bad_input(trained, inputs, cause):
    run, data = trained
    with pytest.raises(InputError, match=cause):
        jaxsurg.load(run).predict(**{name: data / file for name, file in inputs.items()})


def test_what_is_not_a_run_is_refused(trained, tmp_path):
    with pytest.raises(InputError, match="is not a finished run"):
        jaxsurg.load(tmp_path)
    with pytest.raises(InputError, match="It has: fold-A/seed-0, fold-B/seed-0"):
        jaxsurg.load(trained[0], "C")
    (tmp_path / "config.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(InputError, match="format 99"):
        jaxsurg.load(tmp_path)


def test_the_stored_config_is_the_one_that_ran(trained):
    assert jaxsurg.load(trained[0]).config == tiny()


def test_training_on_everything_for_deployment(simulated, tmp_path):
    """Also a recording of many windows, with frozen backbones and no kinematics."""
    config = tiny("--data.protocol no-test --data.streams video --frames.finetune False --temporal.window_s 8")
    assert jaxsurg.cross_validate(config, simulated, tmp_path, quiet=True)["complete"]
    assert len(json.loads((tmp_path / "splits.json").read_text())["folds"]["all"]["train"]) == 6
    prediction = jaxsurg.load(tmp_path).predict(simulated / "A*.mp4")
    np.testing.assert_allclose(prediction.probabilities.sum(1), np.ones(240), atol=1e-5)


def test_scoring_at_another_rate_without_a_class(simulated, tmp_path):
    config = tiny("--data.streams kinematics --data.score_hz 30 --data.unscored hold")
    results = jaxsurg.cross_validate(config, simulated, tmp_path, folds=["A"], quiet=True)
    assert results["convention"] == "strict, at 30 Hz, without hold"
    assert results["classes"]["hold"]["frames"] == 0
    assert sum(row["frames"] for row in results["with_unscored"]["classes"].values()) == 2 * 24 * 30
