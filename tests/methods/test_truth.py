"""A run is scored on the labels that it was trained with, or not at all."""

import json
import shutil

import pytest

import jaxsurg
from jaxsurg import InputError
from jaxsurg.methods.sweep import Sweep
from jaxsurg.pipeline.job import Job
from jaxsurg.training.sharing import open_checked
from tests.fixtures.make_format import FOLDER
from tests.helpers import ROOT, edit, tiny

STORED = {"format 1": ROOT / "tests/fixtures/format1/run", "format 2": FOLDER / "grad-run"}


@pytest.fixture(params=["new", *STORED])
def run_and_data(request, tmp_path, monkeypatch):
    """Copies of a run that has fold A and of its dataset. Nothing can be trained."""
    if request.param == "new":
        run, data = request.getfixturevalue("trained")
    else:
        run, data = STORED[request.param], ROOT / "tests/fixtures/format1/pegs"
    monkeypatch.delattr(Job, "train")
    return shutil.copytree(run, tmp_path / "run"), shutil.copytree(data, tmp_path / "pegs")


def resume(run, data, fold, **options):
    return jaxsurg.cross_validate(jaxsurg.load(run).config, data, run, folds=[fold], quiet=True, **options)


def relabel(file):
    file.write_text("start_s,end_s,label\n0,12,squeeze\n")


@pytest.mark.parametrize("recording", ["A1", "B1"])
def test_a_fold_is_not_added_after_a_label_edit(run_and_data, recording):
    run, data = run_and_data
    before = (run / "splits.json").read_text()
    relabel(data / f"{recording}_labels.csv")
    with pytest.raises(InputError, match="labels of fold A differ"):
        resume(run, data, "C" if (run / "fold-B").exists() else "B", overwrite=True)
    assert (run / "splits.json").read_text() == before


def test_labels_are_compared_even_if_an_earlier_fold_cannot_be_opened(run_and_data, monkeypatch):
    def without_fold_a(folder, config, cache, only, exclude, hosts):
        if "A" in only:
            raise InputError("Its features are gone.")
        return open_checked(folder, config, cache, only, exclude, hosts)

    run, data = run_and_data
    monkeypatch.setattr("jaxsurg.training.sharing.open_checked", without_fold_a)
    relabel(data / "A1_labels.csv")
    with pytest.raises(InputError, match="labels of fold A differ"):
        resume(run, data, "C" if (run / "fold-B").exists() else "B", overwrite=True)


def test_an_edited_truth_is_refused_until_it_is_restored(run_and_data):
    run, data = run_and_data
    metrics = json.loads((run / "results.json").read_text())["metrics"]
    relabel(run / "truth/A1.csv")
    with pytest.raises(InputError, match=r"A1\.csv has different true labels"):
        jaxsurg.report(run)
    with pytest.raises(InputError, match=r"A1\.csv has different true labels"):
        jaxsurg.robustness(run, data=data, quiet=True)
    with pytest.raises(InputError, match=r"A1\.csv differs from the labels"):
        resume(run, data, "A")
    restored = resume(run, data, "A", overwrite=True, report=False)
    assert restored["metrics"]["accuracy"]["mean"] == metrics["accuracy"]["mean"]


def test_edited_results_are_not_replaced(trained, tmp_path):
    run = shutil.copytree(trained[0], tmp_path / "run")
    edit(run / "results.json", lambda text: text.replace('"method"', '"note": "mine", "method"'))
    with pytest.raises(InputError, match=r"results\.json would be lost"):
        resume(run, trained[1], "A")


def test_labels_that_are_kept_in_a_folder_called_truth_are_not_replaced(dataset):
    (dataset / "truth").mkdir()
    (dataset / "A1_labels.csv").rename(dataset / "truth/A1.csv")
    edit(dataset / "manifest.csv", lambda text: text.replace("A1_labels.csv", "truth/A1.csv"))
    with pytest.raises(InputError, match="one of this command's inputs"):
        jaxsurg.cross_validate(tiny(), dataset, dataset, quiet=True, overwrite=True)


def test_a_sweep_runs_twice_and_keeps_its_table_after_a_label_edit(trained, tmp_path):
    shutil.copytree(trained[0], tmp_path / "sweep/reference")
    data, plan = shutil.copytree(trained[1], tmp_path / "pegs"), Sweep(tiny(), {"reference": {}}, (0,))
    for _ in range(2):
        table = jaxsurg.sweep(plan, data, tmp_path / "sweep", folds=["A"], quiet=True)["table"]
    relabel(data / "A1_labels.csv")
    with pytest.raises(InputError, match="other data"):
        jaxsurg.sweep(plan, data, tmp_path / "sweep", folds=["C"], quiet=True)
    assert (tmp_path / "sweep/table.md").read_text() == table
