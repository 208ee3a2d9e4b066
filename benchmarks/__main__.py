"""Times jaxsurg's own steps, and PyTorch's beside them if it is installed."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path

from benchmarks import present
from benchmarks.cases import QUICK, all_cases
from benchmarks.runner import Runner


def main() -> int:
    names = [case.name for case in all_cases("cpu")]
    parser = argparse.ArgumentParser("jaxsurg benchmark", description=__doc__, epilog=f"Cases: {' '.join(names)}")
    add = parser.add_argument
    add("cases", nargs="*", metavar="CASE", help="names, or their beginnings (default: all)")
    add("--json", action="store_true", help="print an object per line instead of a table")
    add("--quick", action="store_true", help="small sizes, fewer cases and no torch.compile")
    add("--out", type=Path, default=Path("runs/benchmarks"), help="for the rows, the chart and scratch data")
    add("--resume", action="store_true", help="keep the measurements that --out has")
    add("--minutes", type=float, help="stop after this long, with status 1; --resume goes on from there")
    add("--peer-python", default=sys.executable if find_spec("torchvision") else None, help="a Python with PyTorch")
    add("--no-peers", action="store_const", const=None, dest="peer_python", default=argparse.SUPPRESS)
    args = parser.parse_args()
    if unknown := [start for start in args.cases if not any(name.startswith(start) for name in names)]:
        parser.error(f"no case begins with {', '.join(unknown)}. The cases are {', '.join(names)}.")
    if args.peer_python and not shutil.which(args.peer_python):
        parser.error(f"{args.peer_python} is not a program.")

    work = args.out.absolute() / "work"
    if not args.resume:
        shutil.rmtree(work / "measurements", ignore_errors=True)
    peer_python = args.peer_python and os.path.abspath(str(shutil.which(args.peer_python)))  # noqa: PTH100
    deadline = args.minutes and time.monotonic() + 60 * args.minutes
    runner, rows, finished = Runner(work, 0.3 if args.quick else 1.0, peer_python, deadline), [], True
    if not peer_python:
        print("Running without PyTorch. The `peers` extra installs it.", file=sys.stderr)
    try:
        if "error" in (machine := runner.product("device")):
            return 1
        wanted = tuple(args.cases) or (QUICK if args.quick else "")
        for case in all_cases("quick" if args.quick else "cpu" if machine["cpu"] else "accelerator"):
            if case.name.startswith(wanted):
                print(f"{case.name} ...", file=sys.stderr, flush=True)
                rows.append(runner.row(case, machine))
                if args.json:
                    print(json.dumps(rows[-1]), flush=True)
    except subprocess.TimeoutExpired:
        print("The time is up. Run the same command with --resume to go on.", file=sys.stderr)
        finished = False
    (args.out / "results.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    if rows and not args.json:
        print(f"{rows[0]['device']}, jax {rows[0]['jax']}\n\n{present.table(rows)}")
    if present.chart(rows, args.out / "chart.png"):
        print(f"The chart is {args.out / 'chart.png'}.", file=sys.stderr)
    return 0 if finished and not any("error" in row for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
