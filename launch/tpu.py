"""Run a job on a Cloud TPU: create it, set it up, follow the log, start again after a preemption, and delete it."""

import argparse
import shlex
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from launch.gcloud import Instance, Machine, Queued
from launch.job import Job, LaunchError, main, plain_name

T = TypeVar("T")
HOME = "jaxsurg-job"
GRACE_S = 600
"""How long a machine outlives its job, or its time, before it deletes itself because no launcher has."""
TRIES = 8
OUT_OF_TIME = 124
STOPPED = 143
SET_UP = f"""set -e
rm -rf {HOME} && mkdir {HOME} && tar -xzf code.tar.gz -C {HOME} && cd {HOME}
export PATH="$PATH:$HOME/.local/bin"
command -v uv >/dev/null || curl -LsSf https://astral.sh/uv/install.sh | sh
uv venv --quiet --python 3.12
uv pip install --quiet . 'jax[tpu]'"""


class Preempted(Exception):
    pass


def _require_buckets(job: Job) -> None:
    """A preempted or deleted machine loses its disk."""
    kept = job.words[1] if job.words[0] == "robustness" and len(job.words) > 1 else job.option("--out")
    if job.words[0] != "benchmarks" and "://" not in (kept or ""):
        raise LaunchError("The run must be on a bucket, as in --out gs://bucket/run, or it is lost with the machine.")
    if "://" not in (job.option("--data") or "://") and "://" not in (job.option("--cache") or ""):
        raise LaunchError("No data is shipped. Put --data on a bucket, or prepare it into a --cache on one.")


@dataclass
class Launch:
    machine: Machine
    job: Job
    args: argparse.Namespace
    scratch: Path
    deadline: float

    @property
    def left_s(self) -> int:
        return max(round(self.deadline - time.monotonic()), 1)

    def _retried(self, action: Callable[[], T]) -> T:
        """SSH fails while a machine boots, on a poor network, and once the machine is gone."""
        for _ in range(TRIES - 1):
            try:
                return action()
            except LaunchError as error:
                if _state(self.machine, self.args.poll_s) != "up":
                    raise Preempted from error
                time.sleep(self.args.poll_s)
        return action()

    def _start_script(self, workers: int) -> str:
        joined = "JAXSURG_COORDINATOR=auto " * (workers > 1)
        command = self.job.command(".venv/bin/python", Path())
        run = f"{joined}timeout --kill-after=120 {self.left_s} {command} >log 2>&1; echo $? >ended; mv ended status"
        run += "" if self.args.keep else f"; sleep {GRACE_S}; {shlex.join(self.machine.deletion())}"
        # The mkdir lets a repeat of this call start no second job.
        detached = f"setsid bash -c {shlex.quote(run)} >/dev/null 2>&1 </dev/null &"
        return f"cd {HOME} && touch log && if mkdir started; then {detached} fi"

    def _wait_until_up(self) -> bool:
        while not self.machine.dry_run and (state := _state(self.machine, self.args.poll_s)) != "up":
            if state == "failed":
                raise LaunchError(f"{self.machine.name} could not be provided. Check the quota in {self.machine.zone}.")
            if state != "waiting":
                raise Preempted
            if time.monotonic() > self.deadline:
                return False
            time.sleep(self.args.poll_s)
        return True

    def _follow(self) -> int:
        machine, shown = self.machine, 0
        while time.monotonic() < self.deadline + GRACE_S:
            # The status is read first, so that the log is whole once there is one.
            line = machine.ssh(f'cd {HOME} && echo "status:$(cat status 2>/dev/null)" && tail -c +{shown + 1} log', "0")
            answer = self._retried(lambda line=line: machine.call(line, 120))  # type: ignore[misc]
            status, _, text = answer.partition(b"status:")[2].partition(b"\n")
            print(text.decode(errors="replace"), end="", flush=True)
            shown += len(text)
            if status or machine.dry_run:
                return int(status or 0)
            time.sleep(self.args.poll_s)
        return OUT_OF_TIME

    def attempt(self) -> int:
        """The job's exit status on one new machine."""
        machine, args = self.machine, self.args
        machine.create(args.type, not args.on_demand, self.left_s + GRACE_S, args.gcloud, self.scratch)
        if not self._wait_until_up():
            return OUT_OF_TIME
        if (workers := self._retried(machine.workers)) > 1 and self.job.words[0] == "benchmarks":
            raise LaunchError("The benchmarks run on one host. selftest times a step on a whole slice.")
        self._retried(lambda: machine.call(machine.scp(self.scratch / "code.tar.gz")))
        self._retried(lambda: machine.call(machine.ssh(SET_UP)))
        self._retried(lambda: machine.call(machine.ssh(self._start_script(workers)), 120))
        status = self._follow()
        if status and status != OUT_OF_TIME:
            time.sleep(3 * args.poll_s)  # The job may hear of a preemption before gcloud does.
            if status == STOPPED or _state(machine, args.poll_s) != "up":
                raise Preempted
        return status


def _persisted(action: Callable[[], T], pause_s: float) -> T:
    for _ in range(TRIES - 1):
        try:
            return action()
        except LaunchError:
            time.sleep(pause_s)
    return action()


def _state(machine: Machine, pause_s: float) -> str:
    return _persisted(machine.state, pause_s)


def _delete(machine: Machine, pause_s: float) -> None:
    try:
        _persisted(lambda: machine.state() == "absent" or machine.call(machine.deletion()), pause_s)
    except LaunchError as error:
        raise LaunchError(
            f"{error}\n{machine.name} MAY STILL BE BILLED. Run: {shlex.join(machine.deletion())}"
        ) from error


def run(machine: Machine, job: Job, args: argparse.Namespace) -> int:
    _require_buckets(job)
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as scratch:
        job.pack(Path(scratch, "code.tar.gz"))
        if not machine.dry_run and machine.state() != "absent":
            raise LaunchError(f"{machine.name} exists already, and is left as it is. Choose another name.")
        launch = Launch(machine, job, args, Path(scratch), time.monotonic() + 3600 * args.max_hours)
        try:
            while time.monotonic() < launch.deadline:
                try:
                    if (status := launch.attempt()) != OUT_OF_TIME:
                        return status
                    break
                except Preempted:
                    print(f"{machine.name} was preempted. Starting again, to resume.", file=sys.stderr)
                    _delete(machine, args.poll_s)
            print("--max-hours is up. The same command resumes the run.", file=sys.stderr)
            return OUT_OF_TIME
        finally:
            if not args.keep:
                _delete(machine, args.poll_s)


def act(args: argparse.Namespace, words: list[str]) -> int:
    machine = (Instance if args.type.startswith(("ct", "tpu7")) else Queued)(
        args.name, args.zone, args.project, args.dry_run
    )
    if args.action == "run":
        return run(machine, Job.of(words), args)
    if args.action == "delete":
        _delete(machine, args.poll_s)
    else:
        print(machine.call(machine.ssh(f"cat {HOME}/log", str(args.worker))).decode(errors="replace"), end="")
    return 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        "python -m launch.tpu", description=__doc__, epilog="For run, then: -- COMMAND ..."
    )
    add = parser.add_argument
    add("action", choices=("run", "logs", "delete"))
    add("name", type=plain_name)
    add("--zone", required=True)
    add("--project")
    add("--type", required=True, help="v6e-32 and the like are queued resources, ct6e-standard-8t is Compute Engine")
    add("--on-demand", action="store_true", help="instead of spot")
    add("--keep", action="store_true", help="leave the machine running after the job, until --max-hours")
    add("--gcloud", action="append", default=[], metavar="OPTION", help="for creation, as in --gcloud=--network=lab")
    add("--worker", type=int, default=0, help="whose log to print")
    add("--poll-s", type=float, default=15, metavar="S", help="between looks at the machine (default: 15)")
    sys.exit(main(parser, act))
