"""Running `train` in processes of its own, as one host or as several on the loopback interface."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from typing import NamedTuple

from tests.helpers import ROOT, TINY

LONGEST_S = 300


class Ended(NamedTuple):
    status: int
    output: str


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def train(data, out, cache, options="", hosts=1, devices=2, environments=()):
    """`{host}` in a path stands for the host's number. `environments` adds variables for the first hosts."""
    common = os.environ | {"JAX_NUM_CPU_DEVICES": str(devices), "JAX_PLATFORMS": "cpu"}
    if hosts > 1:
        common |= {"JAXSURG_COORDINATOR": f"127.0.0.1:{free_port()}", "JAXSURG_PROCESSES": str(hosts)}
    with ExitStack() as stack:
        running = []
        for host, more in zip(range(hosts), [*environments, *[{}] * hosts]):
            paths = [
                f"--{name}={path}".format(host=host) for name, path in zip(("data", "out", "cache"), (data, out, cache))
            ]
            command = [sys.executable, "-m", "tests.entry", "train", "--config", "grad", *paths, *TINY.split()]
            output, environment = stack.enter_context(tempfile.TemporaryFile("w+")), common | more
            environment |= {"JAXSURG_PROCESS": str(host)}
            process = subprocess.Popen(
                command + options.split(), cwd=ROOT, env=environment, stdout=output, stderr=output
            )
            stack.callback(process.kill)
            running.append((process, output))
        return [Ended(process.wait(LONGEST_S), (output.seek(0), output.read())[1]) for process, output in running]


def succeeds(ended):
    assert [each.status for each in ended] == [0] * len(ended), "\n".join(each.output for each in ended)
    return [each.output for each in ended]


def signalled(moment, call, number, delay_s=0):
    return {"SIGNAL_AT": f"{moment} {call} {delay_s} {int(number)}"}


def wait_until(condition, timeout_s=LONGEST_S):
    deadline = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < deadline, "what the test waits for did not happen"
        time.sleep(0.05)
