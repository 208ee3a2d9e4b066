"""TensorBoard logging, which needs the `tensorboard` extra."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

from jaxsurg.errors import InputError
from jaxsurg.storage import staged


class Board:
    """Scalars for each member, under one folder."""

    def __init__(self, folder: Path) -> None:
        try:
            from tensorboardX import SummaryWriter
        except ImportError as error:
            raise InputError("--tensorboard needs the tensorboard extra: uv sync --extra tensorboard.") from error
        self._folder, self._open = folder, SummaryWriter
        self._writers: dict[str, Any] = {}
        self._closing = ExitStack()

    def scalar(self, member: str, tag: str, step: int, value: float) -> None:
        if member not in self._writers:
            folder = self._closing.enter_context(staged(self._folder / member))
            self._writers[member] = self._closing.enter_context(self._open(str(folder.absolute()), flush_secs=10))
        self._writers[member].add_scalar(tag, value, step)

    def close(self) -> None:
        """Flushes, which is when a bucket gets the files. Logging may go on afterwards."""
        self._closing.close()
        self._writers.clear()
