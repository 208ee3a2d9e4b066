"""One writer at a time: a lock where the file system has locks, and otherwise a lease. Neither outlives a kill.

A lease is a file that its holder rewrites every few seconds. It is taken with a conditional write, which fails if the
file exists. A dead holder's lease is never overwritten. It is superseded by creating the next file of the series
`.lease`, `.lease-1`, `.lease-2`, so that of several processes that try this at once, only one succeeds.
"""

import errno
import json
import re
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from jaxsurg.errors import BucketError, ConflictError, InputError
from jaxsurg.progress import Log
from jaxsurg.storage import checking_writes, make_folder, on_bucket, write_in_place
from jaxsurg.training.hosts import Hosts

LEASE_S = 45.0
"""How long a lease lasts if it is not renewed."""
RENEWALS_PER_LEASE = 9
NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
"""How a file system without locks, such as some mounts of Lustre and NFS, refuses one."""


def _in_use(folder: Path) -> InputError:
    return InputError(f"{folder} is in use by another process.")


class Lease:
    """The lease on `folder`, as one `owner` sees it. All the hosts of a run have the same owner."""

    def __init__(self, folder: Path, owner: str) -> None:
        self._folder, self._owner = folder, owner
        self._interval_s = LEASE_S / RENEWALS_PER_LEASE
        self._number: int | None = None
        """Which file of the series this process has created, if any."""
        self._renewed_at = 0.0

    def _file(self, number: int) -> Path:
        return self._folder / (f".lease-{number}" if number else ".lease")

    def _numbers(self) -> list[int]:
        """Those of the lease files that exist, in ascending order."""
        matches = [re.fullmatch(r"\.lease(?:-([0-9]+))?", file.name) for file in self._folder.glob(".lease*")]
        return sorted(int(match[1] or 0) for match in matches if match)

    def _read(self, number: int) -> dict | None:
        """None if the file does not exist, and empty if it is only half written, which can happen on a disk."""
        try:
            return json.loads(self._file(number).read_bytes())
        except FileNotFoundError:
            return None
        except ValueError:
            return {}

    def _write(self, number: int, must_be_new: bool = False) -> None:
        now = time.time()
        write_in_place(self._file(number), json.dumps({"owner": self._owner, "time": now}).encode(), must_be_new)
        self._renewed_at = now

    def _wait_for_expiry(self, number: int, log: Log) -> None:
        """Raises if the lease is renewed in the meantime."""
        found = self._read(number)
        if found is None:
            return
        # Its holder's clock may differ from ours, so it always gets time to renew, and never more than a whole lease.
        remaining_s = found.get("time", time.time()) + LEASE_S - time.time()
        wait_s = min(max(remaining_s, 2 * self._interval_s), LEASE_S)
        log.say(f"{self._folder} is leased to another process. Waiting up to {wait_s:.0f} s to see if that is alive.")
        deadline = time.monotonic() + wait_s
        while (current := self._read(number)) == found and time.monotonic() < deadline:
            time.sleep(self._interval_s / 5)
        if current not in (None, found):
            raise _in_use(self._folder)

    def _acquire(self, log: Log) -> None:
        expired = self._numbers()
        number = 0
        if expired:
            self._wait_for_expiry(expired[-1], log)
            number = expired[-1] + 1
        try:
            self._write(number, must_be_new=True)
        except FileExistsError as error:
            # If the answer to the write was lost and the client sent it again, the file that exists is our own.
            if (self._read(number) or {}).get("owner") != self._owner:
                raise _in_use(self._folder) from error
        # The holder may have finished while we waited, and a third process may have begun the series again.
        if set(self._numbers()) - {*expired, number}:
            self._file(number).unlink(missing_ok=True)
            raise _in_use(self._folder)
        self._number = number

    def _is_lost(self) -> bool:
        numbers = self._numbers()
        if self._number is not None and numbers[-1:] != [self._number]:
            return True
        # The other hosts may still be saving after the lead has released the lease, so a missing one is not lost.
        newest = self._read(numbers[-1]) if numbers else None
        return (newest or {}).get("owner", self._owner) != self._owner

    def require_held(self) -> None:
        """Raises if another process has taken the folder over, as when this one was suspended or cut off."""
        # Nobody takes a lease that was renewed less than two intervals ago, so until then there is no need to look.
        if time.time() - self._renewed_at > 1.5 * self._interval_s and self._is_lost():
            raise ConflictError(f"Another process has taken {self._folder} over, so this one stops without saving.")

    def _keep_renewing(self, number: int, done: threading.Event) -> None:
        while not done.wait(self._interval_s):
            with suppress(BucketError, OSError):  # The next try may get through.
                if self._is_lost():
                    return
                self._write(number)

    @contextmanager
    def held(self, log: Log) -> Iterator[None]:
        """Takes the lease, renews it in the background, and releases it after the block."""
        self._acquire(log)
        done = threading.Event()
        renewer = threading.Thread(target=self._keep_renewing, args=(self._number, done), daemon=True)
        renewer.start()
        try:
            yield
        finally:
            done.set()
            renewer.join()
            with suppress(BucketError, OSError):  # A lease that cannot be deleted expires.
                if not self._is_lost():
                    for number in self._numbers():
                        self._file(number).unlink(missing_ok=True)


def _try_to_lock(folder: Path, cleanup: ExitStack) -> bool:
    """Locks the folder until `cleanup` closes. Returns False if its file system has no locks."""
    if on_bucket(folder):
        return False
    try:
        # filelock's own fallback is a marker file, which would outlive a kill.
        cleanup.enter_context(FileLock(folder / ".lock", fallback_to_soft=False).acquire(blocking=False))
    except Timeout as error:
        raise _in_use(folder) from error
    except OSError as error:
        if error.errno in NO_LOCKS:
            return False
        raise
    return True


@contextmanager
def exclusive(folder: Path, log: Log, hosts: Hosts | None = None) -> Iterator[None]:
    """Keeps other processes from writing to `folder`. Of several hosts, the lead holds it for all."""
    hosts = hosts or Hosts()
    lease = Lease(folder, hosts.from_lead(lambda: uuid.uuid4().hex))
    with ExitStack() as cleanup:

        def take() -> bool:
            make_folder(folder)
            if _try_to_lock(folder, cleanup):
                return False
            cleanup.enter_context(lease.held(log))
            return True

        is_leased = hosts.from_lead(take)
        if is_leased:
            cleanup.enter_context(checking_writes(folder, lease.require_held))
        yield
