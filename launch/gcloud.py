"""A TPU machine through gcloud, as a queued resource or as a Compute Engine instance."""

import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from launch.job import LaunchError

State = Literal["absent", "waiting", "up", "lost", "failed"]
RUNTIMES = {"v6e": "v2-alpha-tpuv6e", "v5litepod": "v2-alpha-tpuv5-lite", "v5p": "v2-alpha-tpuv5"}
IMAGE = "--image-family=ubuntu-accel-2204-amd64-tpu-v5e-v5p-v6e", "--image-project=ubuntu-os-accelerator-images"
SCOPES = "--scopes=https://www.googleapis.com/auth/cloud-platform"


@dataclass
class Machine:
    name: str
    zone: str
    project: str | None
    dry_run: bool

    def line(self, *words: str) -> list[str]:
        project = [f"--project={self.project}"] if self.project else []
        return ["gcloud", "compute", *words, f"--zone={self.zone}", *project, "--quiet"]

    def call(self, line: list[str], patience_s: float = 900) -> bytes:
        if self.dry_run:
            print(shlex.join(line))
            return b""
        try:
            # In a session of its own, so that Ctrl-C cannot leave a creation or deletion half done.
            done = subprocess.run(
                line, stdin=subprocess.DEVNULL, capture_output=True, timeout=patience_s, start_new_session=True
            )
        except subprocess.TimeoutExpired as error:
            raise LaunchError(f"{shlex.join(line[:6])} gave no answer in {patience_s:.0f} s.") from error
        if done.returncode:
            raise LaunchError(f"{shlex.join(line[:6])} failed:\n{done.stderr.decode(errors='replace')[-2000:]}")
        return done.stdout

    def _describe(self, field: str, *resource: str) -> str | None:
        try:
            return (
                self.call(self.line(*resource, "describe", self.name, f"--format=value({field})"), 120).decode().strip()
            )
        except LaunchError as error:
            if "NOT_FOUND" in str(error) or "was not found" in str(error):
                return None
            raise

    def create(self, kind: str, spot: bool, seconds: int, more: list[str], scratch: Path) -> None:
        """The machine must end itself within `seconds`, even if nobody is left to delete it."""
        raise NotImplementedError

    def state(self) -> State:
        raise NotImplementedError

    def workers(self) -> int:
        return 1

    def ssh(self, script: str, worker: str = "all") -> list[str]:
        raise NotImplementedError

    def scp(self, file: Path) -> list[str]:
        raise NotImplementedError

    def deletion(self) -> list[str]:
        raise NotImplementedError


class Queued(Machine):
    """A slice of any size, such as v6e-32."""

    def create(self, kind: str, spot: bool, seconds: int, more: list[str], scratch: Path) -> None:
        watchdog = f"sleep {seconds}; {shlex.join([*self.deletion(), '--async'])}"
        (scratch / "startup.sh").write_text(f"#!/bin/bash\nsystemd-run bash -lc {shlex.quote(watchdog)}\n")
        runtime = RUNTIMES.get(kind.partition("-")[0], "tpu-ubuntu2204-base")
        options = [f"--node-id={self.name}", f"--accelerator-type={kind}", f"--runtime-version={runtime}", SCOPES]
        options += [f"--valid-until-duration={seconds}s", f"--metadata-from-file=startup-script={scratch}/startup.sh"]
        self.call(self.line("tpus", "queued-resources", "create", self.name, *options, *["--spot"] * spot, *more))

    def state(self) -> State:
        states: dict[str | None, State] = {None: "absent", "ACTIVE": "up", "FAILED": "failed"}
        states |= {"SUSPENDING": "lost", "SUSPENDED": "lost", "DELETING": "lost"}
        state = states.get(self._describe("state.state", "tpus", "queued-resources"), "waiting")
        # The resource stays active for a while after its node is preempted.
        gone = state == "up" and self._describe("state", "tpus", "tpu-vm") in (None, "PREEMPTED", "TERMINATED")
        return "lost" if gone else state

    def workers(self) -> int:
        return (self._describe("networkEndpoints[].ipAddress", "tpus", "tpu-vm") or "").count(";") + 1

    def ssh(self, script: str, worker: str = "all") -> list[str]:
        return self.line("tpus", "tpu-vm", "ssh", self.name, f"--worker={worker}", f"--command={script}")

    def scp(self, file: Path) -> list[str]:
        return self.line("tpus", "tpu-vm", "scp", str(file), f"{self.name}:", "--worker=all")

    def deletion(self) -> list[str]:
        return self.line("tpus", "queued-resources", "delete", self.name, "--force")


class Instance(Machine):
    """One host, such as ct6e-standard-8t."""

    def create(self, kind: str, spot: bool, seconds: int, more: list[str], scratch: Path) -> None:
        options = [f"--machine-type={kind}", *IMAGE, SCOPES, "--boot-disk-size=200GB", "--maintenance-policy=TERMINATE"]
        options += [f"--provisioning-model={'SPOT' if spot else 'STANDARD'}", "--instance-termination-action=DELETE"]
        self.call(self.line("instances", "create", self.name, *options, f"--max-run-duration={seconds}s", *more))

    def state(self) -> State:
        states: dict[str | None, State] = {None: "absent", "RUNNING": "up"}
        states |= {"PENDING": "waiting", "PROVISIONING": "waiting", "STAGING": "waiting"}
        return states.get(self._describe("status", "instances"), "lost")

    def ssh(self, script: str, worker: str = "all") -> list[str]:
        return self.line("ssh", self.name, f"--command={script}")

    def scp(self, file: Path) -> list[str]:
        return self.line("scp", str(file), f"{self.name}:")

    def deletion(self) -> list[str]:
        return self.line("instances", "delete", self.name)
