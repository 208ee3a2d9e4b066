"""SIGTERM, SIGHUP and Ctrl-C unwind the process as an exception, and training puts them off until it has saved."""

import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from jaxsurg.errors import HungUp, Terminated

STOPS = {signal.SIGINT: KeyboardInterrupt, signal.SIGTERM: Terminated}
if hasattr(signal, "SIGHUP"):
    STOPS[signal.SIGHUP] = HungUp


def _stopping_signals() -> list[signal.Signals]:
    """Under nohup, SIGHUP is ignored and must stay so."""
    return [number for number in STOPS if STOPS[number] is not HungUp or signal.getsignal(number) != signal.SIG_IGN]


@contextmanager
def _handling(numbers: Sequence[signal.Signals], handler: Callable[[Any, Any], None]) -> Iterator[None]:
    main = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, handler) for number in numbers if main}
    try:
        yield
    finally:
        for number, old in previous.items():
            signal.signal(number, old or signal.SIG_DFL)


def as_exceptions(keep_handlers: bool = False) -> AbstractContextManager[None]:
    """With `keep_handlers`, a signal that the calling program handles or ignores is left to that program."""
    numbers = _stopping_signals()
    if keep_handlers:
        numbers = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]

    def stop(number: signal.Signals, _: Any) -> None:
        # A scheduler and a wrapper such as uv may each pass it on, and the second must not cut the tidying short.
        for other in numbers:
            if other != signal.SIGINT:
                signal.signal(other, signal.SIG_IGN)
        raise STOPS[number]

    return _handling(numbers, stop)


@contextmanager
def deferred() -> Iterator[list[BaseException]]:
    """Yields a list of the reasons to stop, whose first is raised after the block. A second Ctrl-C does not wait."""
    reasons: list[BaseException] = []

    def note(number: signal.Signals, _: Any) -> None:
        if reasons and number == signal.SIGINT:
            raise KeyboardInterrupt
        if number == signal.SIGINT:
            # The signal may have interrupted a print, and a second print would then fail.
            os.write(2, b"\nThe run will stop and save after its current steps. Press Ctrl-C again to stop unsaved.\n")
        reasons.append(STOPS[number]())

    with _handling(_stopping_signals(), note):
        yield reasons
    if reasons:
        raise reasons[0]
