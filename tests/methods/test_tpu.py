"""Every shipped config at its full size, lowered for eight TPU chips. That shows that it lowers, not how fast it is."""

import json
import os
import subprocess
import sys

import pytest

from jaxsurg.methods.configs import load_config, shipped
from tests.helpers import ROOT, TINY

RANDOM_WEIGHTS = {
    "grad": "--frames.weights None",
    "sensors": "--weights.x3d_m None",
    "early": "--appearance.weights None",
}


@pytest.fixture
def steps(simulated, rooms, takes, tmp_path):
    def steps(action, name, options):
        data = {"grad": simulated, "sensors": rooms, "early": takes}[load_config(name).method]
        command = [sys.executable, "-m", "tests.methods.lowering", action, data, tmp_path, name, *options.split()]
        environment = os.environ | {"JAX_NUM_CPU_DEVICES": "8", "JAX_PLATFORMS": "cpu"}
        environment |= {"JAXSURG_CACHE": str(tmp_path / "cache")} if action == "compile" else {}
        printed = subprocess.run(command, cwd=ROOT, env=environment, check=True, stdout=subprocess.PIPE).stdout
        return list(map(json.loads, printed.splitlines()))

    return steps


@pytest.mark.parametrize("name", shipped())
def test_train_and_predict_steps_lower_without_callbacks(steps, name):
    rows = steps("lower", name, RANDOM_WEIGHTS[load_config(name).method])
    assert rows[-1]["step"] == "predict" and any("," in row["step"] for row in rows)
    assert all(row["on_8"] and not row["callback"] for row in rows), rows


@pytest.mark.parametrize("batch", [16, 15])
def test_a_shared_batch_is_never_gathered_and_a_stack_never_communicates(steps, batch):
    rows = steps("compile", "grad", f"{TINY} --frames.views fourier --frames.batch {batch}")
    expected = [("frames, shared", ["all-reduce"]), ("predict", []), ("temporal, stacked", []), ("predict", [])]
    assert [(row["step"], row["collectives"]) for row in rows] == expected
