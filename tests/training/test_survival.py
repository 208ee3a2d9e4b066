"""Runs that are killed, signalled, or short of disk."""

import errno
import itertools
import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import jaxsurg
from jaxsurg.cli import main
from tests.helpers import TINY, predictions, tiny
from tests.processes import signalled, succeeds, train

pytestmark = [pytest.mark.long, pytest.mark.mostly_compiles]

OPTIONS = "--folds A B --frames.epochs 4 --temporal.steps 600 --checkpoint-s 0.02"
CALLS = {"decoding": 2, "frames": 40, "saving": 2, "features": 2, "temporal": 150, "predictions": 2, "results": 3}
"""The latest call of each moment to kill at. They leave work for the next process to be killed in."""


@pytest.fixture(scope="module")
def whole(simulated, once):
    return once("uninterrupted", lambda folder: succeeds(train(simulated, folder / "run", folder / "cache", OPTIONS)))


@pytest.mark.parametrize(
    "moments",
    [
        "decoding saving temporal results",
        pytest.param(
            "decoding " * 3
            # A stage is sure to save only once, so a kill while saving comes before those that shorten it.
            + "saving "
            + "frames " * 4
            + "features saving "
            + "temporal " * 5
            + "predictions " * 2
            + "results " * 3,
            marks=pytest.mark.slow,
        ),
    ],
    ids=["4", "20"],
)
def test_a_run_that_is_killed_again_and_again_ends_the_same(simulated, whole, tmp_path, moments):
    rng, paths = np.random.default_rng(0), (simulated, tmp_path / "run", tmp_path / "cache")
    for moment in moments.split():
        kill = signalled(moment, rng.integers(1, CALLS[moment] + 1), signal.SIGKILL, rng.integers(3) / 1000)
        (ended,) = train(*paths, OPTIONS, environments=[kill])
        assert ended.status == -signal.SIGKILL, f"{kill}: {ended.output}"
    succeeds(train(*paths, OPTIONS))
    assert predictions(tmp_path / "run") == predictions(whole / "run")
    assert not [*tmp_path.glob("run/**/*.partial*"), *tmp_path.glob("run/**/*.checkpoints")]


def test_a_signal_saves_and_a_truncated_checkpoint_falls_back(simulated, whole, tmp_path):
    paths, options = (simulated, tmp_path / "run", tmp_path / "cache"), f"{OPTIONS} --checkpoint-s 1000"
    for number, status in ((signal.SIGTERM, 143), (signal.SIGINT, 130)):
        assert train(*paths, options, environments=[signalled("temporal", 7, number)])[0].status == status
    saved = tmp_path / "run/fold-A/seed-0/temporal.checkpoints"
    assert sorted(file.name for file in saved.iterdir()) == ["10.zip", "20.zip"]  # A CPU takes ten steps in a call.
    os.truncate(saved / "20.zip", 1000)
    (output,) = succeeds(train(*paths, options))
    assert "20.zip is damaged" in output
    assert "temporal of fold-A/seed-0 at step 10 " in output and "temporal of fold-B/seed-0 at step 20 " in output
    assert predictions(tmp_path / "run") == predictions(whole / "run")


def test_two_runs_fill_one_cache_at_once(simulated, whole, tmp_path):
    with ThreadPoolExecutor(2) as pool:
        for ended in pool.map(lambda name: train(simulated, tmp_path / name, tmp_path / "cache", OPTIONS), "ab"):
            succeeds(ended)
    assert predictions(tmp_path / "a") == predictions(tmp_path / "b") == predictions(whole / "run")


def test_a_full_disk_is_named_and_loses_no_finished_work(simulated, tmp_path, monkeypatch, capsys):
    """The disk fills after every few files, until the run gets through."""

    def fsync(_):
        if next(files) == 15:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    run, kept = tmp_path / "run", {}
    command = ["train", "--config", "grad", "--data", simulated, "--out", run, "--cache", tmp_path / "cache"]
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        for _ in range(3):
            files = itertools.count()
            assert main([*map(str, command), "--folds", "A", *TINY.split()]) == 2
            assert "could not be written: the disk is full" in capsys.readouterr().err
            kept = {path: path.stat().st_mtime_ns for path in run.glob("**/*.safetensors")} | kept
    assert jaxsurg.cross_validate(tiny(), simulated, run, folds=["A"], cache=tmp_path / "cache")["complete"]
    assert kept == {path: path.stat().st_mtime_ns for path in run.glob("**/*.safetensors")}
    jaxsurg.cross_validate(tiny(), simulated, tmp_path / "roomy", folds=["A"])
    assert predictions(run) == predictions(tmp_path / "roomy")


def test_a_changed_video_is_decoded_again(dataset, tmp_path):
    def run(name):
        jaxsurg.cross_validate(tiny("--frames.finetune False"), dataset, tmp_path / name, folds=["A"], quiet=True)
        return list(predictions(tmp_path / name).values())

    before, dates = run("before"), (dataset / "A1.mp4").stat()
    shutil.copyfile(dataset / "A2.mp4", dataset / "A1.mp4")
    os.utime(dataset / "A1.mp4", ns=(dates.st_atime_ns, dates.st_mtime_ns))
    assert [old == new for old, new in zip(before, run("after"))] == [False, True]
