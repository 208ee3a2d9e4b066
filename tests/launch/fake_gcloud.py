"""Enough of gcloud for the launcher. A machine is the folder $CLOUD/machine, and its workers run commands for real.

$FATES lists what happens to each machine that is asked for, in turn. After those, machines are left in peace.

The states are those of `tpu_v2_messages.py` and `compute_v1_messages.py` in gcloud 588, and errors are laid out as that
version prints them. The wording of the service's own errors is from public reports, since gcloud only passes it on.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

REFUSALS = {
    "no_capacity": 'There is no more capacity in the zone "z"; you can try in another zone',
    "no_quota": "Quota 'TPUV6EPreemptiblePerProjectPerZoneForTPUAPI' exhausted. Limit 0 in zone z",
}
INSTANCE_REFUSALS = {
    "no_capacity": "---\ncode: ZONE_RESOURCE_POOL_EXHAUSTED\nmessage: The zone 'z' does not have enough\n  resources.",
    "no_quota": " - Quota 'PREEMPTIBLE_CPUS' exceeded.  Limit: 0.0 in region z.",
}


def fail(message):
    sys.exit(f"ERROR: (gcloud.{'.'.join(words[:3])}) {message}")


def kill_processes_in(folder):
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "cwd").readlink().is_relative_to(folder):
                os.kill(int(process.name), signal.SIGKILL)


def create():
    earlier = sum("create" in json.loads(line) for line in (cloud / "calls").read_text().splitlines()) - 1
    fate = dict(enumerate(os.environ.get("FATES", "").split())).get(earlier, "peace")
    if fate in REFUSALS and not is_slice:
        fail(f"Could not fetch resource:\n{INSTANCE_REFUSALS[fate]}")
    for worker in workers:
        worker.mkdir(parents=True)
    (machine / "fate").write_text(fate)
    shutil.copy(options["--metadata-from-file"].removeprefix("startup-script="), cloud / "startup.sh")
    if fate == "answer_lost":
        fail("UNAVAILABLE: The service is currently unavailable.")


def resource_state(fate):
    if fate in REFUSALS:
        return {"state": "FAILED", "failedData": {"error": {"code": 8, "message": REFUSALS[fate]}}}
    if fate == "queued":
        return {"state": "WAITING_FOR_RESOURCES"}
    if fate == "provisioning" and not (cloud / "provisioned").exists():
        return {"state": "PROVISIONING"}
    return {"state": "ACTIVE"}


def describe(fate, has_struck):
    if "queued-resources" in words:
        return {"state": resource_state(fate)}
    is_down = has_struck and fate in ("preempted", "maintenance")
    if not is_slice:
        return {"status": "STOPPING" if is_down else "RUNNING"}
    access = {} if fate == "private" else {"externalIp": "192.0.2.1"}
    return {
        "state": "PREEMPTED" if is_down and fate == "preempted" else "READY",
        "health": "UNHEALTHY_MAINTENANCE" if is_down and fate == "maintenance" else "HEALTHY",
        "networkEndpoints": [{"ipAddress": "10.0.0.1", "accessConfig": access} for _ in workers],
    }


def connect(fate, has_struck):
    if "--tunnel-through-iap" in words and words[0] != "alpha":
        fail("unrecognized arguments: --tunnel-through-iap")
    if has_struck and fate == "preempted":
        fail('This TPU has terminal state "PREEMPTED", so it cannot be used anymore.')
    if has_struck and fate == "maintenance":
        fail("This TPU is going through a maintenance event, and is currently unavailable.")
    if fate == "private" and not {"--tunnel-through-iap", "--internal-ip"} & set(words):
        fail("ssh: connect to host 10.0.0.1 port 22: Connection timed out")
    chosen = options.get("--worker", "all")
    for worker in workers if chosen == "all" else [workers[int(chosen)]]:
        if "scp" in words:
            shutil.copy(words[words.index("scp") + 1], worker)
            continue
        variables = os.environ | {"TMPDIR": str(worker), "FATE": fate}
        if status := subprocess.run(["bash", "-c", options["--command"]], cwd=worker, env=variables).returncode:
            sys.exit(status)


def act_on_machine():
    fate = (machine / "fate").read_text()
    # A fate strikes once the job has printed something.
    has_struck = all(log.exists() and log.stat().st_size for log in (each / "jaxsurg-job/log" for each in workers))
    if has_struck and fate == "rebooted":
        kill_processes_in(machine)
    if has_struck and fate == "worker_rebooted":
        kill_processes_in(workers[1])
        (workers[0] / "jaxsurg-job/peer-died").touch()
    if has_struck and fate == "offline":
        fail("There was a problem refreshing your current auth tokens.")
    if "describe" in words:
        print(json.dumps(describe(fate, has_struck)))
    elif "delete" not in words:
        connect(fate, has_struck)
    elif resource_state(fate)["state"] == "PROVISIONING":
        fail("FAILED_PRECONDITION: DeleteQueuedResource is not supported when state is PROVISIONING")
    else:
        kill_processes_in(machine)
        machine.rename(cloud / f"deleted-{len(list(cloud.glob('deleted-*')))}")


if __name__ == "__main__":
    cloud, words = Path(os.environ["CLOUD"]), sys.argv[1:]
    options = dict(word.split("=", 1) for word in words if word.startswith("--") and "=" in word)
    machine, is_slice = cloud / "machine", "tpus" in words
    workers = [machine / str(number) for number in range(2 if is_slice else 1)]
    if words[0] in ("auth", "config"):
        print("token" if words[0] == "auth" else "usual-project")
        sys.exit()
    with (cloud / "calls").open("a") as calls:
        print(json.dumps(words), file=calls)
    if "create" in words:
        create()
    elif machine.exists():
        act_on_machine()
    elif is_slice:
        fail("NOT_FOUND: Resource 'lab' was not found")
    else:
        fail("Could not fetch resource:\n - The resource 'lab' was not found")
