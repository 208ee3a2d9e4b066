"""Submit a job to Slurm, with a task on each GPU. If it is preempted or out of time, it is queued again and resumes."""

import argparse
import math
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from launch.job import STOPPED, Job, LaunchError, main, plain_name

WARNING_S = 120
"""How long before the time limit the tasks are told to save."""
SCRIPT = """#!/bin/bash
# The working directory may be a checkout, whose code must not be taken for the copy.
export PYTHONSAFEPATH=1 PYTHONPATH={folder}
{coordinator}
# Slurm may send SIGTERM to this script too. It has to stay until the tasks have saved.
trap : TERM
# From 22.05 to 23.02, srun does not inherit --cpus-per-task.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" --kill-on-bad-exit=0 --wait=120 {command}
status=$?

# Slurm does not queue a job again at its time limit, nor, before 24.05, if it ends within a preemption's grace time.
# A job that is no longer RUNNING was cancelled, or is being queued again already.
if [ $status = {stopped} ] && [ "$(squeue --noheader --jobs="$SLURM_JOB_ID" --format=%T)" = RUNNING ]; then
  if [ "${{SLURM_RESTART_COUNT:-0}}" -lt {restarts} ]; then
    echo "The job was told to stop, and is queued again."
    scontrol requeue "$SLURM_JOB_ID"
  else
    echo "The job was told to stop, and has no restarts left. Submit it again to go on."
  fi
fi
exit $status
"""


def _script(job: Job, args: argparse.Namespace, folder: Path, tasks: int) -> str:
    return SCRIPT.format(
        folder=shlex.quote(str(folder)),
        coordinator="export JAXSURG_COORDINATOR=auto" if tasks > 1 else "",
        command=job.command(args.python, folder),
        stopped=STOPPED,
        restarts=args.restarts if job.can_resume else 0,
    )


def _sbatch_command(args: argparse.Namespace, folder: Path, tasks_per_node: int) -> list[str]:
    minutes = math.ceil(60 * args.max_hours)
    warning_s = min(WARNING_S, 60 * minutes // 4)  # A short job must still get some work done.
    return [
        "sbatch",
        f"--job-name={args.name}",
        f"--nodes={args.nodes}",
        f"--ntasks-per-node={tasks_per_node}",
        f"--gpus-per-node={args.gpus}",
        f"--cpus-per-task={args.cpus * args.gpus // tasks_per_node}",
        f"--time={minutes}",
        "--requeue",
        f"--signal=TERM@{warning_s}",
        f"--output={str(folder).replace('%', '%%')}/log",
        "--open-mode=append",
        *args.sbatch,
        f"{folder}/job.sh",
    ]


def submit(args: argparse.Namespace, words: list[str]) -> int:
    job = Job.of(words)
    if min(args.nodes, args.gpus, args.cpus) < 1:
        raise LaunchError("--nodes, --gpus and --cpus are at least 1.")
    # The benchmarks start processes of their own, which use all the GPUs of one node.
    is_one_task = job.words[0] == "benchmarks"
    if is_one_task and args.nodes > 1:
        raise LaunchError("The benchmarks run on one node. selftest times a step on several.")
    tasks_per_node, jobs = 1 if is_one_task else args.gpus, args.jobs.absolute()
    if not args.dry_run:
        jobs.mkdir(parents=True, exist_ok=True)
    folder = jobs / args.name if args.dry_run else Path(tempfile.mkdtemp(prefix=f"{args.name}-", dir=jobs))
    script = _script(job, args, folder, args.nodes * tasks_per_node)
    command = _sbatch_command(args, folder, tasks_per_node)
    if args.dry_run:
        print(f"{shlex.join(command)}\n\n{script}", end="")
        return 0
    # A job may wait for days, and must run the code and config of today.
    job.pack(folder / "code.tar.gz")
    subprocess.run(["tar", "-xzf", "code.tar.gz"], cwd=folder, check=True)
    (folder / "job.sh").write_text(script)
    status = subprocess.run(command).returncode
    if status == 0:
        print(f"Follow it with: tail -F {shlex.quote(str(folder / 'log'))}")
    return status


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m launch.slurm", description=__doc__, epilog="Then: -- COMMAND ...")
    add = parser.add_argument
    add("name", type=plain_name)
    add("--nodes", type=int, default=1)
    add("--gpus", type=int, default=1, help="on each node")
    add("--cpus", type=int, default=8, help="for each GPU (default: 8)")
    add("--restarts", type=int, default=10, metavar="N", help="how often it may queue itself again (default: 10)")
    add("--python", default=sys.executable, help="of an environment with the cuda extra that the nodes see")
    add(
        "--jobs",
        type=Path,
        default=Path("runs/jobs"),
        metavar="DIR",
        help="for the job's copy of the code, and its log",
    )
    add("--sbatch", action="append", default=[], metavar="OPTION", help="as in --sbatch=--partition=gpu; may repeat")
    sys.exit(main(parser, submit))
