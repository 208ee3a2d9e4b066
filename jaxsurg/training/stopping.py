"""SIGTERM and Ctrl-C: both unwind the process as an exception, and training puts them off until it has saved."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from jaxsurg.errors import Terminated

STOPS = {signal.SIGINT: KeyboardInterrupt, signal.SIGTERM: Terminated}


@contextmanager
def _handling(handler: Callable[[Any, Any], None]) -> Iterator[None]:
    main = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, handler) for number in STOPS if main}
    try:
        yield
    finally:
        for number, old in previous.items():
            signal.signal(number, old or signal.SIG_DFL)


def as_exceptions() -> AbstractContextManager[None]:
    def stop(number: signal.Signals, _: Any) -> None:
        # A scheduler and a wrapper such as uv may each pass it on, and the second must not cut the tidying short.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        raise STOPS[number]

    return _handling(stop)


@contextmanager
def deferred() -> Iterator[list[BaseException]]:
    """Yields a list of the reasons to stop, whose first is raised after the block. A second Ctrl-C does not wait."""
    reasons: list[BaseException] = []

    def note(number: signal.Signals, _: Any) -> None:
        if reasons and number == signal.SIGINT:
            raise KeyboardInterrupt
        reasons.append(STOPS[number]())

    with _handling(note):
        yield reasons
    if reasons:
        raise reasons[0]
