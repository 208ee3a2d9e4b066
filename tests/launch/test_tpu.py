"""The TPU launcher, against fake gcloud, uv and curl programs."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from launch import worker_scripts
from launch.gcloud import Queued
from tests.helpers import ROOT
from tests.launch import fake_gcloud
from tests.processes import wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the workers' scripts are written for Linux")

AWKWARD = "a b'c\"; $(touch pwned) `touch pwned` *"
SLICE, INSTANCE = "v6e-16", "ct6e-standard-8t"
DELETION = "gcloud compute tpus queued-resources delete lab --force --zone=z --project=usual-project"
# It stands in for the Python that uv installs, and tells what it was given. On a doomed machine it never finishes.
REPORTER = f"""#!{sys.executable} -S
import json, os, pathlib, sys, time
config = pathlib.Path(sys.argv[sys.argv.index("--config") + 1]).read_text()
print(json.dumps([sys.argv[1:], config, os.environ.get("JAXSURG_COORDINATOR")]), flush=True)
while os.environ["FATE"] not in ("peace", "private", "provisioning"):
    if os.path.exists("peer-died"):
        sys.exit(134)
    time.sleep(0.02)
sys.exit(int(os.environ.get("JOB_STATUS", 0)))
"""
PROGRAMS = {
    "gcloud": f"#!{sys.executable} -S\n{Path(fake_gcloud.__file__).read_text()}",
    "reporter": REPORTER,
    "uv": """#!/bin/bash
echo "$*" >>"$CLOUD/uv"
[ "$2" = show ] && echo "Version: 1.2.3"
test -f uv.lock && mkdir -p .venv/bin && cp "$(command -v reporter)" .venv/bin/python""",
    "curl": '#!/bin/bash\necho "$*" >>"$CLOUD/curl"\nprintf "an answer\\n${DELETION_STATUS:-404}\\n"',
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
    yield tmp_path
    fake_gcloud.kill_processes_in(tmp_path / "machine")


def tpu(*options, kind=SLICE, action="run", out="gs://lab/run"):
    machine = [action, "lab", "--zone", "z", "--type", kind, "--poll-s", "0.01", *options]
    job = ["train", "--config=my config.py", "--out", out, "--exclude", AWKWARD]
    return [sys.executable, "-m", "launch.tpu", *machine, "--", *job]


def run(command, **variables):
    return subprocess.run(command, capture_output=True, text=True, timeout=200, env=os.environ | variables)


def start(command, **variables):
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=pipe, text=True, env=os.environ | variables)


def calls(cloud, verb):
    lines = (cloud / "calls").read_text().splitlines() if (cloud / "calls").exists() else []
    return [words for words in map(json.loads, lines) if verb in words]


@pytest.mark.parametrize(("kind", "coordinator"), [(SLICE, "auto"), (INSTANCE, None)])
def test_a_job_runs_the_locked_versions_on_every_worker(cloud, kind, coordinator):
    done = run(tpu(kind=kind))
    arguments = ["-m", "jaxsurg", "train", "--config", "job/my config.py", "--out", "gs://lab/run"]
    assert (done.returncode, (cloud / "machine").exists()) == (0, False), done.stderr
    assert json.loads(done.stdout) == [[*arguments, "--exclude", AWKWARD], "# mine", coordinator]
    assert len(list(cloud.glob("deleted-0/*/jaxsurg-job/started"))) == (2 if coordinator else 1)
    assert re.search(r"sync .*--frozen(.|\n)*jax\[tpu\]==1\.2\.3", (cloud / "uv").read_text())
    assert not list(cloud.rglob("pwned"))


@pytest.mark.parametrize(
    ("kind", "fates"),
    [
        (SLICE, "no_capacity no_capacity preempted no_capacity no_quota"),
        (INSTANCE, "no_capacity preempted no_capacity"),
        (SLICE, "maintenance"),
        (SLICE, "rebooted"),
        (SLICE, "worker_rebooted"),
    ],
)
def test_the_job_ends_on_the_first_machine_that_is_left_in_peace(cloud, kind, fates):
    done = run(tpu(kind=kind), FATES=fates)
    assert (done.returncode, (cloud / "machine").exists()) == (0, False), done.stderr
    assert len(calls(cloud, "create")) == len(fates.split()) + 1


@pytest.mark.parametrize(
    ("variables", "kind", "status", "message"),
    [
        ({"JOB_STATUS": "3"}, SLICE, 3, ""),
        ({"FATES": "no_quota"}, SLICE, 2, "Limit 0 in zone z"),
        ({"FATES": "no_quota"}, INSTANCE, 2, "Limit: 0.0 in region z"),
        ({"FATES": "answer_lost"}, SLICE, 2, "UNAVAILABLE"),
        ({"DELETION_STATUS": "403"}, SLICE, 2, "cannot delete itself"),
    ],
)
def test_a_failure_is_not_tried_again_and_leaves_no_machine(cloud, variables, kind, status, message):
    done = run(tpu(kind=kind), **variables)
    assert (done.returncode, message in done.stderr) == (status, True), done.stderr
    assert (len(calls(cloud, "create")), (cloud / "machine").exists()) == (1, False)


@pytest.mark.parametrize("fates", ["endless", "queued", "no_capacity " * 500], ids=["job", "queue", "capacity"])
def test_max_hours_ends_any_wait(cloud, fates):
    done = run(tpu("--max-hours", "0.0005"), FATES=fates)
    assert (done.returncode, "--max-hours is up" in done.stderr, (cloud / "machine").exists()) == (124, True, False)


def test_a_failed_set_up_leaves_no_machine(cloud):
    (cloud / "bin/uv").write_text("#!/bin/bash\necho no wheel >&2; exit 1")
    done = run(tpu())
    assert (done.returncode, "no wheel" in done.stderr, (cloud / "machine").exists()) == (2, True, False)


def test_closing_the_terminal_leaves_no_machine(cloud):
    with start(tpu(), FATES="endless") as launcher:
        wait_until(lambda: (cloud / "machine/0/jaxsurg-job/started").exists())
        launcher.stderr.close()
        launcher.send_signal(signal.SIGHUP)
    assert (launcher.returncode, (cloud / "machine").exists()) == (130, False)


@pytest.mark.parametrize("is_patient", [True, False])
def test_deletion_waits_out_a_long_provisioning(cloud, is_patient):
    with start(tpu(), FATES="provisioning") as launcher:
        wait_until(lambda: len(calls(cloud, "describe")) > 1)
        launcher.terminate()
        wait_until(lambda: len(calls(cloud, "delete")) > 10)
        if is_patient:
            (cloud / "provisioned").touch()
        else:
            launcher.terminate()
        said = launcher.stderr.read()
    assert (cloud / "machine").exists() != is_patient
    assert (f"lab MAY STILL BE BILLED. Delete it with: {DELETION}" in said) != is_patient


def test_a_launcher_that_is_cut_off_or_killed_has_said_how_to_delete_the_machine(cloud):
    done = run(tpu(), FATES="offline")
    first_line, *_, last_line = done.stderr.splitlines()
    assert (done.returncode, DELETION in first_line, DELETION in last_line) == (2, True, True)


def test_a_kept_machine_is_not_taken_by_another_job(cloud):
    done = run(tpu("--keep"))
    assert (done.returncode, DELETION in done.stderr.splitlines()[-1]) == (0, True)
    assert "exists already" in run(tpu()).stderr
    assert "# mine" in run(tpu(action="logs")).stdout
    assert (run(tpu(action="delete")).returncode, (cloud / "machine").exists()) == (0, False)


@pytest.mark.parametrize(("options", "route"), [([], "--tunnel-through-iap"), (["--internal-ip"], "--internal-ip")])
def test_a_slice_without_an_external_address_is_reached(cloud, options, route):
    assert run(tpu(*options), FATES="private").returncode == 0
    assert all(route in words for words in calls(cloud, "ssh") + calls(cloud, "scp"))


@pytest.mark.parametrize(
    ("left_s", "booted_s", "has_job", "deletes"),
    [(-1, 60, True, True), (999, 60, False, False), (999, 1800, False, True), (999, 1800, True, False)],
)
def test_a_machine_deletes_itself_when_its_time_is_up_or_no_job_comes(cloud, left_s, booted_s, has_job, deletes):
    # The watchdog's loop makes one turn, as if the machine had been up for `booted_s`.
    one_turn = f'sleep() {{ SECONDS={booted_s}; sleep() {{ false; }}; }}; . "$3"'
    (cloud / "bin/systemd-run").write_text(f"#!/bin/bash\n{one_turn}")
    (cloud / "bin/systemd-run").chmod(0o755)
    if has_job:
        (cloud / "jaxsurg-claimed").touch()
    script = worker_scripts.watchdog(Queued("lab", "z", "p", False, False), time.time() + left_s, keep=False)
    assert run(["bash", "-c", script], TMPDIR=str(cloud)).stderr == ""
    requests = (cloud / "curl").read_text() if (cloud / "curl").exists() else ""
    assert ("Bearer token" in requests and "/projects/p/locations/z/queuedResources/lab?" in requests) == deletes


def test_a_dry_run_and_a_refusal_call_nothing(cloud):
    printed = run(tpu("--dry-run")).stdout
    assert all(verb in printed for verb in ("queued-resources create", "tpu-vm scp", "jax[tpu]", "resources delete"))
    assert "=ubuntu-accel-2404-amd64-tpu-tpu7x" in run(tpu("--dry-run", kind="tpu7x-standard-4t")).stdout
    assert "must be on a bucket" in run(tpu(out="runs/a")).stderr
    assert not (cloud / "calls").exists()
