"""A real Slurm cluster of one node, which claims to have two GPUs."""

import os
import subprocess
from contextlib import contextmanager

from tests.processes import free_port, wait_until
from tests.servers import running

CONFIG = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={controller_port}
SlurmdPort={node_port}
SlurmUser=root
AuthType=auth/none
CredType=cred/none
# A job that is queued again waits for its credentials to expire, which by default takes two minutes.
AuthInfo=cred_expire=5
StateSaveLocation={folder}
SlurmdSpoolDir={folder}
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/node.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
GresTypes=gpu
NodeName=localhost NodeAddr=127.0.0.1 CPUs=4 Gres=gpu:2
PartitionName=low Nodes=ALL Default=YES PriorityTier=1
PartitionName=high Nodes=ALL PriorityTier=2
"""


def ask(*command):
    return subprocess.run(command, capture_output=True, text=True, timeout=60).stdout.strip()


@contextmanager
def cluster(folder, monkeypatch):
    """A job in the partition "high" preempts one in "low"."""
    folder.mkdir()
    settings = CONFIG.format(folder=folder, controller_port=free_port(), node_port=free_port())
    (folder / "slurm.conf").write_text(settings)
    (folder / "gres.conf").write_text("Name=gpu File=/dev/null,/dev/zero\n")
    monkeypatch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
    with running(["slurmctld", "-D"], folder / "controller.log"), running(["slurmd", "-D"], folder / "node.log"):
        wait_until(lambda: ask("sinfo", "--noheader", "--format=%T") == "idle", 60)
        try:
            yield
        finally:
            ask("scancel", f"--user={os.getuid()}")
            wait_until(lambda: not ask("squeue", "--noheader"), 60)
