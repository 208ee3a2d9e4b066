"""Video alone: a backbone from a file, another dataset, transfer, and features."""

import json
import shutil
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file, save_file

import jaxsurg
from jaxsurg import InputError
from jaxsurg.cli import main
from jaxsurg.data.checks import folds_of
from jaxsurg.data.config import DataConfig
from jaxsurg.data.readers import open_dataset
from jaxsurg.methods.grad import losses
from jaxsurg.options import changed
from jaxsurg.pipeline.cross_validation import Experiment
from tests.fixtures.make_format import FILES, FOLDER
from tests.fixtures.seeded import image_backbone
from tests.helpers import assert_close, edit, encode_again, probabilities

SIZES = {"frames.size": (32, 40), "frames.batch": 16, "frames.epochs": 1.0, "model.width": 16, "temporal.steps": 60}
SIZES |= {"model.video_layers": 1, "model.refine_layers": 1}


def small_phases(weights, **changes):
    return changed(jaxsurg.load_config("phases"), SIZES | {"frames.weights": str(weights)} | changes)


@pytest.fixture(scope="module")
def weights(once):
    folder = once("weights", lambda folder: save_file(image_backbone("dinov2"), folder / "dinov2.safetensors"))
    return folder / "dinov2.safetensors"


@pytest.fixture(scope="module")
def run(simulated, weights, once):
    """Of folds A and B, from a file of weights that is gone."""

    def train(folder):
        file = Path(shutil.copy(weights, folder))
        jaxsurg.cross_validate(small_phases(file), simulated, folder / "run", folds=["A", "B"], quiet=True)
        file.unlink()

    return once("phases", train) / "run"


@pytest.fixture
def renamed(dataset):
    """The same recordings, with ids, files and groups that say they are others: A is now Y, B is Z, and C is X."""
    names = str.maketrans("ABC", "YZX")
    for file in list(dataset.glob("[ABC][12]*")):
        file.rename(file.with_name(file.name.translate(names)))
    edit(dataset / "manifest.csv", lambda text: text.translate(names))
    return dataset


@pytest.fixture
def no_decoding(monkeypatch):
    monkeypatch.delattr("jaxsurg.data.video.frames.Video.frames")


def test_a_run_keeps_what_its_weights_said_and_needs_them_no_more(run, simulated):
    frames = jaxsurg.load(run).config.frames
    assert (frames.backbone, frames.architecture_fields["depth"]) == ("vit", 2)
    assert "The backbone is vit" in (run / "train.log").read_text()
    assert jaxsurg.cross_validate(small_phases(frames.weights), simulated, run, folds=["A"], quiet=True)["complete"]


def test_a_class_that_is_never_predicted_is_named(run):
    labels = {x for file in run.glob("truth/*.csv") for x in pd.read_csv(file)["label"]}
    predicted = {x for file in run.glob("fold-*/*/predictions/*.csv") for x in pd.read_csv(file)["label"]}
    missed = json.loads((run / "results.json").read_text())["never_predicted"]
    assert missed == sorted(labels - predicted)
    for file in ("train.log", "report.html"):
        assert (f"never predicted: {', '.join(missed)}." in (run / file).read_text()) == bool(missed)


def test_balanced_classes_count_alike_in_the_loss(simulated, weights, tmp_path, cache):
    experiment = Experiment(simulated, ["A"], cache=cache.folder, quiet=True)
    job = experiment.plan({"": small_phases(weights, **{"loss.class_balance": 1.0})}, experiment.engine(tmp_path)).job
    (member,), stage = job.members, job.stages[0]
    inputs, labels = stage.init_inputs(member), job.data.targets[member.fold].labels
    class_weights = inputs["statistics"]["class_weights"]
    totals = np.bincount(labels, class_weights[labels])
    assert np.allclose(totals, len(labels) / len(totals))
    variables = jax.jit(stage.init)(jax.random.key(0))
    variables = {"params": variables["params"] | inputs["params"], "statistics": inputs["statistics"]}
    batch = jax.device_put({"video": np.full((2, 32, 40, 3), 90, np.uint8), "labels": np.array([1, 1])})
    loss = jax.jit(lambda v: losses.frame_loss(job.network, v, batch, jax.random.key(0)).value)
    unweighted = variables | {"statistics": inputs["statistics"] | {"class_weights": np.ones_like(class_weights)}}
    assert float(loss(variables)) == pytest.approx(float(class_weights[1] * loss(unweighted)), rel=1e-5)


@pytest.mark.parametrize(
    ("protocol", "sizes", "first_test"),
    [(None, (40, 0, 40), 41), ("40/40", (40, 0, 40), 41), ("32/8/40", (32, 8, 40), 41), ("40/8/32", (40, 8, 32), 49)],
)
def test_cholec80_has_its_usual_splits(tmp_path, protocol, sizes, first_test):
    (tmp_path / "phase_annotations").mkdir()
    for number in range(1, 81):
        (tmp_path / f"phase_annotations/video{number:02}-phase.txt").touch()
    (fold,), _ = folds_of(open_dataset(tmp_path), DataConfig(protocol=protocol), None)
    assert (len(fold.train), len(fold.validation), len(fold.test)) == sizes
    assert fold.train + fold.validation + fold.test == tuple(f"video{number:02}" for number in range(1, 81))
    assert fold.name == f"video{first_test}..video80"


def test_another_dataset_is_scored_without_what_the_run_was_trained_on(run, renamed, tmp_path, capsys):
    out = tmp_path / "out"
    assert main(["predict", str(run), "--fold", "A", "--data", str(renamed), "--out", str(out)]) == 0
    results, own = (json.loads((folder / "results.json").read_text()) for folder in (out, run))
    assert results["trained_on"] == ["Z1", "Z2", "X1", "X2"] and len(list(out.glob("predictions/*.csv"))) == 6
    assert results["recordings"] == {"Y1": own["recordings"]["A1"], "Y2": own["recordings"]["A2"]}
    assert_close(
        probabilities(out / "predictions/Y1.csv"), probabilities(run / "fold-A/seed-0/predictions/A1.csv"), 2e-3
    )
    assert jaxsurg.score(renamed, out, hz=1)["recordings"] == results["recordings"]
    assert "left out of the scores: Z1, Z2" in capsys.readouterr().err
    assert "left out of the scores: Z1, Z2" in (out / "report.html").read_text()
    # Between them, the two folds have seen everything. The scores of the first command must not stay.
    assert not jaxsurg.load(run).predict_dataset(renamed, out)["metrics"] and not (out / "report.html").exists()


def test_a_training_video_that_was_encoded_again_is_not_scored(run, simulated, dataset, tmp_path):
    encode_again(simulated / "B1.mp4", dataset / "B1.mp4")
    assert (dataset / "B1.mp4").read_bytes() != (simulated / "B1.mp4").read_bytes()
    results = jaxsurg.load(run, "A").predict_dataset(dataset, tmp_path / "out", exclude=["A2", "B2", "C1", "C2"])
    assert results["trained_on"] == ["B1"] and list(results["recordings"]) == ["A1"]


def test_a_long_run_on_a_cpu_says_at_once_how_to_shorten_it(weights, simulated, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("jaxsurg.pipeline.cross_validation.hours", lambda work: 0.3)
    monkeypatch.setattr("jaxsurg.pipeline.job.Job.compile_ahead", lambda job: None)
    monkeypatch.setattr("jaxsurg.pipeline.job.Job.train", lambda job: pytest.exit("Training has begun."))
    with pytest.raises(pytest.exit.Exception):
        jaxsurg.cross_validate(small_phases(weights), simulated, tmp_path / "run", folds=["A"])
    assert "roughly 18 minutes. With --frames.finetune False" in capsys.readouterr().err


def test_phases_never_mirrors_frames_since_labels_may_tell_left_from_right():
    assert not any(jaxsurg.load_config(name).frames.flip for name in ("phases", "phases_online"))


def test_a_plain_folder_of_videos_is_predicted_and_no_file_of_the_users_is_lost(run, simulated, tmp_path):
    (videos := tmp_path / "videos").mkdir()
    for name, copy in (("A1", "case 1.MP4"), ("B1", "case 2.mp4")):
        shutil.copy(simulated / f"{name}.mp4", videos / copy)
    (videos / "._case 1.mp4").write_bytes(b"a resource fork")
    model = jaxsurg.load(run)
    assert not model.predict_dataset(videos, tmp_path / "out")["metrics"]
    assert_close(
        probabilities(tmp_path / "out/predictions/case 1.csv"), model.predict(videos / "case 1.MP4").probabilities
    )
    edit(tmp_path / "out/predictions/case 2.csv", lambda text: text + "corrected")
    with pytest.raises(InputError, match=r"case 2\.csv"):
        model.predict_dataset(videos, tmp_path / "out")


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("predict {trained} --data {data} --out out", r"A1_kinematics\.csv.*left_x"),
        ("train --init {trained} --data {data} --out out", r"A1_kinematics\.csv.*left_x"),
        (
            "train --init {trained} --data {data} --out out --data.streams video",
            "trained on the streams kinematics, video",
        ),
        (
            "train --init {run} --data {data} --out out --model.width 8 --folds A",
            "do not fit this config: it has other",
        ),
        ("train --init {run} --data {data} --out out --frames.weights imagenet", "frames.weights has no effect"),
        ("train --init {run} --data {data} --out out", "trained on a test recording of fold C, such as C1"),
        ("features {run} --data {data} --out out", "trained on a test recording of fold C, such as C1"),
        ("predict {run} --data {data} --out out --data.hz 2", "--data.hz cannot be changed"),
        ("predict {run} --data {data} --out {run}", "is a run"),
    ],
)
def test_bad_input_is_refused_before_any_decoding(run, trained, dataset, no_decoding, monkeypatch, command, cause):
    monkeypatch.chdir(dataset.parent)
    edit(dataset / "A1_kinematics.csv", lambda text: text.replace("left_x", "other"))
    monkeypatch.setattr("jaxsurg.cli.InputError", ZeroDivisionError)  # So that it is raised and not printed.
    with pytest.raises(InputError, match=cause):
        main(command.format(run=run, trained=trained[0], data=dataset).split())
    assert not Path("out").exists()


def test_each_fold_starts_from_the_member_that_never_saw_its_recordings(run, renamed, tmp_path):
    jaxsurg.export(run, tmp_path / "export")
    slow = ["--frames.optimiser.learning_rate", "1e-12", "--temporal.optimiser.learning_rate", "1e-12"]
    arguments = ["train", "--init", str(tmp_path / "export"), "--data", str(renamed), "--out", str(tmp_path / "new")]
    assert main([*arguments, "--folds", "Y", "Z", *slow]) == 0
    for old, new in ("AY", "BZ"):
        expected = probabilities(run / f"fold-{old}/seed-0/predictions/{old}1.csv")
        assert_close(probabilities(tmp_path / f"new/fold-{new}/seed-0/predictions/{new}1.csv"), expected, 2e-3)
    with pytest.raises(InputError, match="init was"):
        jaxsurg.cross_validate(jaxsurg.load(tmp_path / "new").config, renamed, tmp_path / "new", folds=["Y"])


def test_other_classes_get_a_new_classifier_and_what_was_seen_is_inherited(run, renamed, tmp_path):
    for file in renamed.glob("*_labels.csv"):
        edit(file, lambda text: text.replace("reach", "approach"))
    overrides = ["--frames.optimiser.learning_rate", "1e-12", "--temporal.optimiser.learning_rate", "1e-12"]
    options = {"init": run, "folds": ["Y"], "exclude": ["X1", "X2"], "overrides": overrides, "report": False}
    jaxsurg.cross_validate(None, renamed, tmp_path / "new", quiet=True, **options)
    for stage in ("frames", "temporal"):
        old, new = (load_file(f"{m}/seed-0/{stage}.safetensors") for m in (run / "fold-A", tmp_path / "new/fold-Y"))
        kernels = [name for name in old if name.startswith("params") and name.endswith("kernel")]
        fresh = {name for name in kernels if not np.allclose(old[name], new[name], atol=1e-6)}
        assert fresh == {name for name in kernels if "classifier" in name} != set()
    results = jaxsurg.load(tmp_path / "new").predict_dataset(renamed, tmp_path / "out")
    assert set(results["recordings"]) == {"Y1", "Y2"}


def test_an_export_without_hashes_says_that_it_could_not_be_checked(tmp_path):
    data = FILES["grad"]["video"].parent
    results = jaxsurg.load(FOLDER / "grad").predict_dataset(data, tmp_path / "out")
    assert not results["trained_on_checked"] and "could not be checked" in (tmp_path / "out/report.html").read_text()


def test_a_backbones_features_are_a_dataset_that_trains_as_the_frozen_backbone_does(weights, simulated, tmp_path):
    assert main(f"features {weights} --data {simulated} --out {tmp_path}/features --frames.size 32 40".split()) == 0
    assert np.load(tmp_path / "features/all/A1.npy").shape == (24, 1, 128)
    temporal = {name: value for name, value in SIZES.items() if not name.startswith("frames")}
    frozen = {"frames.size": (32, 40), "frames.weights": str(weights), "frames.finetune": False}
    for name, data, changes in (("from video", simulated, frozen), ("from features", tmp_path / "features", {})):
        config = changed(jaxsurg.load_config("phases"), temporal | changes)
        jaxsurg.cross_validate(config, data, tmp_path / name, folds=["A"], quiet=True, report=False)
    assert_close(*(probabilities(file) for file in tmp_path.glob("from */fold-A/seed-0/predictions/A1.csv")))


def test_a_runs_features_are_by_fold_from_backbones_that_never_saw_the_test(run, renamed, tmp_path):
    out = jaxsurg.extract_features(run, renamed, tmp_path / "features", exclude=["X1", "X2"], quiet=True)
    manifest = pd.read_csv(out / "manifest.csv")
    assert list(manifest["split"]) == list("YYZZ") and manifest["features"][0] == "fold-{fold}/Y1.npy"
    alone = jaxsurg.extract_features(
        run, renamed, tmp_path / "b", fold="B", exclude=["X1", "X2", "Y1", "Y2"], quiet=True
    )
    np.testing.assert_array_equal(np.load(out / "fold-Z/Z1.npy"), np.load(alone / "all/Z1.npy"))
    assert (np.load(out / "fold-Z/Z1.npy") != np.load(out / "fold-Y/Z1.npy")).any()
