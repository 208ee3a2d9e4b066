"""Time and peak memory of each command, on a small input and a large one: `python -m benchmarks.commands`.

Models are the demo's and hardly trained, so that what shows is the cost of all around them.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import chdir
from multiprocessing import get_context
from pathlib import Path

from benchmarks.large import write_dataset, write_phases

SMALL_MODEL = (
    "--frames.size 40 48 --frames.crop 32 --frames.width 16 --frames.weights None --frames.finetune False "
    "--model.width 32 --temporal.steps 10 --data.protocol k-fold --data.k 2"
)
# Recordings with their minutes and classes, the minutes of a 1080p video, and hours of labels to score.
SIZES = {"small": ((12, 1, 7), 1, 8), "large": ((200, 3, 100), 120, 80)}


def _commands() -> Iterator[tuple[str, str]]:
    new = "--video long/r0.mp4 --kinematics long/r0.csv --out p.csv"
    yield "check", "check data --picture timeline.png"
    yield "prepare", f"prepare --config grad_online --data data --cache cache {SMALL_MODEL}"
    yield "train", f"train --config grad_online --data data --out run {SMALL_MODEL}"
    yield "report", "report run"
    yield "score, a run", "score --truth data --predictions run"
    yield "score, text files", "score --truth truth --predictions predicted"
    yield "robustness, one kind", "robustness run --only noisy_kinematics"
    yield "sweep, two variants", f"sweep --config sweep.py --data data --out sweep {SMALL_MODEL}"
    yield "export", "export run --out model"
    yield "predict, 1080p", f"predict model {new}"
    yield "predict --online, kinematics", "predict model --kinematics long/r0.csv --out p.csv --online"


def _timed(command: str) -> str:
    start, arguments = time.perf_counter(), [sys.executable, "-m", "jaxsurg", *command.split()]
    with Path("log").open("wb") as log:
        _, status, usage = os.wait4(subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=log).pid, 0)
    if status:
        raise SystemExit(f"jaxsurg {command} failed:\n{Path('log').read_text()}")
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return f"{time.perf_counter() - start:.1f} s | {megabytes:,.0f} MB"


def _write(size: str) -> None:
    dataset, minutes, hours = SIZES[size]
    write_dataset(Path("data"), *dataset, (48, 64), 5)
    write_dataset(Path("long"), 1, minutes, 7, (1080, 1920), 30)
    write_phases(Path(), hours)
    Path("sweep.py").write_text(
        "from jaxsurg.methods.sweep import Sweep, grid\n"
        "get_sweep = lambda: Sweep('grad_online', grid(('loss.delta', (0.1, 0.2))), [0])\n"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("size", choices=SIZES)
    size, os.environ["JAXSURG_CACHE"] = parser.parse_args().size, "cache"
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        # A child's peak memory starts at its parent's, so the inputs are written by another process.
        with get_context("fork").Pool(1) as pool:
            pool.apply(_write, [size])
        print("| Command | Time | Peak memory |\n| --- | ---: | ---: |")
        for title, command in _commands():
            print(f"| {title} | {_timed(command)} |", flush=True)


if __name__ == "__main__":
    main()
