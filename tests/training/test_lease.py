"""One writer at a time, on buckets and on disks that have no locks."""

import errno
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from jaxsurg import InputError
from jaxsurg.storage import as_path, write_in_place, write_json, write_text
from jaxsurg.training import lease

PLACES = [("standin", True), ("standin", False), pytest.param("s3", False, marks=pytest.mark.servers)]
pytestmark = pytest.mark.parametrize(("bucket", "is_disk"), PLACES, indirect=["bucket"], ids=["disk", "standin", "s3"])


@pytest.fixture
def run(bucket, tmp_path, monkeypatch, is_disk):
    if not is_disk:
        return as_path(f"{bucket}/run")

    def refuse(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr("fcntl.flock", refuse)
    (tmp_path / "run").mkdir()
    return tmp_path / "run"


def test_a_live_lease_is_refused_and_a_dead_one_is_taken_over(run, log):
    with lease.exclusive(run, log), pytest.raises(InputError, match="in use"), lease.exclusive(run, log):
        pass
    # The dead holder's clock was an hour ahead.
    write_json(run / ".lease", {"owner": "dead", "time": time.time() + 3600})
    with lease.exclusive(run, log):
        write_text(run / "result", "mine")
    assert not list(run.glob(".lease*"))


@pytest.mark.parametrize("has_dead_holder", [False, True])
def test_of_many_that_start_at_once_only_one_gets_the_lease(run, log, monkeypatch, has_dead_holder):
    """All have looked at the folder before any of them writes, so only the write's condition tells them apart."""
    have_looked, have_tried = threading.Barrier(6, timeout=60), threading.Barrier(6, timeout=60)

    def write_together(path, content, must_be_new):
        if must_be_new:
            have_looked.wait()
        write_in_place(path, content, must_be_new)

    def start(_):
        try:
            with lease.exclusive(run, log):
                have_tried.wait()
                return True
        except InputError:
            have_tried.wait()
            return False

    if has_dead_holder:
        write_json(run / ".lease", {"owner": "dead", "time": 0})
    monkeypatch.setattr(lease, "write_in_place", write_together)
    with ThreadPoolExecutor(6) as pool:
        assert sum(pool.map(start, range(6))) == 1


def test_a_process_that_has_lost_its_lease_writes_nothing_more(run, log):
    with lease.exclusive(run, log):
        write_text(run / "fold-A/checkpoint", "before")
        write_in_place(run / ".lease-1", json.dumps({"owner": "successor", "time": 0}).encode(), True)
        time.sleep(3 * lease.LEASE_S / lease.RENEWALS_PER_LEASE)
        with pytest.raises(InputError, match="stops without saving"):
            write_text(run / "fold-A/checkpoint", "after")
    assert (run / "fold-A/checkpoint").read_text() == "before"
    assert (run / ".lease-1").exists()
