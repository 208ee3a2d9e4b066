"""Real servers for tests. They start only in a network namespace, so that no client can reach anything else."""

import shutil
import socket
import subprocess
from contextlib import contextmanager

import pytest

PRIVATE_INTERFACES = {"lo", "jaxsurg0", "jaxsurg1"}
"""Those that .ci/servers makes."""


def require(*programs):
    interfaces = {name for _, name in socket.if_nameindex()}
    if not interfaces >= PRIVATE_INTERFACES:
        pytest.skip("needs the network namespace that .ci/servers makes")
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"needs {program}")


@contextmanager
def running(command, log_file):
    with (
        log_file.open("w") as log,
        subprocess.Popen(command, stdout=log, stderr=log, cwd=log_file.parent) as process,
    ):
        try:
            yield process
        finally:
            process.kill()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
