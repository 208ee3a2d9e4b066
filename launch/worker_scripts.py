"""The shell scripts that run on a TPU machine's workers."""

import shlex
import uuid

from launch.gcloud import Machine

HOME = "jaxsurg-job"
GRACE_S = 600
"""How long a machine outlives its job, or its time, before it deletes itself because no launcher has."""
UNCLAIMED_S = 1800
"""How long after it boots a machine waits for a job."""
CLAIMED = "${TMPDIR:-/tmp}/jaxsurg-claimed"
"""A file that exists once a job has started. A reboot removes it."""
VANISHED = "vanished"
"""The status of a job that is no longer running and has left no exit status, as after a reboot."""

# Python 3.11 gets the versions in uv.lock that the tests run with. JAX itself names the libtpu that it needs.
SET_UP = f"""set -e
rm -rf {HOME} && mkdir {HOME} && tar -xzf code.tar.gz -C {HOME} && cd {HOME}
export PATH="$PATH:$HOME/.local/bin"
command -v uv >/dev/null || curl -LsSf https://astral.sh/uv/install.sh | sh
uv sync --quiet --frozen --no-dev --extra s3 --python 3.11
uv pip install --quiet "jax[tpu]==$(uv pip show jax | sed -n 's/^Version: //p')"
"""

# The job holds a lock for as long as it runs. The lock is tried first, since the job may end between the two tests.
PRINT_STATUS = f"""cd {HOME}
if flock --nonblock lock true && [ ! -e status ]; then echo status:{VANISHED}
else echo "status:$(cat status 2>/dev/null)"; fi"""


def _delete_request(machine: Machine, name: str) -> str:
    """Prints Google's answer and then its HTTP status. The gcloud on some images is too old to delete a TPU itself."""
    header = '"Authorization: Bearer $(gcloud auth print-access-token)"'
    url = shlex.quote(machine.deletion_url(name))
    return f"curl -sS --retry 5 -X DELETE -H {header} -w '\\n%{{http_code}}\\n' {url}"


def try_deletion(machine: Machine) -> str:
    """Deletes a machine that does not exist. The status is 404 if this one would be allowed to, and 403 if not."""
    return _delete_request(machine, f"jaxsurg-check-{uuid.uuid4().hex}")


def watchdog(machine: Machine, ends_at: float, keep: bool) -> str:
    """Runs at each boot. It deletes the machine at the clock time `ends_at` or, without `keep`, if no job starts."""
    reasons = f'[ "$(date +%s)" -ge {round(ends_at)} ]'
    if not keep:
        reasons += f' || {{ [ $SECONDS -ge {UNCLAIMED_S} ] && [ ! -e "{CLAIMED}" ]; }}'
    loop = f"while sleep 60; do if {reasons}; then {_delete_request(machine, machine.name)}; fi; done"
    # The loop is kept in a file, since systemd would expand the dollar signs in a command line.
    return f'#!/bin/bash\nfile=$(mktemp)\nprintf \'%s\\n\' {shlex.quote(loop)} >"$file"\nsystemd-run bash -l "$file"\n'


def start(machine: Machine, command: str, workers: int, seconds: int, keep: bool) -> str:
    """Starts the job in the background. If SSH repeats the call, the `mkdir` keeps it from starting a second one."""
    coordinator = "JAXSURG_COORDINATOR=auto " if workers > 1 else ""
    job = f"{coordinator}timeout --kill-after=120 {seconds} {command} >log 2>&1; echo $? >ended; mv ended status"
    if not keep:
        job += f"; sleep {GRACE_S} && {_delete_request(machine, machine.name)}"
    return f"""set -e
cd {HOME} && touch log "{CLAIMED}"
if mkdir started; then
  exec 9>lock && flock 9
  setsid bash -c {shlex.quote(job)} >/dev/null 2>&1 </dev/null &
fi"""
