"""Validation groups: their curves, the best step, and stopping early."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import jaxsurg
from jaxsurg import InputError
from jaxsurg.data.checks import folds_of
from jaxsurg.data.config import DataConfig
from jaxsurg.data.labels import read_labels
from jaxsurg.data.readers import open_dataset
from jaxsurg.errors import Terminated
from jaxsurg.training.loop import Loop
from jaxsurg.training.validation import Check, History, Validator
from tests.helpers import edit, predictions, tiny

# So high a rate makes the validation accuracy go up and down.
OPTIONS = "--data.validation_groups C --temporal.steps 300 --temporal.optimiser.learning_rate 0.03"
OPTIONS += " --temporal.optimiser.schedule constant --temporal.window_s None --prior.enabled False --data.patience 2"


def train(data, out, **options):
    return jaxsurg.cross_validate(tiny(OPTIONS, "kinematics"), data, out, folds=["A", "B"], quiet=True, **options)


def curves(run, fold):
    return json.loads((run / f"fold-{fold}/seed-0/model.json").read_text())["curves"]["temporal"]


@pytest.fixture(scope="module")
def run(simulated, once):
    return once("validated", lambda folder: train(simulated, folder / "run", tensorboard=True)) / "run"


def test_named_groups_are_kept_back_and_a_fold_that_tests_them_takes_another(simulated):
    dataset = open_dataset(simulated)
    a, _, c = folds_of(dataset, DataConfig(validation_groups=("C",)), None)[0]
    assert (a.train, a.validation, a.test) == (("B1", "B2"), ("C1", "C2"), ("A1", "A2"))
    assert c.test == ("C1", "C2") and len(c.validation) == len(c.train) == 2 and not set(c.validation) & set(c.test)
    with pytest.raises(InputError, match=r"validation_groups names Z.* A, B, C"):
        folds_of(dataset, DataConfig(validation_groups=("Z",)), None)


def test_the_kept_weights_are_those_of_the_best_check(run):
    for fold in "AB":
        found, right = curves(run, fold), []
        steps, accuracies = found["validation"]["step"], found["validation"]["accuracy"]
        best = steps.index(found["kept_step"])
        assert accuracies[best] == max(accuracies) > accuracies[-1] and len(steps) == best + 3 < 20
        assert steps == [15 * (number + 1) for number in range(len(steps))] and found["step"][-1] <= steps[-1]
        for name in ("C1", "C2"):
            table = pd.read_csv(run / f"fold-{fold}/seed-0/validation/{name}.csv")
            classes, truth = sorted(table["label"].unique()), read_labels(run / f"truth/{name}.csv")
            right += list(truth.at(table["time_s"].to_numpy(), classes) == np.searchsorted(classes, table["label"]))
        assert 100 * np.mean(right) == pytest.approx(accuracies[best], abs=0.5)


def test_the_log_the_report_and_tensorboard_show_it(run):
    log, page = (run / "train.log").read_text(), (run / "report.html").read_text()
    assert "Validation accuracy during temporal" in log and "It stopped early" in log
    assert "On the validation groups: accuracy" in log and "Validation" in page and "Orange" in page
    assert all(b"validation_accuracy" in file.read_bytes() for file in run.glob("tensorboard/*/*/events*"))
    assert len(list(run.glob("tensorboard/*/*/events*"))) >= 2


def test_test_labels_choose_nothing(run, simulated, tmp_path):
    data = shutil.copytree(simulated, tmp_path / "pegs")
    for name in ("A1", "A2"):
        edit(data / f"{name}_labels.csv", lambda text: text.replace("reach", "lift"))
    train(data, tmp_path / "run", report=False)
    file = "fold-A/seed-0/predictions/A1.csv"
    assert predictions(tmp_path / "run")[file] == predictions(run)[file]


def test_a_run_that_is_interrupted_makes_the_same_choices(run, simulated, tmp_path, monkeypatch):
    check, after_the_best = Validator.check, curves(run, "A")["kept_step"] + 15
    steps = []

    def stop(self, reasons, looking):
        reasons += [Terminated()] * (steps[-1] == after_the_best)
        return bool(reasons)

    with monkeypatch.context() as patch, pytest.raises(Terminated):
        patch.setattr(Validator, "check", lambda self, carry, step: steps.append(step) or check(self, carry, step))
        patch.setattr(Loop, "_must_stop", stop)
        train(simulated, tmp_path / "run", report=False)
    train(simulated, tmp_path / "run", report=False)
    assert f"at step {after_the_best} of 300" in (tmp_path / "run/train.log").read_text()
    assert predictions(tmp_path / "run") == predictions(run) and curves(tmp_path / "run", "A") == curves(run, "A")


def test_patience_counts_the_checks_since_the_best():
    history = History([Check(1, 0.9, 50.0), Check(2, 0.8, 70.0), Check(3, 0.7, 70.0), Check(4, 0.1, 60.0)])
    assert history.best.step == 3 and history.has_stopped(1) and not history.has_stopped(2)
    assert not history.has_stopped(None)


def test_keeping_the_best_without_validation_is_refused(simulated, tmp_path):
    with pytest.raises(InputError, match=r"data\.patience has no effect here, since there are no validation groups"):
        jaxsurg.cross_validate("kinematics", simulated, tmp_path, overrides=["--data.patience", "2"])
