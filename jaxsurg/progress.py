"""What a run tells its user: messages, progress bars, and where the time went."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from jaxsurg.errors import BucketError, InputError
from jaxsurg.storage import on_bucket, write_text

ACTIVITIES = ("checking", "decoding", "compiling", "waiting for input", "computing", "other")
LOG_EVERY_S = 30


class Log:
    """Writes to standard error and, once `kept_in` names one, to a file."""

    def __init__(self, quiet: bool = False, prefix: str = "") -> None:
        self._console = Console(stderr=True, quiet=quiet, markup=False, highlight=False, emoji=False, soft_wrap=True)
        self._prefix = prefix
        self._file: Path | None = None
        self._unwritten: list[str] = []
        self._seconds = dict.fromkeys(ACTIVITIES, 0.0)
        self._activity, self._since = "other", time.perf_counter()
        self._written_at = -float("inf")

    @contextmanager
    def kept_in(self, file: Path) -> Iterator[None]:
        self._file = file
        try:
            yield
        finally:
            self._write()
            self._file, self._unwritten = None, []

    def _write(self) -> None:
        lines, self._unwritten = self._unwritten, []
        if not self._file or not lines:
            return
        try:
            if on_bucket(self._file):
                earlier = self._file.read_text("utf-8") if self._file.exists() else ""
                write_text(self._file, earlier + "".join(lines))
            else:
                with self._file.open("a", encoding="utf-8") as file:
                    file.writelines(lines)
        except (OSError, InputError, BucketError):
            # The log is for reading along, so its lines wait, and the failure is left for the next result to report.
            self._unwritten[:0] = lines

    def say(self, message: str) -> None:
        self._console.print(self._prefix + message)
        self._unwritten.append(f"{datetime.now():%Y-%m-%d %H:%M:%S} {message}\n")
        # A bucket cannot append, and limits how often an object is replaced.
        if self._file and (not on_bucket(self._file) or time.perf_counter() - self._written_at > LOG_EVERY_S):
            self._written_at = time.perf_counter()
            self._write()

    def _switch(self, activity: str) -> str:
        previous, now = self._activity, time.perf_counter()
        self._seconds[previous] += now - self._since
        self._activity, self._since = activity, now
        return previous

    @contextmanager
    def timing(self, activity: str) -> Iterator[None]:
        """Counts the block's time towards one of ACTIVITIES, less that of the blocks inside it."""
        outer = self._switch(activity)
        try:
            yield
        finally:
            self._switch(outer)

    def seconds(self) -> dict[str, float]:
        self._switch(self._activity)
        return {activity: round(self._seconds[activity], 2) for activity in ACTIVITIES}

    @contextmanager
    def bar(self, title: str, total: int, unit: str) -> Iterator[Callable[..., None]]:
        """Yields `advance(amount, note="")`. Without a terminal, a line is logged now and then instead of a bar."""
        columns = TextColumn("{task.description}", markup=False), BarColumn(20), TaskProgressColumn()
        bar = Progress(
            *columns,
            TextColumn("{task.fields[status]}", markup=False),
            console=self._console,
            transient=True,
            disable=not self._console.is_terminal,
        )
        task = bar.add_task(title, total=total, status="")
        started = logged = time.perf_counter()
        last_note = ""

        def rate() -> float:
            return bar.tasks[0].completed / (time.perf_counter() - started)

        def advance(amount: int, note: str = "") -> None:
            nonlocal logged, last_note
            if not amount:
                return
            bar.advance(task, amount)
            last_note = f", {note}" if note else last_note
            left = timedelta(seconds=round(max(total - bar.tasks[0].completed, 0) / rate()))
            status = f"{rate():,.{2 * (rate() < 10)}f} {unit}/s, {left} left{last_note}"
            bar.update(task, status=status)
            if bar.disable and time.perf_counter() - logged > LOG_EVERY_S:
                logged = time.perf_counter()
                self.say(f"{title}: {bar.tasks[0].percentage:.0f}%, {status}")

        with bar:
            yield advance
        self.say(f"{title}: {time.perf_counter() - started:.1f} s, {rate():,.{2 * (rate() < 10)}f} {unit}/s{last_note}")
