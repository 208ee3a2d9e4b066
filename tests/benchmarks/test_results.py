"""The command that regenerates the tables of docs/results.md."""

import json
import re
from dataclasses import replace
from pathlib import Path

import pytest
from safetensors.numpy import save_file

from benchmarks.results import __main__ as results
from benchmarks.results.tables import TABLES, Table, scores, severities
from jaxsurg.cli import main
from jaxsurg.methods.configs import load_file
from jaxsurg.methods.sweep import Sweep
from tests.fixtures.seeded import image_backbone
from tests.helpers import tiny_arguments
from tests.shrinking import run_shortened, shrink_configs


@pytest.mark.parametrize("name", TABLES)
def test_every_training_has_valid_options(name, capsys, monkeypatch):
    def check_sweep(config, data, out, *, base, overrides, only, **_):
        plan = load_file(config, "sweeps", "get_sweep", Sweep)
        variants = replace(plan, base=base or plan.base).expanded(False, overrides, [])
        assert set(only or ()) <= {variant.name for variant in variants}
        assert [fault for variant in variants for fault in variant.config.faults()] == []
        return {"table": "", "complete": True}

    monkeypatch.setattr("jaxsurg.pipeline.sweep.sweep", check_sweep)
    args = results.parse_arguments([name, "--suturing", "a", "--features", "b"])
    for command in results.commands(name, args):
        if command[0] == "train":
            without_data = command[: command.index("--data" if "--data" in command else "--out")]
            assert main([*without_data, "--options"]) == 0, capsys.readouterr().err
        elif command[0] == "sweep":
            assert main(command) == 0, capsys.readouterr().err


def test_the_default_is_every_table_whose_data_is_given():
    assert results.parse_arguments([]).tables == ["demos"]
    assert results.parse_arguments(["--suturing", "a", "--features", "b"]).tables == list(TABLES)


@pytest.mark.long
@pytest.mark.mostly_compiles
def test_a_table_has_the_scores_of_its_runs(simulated, tmp_path, monkeypatch):
    command = " ".join(["train --config kinematics --folds A B", *tiny_arguments("", "kinematics")])

    def both_layouts(runs):
        return f"{scores(runs)}\n{severities(runs)}"

    monkeypatch.setitem(TABLES, "tiny", Table("suturing", {"a row": command}, both_layouts, "--only noisy_kinematics"))
    assert results.measure("tiny", results.parse_arguments(["--suturing", str(simulated), "--out", str(tmp_path)]))
    found = json.loads((tmp_path / "tiny/a-row/results.json").read_text())
    lines = (tmp_path / "tiny.md").read_text().splitlines()
    cells = [cell.strip() for cell in lines[2].split("|")[1:]]
    assert cells[1].startswith(f"{found['metrics']['accuracy']['mean']:.1f} ± ")
    assert cells[4:6] == [f"{found['folds'][fold]['accuracy']:.1f}" for fold in "BA"]
    assert lines[-1].startswith("| noisy_kinematics") and lines[-1].count(",") == 4


@pytest.mark.manual
@pytest.mark.parametrize("name", [name for name, table in TABLES.items() if table.dataset != "simulated"])
def test_each_table_is_made_from_shrunken_runs(name, simulated, tmp_path, monkeypatch):
    """A table's other rows differ from its first in their config. The demos are left to .ci/wheel."""

    def run_small(arguments):
        for word in arguments:
            if word.startswith("timm/"):  # A small file of this name stands in for the hub's model.
                save_file(image_backbone("dinov2"), word)
        return run_shortened(word for word in arguments if word != "E")  # The simulated surgeons are A to C.

    first_row = dict(list(TABLES[name].commands.items())[:1])
    monkeypatch.setitem(TABLES, name, replace(TABLES[name], commands=first_row))
    monkeypatch.chdir(tmp_path)
    Path("timm").mkdir()
    shrink_configs(monkeypatch)
    monkeypatch.setattr(results, "run_jaxsurg", run_small)
    data = ["--suturing", str(simulated), "--features", str(simulated)]
    assert results.measure(name, results.parse_arguments([*data, "--out", "out"]))
    assert re.search(r"\| +\d+\.\d", Path("out", f"{name}.md").read_text())
