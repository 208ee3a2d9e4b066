"""The errors that users are meant to read."""

import errno
from typing import NamedTuple

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
"""How the operating system says that a disk is full."""


class InputError(Exception):
    """Bad input. The message names the file or option and the cause, and commands print it without a traceback."""


class ConflictError(InputError):
    """Going on would lose a file, or mix a run with other labels. It stops a whole sweep, not only one variant."""


class BucketError(Exception):
    """A request to a bucket kept failing. Commands print it without a traceback.

    It is neither an `InputError` nor an `OSError`, so that no code takes it for a missing or damaged file.
    """


class Terminated(KeyboardInterrupt):
    """The process was sent SIGTERM."""

    status = 143


class HungUp(Terminated):
    """The process was sent SIGHUP, as when its terminal is closed."""

    status = 129


class Problem(NamedTuple):
    """Something wrong with a dataset. Problems are listed together instead of raised one at a time."""

    recording: str | None
    """None if it concerns the dataset as a whole."""
    message: str

    def __str__(self) -> str:
        return f"{self.recording}: {self.message}" if self.recording else self.message
