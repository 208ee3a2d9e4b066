"""Time and memory of the commands, at one size and at ten times it: `python -m benchmarks.commands`."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from jaxsurg.data.readers.cholec80 import HZ
from jaxsurg.data.simulators.pegs import simulate
from jaxsurg.evaluation.tolerance import CHOLEC80_PHASES


def timed(title: str, *arguments: object) -> None:
    start = time.perf_counter()
    command = [sys.executable, "-m", "jaxsurg", *map(str, arguments)]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL).pid, 0)
    if status:
        raise SystemExit(f"{' '.join(command)} failed.")
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    print(f"| {title} | {time.perf_counter() - start:.2f} s | {megabytes:.0f} MB |", flush=True)


def write_phases(folder: Path, videos: int) -> None:
    """Hour-long truth in Cholec80's format, and predictions with a row per frame that are wrong for 10% of seconds."""
    rng, frames = np.random.default_rng(0), np.arange(3600 * HZ)
    truth = frames * len(CHOLEC80_PHASES) // len(frames)
    guessed = np.where((rng.random(3600) < 0.1).repeat(HZ), rng.integers(0, 7, 3600).repeat(HZ), truth)
    true_text = "Frame\tPhase\n" + "".join(f"{n}\t{CHOLEC80_PHASES[p]}\n" for n, p in enumerate(truth.tolist()))
    guessed_text = "time_s,label\n" + "".join(
        f"{n / HZ},{CHOLEC80_PHASES[p]}\n" for n, p in enumerate(guessed.tolist())
    )
    for side, name, text in (("truth", "-phase.txt", true_text), ("predicted", ".csv", guessed_text)):
        (folder / side).mkdir(parents=True)
        for video in range(1, videos + 1):
            (folder / side / f"video{video:02}{name}").write_text(text)


def main(work: Path) -> None:
    os.environ["JAXSURG_CACHE"] = str(work / "cache")
    print("| Command | Time | Peak memory |\n| --- | ---: | ---: |")
    timed("`--help`", "--help")
    for videos in (8, 80):
        write_phases(folder := work / f"phases{videos}", videos)
        timed(
            f"`score`, {videos} hours at 25 Hz",
            "score",
            "--truth",
            folder / "truth",
            "--predictions",
            folder / "predicted",
        )
    small: dict[str, Any] = {"size": (48, 64), "fps": 5}
    for trials in (3, 30):
        data = simulate(work / f"trials{trials}", trials=trials, **small)
        timed(f"`check`, {4 * trials} minutes in as many recordings", "check", data, "--picture", work / "timeline.png")
    options = "--config grad --folds A --frames.epochs 0.1 --temporal.steps 10".split()  # noqa: SIM905
    subprocess.run(
        [sys.executable, "-m", "jaxsurg.train", *options, "--out", work / "run"], capture_output=True, check=True
    )
    for minutes in (6, 60):
        data = simulate(work / f"long{minutes}", 1, 1, 60 * minutes, **small)
        inputs = "--video", data / "A1.mp4", "--kinematics", data / "A1_kinematics.csv"
        timed(
            f"`predict`, {minutes} minutes with a demo's model",
            "predict",
            work / "run",
            *inputs,
            "--out",
            work / "p.csv",
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
