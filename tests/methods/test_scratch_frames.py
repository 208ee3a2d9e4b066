"""The frames that `predict` decodes do not outlive it."""

import signal
import subprocess
import sys

import pytest

from jaxsurg.cli import main
from jaxsurg.data.cache import Cache
from jaxsurg.training import stopping
from tests.fixtures.make_format import FILES, FOLDER

PREDICT = """
import sys, time
import jaxsurg
from jaxsurg.cli import main
from jaxsurg.pipeline.prediction import RecordingPredictor

def wait(*_):
    print("decoded", flush=True)
    time.sleep(120)

RecordingPredictor.predict = wait
how, run, video, cache = sys.argv[1:]
if how == "library":
    jaxsurg.load(run).predict(video, cache=cache)
sys.exit(main(["predict", run, "--video", video, "--cache", cache, "--out", cache + ".csv"]))
"""


@pytest.fixture
def predicting(cache):
    """Starts a prediction, which waits once it has decoded the frames. GRAD would store none."""
    started = []

    def start(how):
        # The test runner may itself have been started with SIGHUP ignored.
        reset = "import signal\nsignal.signal(signal.SIGHUP, signal.SIG_DFL)\n"
        arguments = [how, FOLDER / "sensors", FILES["sensors"]["video"], cache.folder]
        started.append(subprocess.Popen([sys.executable, "-c", reset + PREDICT, *arguments], stdout=subprocess.PIPE))
        assert started[-1].stdout.readline() == b"decoded\n"
        assert list(cache.folder.glob("scratch-*/frames/*.npy"))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT])
def test_a_signal_to_the_command_leaves_no_frames(predicting, cache, number):
    process = predicting("command")
    process.send_signal(number)
    assert process.wait(60) == 128 + number
    assert not list(cache.folder.glob("scratch-*"))


def test_a_signal_to_a_script_leaves_no_frames(predicting, cache):
    process = predicting("library")
    process.terminate()
    assert process.wait(60) != 0
    assert not list(cache.folder.glob("scratch-*"))


def test_the_next_command_removes_the_frames_of_a_killed_process_only(predicting, cache, monkeypatch):
    process = predicting("command")
    monkeypatch.setattr("jaxsurg.data.cache.ABANDONED_AFTER_S", -1)
    (cache.folder / "scratch-notes").mkdir()
    Cache(cache.folder).tidy()
    assert list(cache.folder.glob("scratch-*/frames/*.npy"))
    process.kill()
    process.wait()
    monkeypatch.setenv("JAXSURG_CACHE", str(cache.folder))
    labels = str(FOLDER / "grad-run/truth")
    assert main(["score", "--truth", labels, "--predictions", labels, "--hz", "1"]) == 0
    assert [path.name for path in cache.folder.glob("scratch-*")] == ["scratch-notes"]


def test_nohup_and_a_programs_own_handler_are_respected():
    received = []
    previous = (
        signal.signal(signal.SIGHUP, signal.SIG_IGN),
        signal.signal(signal.SIGTERM, lambda n, _: received.append(n)),
    )
    try:
        with stopping.as_exceptions():
            signal.raise_signal(signal.SIGHUP)
        with stopping.as_exceptions(keep_handlers=True):
            signal.raise_signal(signal.SIGTERM)
    finally:
        signal.signal(signal.SIGHUP, previous[0])
        signal.signal(signal.SIGTERM, previous[1])
    assert received == [signal.SIGTERM]
