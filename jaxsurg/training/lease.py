"""One writer at a time: a lock on disk, and on a bucket a lease that its holder renews. Neither outlives a kill."""

import json
import os
import signal
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from jaxsurg.errors import InputError
from jaxsurg.progress import Log
from jaxsurg.storage import make_folder, on_bucket

LEASE_S = 45.0
RENEWALS = 9
"""In one term of a lease."""


def _read(lease: Path) -> dict | None:
    try:
        return json.loads(lease.read_bytes())
    except FileNotFoundError:
        return None


@contextmanager
def _leased(folder: Path, log: Log) -> Iterator[None]:
    lease, owner, interval, done = folder / ".lease", uuid.uuid4().hex, LEASE_S / RENEWALS, threading.Event()

    def write() -> None:
        lease.write_bytes(json.dumps({"owner": owner, "time": time.time()}).encode())

    def held() -> bool:
        return (_read(lease) or {}).get("owner") == owner

    def renew() -> None:
        while not done.wait(interval):
            with suppress(Exception):  # The next try may get through, whatever kind of error this bucket has.
                if not held():
                    log.say(f"Another process has taken {folder} over, so this one stops.")
                    return os.kill(os.getpid(), signal.SIGTERM)
                write()

    if found := _read(lease):
        # Its holder's clock may differ from ours, so it always gets time to renew, and never more than a term.
        wait_s = min(max(found["time"] + LEASE_S - time.time(), 2 * interval), LEASE_S)
        log.say(f"{folder} is leased to another process. Waiting up to {wait_s:.0f} s to see whether that is alive.")
        deadline = time.monotonic() + wait_s
        while (now := _read(lease)) == found and time.monotonic() < deadline:
            time.sleep(interval / 5)
        if now not in (None, found):
            raise Timeout(str(lease))
    write()
    time.sleep(interval / 4)  # Of two that start at once, the later writer wins.
    if not held():
        raise Timeout(str(lease))
    (renewer := threading.Thread(target=renew, daemon=True)).start()
    try:
        yield
    finally:
        done.set()
        renewer.join()
        if held():
            lease.unlink()


@contextmanager
def exclusive(folder: Path, log: Log, leads: bool = True) -> Iterator[None]:
    """Of several hosts, the one that `leads` holds the folder for all."""
    if not leads:
        yield
        return
    make_folder(folder)
    try:
        with _leased(folder, log) if on_bucket(folder) else FileLock(folder / ".lock").acquire(blocking=False):
            yield
    except Timeout as error:
        raise InputError(f"{folder} is in use by another process.") from error
