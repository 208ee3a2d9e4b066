"""Whole cross-validations of tiny models on simulated files."""

import json
import shutil

import numpy as np
import pytest

import jaxsurg
from jaxsurg import InputError
from jaxsurg.data.cache import Cache
from jaxsurg.data.video import video_files
from jaxsurg.methods.configs import load_config
from jaxsurg.options import override
from jaxsurg.training.weights import load_tensors
from tests.helpers import assert_close, edit, normal, predictions, probabilities, tiny, traced_stages


def train(config, data, out, **options):
    return jaxsurg.cross_validate(config, data, out, quiet=True, **{"cache": out.with_suffix(".cache"), **options})


@pytest.fixture(scope="module")
def run(simulated, tmp_path_factory):
    out = tmp_path_factory.mktemp("runs") / "a"
    train(tiny(), simulated, out, folds=["A"])
    return out


def test_a_run_keeps_the_contract(run):
    results = json.loads((run / "results.json").read_text())
    assert [results[key] for key in ("format", "simulated", "online", "complete")] == [3, True, False, True]
    assert set(results["recordings"]) == {"A1", "A2"}
    accuracies = [scores["accuracy"] for scores in results["recordings"].values()]
    assert results["metrics"]["accuracy"]["mean"] == pytest.approx(np.mean(accuracies))
    assert json.loads((run / "splits.json").read_text())["folds"]["A"]["train"] == ["B1", "B2", "C1", "C2"]
    table = run / "fold-A/seed-0/predictions/A1.csv"
    header, first, *rest = table.read_text().splitlines()
    assert header.startswith("time_s,label,confidence,p_exchange,")
    assert (first[:7], rest[-1][:8], len(rest)) == ("0.0000,", "23.8000,", 119)
    np.testing.assert_allclose(probabilities(table).sum(1), 1, atol=1e-3)
    assert "waiting for input" in (run / "train.log").read_text()


def test_changing_a_test_recording_changes_no_trained_weight(run, dataset, tmp_path):
    video_files.write_video(
        dataset / "A1.mp4", np.random.default_rng(0).integers(0, 255, (400, 48, 64, 3), np.uint8), 10
    )
    header = (dataset / "A1_kinematics.csv").read_text().splitlines()[0]
    rows = [",".join(map(str, [i / 30, *row])) for i, row in enumerate(normal(1200, 14) / 4)]
    (dataset / "A1_kinematics.csv").write_text("\n".join([header, *rows]))
    (dataset / "A1_labels.csv").write_text("start_s,end_s,label\n0,40,a class of its own\n")
    train(tiny(), dataset, tmp_path / "run", folds=["A"])
    for file in ("fold-A/seed-0/frames.safetensors", "fold-A/seed-0/temporal.safetensors"):
        np.testing.assert_equal(load_tensors(tmp_path / "run" / file), load_tensors(run / file))
    assert predictions(tmp_path / "run") != predictions(run)


def test_deleting_test_labels_changes_no_prediction(run, dataset, tmp_path):
    edit(dataset / "manifest.csv", lambda text: text.replace("A1_labels.csv", ""))
    (dataset / "A2_labels.csv").write_text("")
    results = train(tiny(), dataset, tmp_path / "run", folds=["A"])
    assert predictions(tmp_path / "run") == predictions(run)
    assert (results["metrics"], results["complete"]) == ({}, True)


def test_another_run_reuses_frames_and_the_first_stage(run, simulated, tmp_path, monkeypatch):
    monkeypatch.delattr(video_files, "decode")
    traces = traced_stages(monkeypatch)
    train(tiny(), simulated, tmp_path / "run", folds=["A"], cache=run.with_suffix(".cache"))
    assert predictions(tmp_path / "run") == predictions(run) and traces == ["temporal"]


def test_changed_training_labels_are_not_served_from_the_cache(run, dataset, tmp_path):
    edit(dataset / "B1_labels.csv", lambda text: text.replace("reach", "lift"))
    train(tiny(), dataset, tmp_path / "run", folds=["A"], cache=run.with_suffix(".cache"))
    file = "fold-A/seed-0/frames.safetensors"
    assert (tmp_path / "run" / file).read_bytes() != (run / file).read_bytes()


def test_a_finished_run_is_not_redone_and_another_is_refused(run, dataset, tmp_path, monkeypatch):
    out = shutil.copytree(run, tmp_path / "run")
    monkeypatch.delattr("jaxsurg.training.step._step_member")
    assert train(tiny(), dataset, out, folds=["A"])["complete"]
    with pytest.raises(InputError, match=r"temporal\.steps was 30 and is now 31"):
        train(tiny("--temporal.steps 31"), dataset, out, folds=["A"])
    with pytest.raises(InputError, match="other data"):
        train(tiny(), dataset, out, folds=["B"], exclude=["C2"])
    edit(dataset / "B1_labels.csv", lambda text: text.replace("reach", "lift"))
    with pytest.raises(InputError, match="other data"):
        train(tiny(), dataset, out, folds=["A"])
    assert predictions(out) == predictions(run)


@pytest.mark.long
@pytest.mark.mostly_compiles
def test_a_member_is_the_same_alone_and_stacked(simulated, tmp_path):
    config = tiny("--frames.finetune False")
    train(config, simulated, tmp_path / "alone", folds=["B"], seeds=[1])
    train(config, simulated, tmp_path / "stacked", seeds=[0, 1], stack=6)
    alone, stacked, other = (
        probabilities(tmp_path / f"{name}/fold-B/seed-{seed}/predictions/B1.csv")
        for name, seed in (("alone", 1), ("stacked", 1), ("stacked", 0))
    )
    assert_close(stacked, alone, 1e-3)
    assert np.abs(other - alone).max() > 0.02


def test_each_stage_compiles_once_for_all_folds(simulated, tmp_path, monkeypatch):
    traces = traced_stages(monkeypatch)
    assert len(train(tiny(), simulated, tmp_path / "run")["members"]) == 3
    assert traces == ["frames", "temporal"]


def test_ready_made_features_are_read_per_fold(dataset, tmp_path):
    """Fold A's features give the label away, and fold B's are noise."""
    rows = ["id,group,hz,features,labels"]
    for number, name in enumerate(f"{group}{trial}" for group in "ABC" for trial in "12"):
        rng = np.random.default_rng(number)
        labels = rng.integers(0, 3, 12).repeat(10)
        (dataset / f"{name}.txt").write_text("".join(f"G{label}\n" for label in labels))
        np.save(dataset / f"A-{name}.npy", np.eye(3)[labels])
        np.save(dataset / f"B-{name}.npy", rng.random((120, 3)))
        rows.append(f"{name},{name[0]},5,{{fold}}-{name}.npy,{name}.txt")
    (dataset / "manifest.csv").write_text("\n".join(rows))
    config = tiny("--data.streams video --temporal.steps 200 --model.video_dropout 0")
    folds = train(config, dataset, tmp_path / "run", folds=["A", "B"])["folds"]
    assert folds["A"]["accuracy"] > 95
    assert folds["B"]["accuracy"] < 65


@pytest.mark.long
def test_joint_training_learns_through_the_backbones(simulated, tmp_path):
    config = tiny("--joint.enabled True --joint.window_s 1.6 --joint.batch 2 --frames.epochs 8")
    assert train(config, simulated, tmp_path / "run", folds=["A"])["complete"]
    member = tmp_path / "run/fold-A/seed-0"
    loss = json.loads((member / "model.json").read_text())["curves"]["joint"]["loss"]
    assert np.mean(loss[-8:]) < 0.9 * np.mean(loss[:8])
    assert (load_tensors(member / "joint.safetensors")["params/backbone_rgb/conv1/bias"] != 0).all()
    model, files = jaxsurg.load(member.parents[1]), {"kinematics": simulated / "B1_kinematics.csv"}
    assert "unfamiliar_video" not in model.predict(video=simulated / "B1.mp4", **files).columns
    glare = np.full((240, 48, 64, 3), 255, np.uint8)
    assert model.predict(video=glare, hz=10, **files).columns["unfamiliar_video"].all()
    assert "unfamiliar_video" not in model.predict(**files).columns


@pytest.mark.long
def test_fusion_beats_each_stream_by_five_points(tmp_path):
    """At the demo's sizes, with frozen backbones to save time."""

    def accuracy(streams):
        config = override(load_config("grad").demo(), f"--frames.finetune False --data.streams {streams}".split())
        results = train(config, data, tmp_path / streams, folds=["A", "B"], cache=tmp_path / "cache")
        return results["metrics"]["accuracy"]["mean"]

    data = jaxsurg.simulate(tmp_path / "pegs")
    assert accuracy("video kinematics") > max(accuracy("video"), accuracy("kinematics")) + 5


def test_too_little_disk_stops_the_run_before_it_decodes(simulated, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _, f=shutil.disk_usage: f(tmp_path)._replace(free=10**6))
    with pytest.raises(InputError, match="too little disk"):
        train(tiny(), simulated, tmp_path / "run")
    assert not (tmp_path / "run").exists()
    assert not (Cache(tmp_path / "run.cache").folder / "frames").exists()


def test_weights_of_another_network_are_refused(run, simulated, tmp_path):
    with pytest.raises(InputError, match=r"temporal\.safetensors holds an unknown architecture"):
        train(tiny(f"--frames.weights {run}/fold-A/seed-0/temporal.safetensors"), simulated, tmp_path / "run")
    with pytest.raises(InputError, match="no such file of weights"):
        train(tiny("--frames.weights nowhere/resnet.safetensors"), simulated, tmp_path / "run")


def test_a_run_of_hours_on_a_cpu_says_so_first(simulated, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("jaxsurg.training.devices.on_cpu", lambda *_: True)
    monkeypatch.setattr("jaxsurg.pipeline.job.Job.train", lambda _: [])
    config = override(load_config("grad"), ["--frames.weights", "None", "--frames.epochs", "10000"])
    jaxsurg.cross_validate(config, simulated, tmp_path / "run")
    assert "hours. --config grad_cpu" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("streams", "advice"),
    [(("features", "kinematics"), "--folds"), (("kinematics",), "--folds"), (("video",), "--frames.finetune False")],
)
def test_the_advice_for_a_long_run_on_a_cpu_suits_its_streams(streams, advice):
    assert advice in load_config("grad").cpu_hint(streams)
