"""Every shipped config at its full size, lowered for eight TPU chips. That shows that it lowers, not how fast it is."""

import json
import os
import subprocess
import sys

import pytest

from jaxsurg.methods.configs import load_config, shipped
from tests.helpers import ROOT, TINY

pytestmark = pytest.mark.long

RANDOM_WEIGHTS = {
    "grad": "--frames.weights None",
    "sensors": "--weights.x3d_m None",
    "early": "--appearance.weights None",
}
LARGER_BATCH = {"pitfall_bn": "--joint.batch 8"}
"""Its paper trains on one window at a time, which eight devices cannot share."""


@pytest.fixture
def steps(simulated, rooms, takes, tmp_path):
    def steps(action, jobs):
        data = {"grad": simulated, "sensors": rooms, "early": takes}
        jobs = [
            (name, str(data[load_config(name).method]), str(tmp_path / str(n)), o) for n, (name, o) in enumerate(jobs)
        ]
        command = [sys.executable, "-m", "tests.methods.lowering", action, json.dumps(jobs)]
        environment = os.environ | {
            "JAX_NUM_CPU_DEVICES": "8",
            "JAX_PLATFORMS": "cpu",
            "JAXSURG_CACHE": str(tmp_path / "c"),
        }
        printed = subprocess.run(command, cwd=ROOT, env=environment, check=True, stdout=subprocess.PIPE).stdout
        return list(map(json.loads, printed.splitlines()))

    return steps


@pytest.mark.mostly_compiles
def test_train_and_predict_steps_lower_without_callbacks(steps):
    names = list(shipped())
    options = [f"{RANDOM_WEIGHTS[load_config(name).method]} {LARGER_BATCH.get(name, '')}" for name in names]
    rows = steps("lower", list(zip(names, options)))
    assert {(row["config"], row["step"] == "predict") for row in rows} == {(n, p) for n in names for p in (False, True)}
    assert [row for row in rows if row["callback"] or not row["on_8"]] == []


@pytest.mark.parametrize("batch", [pytest.param(16, marks=pytest.mark.slow), 15])
@pytest.mark.mostly_compiles
def test_a_shared_batch_is_never_gathered_and_a_stack_never_communicates(steps, batch):
    rows = steps("compile", [("grad", f"{TINY} --frames.views fourier --frames.batch {batch}")])
    expected = [("frames, shared", ["all-reduce"]), ("predict", []), ("temporal, stacked", []), ("predict", [])]
    assert [(row["step"], row["collectives"]) for row in rows] == expected
