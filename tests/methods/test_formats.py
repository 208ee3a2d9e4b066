"""What earlier releases stored must open. The fixtures are never made again: a new format adds its own."""

import json
import shutil
import zipfile

import numpy as np
import pytest

import jaxsurg
from jaxsurg import InputError
from jaxsurg.data.cache import Cache
from jaxsurg.evaluation.runs import FORMAT
from jaxsurg.options import changed
from tests.fixtures.make_format import FILES, FOLDER
from tests.helpers import ROOT, assert_close, edit, probabilities, tiny, traced_stages

FOLDERS = [FOLDER.with_name(f"format{number}") for number in range(2, FORMAT + 1)]


def test_a_run_of_format_1_opens_whole_and_resumes_with_its_own_recipe(tmp_path):
    folder = shutil.copytree(ROOT / "tests/fixtures/format1", tmp_path / "old")
    run, data = folder / "run", folder / "pegs"
    model, stored = jaxsurg.load(run), probabilities(run / "fold-A/seed-0/predictions/A1.csv")
    assert_close(model.predict(data / "A1.mp4", data / "A1_kinematics.csv").probabilities, stored, 1e-3)
    accuracy = json.loads((run / "results.json").read_text())["metrics"]["accuracy"]["mean"]
    assert jaxsurg.report(run).exists() and jaxsurg.score(data, run)["metrics"]["accuracy"]["mean"] == accuracy
    with pytest.raises(InputError, match=r"prior\.enabled was False and is now True"):
        jaxsurg.cross_validate(
            tiny("--frames.width 1 --model.width 4 --model.graph.heads 1 --temporal.steps 60"), data, run
        )
    assert (
        jaxsurg.cross_validate(model.config, data, run, folds=["A"], quiet=True)["metrics"]["accuracy"]["mean"]
        == accuracy
    )


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
@pytest.mark.parametrize("name", ["grad-run", "grad", "sensors", "early"])
def test_stored_runs_and_exports_predict_as_they_did(folder, name):
    method = name.removesuffix("-run")
    assert_close(jaxsurg.load(folder / name).predict(**FILES[method]).probabilities, np.load(folder / f"{method}.npy"))


def test_a_half_finished_run_of_format_2_goes_on_from_its_finished_stage(tmp_path, monkeypatch):
    run, data = shutil.copytree(FOLDER / "grad-run", tmp_path / "run"), FILES["grad"]["video"].parent
    config, member = jaxsurg.load(run).config, run / "fold-A/seed-0"
    frames = (member / "frames.safetensors").read_bytes()
    for file in ("model.json", "temporal.safetensors"):
        (member / file).unlink()
    (member / "temporal.checkpoints").mkdir()
    zipfile.ZipFile(member / "temporal.checkpoints/20.zip", "w").close()
    traces = traced_stages(monkeypatch)
    assert jaxsurg.cross_validate(config, data, run, folds=["A"], quiet=True, report=False)["complete"]
    assert traces == ["temporal"] and (member / "frames.safetensors").read_bytes() == frames
    assert "saved by another release, so its stage starts again" in (run / "train.log").read_text()
    assert_close(jaxsurg.load(run).predict(**FILES["grad"]).probabilities, probabilities(member / "predictions/A1.csv"))


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_stored_run_opens_whole_and_keeps_its_members(tmp_path, monkeypatch, folder):
    monkeypatch.delattr("jaxsurg.pipeline.job.Job.train")
    run, data = shutil.copytree(folder / "grad-run", tmp_path / "run"), FILES["grad"]["video"].parent
    stored = json.loads((run / "results.json").read_text())
    again = jaxsurg.cross_validate(jaxsurg.load(run).config, data, run, folds=["A"], quiet=True)
    assert again["metrics"] == stored["metrics"] and (run / "report.html").exists()


@pytest.mark.parametrize(("name", "file"), [("grad", "export.json"), ("grad-run", "fold-A/seed-0/model.json")])
def test_a_later_format_is_refused(tmp_path, name, file):
    edit(
        shutil.copytree(FOLDER / name, tmp_path / name) / file, lambda text: text.replace('"format": 2', '"format": 9')
    )
    with pytest.raises(InputError, match=f"{file} has format 9.*Upgrade"):
        jaxsurg.load(tmp_path / name)


def test_a_later_cache_is_refused(cache):
    (cache.folder / "jaxsurg-cache.json").write_text('{"format": 9}')
    with pytest.raises(InputError, match=r"has format 9.*another --cache"):
        Cache(cache.folder)


def test_a_run_that_began_with_a_former_default_resumes_with_todays_command(tmp_path):
    run, data = shutil.copytree(FOLDER / "grad-run", tmp_path / "run"), FILES["grad"]["video"].parent
    todays = changed(jaxsurg.load(run).config, {"temporal.window_s": "auto", "baseline.span": None})
    assert jaxsurg.cross_validate(todays, data, run, folds=["A"], quiet=True, report=False)["complete"]
    assert (jaxsurg.load(run).config.temporal.window_s, jaxsurg.load(run).config.baseline.span) == (102.4, 30)
