"""Early recognition on simulated rooms."""

import json

import numpy as np
import pandas as pd
import pytest

import jaxsurg
from jaxsurg import InputError
from jaxsurg.cli import main
from jaxsurg.data.checks import check_dataset
from jaxsurg.data.readers import open_dataset
from jaxsurg.options import override
from jaxsurg.training import extraction
from tests.helpers import assert_close, edit

FOLDS = ["take1+take2", "take3+take4", "take5+take6", "take7+take8"]


def demo(options=""):
    return override(jaxsurg.load_config("early").demo(), options.split())


@pytest.fixture(scope="module")
def runs(once):
    """Two runs, and the 24 takes that they share. With only ten, the models learn their training takes by heart."""

    def run(folder):
        takes = jaxsurg.simulate_people(folder / "takes", takes=24, shorter=2)
        for nodes in ("positions", "appearance"):
            config = demo(f"--model.nodes {nodes} --training.epochs 12")
            jaxsurg.cross_validate(config, takes, folder / nodes, folds=FOLDS, quiet=True)

    return once("early", run)


def results(runs, nodes):
    return json.loads((runs / nodes / "results.json").read_text())


def test_all_45_pairs_train_on_7_takes_and_validate_on_1(takes, cache):
    folds = check_dataset(open_dataset(takes), demo().data, cache).folds
    assert len({fold.test for fold in folds}) == 45 and len({fold.validation for fold in folds}) > 5
    assert {(len(f.train), len(f.validation), len({*f.train, *f.held_out})) for f in folds} == {(7, 1, 10)}


@pytest.mark.long
def test_accuracy_rises_with_time_and_positions_beat_appearance(runs):
    found = results(runs, "positions")["by_take"]
    curve = np.array([point["value"] for point in found["accuracy_by_observed_s"].values()]).reshape(3, 10).mean(1)
    assert curve[0] + 15 < curve[1] < curve[2] and curve[2] > 85
    assert 5 < found["confident"]["after_s"]["value"] < 25 and found["accuracy"]["low"] < found["accuracy"]["value"]
    positions, appearance = (
        np.mean([results(runs, n)["f1_by_class"][c]["mean"] for c in ("patient_prep", "knee_prep")])
        for n in ("positions", "appearance")
    )
    assert positions > appearance + 5


@pytest.mark.long
def test_the_scores_are_those_of_the_files(runs):
    found, accuracies = results(runs, "positions"), []
    assert found["boxes"] == ["CSV, with the patient left out by name"] and found["online"]
    for fold in FOLDS:
        right = []
        for take in fold.split("+"):
            table = pd.read_csv(runs / f"positions/fold-{fold}/seed-0/predictions/{take}.csv")
            truth = pd.read_csv(runs / f"takes/{take}_labels.csv").iloc[table["instance"] - 1].reset_index()
            assert (table["time_s"] == truth["start_s"] + table["observed_s"] - 1).all()
            right += list(table["label"] == truth["label"])
        accuracies.append(100 * np.mean(right))
    assert (found["metrics"]["accuracy"]["mean"], found["metrics"]["accuracy"]["std"]) == pytest.approx(
        (np.mean(accuracies), np.std(accuracies, ddof=1))
    )
    assert "How early" in (runs / "positions/report.html").read_text()


@pytest.mark.long
def test_predict_answers_every_second_from_a_start(runs, tmp_path, capsys):
    takes = runs / "takes"
    stored = pd.read_csv(runs / f"appearance/fold-{FOLDS[0]}/seed-0/predictions/take1.csv").query("instance == 2")
    start, boxes = stored["time_s"].iloc[0], tmp_path / "boxes.csv"
    boxes.write_text((takes / "take1_boxes.csv").read_text())
    # A fifth person comes in at the 21st second, which must change no earlier answer.
    edit(boxes, lambda text: text + "".join(f"{start + 20},{n},5,30,60,staff\n" for n in (1, 9)))
    files = "--video", str(takes / "take1.mp4"), "--boxes", str(boxes), "--out", str(tmp_path / "a.csv")
    assert (
        main(["predict", str(runs / "appearance"), *files, "--fold", FOLDS[0], "--start-s", str(start), "--online"])
        == 0
    )
    assert len(capsys.readouterr().out.splitlines()) == 31
    table = pd.read_csv(tmp_path / "a.csv")
    assert list(table["time_s"]) == list(stored["time_s"]) and list(table["observed_s"]) == list(range(1, 31))
    ours, theirs = (each.filter(regex="^p_").to_numpy() for each in (table, stored))
    assert_close(ours[:20], theirs[:20], 1e-3)
    assert np.abs(ours[20:] - theirs[20:]).max() > 1e-3
    with pytest.raises(InputError, match="ends before its start"):
        jaxsurg.load(runs / "appearance").predict(takes / "take1.mp4", boxes=boxes, start_s=9999)


@pytest.mark.long
def test_the_comparison_model_learns_on_another_backbone(takes, tmp_path):
    config = override(
        jaxsurg.load_config("early_zhai").demo(),
        ["--appearance.backbone", "resnet18", "--training.epochs", "40", "--training.batch", "4"],
    )
    jaxsurg.cross_validate(config, takes, tmp_path, folds=FOLDS[:1], quiet=True)
    loss = json.loads((tmp_path / f"fold-{FOLDS[0]}/seed-0/model.json").read_text())["curves"]["graphs"]["loss"]
    assert np.mean(loss[-5:]) < 0.8 * np.mean(loss[:5])


@pytest.mark.long
def test_robustness_encodes_a_take_once_for_all_its_folds(takes, tmp_path, monkeypatch):
    config, folds = demo("--model.nodes appearance"), ["take1+take2", "take1+take3"]
    clean = jaxsurg.cross_validate(config, takes, tmp_path, folds=folds, quiet=True, report=False)
    encoded, under = [], extraction.perturbed
    monkeypatch.setattr(extraction, "perturbed", lambda *a: encoded.extend(a[2]) or under(*a))
    found = jaxsurg.robustness(tmp_path, only=["black_video"], quiet=True)
    assert encoded == ["take1", "take2", "take3"] * 5
    assert found["clean"] == pytest.approx(clean["metrics"]["accuracy"]["mean"])
    assert len(set(found["accuracy"]["black_video"])) > 1
