"""Runs, datasets and caches on a bucket, and training from a prepared cache."""

import json
import shutil

import numpy as np
import pytest

import jaxsurg
from jaxsurg import InputError
from jaxsurg.cli import main
from jaxsurg.data.video import video_files
from jaxsurg.storage import as_path
from tests import bucket as standin
from tests.helpers import TINY, edit, predictions, tiny, tiny_arguments
from tests.servers.object_stores import on_real_stores

FROZEN = "--frames.finetune False"


def train(data, out, cache=None, options=""):
    return jaxsurg.cross_validate(tiny(f"{FROZEN} {options}"), data, out, folds=["A"], cache=cache, quiet=True)


@pytest.fixture(scope="module")
def expected(simulated, once):
    """With a cache of its own, so that its rounding does not depend on what earlier tests have cached."""
    return predictions(once("frozen", lambda folder: train(simulated, folder / "run", folder / "cache")) / "run")


@on_real_stores("s3", "gs")
def test_every_command_works_on_a_bucket(dataset, expected, bucket, tmp_path, capsys):
    (dataset / "A1.mp4").rename(dataset / "A1 part1.mp4")
    edit(dataset / "manifest.csv", lambda text: text.replace("A1.mp4", "A1 part*.mp4"))
    data, run = standin.upload(dataset, f"{bucket}/pegs"), f"{bucket}/runs/a"
    options = "--folds", "A", "--tensorboard", *tiny_arguments(FROZEN)
    assert main(["train", "--config", "grad", "--data", data, "--out", run, "--cache", f"{bucket}/c", *options]) == 0
    assert predictions(as_path(run)) == expected
    assert "The report is" in as_path(f"{run}/train.log").read_text()
    assert list(as_path(run).glob("tensorboard/*/*/events.*")) and not as_path(f"{run}/.lease").exists()
    assert main(["check", data, "--json"]) == main(["report", run]) == 0
    files = "--video", f"{data}/A2.mp4", "--kinematics", f"{data}/A2_kinematics.csv"
    assert main(["predict", run, *files, "--out", f"{bucket}/new.csv"]) == 0
    assert as_path(f"{bucket}/new.csv").read_text() == expected["fold-A/seed-0/predictions/A2.csv"]
    capsys.readouterr()
    assert main(["score", "--truth", data, "--predictions", run, "--json"]) == 0
    assert (
        json.loads(capsys.readouterr().out)["metrics"]
        == json.loads(as_path(f"{run}/results.json").read_text())["metrics"]
    )


@pytest.mark.parametrize(
    ("gone", "bucket"),
    [
        pytest.param("videos", "standin", marks=pytest.mark.long),
        pytest.param("everything", "s3", marks=pytest.mark.servers),
    ],
    indirect=["bucket"],
)
def test_training_needs_only_the_prepared_cache(dataset, expected, bucket, tmp_path, monkeypatch, capsys, gone):
    cache = f"{bucket}/cache"
    assert main(["prepare", "--config", "grad", "--data", str(dataset), "--cache", cache, *TINY.split()]) == 0
    assert f"--data pegs --cache {cache}" in capsys.readouterr().out
    for file in dataset.glob("*.mp4"):
        file.unlink()
    if gone == "everything":
        shutil.rmtree(dataset)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "another machine"))
    monkeypatch.delattr(video_files, "_open")
    train(dataset, tmp_path / "run", cache)
    assert predictions(tmp_path / "run") == expected
    with pytest.raises(InputError, match="lacks its frames at this size"):
        train(dataset, tmp_path / "larger", cache, "--frames.size 24 24")
    with pytest.raises(InputError, match="no such f"):
        train(dataset, tmp_path / "faster", cache, "--data.hz 10")


@pytest.mark.long
def test_a_source_that_is_still_there_overrules_what_was_prepared(dataset, expected, tmp_path):
    jaxsurg.prepare(tiny(), dataset, tmp_path / "cache", quiet=True)
    video_files.write_video(dataset / "A1.mp4", np.zeros((240, 48, 64, 3), np.uint8), 10)
    train(dataset, tmp_path / "run", tmp_path / "cache")
    assert [text == expected[name] for name, text in predictions(tmp_path / "run").items()] == [False, True]


def test_an_unknown_kind_of_url_is_named(simulated):
    with pytest.raises(InputError, match="nothing://a/b cannot be reached"):
        train(simulated, "nothing://a/b")


def test_a_log_on_a_bucket_closes_with_nothing_left_to_write(bucket, log):
    with log.kept_in(file := as_path(f"{bucket}/train.log")):
        log.say("Written at once.")
    assert file.read_text().count("Written at once.") == 1
