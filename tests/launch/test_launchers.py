"""The launchers, against fake gcloud, uv, sbatch and srun programs."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.helpers import ROOT, tiny_arguments

AWKWARD = "a b'c\"; $(touch pwned) `touch pwned` *"
# It stands in for the Python that uv installs, and tells what it was given.
REPORTER = f"""#!{sys.executable}
import json, os, pathlib, sys, time
config = pathlib.Path(sys.argv[sys.argv.index("--config") + 1]).read_text()
print(json.dumps([sys.argv[1:], config, os.environ.get("JAXSURG_COORDINATOR")]), flush=True)
time.sleep(float(os.environ.get("JOB_S", 0)))
sys.exit(int(os.environ.get("JOB_STATUS", 0)))
"""
PROGRAMS = {
    "gcloud": f"#!{sys.executable}\n{Path(__file__).with_name('fake_gcloud.py').read_text()}",
    "reporter": REPORTER,
    "uv": '#!/bin/bash\ntest -f pyproject.toml && mkdir -p .venv/bin && cp "$(command -v reporter)" .venv/bin/python',
    "sleep": "#!/bin/bash\nkill $PPID",  # So that no machine's own timer outlives its test.
    "srun": '#!/bin/bash\nwhile [[ $1 == --* ]]; do shift; done\nexec "$@"',
    # With $CLOUD/preempt, the job is sent SIGTERM at its first checkpoint and, if it allows that, is run again.
    "sbatch": """#!/bin/bash
printf '%s\\n' "$@" > "$CLOUD/sbatch"
if [ -e "$CLOUD/preempt" ]; then
  bash "${@: -1}" &
  until compgen -G "run/*/*/*/*.zip" >/dev/null; do /bin/sleep 0.05; kill -0 $! || exit 1; done
  kill -TERM $!; wait $!; grep -qx -- --requeue "$CLOUD/sbatch" || exit 1
fi
bash "${@: -1}"
""",
}


@pytest.fixture
def cloud(tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    for name, text in PROGRAMS.items():
        (tmp_path / "bin" / name).write_text(text)
        (tmp_path / "bin" / name).chmod(0o755)
    (tmp_path / "my config.py").write_text("# mine")
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    monkeypatch.setenv("CLOUD", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def tpu(*options, kind="v6e-16", action="run", out="standin://lab/run"):
    machine = [action, "lab", "--zone", "z", "--type", kind, "--poll-s", "0.02", *options]
    job = ["train", "--config=my config.py", "--out", out, "--exclude", AWKWARD]
    return [sys.executable, "-m", "launch.tpu", *machine, "--", *job]


def run(command):
    return subprocess.run(command, capture_output=True, text=True, timeout=200)


def calls(cloud, verb):
    return [words for words in map(json.loads, (cloud / "calls").read_text().splitlines()) if verb in words]


@pytest.mark.parametrize(("kind", "joined"), [("v6e-16", "auto"), ("ct6e-standard-8t", None)])
def test_a_preempted_tpu_is_made_again_and_deleted_at_the_end(cloud, kind, joined):
    (cloud / "preempt").touch()
    done = run(tpu("--max-hours", "2", kind=kind))
    assert (done.returncode, "was preempted" in done.stderr) == (0, True)
    arguments = ["-m", "jaxsurg", "train", "--config", "job/my config.py", "--out", "standin://lab/run"]
    assert json.loads(done.stdout) == [[*arguments, "--exclude", AWKWARD], "# mine", joined]
    assert (len(calls(cloud, "create")), len(calls(cloud, "delete")), (cloud / "machine").exists()) == (2, 2, False)
    assert any(word.endswith("-duration=7800s") for word in calls(cloud, "create")[0])
    assert len(list(cloud.glob("deleted-1/*/jaxsurg-job/started"))) == (2 if joined else 1)
    assert not list(cloud.rglob("pwned"))


@pytest.mark.parametrize(
    ("variables", "options", "status"), [({"JOB_STATUS": "3"}, [], 3), ({"JOB_S": "60"}, ["--max-hours", "0.001"], 124)]
)
def test_a_failed_or_overlong_job_leaves_no_machine(cloud, variables, options, status):
    assert subprocess.run(tpu(*options), env=os.environ | variables, timeout=50).returncode == status
    assert (len(calls(cloud, "create")), (cloud / "machine").exists()) == (1, False)


def test_a_failed_set_up_leaves_no_machine(cloud):
    (cloud / "bin/uv").write_text("#!/bin/bash\necho no wheel >&2; exit 1")
    done = run(tpu())
    assert (done.returncode, "no wheel" in done.stderr, (cloud / "machine").exists()) == (2, True, False)


def test_closing_the_terminal_leaves_no_machine(cloud, monkeypatch):
    monkeypatch.setenv("JOB_S", "5")
    with subprocess.Popen(tpu(), stdout=subprocess.DEVNULL) as launcher:
        while not list(cloud.glob("machine/0/jaxsurg-job/started")) and launcher.poll() is None:
            time.sleep(0.02)
        launcher.send_signal(signal.SIGHUP)
    assert (launcher.returncode, (cloud / "machine").exists()) == (130, False)


def test_a_kept_machine_is_not_taken_by_another_job(cloud):
    assert run(tpu("--keep")).returncode == 0
    assert "exists already" in run(tpu()).stderr
    assert "# mine" in run(tpu(action="logs")).stdout
    assert (run(tpu(action="delete")).returncode, (cloud / "machine").exists()) == (0, False)


def test_a_dry_run_and_a_refusal_call_nothing(cloud):
    printed = run(tpu("--dry-run")).stdout
    assert all(verb in printed for verb in ("queued-resources create", "tpu-vm scp", "jax[tpu]", "resources delete"))
    assert "must be on a bucket" in run(tpu(out="runs/a")).stderr
    slurm = run([sys.executable, "-m", "launch.slurm", "lab", "--dry-run", "--max-hours", "1.5", "--", "benchmarks"])
    assert "--time=90" in slurm.stdout and "-m benchmarks" in slurm.stdout
    assert not any((cloud / name).exists() for name in ("calls", "sbatch", "runs"))


def test_slurm_runs_a_copy_of_the_config_with_a_task_for_each_gpu(cloud):
    options = "--nodes", "2", "--gpus", "4", "--python", "reporter", "--sbatch=--partition=gpu"
    job = "sweep", "--config", "my config.py", "--exclude", AWKWARD
    arguments, config, joined = json.loads(
        run([sys.executable, "-m", "launch.slurm", "lab", *options, "--", *job]).stdout.splitlines()[0]
    )
    assert (arguments[:3], arguments[-1], config, joined) == (["-m", "jaxsurg", "sweep"], AWKWARD, "# mine", "auto")
    assert Path(arguments[4]).is_relative_to(cloud / "runs/jobs")
    assert {"--nodes=2", "--ntasks-per-node=4", "--partition=gpu"} < set((cloud / "sbatch").read_text().splitlines())
    assert not list(cloud.rglob("pwned"))


@pytest.mark.long
def test_a_preempted_slurm_job_resumes(cloud, simulated):
    (cloud / "preempt").touch()
    job = ["train", "--config", "kinematics", "--data", simulated, "--out", "run", "--folds", "A"]
    job += tiny_arguments("", "kinematics")
    done = run([sys.executable, "-m", "launch.slurm", "lab", "--", *job, "--temporal.steps=4000", "--checkpoint-s=0.1"])
    assert done.returncode == 0, done.stderr
    assert "Stopping. Saving temporal" in done.stderr and "Resuming temporal" in done.stderr
    assert json.loads((cloud / "run/results.json").read_text())["complete"]
