"""The processes of a run: joining them, sharing out work, agreeing, and ending together."""

import itertools
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import jax

from jaxsurg.data import serialisation
from jaxsurg.errors import BucketError, ConflictError, HungUp, InputError, Terminated
from jaxsurg.storage import digest

T = TypeVar("T")
SILENCE_S = 45
"""How long a host may be silent, or late in leaving, before JAX's runtime ends all the others."""
ERRORS = {
    kind.__name__: kind for kind in (InputError, ConflictError, BucketError, Terminated, HungUp, KeyboardInterrupt)
}
_runs = itertools.count()


def _start_runtime(coordinator: str) -> None:
    options: dict[str, Any] = {"heartbeat_timeout_seconds": SILENCE_S, "shutdown_timeout_seconds": SILENCE_S}
    if coordinator != "auto":
        count, index = (os.environ.get(name, "") for name in ("JAXSURG_PROCESSES", "JAXSURG_PROCESS"))
        if not (":" in coordinator and count.isdecimal() and index.isdecimal() and int(index) < int(count)):
            raise InputError(
                "JAXSURG_COORDINATOR is auto, or ADDRESS:PORT. An address needs JAXSURG_PROCESSES, their number, and "
                "JAXSURG_PROCESS, this one's place from 0."
            )
        options |= {"coordinator_address": coordinator, "num_processes": int(count), "process_id": int(index)}
        options |= {"coordinator_bind_address": coordinator, "cluster_detection_method": "deactivate"}
    # JAX's own handler of SIGTERM needs all hosts at one step, and those that train separate members are not.
    jax.config.update("jax_enable_preemption_service", False)
    # Only the first host writes the compilation cache, so only it may skip compiling a program. By default, GPU hosts
    # share the tuning of each program's kernels, and the others would wait a day for its part.
    flags = os.environ.get("XLA_FLAGS", "")
    if "xla_gpu_shard_autotuning" not in flags:
        os.environ["XLA_FLAGS"] = f"{flags} --xla_gpu_shard_autotuning=false".strip()
    try:
        jax.distributed.initialize(**options)
    except (ValueError, RuntimeError) as error:
        raise InputError(f"JAXSURG_COORDINATOR is {coordinator}, and the hosts could not be joined: {error}") from error


def host_index() -> int:
    """This host's number as its launcher counts: the TPU worker, the Slurm task or `$JAXSURG_PROCESS`.

    On a TPU slice, `jax.process_index()` follows the chips' places instead, so its 0 may be any worker.
    """
    from jax._src.distributed import global_state

    return global_state.process_id


class Hosts:
    """One process by default. With several, all must make the same calls of `gather` and its kin, in the same order."""

    def __init__(self, client: Any = None) -> None:
        self._client, self._prefix = client, f"jaxsurg/{next(_runs) if client else 0}"
        self._rounds: Iterator[int] = itertools.count()
        self.index: int = host_index() if client else 0
        self.count: int = jax.process_count() if client else 1
        self.leads = self.index == 0

    @classmethod
    def join(cls) -> "Hosts":
        """All processes that `$JAXSURG_COORDINATOR` names, or that `jax.distributed.initialize` has joined."""
        if (coordinator := os.environ.get("JAXSURG_COORDINATOR")) and not jax.distributed.is_initialized():
            _start_runtime(coordinator)
        if jax.process_count() == 1:
            return cls()
        if not jax.distributed.is_initialized():
            raise InputError(f"These devices belong to {jax.process_count()} hosts. Set JAXSURG_COORDINATOR=auto.")
        # The runtime's key-value store, as Orbax uses it. A wait there may be long, unlike one in a collective.
        from jax._src.distributed import global_state

        return cls(global_state.client)

    def _read(self, folder: str) -> dict[int, str]:
        pairs = self._client.key_value_dir_get(f"{self._prefix}/{folder}/")
        return dict(sorted((int(key.rpartition("/")[2]), value) for key, value in pairs))

    def failure(self) -> BaseException | None:
        """Why another host has left, if one has."""
        if self._client:
            for index, value in self._read("left").items():
                kind, message = serialisation.loads(value)
                return ERRORS.get(kind, InputError)(
                    message if kind in ERRORS else f"Host {index} failed: {kind}: {message}"
                )
        return None

    def gather(self, value: T, kinds: Iterable[type] = ()) -> list[T]:
        """Each host's `value`, once all have given one. Raises if a host has left. It may hold dataclass `kinds`."""
        if not self._client:
            return [value]
        number, pause = next(self._rounds), 1e-3
        self._client.key_value_set(f"{self._prefix}/value{number}/{self.index}", serialisation.dumps(value))
        self._client.key_value_set(f"{self._prefix}/here{number}/{self.index}", "")
        while len(self._read(f"here{number}")) < self.count:
            # A host may have left on what this very round told it.
            if (error := self.failure()) and len(self._read(f"here{number}")) < self.count:
                raise error
            time.sleep(pause := min(2 * pause, 0.2))
        if self.leads and number:
            for folder in ("value", "here"):
                self._client.key_value_delete(f"{self._prefix}/{folder}{number - 1}/")
        return [serialisation.loads(text, kinds) for text in self._read(f"value{number}").values()]

    def wait(self) -> None:
        self.gather(None)

    def from_lead(self, compute: Callable[[], T]) -> T:
        """What the first host computes."""
        values: list[Any] = self.gather(compute() if self.leads else None)
        return values[0]

    def require_same(self, value: Any, advice: str) -> None:
        if self._client and len(set(self.gather(digest(value)))) > 1:
            raise InputError(advice)

    def share(self, work: Mapping[T, float] | Sequence[T]) -> list[T]:
        """This host's part of some items, which may come with their costs. The largest are dealt first."""
        costs = work if isinstance(work, Mapping) else dict.fromkeys(work, 1.0)
        loads, owners = [0.0] * self.count, {}
        for item in sorted(costs, key=lambda item: -costs[item]):
            owners[item] = loads.index(min(loads))
            loads[owners[item]] += costs[item]
        return [item for item in costs if owners[item] == self.index]

    @contextmanager
    def together(self) -> Iterator[None]:
        """If one host leaves the block by an exception, the others raise one too at their next chance."""
        try:
            yield
        except BaseException as error:
            if self._client:
                with suppress(jax.errors.JaxRuntimeError):
                    kind = type(error).__name__
                    if kind not in ERRORS and isinstance(error, InputError):
                        kind = "InputError"
                    self._client.key_value_set(
                        f"{self._prefix}/left/{self.index}", serialisation.dumps([kind, str(error)])
                    )
            raise
        self.wait()
