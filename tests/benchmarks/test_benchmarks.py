"""That the benchmarks run and add up. How fast anything is belongs to them, not to a test."""

import json
import subprocess
import sys
from importlib.util import find_spec

import pytest

from benchmarks import present
from benchmarks.cases import QUICK, all_cases
from benchmarks.runner import Runner
from tests.helpers import ROOT

MACHINE = {"device": "a device", "jax": "0", "peak_flops": 1000}
CASES = {case.name: case for case in all_cases("accelerator")}


def run(tmp_path, *arguments):
    command = [sys.executable, "-m", "benchmarks", "--quick", "--json", "--out", tmp_path, *arguments]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    return done.returncode, [json.loads(line) for line in done.stdout.splitlines()]


def test_every_scale_has_the_same_cases():
    assert [case.name for case in all_cases("cpu")] == [case.name for case in all_cases("quick")] == list(CASES)
    assert set(QUICK) < set(CASES)


@pytest.mark.long
@pytest.mark.mostly_compiles
def test_it_runs_without_pytorch_stops_on_time_and_resumes(tmp_path):
    assert run(tmp_path, "decode", "--no-peers", "--minutes", "0.001") == (1, [])
    status, (row,) = run(tmp_path, "decode", "--no-peers")
    assert (status, row["case"], row["plain_ratio"], row["tuned_ratio"]) == (0, "decode", None, None)
    assert row["per_s"] > 0
    assert run(tmp_path, "decode", "--no-peers", "--resume") == (0, [row])


@pytest.mark.skipif(not find_spec("torchvision"), reason="needs the peers extra")
def test_the_peers_are_the_same_architecture(tmp_path):
    status, rows = run(tmp_path, "temporal_grad_1", "temporal_paper_1", "frames_b64")
    assert status == 0
    assert [row["peers"]["plain"]["parameters"] for row in rows] == [row["parameters"] for row in rows]


def fake_row(tmp_path, monkeypatch, peer, case=CASES["temporal_grad_8"]):
    ours = {"per_s": 100, "flops": 2, "parameters": 7, "config": {"some": "config"}}
    monkeypatch.setattr(Runner, "measure", lambda _, side, given: dict(ours) if side == "product" else peer(given))
    return Runner(tmp_path, 1, "python", None).row(case, MACHINE)


def test_the_best_peer_counts_and_a_failed_one_shows(tmp_path, monkeypatch):
    def peer(given):
        if given.get("stacked"):
            return {"error": "out of memory"}
        return {"per_s": 5 * given["members"] if given["members"] > 1 else 20 if given.get("half") else 10}

    row = fake_row(tmp_path, monkeypatch, peer)
    assert [row[name] for name in ("plain_ratio", "one_by_one_ratio", "tuned_ratio", "share_of_peak")] == [
        10,
        5,
        2.5,
        0.2,
    ]
    assert "parallel (failed: stacked; stacked, compiled)" in present.table([row])
    assert present.chart([row], tmp_path / "chart.png")


def test_the_float32_ratio_is_against_the_best_peer_without_half_precision(tmp_path, monkeypatch):
    def peer(given):
        if given.get("half"):
            return {"per_s": 200}
        return {"per_s": 10 + 30 * given.get("fused", False) + 10 * given.get("compiled", False)}

    on_a_cpu = {case.name: case for case in all_cases("cpu")}
    for name in ("features", "frames_b64", "resnet50", "points_1"):
        row = fake_row(tmp_path, monkeypatch, peer, on_a_cpu[name])
        assert (row["plain_ratio"], row["float32_ratio"], row["tuned_ratio"]) == (10, 2, 0.5)


def test_a_peer_of_another_size_is_refused(tmp_path, monkeypatch):
    with pytest.raises(AssertionError, match="another architecture"):
        fake_row(tmp_path, monkeypatch, lambda _: {"per_s": 1, "parameters": 6})


@pytest.mark.long
@pytest.mark.mostly_compiles
def test_the_self_test_passes_here(tmp_path):
    command = [sys.executable, "-m", "benchmarks.selftest", "--out", tmp_path, "--quick"]
    subprocess.run(command, cwd=ROOT, check=True)
    rows = json.loads((tmp_path / "selftest.json").read_text())["rows"]
    assert [row["passed"] for row in rows] == [True] * 6
