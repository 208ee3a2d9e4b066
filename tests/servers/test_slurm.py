"""The Slurm launcher on a real Slurm."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import ROOT, predictions, tiny_arguments
from tests.processes import wait_until
from tests.servers import require
from tests.servers.slurm import ask, cluster

pytestmark = pytest.mark.servers

AWKWARD = "a b'c\"; $(touch pwned) `touch pwned` * {braces}"
# It tells what it was given, and then stays until it is told to stop.
REPORTER = f"""#!{sys.executable}
import json, os, pathlib, sys, time
config = pathlib.Path(sys.argv[sys.argv.index("--config") + 1]).read_text()
variables = [os.environ[name] for name in ("JAXSURG_COORDINATOR", "SLURM_NTASKS", "SLURM_CPUS_PER_TASK")]
print(json.dumps([sys.argv[1:], config, *variables]), flush=True)
time.sleep(300)
"""
# It runs the job's copy of jaxsurg through tests.entry, in place of `python -m jaxsurg`.
WATCHED_PYTHON = f'#!/bin/bash\nPYTHONPATH="$PYTHONPATH:{ROOT}" exec {sys.executable} -m tests.entry "${{@:3}}"'


@pytest.fixture(autouse=True)
def slurm(tmp_path, monkeypatch):
    require("slurmctld", "slurmd", "sbatch")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.chdir(tmp_path)
    with cluster(tmp_path / "slurm", monkeypatch):
        yield


class Job:
    def __init__(self, name, python_source, job, options=()):
        python = Path(f"{name}-python").absolute()
        python.write_text(python_source)
        python.chmod(0o755)
        launcher = [sys.executable, "-m", "launch.slurm", name, "--gpus", "2", "--cpus", "2", "--python", python]
        said = subprocess.run([*launcher, *options, "--", *job], capture_output=True, text=True, check=True).stdout
        self.id, self._log_file = said.split()[3], next(Path("runs/jobs").glob(f"{name}-*")) / "log"

    @property
    def log(self):
        return self._log_file.read_text() if self._log_file.exists() else ""

    @property
    def state(self):
        return ask("squeue", "--noheader", "--states=all", f"--jobs={self.id}", "--format=%T")

    def wait_for(self, text, count):
        wait_until(lambda: self.log.count(text) >= count or self.has_ended())
        assert self.log.count(text) >= count, self.log

    def has_ended(self):
        return self.state in ("COMPLETED", "FAILED", "CANCELLED", "TIMEOUT")


def preempt(grace_s):
    ask("scontrol", "update", "PartitionName=low", f"GraceTime={grace_s}")
    ask("sbatch", "--partition=high", "--ntasks=4", "--output=/dev/null", "--wrap=true")


def test_a_run_survives_both_kinds_of_preemption_and_its_time_limit(simulated, monkeypatch):
    monkeypatch.setenv("SLOW_WHILE", str(slow := Path("slow").absolute()))
    monkeypatch.setenv("JAX_NUM_CPU_DEVICES", "1")
    train = ["train", "--config", "kinematics", "--data", simulated, "--folds", "A", "B"]
    train += tiny_arguments("--temporal.steps 3000", "kinematics")
    slow.touch()
    job = Job("disturbed", WATCHED_PYTHON, [*train, "--out", "disturbed"])

    def interrupt(attempt, action):
        job.wait_for("Resuming temporal", 2 * attempt)
        job.wait_for("Taking a slow step", job.log.count("Taking a slow step") + 6)
        action()
        job.wait_for("Stopping. Saving temporal", 2 * (attempt + 1))

    interrupt(0, lambda: preempt(grace_s=60))
    interrupt(1, lambda: preempt(grace_s=0))
    # The warning comes two minutes before the limit, so with this limit it is due within a minute.
    interrupt(2, lambda: ask("scontrol", "update", f"JobId={job.id}", "TimeLimit=3"))
    ask("scontrol", "update", f"JobId={job.id}", "TimeLimit=60")
    slow.unlink()
    wait_until(job.has_ended)
    assert job.state == "COMPLETED", job.log
    stops = sorted(re.findall(r"Saving temporal of (\S+) at step (\d+)", job.log))
    assert len(set(stops)) == 6 and sorted(re.findall(r"Resuming temporal of (\S+) at step (\d+)", job.log)) == stops

    undisturbed = Job("undisturbed", WATCHED_PYTHON, [*train, "--out", "undisturbed"])
    wait_until(undisturbed.has_ended)
    assert len(predictions(Path("disturbed"))) == 4
    assert predictions(Path("disturbed")) == predictions(Path("undisturbed"))


@pytest.mark.parametrize(
    ("options", "scancel", "state"), [([], [], "CANCELLED"), (["--restarts=0"], ["--signal=TERM"], "FAILED")]
)
def test_a_job_runs_a_copy_of_its_config_and_is_not_queued_again_for_ever(options, scancel, state):
    Path("my config.py").write_text("# mine")
    job = Job("lab", REPORTER, ["sweep", "--config", "my config.py", "--exclude", AWKWARD], options)
    Path("my config.py").write_text("# changed since")
    job.wait_for("# mine", 2)
    arguments, _, *variables = json.loads(job.log.splitlines()[0])
    assert (arguments[:3], arguments[-1], variables) == (["-m", "jaxsurg", "sweep"], AWKWARD, ["auto", "2", "2"])
    ask("scancel", *scancel, job.id)
    wait_until(lambda: job.state not in ("RUNNING", "COMPLETING"))
    assert (job.state, list(Path().rglob("pwned"))) == (state, [])
