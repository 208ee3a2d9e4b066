"""What the Slurm launcher would submit. tests/servers runs its jobs on a real Slurm of one node."""

import os
import shlex
import subprocess
import sys

from tests.helpers import ROOT


def dry_run(folder, *arguments):
    command = [sys.executable, "-m", "launch.slurm", "lab", "--dry-run", *arguments]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=True).stdout


def test_a_dry_run_prints_the_job_and_writes_nothing(tmp_path):
    printed = dry_run(tmp_path, "--max-hours", "1.5", "--", "benchmarks")
    assert "--time=90" in printed and "-m benchmarks" in printed
    assert not list(tmp_path.iterdir())


def test_each_gpu_of_each_node_gets_a_task(tmp_path):
    printed = dry_run(tmp_path, "--nodes", "2", "--gpus", "4", "--sbatch=--partition=gpu", "--", "train")
    assert {"--nodes=2", "--ntasks-per-node=4", "--partition=gpu"} < set(shlex.split(printed.splitlines()[0]))
