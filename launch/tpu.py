"""Run a job on a Cloud TPU: create it, set it up, follow the log, start again if it is lost, and delete it."""

import argparse
import shlex
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from launch import worker_scripts
from launch.gcloud import IMAGE_FAMILIES, NO_CAPACITY, Instance, Machine, Queued, Request, State, default_project
from launch.job import STOPPED, Job, LaunchError, main, plain_name
from launch.worker_scripts import GRACE_S, HOME, PRINT_STATUS, VANISHED

T = TypeVar("T")
TRIES = 8
OUT_OF_TIME = 124
NOT_DELETABLE_YET = "is not supported when state is"
"""From Google's refusal to delete a queued resource that is PROVISIONING, which can last for hours."""


class MachineLost(Exception):
    """The machine was taken away or never came, and another is worth asking for. The message says why."""


def tell(message: str) -> None:
    with suppress(OSError):  # The terminal may be closed, and the machine must still be deleted.
        print(message, file=sys.stderr)


def _require_buckets(job: Job) -> None:
    """A preempted or deleted machine loses its disk."""
    kept = job.words[1] if job.words[0] == "robustness" and len(job.words) > 1 else job.option("--out")
    if job.words[0] != "benchmarks" and "://" not in (kept or ""):
        raise LaunchError("The run must be on a bucket, as in --out gs://bucket/run, or it is lost with the machine.")
    if "://" not in (job.option("--data") or "://") and "://" not in (job.option("--cache") or ""):
        raise LaunchError("No data is shipped. Put --data on a bucket, or prepare it into a --cache on one.")


def _with_retries(action: Callable[[], T], pause_s: float) -> T:
    for _ in range(TRIES - 1):
        try:
            return action()
        except LaunchError:
            time.sleep(pause_s)
    return action()


@dataclass
class Launch:
    machine: Machine
    job: Job
    args: argparse.Namespace
    scratch: Path
    deadline: float
    """On the clock of `time.time`, which goes on while a laptop sleeps."""
    has_had_machine: bool = False

    @property
    def left_s(self) -> int:
        return max(round(self.deadline - time.time()), 1)

    def _state(self) -> State:
        return _with_retries(self.machine.state, self.args.poll_s)

    def _require_up(self) -> None:
        if self._state() != "up":
            raise MachineLost("was preempted, or stopped for maintenance")

    def _on_machine(self, line: list[str], timeout_s: float = 900) -> bytes:
        """SSH fails while a machine boots, on a poor network, and once the machine is gone."""

        def call() -> bytes:
            try:
                return self.machine.call(line, timeout_s)
            except LaunchError:
                self._require_up()
                raise

        return _with_retries(call, self.args.poll_s)

    def _refusal(self, reason: str) -> Exception:
        """A request that has been met before is valid, so whatever is wrong with it now may pass."""
        reason = " ".join(reason.split())  # gcloud wraps long messages.
        if NO_CAPACITY.search(reason) or self.has_had_machine:
            return MachineLost(f"is not available now: {reason}")
        return LaunchError(f"{self.machine.name} could not be provided: {reason}")

    def _obtain(self) -> bool:
        """Creates the machine and waits until it is up. Returns False if the time runs out first."""
        machine, args, startup = self.machine, self.args, self.scratch / "startup.sh"
        startup.write_text(worker_scripts.watchdog(machine, self.deadline + GRACE_S, args.keep))
        try:
            machine.create(
                Request(args.type, not args.on_demand, self.left_s, self.left_s + GRACE_S, startup, args.gcloud)
            )
        except LaunchError as error:
            raise self._refusal(str(error)) from error
        while not machine.dry_run and (state := self._state()) != "up":
            if time.time() > self.deadline:
                return False
            if state == "failed":
                raise self._refusal(_with_retries(machine.failure, args.poll_s))
            if state != "waiting":
                raise MachineLost("was taken away before it was up")
            time.sleep(args.poll_s)
        self.has_had_machine = True
        return True

    def _require_self_deletion(self) -> None:
        answer = self._on_machine(self.machine.ssh(worker_scripts.try_deletion(self.machine), "0"), 300)
        text = answer.decode(errors="replace").strip()
        if not self.machine.dry_run and not text.endswith("404"):
            raise LaunchError(
                f"{self.machine.name} cannot delete itself, so it would stay billed if this launcher died. Give its "
                f"service account the permission to delete it. Google's answer was:\n{text}"
            )

    def _follow(self) -> int:
        """Prints the lead's log until the job ends, and returns its exit status."""
        shown = 0
        while time.time() < self.deadline + GRACE_S:
            # The status is read first, so that the log is whole once there is one.
            try:
                answer = self._on_machine(self.machine.ssh(f"{PRINT_STATUS}\ntail -c +{shown + 1} log", "0"), 120)
            except LaunchError as error:
                raise MachineLost(f"no longer answers: {error}") from error
            status, _, text = answer.partition(b"status:")[2].partition(b"\n")
            print(text.decode(errors="replace"), end="", flush=True)
            shown += len(text)
            if status.decode() == VANISHED:
                raise MachineLost("was restarted")
            if status or self.machine.dry_run:
                return int(status or 0)
            time.sleep(self.args.poll_s)
        return OUT_OF_TIME

    def _require_own_failure(self, status: int) -> None:
        """Raises `MachineLost` if the job failed only because its machine, or one of the workers, was interrupted."""
        if status == STOPPED:
            raise MachineLost("was preempted, or stopped for maintenance")
        time.sleep(3 * self.args.poll_s)  # The job may hear of a preemption before gcloud does.
        self._require_up()
        try:
            statuses = self._on_machine(self.machine.ssh(PRINT_STATUS), 300).decode(errors="replace")
        except LaunchError as error:
            raise MachineLost(f"has a worker that no longer answers: {error}") from error
        if f"status:{VANISHED}" in statuses:
            raise MachineLost("has a worker that was restarted")

    def attempt(self) -> int:
        """The job's exit status on one new machine."""
        machine = self.machine
        if not self._obtain():
            return OUT_OF_TIME
        workers = _with_retries(machine.connect, self.args.poll_s)
        if workers > 1 and self.job.words[0] == "benchmarks":
            raise LaunchError("The benchmarks run on one host. selftest times a step on a whole slice.")
        self._require_self_deletion()
        self._on_machine(machine.scp(self.scratch / "code.tar.gz"))
        self._on_machine(machine.ssh(worker_scripts.SET_UP))
        command = self.job.command(".venv/bin/python", Path())
        self._on_machine(machine.ssh(worker_scripts.start(machine, command, workers, self.left_s, self.args.keep)), 120)
        status = self._follow()
        if status not in (0, OUT_OF_TIME):
            self._require_own_failure(status)
        return status

    def run(self) -> int:
        """Tries one machine after another, until the job ends or the time is up."""
        while time.time() < self.deadline:
            try:
                status = self.attempt()
            except MachineLost as reason:
                tell(f"{self.machine.name} {reason}\nAsking for a new machine, on which the run will resume.")
                delete(self.machine, self.args.poll_s)
                time.sleep(min(4 * self.args.poll_s, self.left_s))
                continue
            if status != OUT_OF_TIME:
                return status
            break
        tell("--max-hours is up. The same command resumes the run.")
        return OUT_OF_TIME


def _still_billed(machine: Machine) -> str:
    return f"{machine.name} MAY STILL BE BILLED. Delete it with: {shlex.join(machine.deletion())}"


def _try_to_delete(machine: Machine) -> bool:
    """Returns False if the machine is in a state in which Google does not delete it."""
    try:
        if machine.dry_run or machine.state() != "absent":
            machine.call(machine.deletion(), must_finish=True)
    except LaunchError as error:
        if NOT_DELETABLE_YET in str(error):
            return False
        raise
    return True


def delete(machine: Machine, pause_s: float) -> None:
    """Returns once the machine is gone. Otherwise it raises, and tells the user how to delete it."""
    has_told = False
    try:
        while not _with_retries(lambda: _try_to_delete(machine), pause_s):
            if not has_told:
                tell(f"{machine.name} cannot be deleted while it is being provisioned. Waiting, which can take hours.")
                has_told = True
            time.sleep(pause_s)
    except LaunchError as error:
        raise LaunchError(f"{error}\n{_still_billed(machine)}") from error
    except KeyboardInterrupt:
        tell(_still_billed(machine))
        raise


def run(machine: Machine, job: Job, args: argparse.Namespace) -> int:
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # nohup has chosen to ignore SIGHUP.
            signal.signal(number, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as scratch:
        job.pack(Path(scratch, "code.tar.gz"))
        if not machine.dry_run and machine.state() != "absent":
            raise LaunchError(f"{machine.name} exists already, and is left as it is. Choose another name.")
        tell(f"Creating {machine.name}. If this launcher is killed, delete it with: {shlex.join(machine.deletion())}")
        try:
            return Launch(machine, job, args, Path(scratch), time.time() + 3600 * args.max_hours).run()
        finally:
            if args.keep:
                tell(_still_billed(machine))
            else:
                delete(machine, args.poll_s)


def _machine(args: argparse.Namespace) -> Machine:
    kind = Instance if args.type.startswith(tuple(IMAGE_FAMILIES)) else Queued
    project = args.project or ("PROJECT" if args.dry_run else default_project())
    return kind(args.name, args.zone, project, args.dry_run, args.internal_ip)


def act(args: argparse.Namespace, words: list[str]) -> int:
    if args.action == "run":
        job = Job.of(words)
        _require_buckets(job)
        return run(_machine(args), job, args)
    machine = _machine(args)
    if args.action == "delete":
        delete(machine, args.poll_s)
    else:
        machine.connect()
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
    add("--project", help="by default, gcloud's")
    add("--type", required=True, help="v6e-32 and the like are queued resources, ct6e-standard-8t is Compute Engine")
    add("--on-demand", action="store_true", help="instead of spot")
    add("--keep", action="store_true", help="leave the machine running after the job, until --max-hours")
    add("--internal-ip", action="store_true", help="connect to the machine's internal address, from its own network")
    add("--gcloud", action="append", default=[], metavar="OPTION", help="for creation, as in --gcloud=--network=lab")
    add("--worker", type=int, default=0, help="whose log to print")
    add("--poll-s", type=float, default=15, metavar="S", help="between looks at the machine (default: 15)")
    sys.exit(main(parser, act))
