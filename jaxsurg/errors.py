"""The errors that users are meant to read."""


class InputError(Exception):
    """Bad input. The message names the file or option and the cause, and commands print it without a traceback."""


class Terminated(KeyboardInterrupt):
    """The process was sent SIGTERM."""
