import json

import pytest

from jaxsurg.cli import main
from jaxsurg.methods.configs import load_config, require_valid, shipped
from tests.helpers import ROOT, tiny_arguments


def arguments(data, out, *more):
    return ["--config", "kinematics", "--data", str(data), "--out", str(out), *tiny_arguments("", "kinematics"), *more]


@pytest.mark.parametrize("name", shipped())
def test_shipped_configs_and_their_demos_are_valid(name):
    config = load_config(ROOT / "configs" / f"{name}.py")
    assert config == load_config(name)
    require_valid(config)
    require_valid(config.demo())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--temporal.stepz 3", "stepz"),
        ("--temporal.steps many", "steps"),
        ("--temporal.steps 0", "temporal.steps is 0, and must be a whole number above 0"),
        ("--model.dropout 1.5", "model.dropout is 1.5"),
        ("--frames.wavelet morl", "not a discrete wavelet"),
        ("--data.protocol loso", "offers leave-one-group-out"),
        ("--data.columns elbow", "has no column elbow"),
        ("--folds Z", "the folds are A, B, C"),
        ("--exclude Z9", "Z9"),
        ("--config nothing", "neither a file nor a shipped config"),
        ("--data nowhere", "nowhere: no such folder"),
    ],
)
def test_bad_input_exits_with_2_before_writing(simulated, tmp_path, capsys, options, cause):
    try:
        status = main(["train", *arguments(simulated, tmp_path / "run", *options.split())])
    except SystemExit as exit:
        status = exit.code
    assert status == 2
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def test_a_diverged_member_exits_with_3(simulated, tmp_path):
    options = "--folds", "A", "--temporal.optimiser.learning_rate", "1e30"
    assert main(["train", *arguments(simulated, tmp_path, *options)]) == 3
    results = json.loads((tmp_path / "results.json").read_text())
    assert (results["complete"], list(results["diverged"])) == (False, ["fold-A/seed-0"])


@pytest.mark.long
def test_without_data_it_runs_a_demo_and_says_so(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["train", "--config", "kinematics", "--folds", "A", "--temporal.steps", "20", "--profile"]) == 0
    assert "SIMULATED" in capsys.readouterr().err
    results = json.loads((tmp_path / "runs/kinematics-demo/results.json").read_text())
    assert results["simulated"] and results["dataset"] == "demo-pegs-v1"
    assert json.loads((tmp_path / "runs/kinematics-demo/config.json").read_text())["temporal"]["steps"] == 20
    assert list(tmp_path.glob("runs/kinematics-demo/profile/**/*.xplane.pb"))
