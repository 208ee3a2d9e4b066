"""TensorBoard logging, which needs the `tensorboard` extra."""

from pathlib import Path
from typing import Any

from jaxsurg.errors import InputError


class Board:
    """Scalars for each member, under one folder."""

    def __init__(self, folder: Path) -> None:
        try:
            from tensorboardX import SummaryWriter
        except ImportError as error:
            raise InputError("--tensorboard needs the tensorboard extra: uv sync --extra tensorboard.") from error
        self._folder, self._open = folder, SummaryWriter
        self._writers: dict[str, Any] = {}

    def scalar(self, member: str, tag: str, step: int, value: float) -> None:
        if member not in self._writers:
            self._writers[member] = self._open(str(self._folder.absolute() / member), flush_secs=10)
        self._writers[member].add_scalar(tag, value, step)

    def close(self) -> None:
        """Flushes. Logging may go on afterwards."""
        while self._writers:
            self._writers.popitem()[1].close()
