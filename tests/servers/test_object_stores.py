"""Throttling, outages and the number of requests, through the real client libraries."""

import asyncio
import itertools

import pytest
from PIL import Image

from jaxsurg import BucketError
from jaxsurg.cli import main
from jaxsurg.data.recording import Source
from jaxsurg.data.video.frames import Video
from jaxsurg.storage import as_path, files_in, write_bytes, write_text
from tests.bucket import upload
from tests.helpers import predictions, tiny_arguments
from tests.servers.object_stores import on_real_stores


@pytest.fixture
def no_backoff(monkeypatch):
    """The clients retry as often as usual, but without the pauses, which add up to half a minute a request."""
    sleep = asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda _, *more: sleep(0, *more))


def train(data, out):
    options = ["--folds", "A", "B", "--checkpoint-s", "0", *tiny_arguments("", "kinematics")]
    return main(["train", "--config", "kinematics", "--data", str(data), "--out", str(out), *options])


@pytest.fixture(scope="module")
def expected(simulated, once):
    return predictions(once("kinematics", lambda folder: train(simulated, folder / "run")) / "run")


@on_real_stores("s3", "gs")
def test_bursts_of_429_and_503_lose_nothing(simulated, expected, bucket, store):
    refusals = itertools.cycle([None] * 60 + [429, 503])
    store.refuse = lambda _: next(refusals)
    assert train(simulated, f"{bucket}/run") == 0
    assert len(store.requests) > 124
    store.refuse = lambda _: None
    assert predictions(as_path(f"{bucket}/run")) == expected


@on_real_stores("s3", "gs")
def test_a_lasting_failure_gives_a_message_and_the_run_resumes(simulated, expected, bucket, store, no_backoff, capfd):
    failing = []

    def refuse(request):
        if "predictions" in request:
            failing.append(request)
        return 503 if failing else None

    store.refuse = refuse
    assert train(simulated, f"{bucket}/run") == 2
    said = capfd.readouterr().err
    assert f"jaxsurg: {bucket}/run/" in said and "Finished work is kept" in said and "Traceback" not in said
    store.refuse = lambda _: None
    assert train(simulated, f"{bucket}/run") == 0
    assert predictions(as_path(f"{bucket}/run")) == expected


@on_real_stores("s3", "gs")
@pytest.mark.parametrize("status", [403, 503])
def test_a_failed_request_is_never_taken_for_a_missing_file(bucket, store, no_backoff, status):
    folder = as_path(bucket)
    write_text(folder / "a/b.txt", "there")
    (file,) = folder.glob("*/b.txt")
    store.refuse = lambda _: status
    listings = lambda: files_in(file.parent), lambda: list(folder.glob("*"))
    for look in (file.exists, file.is_file, file.read_bytes, *listings):
        with pytest.raises(BucketError, match="could not be"):
            look()


@on_real_stores("s3", "gs")
def test_the_log_keeps_its_lines_through_an_outage(bucket, store, no_backoff, log):
    with log.kept_in(file := as_path(f"{bucket}/train.log")):
        store.refuse = lambda _: 429
        log.say("During the outage.")
        store.refuse = lambda _: None
    assert file.read_text().count("During the outage.") == 1


@on_real_stores("s3", "gs")
def test_a_folder_of_frames_is_listed_and_only_the_sampled_frames_are_downloaded(bucket, store, cache, tmp_path):
    (tmp_path / "frames").mkdir()
    for number in range(100):
        Image.new("RGB", (8, 8), (number, 0, 0)).save(tmp_path / f"frames/{number}.png")
    source = Source(as_path(upload(tmp_path / "frames", f"{bucket}/frames")), hz=10)
    first = Video.open(source, 1, cache)
    store.requests.clear()
    video = Video.open(source, 1, cache)
    assert [frame[0, 0, 0] for frame in video.frames((4, 4))] == list(range(0, 100, 10))
    downloads = [request for request in store.requests if request.startswith("GET") and ".png" in request]
    assert len(downloads) == 10 and len(store.requests) < 50
    assert (video.key, video.identity) == (first.key, first.identity)
    Image.new("RGB", (8, 8)).save(tmp_path / "frames/50.png")
    write_bytes(source.path / "50.png", (tmp_path / "frames/50.png").read_bytes())
    assert Video.open(source, 1, cache).key != first.key
