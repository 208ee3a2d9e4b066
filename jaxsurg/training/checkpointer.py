"""An Orbax checkpointer for arrays that only this host has. Orbax is slow to import, so import this only to use it.

Orbax's own handlers take a NumPy array to be the same on every host, and write it only on the first. Here each host
trains members of its own, and the checkpoints of all the others would be empty.
"""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

FILE = "arrays.npz"


class HostArraysHandler(ocp.CheckpointHandler):
    """Saves a list of NumPy arrays as one file."""

    def save(self, directory: Any, args: "SaveArrays") -> None:
        np.savez(directory / FILE, *args.arrays)

    def restore(self, directory: Any, args: "RestoreArrays") -> list[np.ndarray]:
        with np.load(directory / FILE) as arrays:
            return list(arrays.values())


@ocp.args.register_with_handler(HostArraysHandler, for_save=True)
@dataclass
class SaveArrays(ocp.args.CheckpointArgs):
    arrays: list[np.ndarray]


@ocp.args.register_with_handler(HostArraysHandler, for_restore=True)
@dataclass
class RestoreArrays(ocp.args.CheckpointArgs):
    pass


def checkpointer() -> ocp.Checkpointer:
    """It waits for no other host."""
    host = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=host, active_processes={host})
    return ocp.Checkpointer(HostArraysHandler(), multiprocessing_options=alone)
