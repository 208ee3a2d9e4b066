"""A TPU machine through gcloud, as a queued resource or as a Compute Engine instance."""

import json
import re
import shlex
import subprocess
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from launch.job import LaunchError

State = Literal["absent", "waiting", "up", "lost", "failed"]
RUNTIMES = {"v6e": "v2-alpha-tpuv6e", "v5litepod": "v2-alpha-tpuv5-lite", "v5p": "v2-alpha-tpuv5"}
IMAGE_FAMILIES = {"ct": "ubuntu-accel-2204-amd64-tpu-v5e-v5p-v6e", "tpu7": "ubuntu-accel-2404-amd64-tpu-tpu7x"}
"""For the machine types of Compute Engine, by how their names begin."""
SCOPES = "--scopes=https://www.googleapis.com/auth/cloud-platform"
NO_CAPACITY = re.compile(
    "no more capacity|insufficient capacity|RESOURCE_POOL_EXHAUSTED|does not have enough resources|STOCKOUT"
    "|an internal error has occurred",  # A shortage of spot TPUs is sometimes reported like this too.
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Request:
    """What machine to create."""

    type: str
    spot: bool
    wait_s: int
    """How long it may wait in a queue."""
    lifetime_s: int
    startup_script: Path
    options: list[str]
    """Further options for gcloud."""


def _run(line: list[str], timeout_s: float, must_finish: bool) -> bytes:
    """With `must_finish`, a first Ctrl-C waits for the command, so that its outcome is known afterwards."""
    pipe = subprocess.PIPE
    # It gets a session of its own, so that the terminal's Ctrl-C does not reach it.
    with subprocess.Popen(line, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, start_new_session=True) as process:
        try:
            output, errors = process.communicate(timeout=timeout_s)
        except subprocess.TimeoutExpired as error:
            raise LaunchError(f"{shlex.join(line[:6])} gave no answer in {timeout_s:.0f} s.") from error
        except KeyboardInterrupt:
            if must_finish:
                process.communicate()
            raise
        finally:
            process.kill()
    if process.returncode:
        raise LaunchError(f"{shlex.join(line[:6])} failed:\n{errors.decode(errors='replace')[-2000:]}")
    return output


def default_project() -> str:
    project = _run(["gcloud", "config", "get-value", "project"], 120, must_finish=False).decode().strip()
    if not project:
        raise LaunchError("gcloud has no default project. Give --project.")
    return project


@dataclass
class Machine(ABC):
    name: str
    zone: str
    project: str
    dry_run: bool
    internal_ip: bool
    """Whether SSH goes straight to the internal address, which works from inside the machine's network."""

    def line(self, *words: str, alpha: bool = False) -> list[str]:
        program = ["gcloud", "alpha"] if alpha else ["gcloud"]
        return [*program, "compute", *words, f"--zone={self.zone}", f"--project={self.project}", "--quiet"]

    def call(self, line: list[str], timeout_s: float = 900, must_finish: bool = False) -> bytes:
        if self.dry_run:
            print(shlex.join(line))
            return b""
        return _run(line, timeout_s, must_finish)

    def _describe(self, *resource: str) -> dict[str, Any] | None:
        try:
            return json.loads(self.call(self.line(*resource, "describe", self.name, "--format=json"), 120) or "{}")
        except LaunchError as error:
            if "NOT_FOUND" in str(error) or "was not found" in str(error):
                return None
            raise

    def failure(self) -> str:
        """Why its state is "failed"."""
        return ""

    def connect(self) -> int:
        """Finds out how SSH can reach the machine, once that is up. Returns the number of its workers."""
        return 1

    @abstractmethod
    def create(self, request: Request) -> None: ...

    @abstractmethod
    def state(self) -> State: ...

    @abstractmethod
    def ssh(self, script: str, worker: str = "all") -> list[str]: ...

    @abstractmethod
    def scp(self, file: Path) -> list[str]: ...

    @abstractmethod
    def deletion(self) -> list[str]:
        """The gcloud command that deletes it."""

    @abstractmethod
    def deletion_url(self, name: str) -> str:
        """Where an HTTP DELETE removes the machine of this name, in the same zone."""


class Queued(Machine):
    """A slice of any size, such as v6e-32."""

    _needs_tunnel = False

    def create(self, request: Request) -> None:
        runtime = RUNTIMES.get(request.type.partition("-")[0], "tpu-ubuntu2204-base")
        options = [
            f"--node-id={self.name}",
            f"--accelerator-type={request.type}",
            f"--runtime-version={runtime}",
            SCOPES,
            f"--valid-until-duration={request.wait_s}s",
            f"--metadata-from-file=startup-script={request.startup_script}",
        ]
        if request.spot:
            options.append("--spot")
        line = self.line("tpus", "queued-resources", "create", self.name, *options, *request.options)
        self.call(line, must_finish=True)

    def state(self) -> State:
        resource = self._describe("tpus", "queued-resources")
        if resource is None:
            return "absent"
        state = resource.get("state", {}).get("state")
        if state == "FAILED":
            return "failed"
        if state in ("SUSPENDING", "SUSPENDED", "DELETING"):
            return "lost"
        return self._node_state() if state == "ACTIVE" else "waiting"

    def _node_state(self) -> State:
        """The queued resource stays active during maintenance, and for a while after its node is preempted."""
        node = self._describe("tpus", "tpu-vm")
        if node is None or node.get("health") == "UNHEALTHY_MAINTENANCE":
            return "lost"
        if node.get("state") in ("CREATING", "STARTING"):
            return "waiting"
        return "up" if node.get("state") == "READY" else "lost"

    def failure(self) -> str:
        state = (self._describe("tpus", "queued-resources") or {}).get("state", {})
        return state.get("failedData", {}).get("error", {}).get("message", "Google gives no reason.")

    def connect(self) -> int:
        endpoints = (self._describe("tpus", "tpu-vm") or {}).get("networkEndpoints", [])
        is_private = any(not endpoint.get("accessConfig", {}).get("externalIp") for endpoint in endpoints)
        self._needs_tunnel = is_private and not self.internal_ip
        return max(len(endpoints), 1)

    def _ssh_line(self, *words: str) -> list[str]:
        if self._needs_tunnel:  # For TPUs, only gcloud's alpha commands have this option.
            return self.line("tpus", "tpu-vm", *words, "--tunnel-through-iap", alpha=True)
        route = ["--internal-ip"] if self.internal_ip else []
        return self.line("tpus", "tpu-vm", *words, *route)

    def ssh(self, script: str, worker: str = "all") -> list[str]:
        return self._ssh_line("ssh", self.name, f"--worker={worker}", f"--command={script}")

    def scp(self, file: Path) -> list[str]:
        return self._ssh_line("scp", str(file), f"{self.name}:", "--worker=all")

    def deletion(self) -> list[str]:
        return self.line("tpus", "queued-resources", "delete", self.name, "--force")

    def deletion_url(self, name: str) -> str:
        place = f"projects/{self.project}/locations/{self.zone}"
        return f"https://tpu.googleapis.com/v2/{place}/queuedResources/{name}?force=true"


class Instance(Machine):
    """One host, such as ct6e-standard-8t."""

    def create(self, request: Request) -> None:
        family = next(family for start, family in IMAGE_FAMILIES.items() if request.type.startswith(start))
        options = [
            f"--machine-type={request.type}",
            f"--image-family={family}",
            "--image-project=ubuntu-os-accelerator-images",
            SCOPES,
            "--boot-disk-size=200GB",
            "--maintenance-policy=TERMINATE",
            f"--provisioning-model={'SPOT' if request.spot else 'STANDARD'}",
            "--instance-termination-action=DELETE",
            f"--max-run-duration={request.lifetime_s}s",
            f"--metadata-from-file=startup-script={request.startup_script}",
        ]
        self.call(self.line("instances", "create", self.name, *options, *request.options), must_finish=True)

    def state(self) -> State:
        instance = self._describe("instances")
        if instance is None:
            return "absent"
        if instance.get("status") in ("PENDING", "PROVISIONING", "STAGING"):
            return "waiting"
        return "up" if instance.get("status") == "RUNNING" else "lost"

    def _ssh_line(self, *words: str) -> list[str]:
        """gcloud chooses a tunnel by itself for an instance that has no external address."""
        route = ["--internal-ip"] if self.internal_ip else []
        return self.line(*words, *route)

    def ssh(self, script: str, worker: str = "all") -> list[str]:
        return self._ssh_line("ssh", self.name, f"--command={script}")

    def scp(self, file: Path) -> list[str]:
        return self._ssh_line("scp", str(file), f"{self.name}:")

    def deletion(self) -> list[str]:
        return self.line("instances", "delete", self.name)

    def deletion_url(self, name: str) -> str:
        return f"https://compute.googleapis.com/compute/v1/projects/{self.project}/zones/{self.zone}/instances/{name}"
