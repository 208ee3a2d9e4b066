"""Orbax checkpoints of a member in mid-training. They are deleted once its weights are written."""

import shutil
from pathlib import Path
from typing import Any

import jax
import numpy as np


class Checkpoints:
    """One member's checkpoints of one stage. Orbax is slow to import, and a short stage never needs it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.absolute()
        self._manager: Any = None

    def _open(self) -> Any:
        import orbax.checkpoint as ocp

        if self._manager is None:
            options = ocp.CheckpointManagerOptions(max_to_keep=2, cleanup_tmp_directories=True)
            self._manager = ocp.CheckpointManager(self._folder, options=options)
        return ocp

    def latest(self) -> int:
        """The number of steps saved."""
        if not self._folder.exists():
            return 0
        self._open()
        return self._manager.latest_step() or 0

    def save(self, step: int, tree: Any) -> None:
        """Returns at once, and writes in the background."""
        ocp = self._open()
        self._manager.save(step, args=ocp.args.PyTreeSave(jax.tree.leaves(jax.tree.map(np.asarray, tree))))

    def restore(self, step: int, like: Any) -> Any:
        ocp = self._open()
        as_numpy = [ocp.RestoreArgs(restore_type=np.ndarray) for _ in jax.tree.leaves(like)]
        leaves = self._manager.restore(step, args=ocp.args.PyTreeRestore(restore_args=as_numpy))
        return jax.tree.unflatten(jax.tree.structure(like), leaves)

    def close(self) -> None:
        if self._manager is not None:
            self._manager.close()
            self._manager = None

    def delete(self) -> None:
        self.close()
        shutil.rmtree(self._folder, ignore_errors=True)
