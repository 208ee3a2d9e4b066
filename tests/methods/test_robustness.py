import json
import shutil

import numpy as np
import pytest

import jaxsurg
from jaxsurg import InputError
from jaxsurg.cli import main
from jaxsurg.data.video import video_files
from jaxsurg.pipeline.prediction import RecordingPredictor
from jaxsurg.training.perturbations import BLACK, Perturbation
from tests.helpers import edit


def test_it_scores_a_run_resumes_and_adds_to_the_report(trained, tmp_path, monkeypatch):
    run, names = shutil.copytree(trained[0], tmp_path / "run"), ["contrast", "black_video", "noisy_kinematics"]
    monkeypatch.delattr(video_files, "decode")  # The run has decoded the frames already.
    assert main(["robustness", str(run), "--only", *names[:2]]) == 0
    calls, predict = [], RecordingPredictor.predict
    monkeypatch.setattr(RecordingPredictor, "predict", lambda self, *a: calls.append(a[2].name) or predict(self, *a))
    found = jaxsurg.robustness(run, only=names, quiet=True)
    assert set(calls) == {"noisy_kinematics"} and found == json.loads((run / "robustness.json").read_text())
    assert found["clean"] == pytest.approx(
        json.loads((run / "results.json").read_text())["metrics"]["accuracy"]["mean"]
    )
    assert list(found["accuracy"]) == names and all(
        len({*row, found["clean"]}) > 1 for row in found["accuracy"].values()
    )
    assert found["kept"] == pytest.approx(100 * np.mean(found["accuracy"]["contrast"]) / found["clean"])
    assert "mean of the corruptions" in (run / "report.html").read_text()


def test_other_data_and_unknown_names_are_refused(trained, tmp_path):
    run, data = (shutil.copytree(path, tmp_path / path.name) for path in trained)
    with pytest.raises(InputError, match="can be tested under gaussian_noise"):
        jaxsurg.robustness(run, only=["frost"], quiet=True)
    edit(data / "A1_labels.csv", lambda text: text.replace("place", "exchange"))
    with pytest.raises(InputError, match="is not the data of"):
        jaxsurg.robustness(run, data=data, quiet=True)


def test_failures_never_show_the_future_and_grow_with_severity():
    steps = np.arange(1000)
    for name in ("dropped_video", "frozen_video", "black_video", "late_video"):
        shown = np.array([Perturbation(name, severity).shown("a", 1000, 5) for severity in range(1, 6)])
        assert (shown <= steps).all() and (np.diff((steps - shown).mean(1)) > 0).all()
    assert [(Perturbation("black_video", n).shown("a", 1000, 5) == BLACK).mean() for n in (1, 3, 5)] == [0.1, 0.5, 1]


def test_at_their_worst_the_faults_of_kinematics_score_as_no_kinematics_do(trained, tmp_path):
    names = ["missing_kinematics", "frozen_kinematics", "sentinel_kinematics", "wrong_unit_kinematics"]
    found = jaxsurg.robustness(shutil.copytree(trained[0], tmp_path / "run"), only=names, quiet=True)["accuracy"]
    worst = [found["frozen_kinematics"][-1], found["sentinel_kinematics"][-1], *found["wrong_unit_kinematics"]]
    assert worst == pytest.approx([found["missing_kinematics"][-1]] * 7, abs=2)
