"""What keeps the devices busy: compiling ahead, drawing many steps at once, and storing or training less."""

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict

import jaxsurg
from jaxsurg.methods.sampling import WindowSampler
from jaxsurg.pipeline.cross_validation import Experiment
from jaxsurg.training.memory import make_stepper
from jaxsurg.training.programs import Programs
from tests.helpers import assert_close, probabilities, shrunk, tiny


@pytest.fixture
def job_of(tmp_path, cache):
    def job_of(config, data, folds):
        experiment = Experiment(data, folds, cache=cache.folder, quiet=True)
        return experiment.plan({"": config}, experiment.engine(tmp_path / "run")).job

    return job_of


@pytest.mark.parametrize(
    "name", ["grad", *(pytest.param(name, marks=pytest.mark.long) for name in ("sensors", "early"))]
)
@pytest.mark.mostly_compiles
def test_the_rehearsal_foresees_every_program(job_of, request, monkeypatch, name):
    config = tiny() if name == "grad" else shrunk(jaxsurg.load_config(name))
    data, fold = {"grad": ("simulated", "A"), "sensors": ("rooms", "case1"), "early": ("takes", "take1+take2")}[name]
    job, foreseen = job_of(config, request.getfixturevalue(data), [fold]), set()
    monkeypatch.setattr(Programs, "compile_ahead", lambda _, *programs: foreseen.update(programs))
    job.rehearse()
    assert not list(job.engine.cache.folder.glob("frames/*"))
    before = set(foreseen)
    job.compile_ahead = lambda: None
    (member,) = job.train()
    assert dict(job.predictor.predict([job.stored(member)], member.fold.held_out))
    assert set(job.engine.programs._known.values()) == before and len(before) >= 4


def test_a_steps_windows_do_not_depend_on_the_steps_that_are_drawn_with_it(job_of, simulated):
    job = job_of(tiny("", "kinematics"), simulated, ["A"])
    job.prepared(job.stages[0], job.members)
    (member,), sampler = job.members, WindowSampler(job.data, ("kinematics",), 3, 64, 0.3)
    together = sampler.many(member, np.arange(400))
    for step in (0, 99, 100, 399):
        np.testing.assert_equal(sampler(member, step), {name: x[:, step] for name, x in together.items()})
    targets, rows = job.data.targets[member.fold], together["kinematics"]
    label_of_row = np.full(job.data.stores["kinematics"].shape[0], -2)
    for recording, labels in targets.by_recording.items():
        label_of_row[job.data.rows(member, "kinematics", recording)] = labels
    assert together["valid"].all() and (label_of_row[rows] == together["labels"]).all()
    speeds = (rows[..., -1] - rows[..., 0]) / 63
    assert np.log([speeds.min(), speeds.max()]) == pytest.approx([-0.3, 0.3], abs=0.03)
    assert len(np.unique(rows)) > 0.98 * len(targets.labels)


def test_a_frozen_backbone_stores_no_frame_and_gives_what_stored_frames_give(simulated, tmp_path):
    config, found = tiny("--frames.finetune False"), []
    jaxsurg.prepare(config, simulated, tmp_path / "prepared", quiet=True)
    for cache in ("empty", "prepared"):
        run = tmp_path / f"{cache}-run"
        jaxsurg.cross_validate(config, simulated, run, folds=["A"], cache=tmp_path / cache, quiet=True, report=False)
        found.append(probabilities(run / "fold-A/seed-0/predictions/A1.csv"))
    assert not list(tmp_path.glob("empty/frames/*")) and list(tmp_path.glob("prepared/frames/*"))
    assert_close(*found)


def test_predict_stores_no_frame(trained, simulated, monkeypatch):
    monkeypatch.delattr("jaxsurg.data.video.frames.write_rows")
    files, run = (simulated / "A1.mp4", simulated / "A1_kinematics.csv"), trained[0]
    each = [jaxsurg.load(run, fold).predict(*files).probabilities for fold in ("A", "B", None)]
    assert_close(each[0], probabilities(run / "fold-A/seed-0/predictions/A1.csv"), 1e-3)
    assert_close(each[2], (each[0] + each[1]) / 2)


@pytest.mark.parametrize("backbone", ["resnet18", pytest.param("resnet50", marks=pytest.mark.long)])
@pytest.mark.mostly_compiles
def test_frozen_stages_keep_their_weights_and_statistics(job_of, simulated, backbone):
    options = f"--frames.frozen_stages 2 --frames.backbone {backbone} --frames.optimiser.weight_decay 0.1"
    job = job_of(tiny(options), simulated, ["A"])
    job.decode()
    stage = job.prepared(job.stages[0], job.members)
    stepper = make_stepper(stage, job.data.stores, job.members)
    carry = stepper.init(job.members)
    before = flatten_dict(jax.tree.map(np.array, carry.state.variables))
    after = flatten_dict(stepper.step(carry, stepper.batch(job.members, 0, 3), 3)[0].state.variables)
    changed = {
        path[2].split(".")[0] for path in before if "backbone" in path[1] and (before[path] != after[path]).any()
    }
    assert changed == ({"layer3", "layer4"} if backbone == "resnet18" else {"stage3", "stage4"})


@pytest.mark.parametrize("stores_frames", [True, False])
def test_a_frame_has_the_same_place_in_its_batch_whichever_features_are_missing(
    job_of, simulated, cache, monkeypatch, stores_frames
):
    def places(network, name, variables, rows):
        numbers = jax.numpy.arange(len(rows["video"]))
        return jax.numpy.stack([numbers, rows["video"].mean((1, 2, 3))], 1).astype(np.float16)

    def extracted():
        job = job_of(config, simulated, ["A"])
        job.decode()
        (files,) = job.feature_files("features", job.members).values()
        return files, {name: np.load(file) for name, file in files.items()}

    config = tiny("--frames.finetune False")
    if stores_frames:
        jaxsurg.prepare(config, simulated, cache.folder, quiet=True)
    monkeypatch.setattr("jaxsurg.pipeline.features.encode", places)
    files, whole = extracted()
    assert len({rows[0, 0] for rows in whole.values()}) == len(whole)
    for name in ("A2", "B1", "C2"):
        files[name].unlink()
    np.testing.assert_equal(extracted()[1], whole)
