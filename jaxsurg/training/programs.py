"""Compiled programs, which background threads may trace and compile before they are needed."""

import ctypes
import math
import platform
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax

from jaxsurg.data.video.frames import usable_cores

MOST_AT_ONCE = 6


def _return_free_memory() -> None:
    """glibc keeps what a thread has freed for that thread, so each one that compiles would hold on to its peak."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


class Program:
    """A jitted function for one set of shapes. It is traced once and compiled once, by whichever thread asks first."""

    def __init__(self, jitted: Any, arguments: tuple, options: Mapping[str, Any]) -> None:
        self._jitted, self._arguments, self._options = jitted, arguments, dict(options)
        self._traced: Any = None
        self._compiled: Any = None
        self._tracing, self._compiling = threading.Lock(), threading.Lock()

    @property
    def traced(self) -> Any:
        with self._tracing:
            if self._traced is None:
                self._traced = self._jitted.trace(*self._arguments)
            return self._traced

    @property
    def compiled(self) -> Any:
        with self._compiling:
            if self._compiled is None:
                self._compiled = self.traced.lower().compile(self._options)
                _return_free_memory()
            return self._compiled


class Programs:
    """Those of one job. A name stands for one function, so a name and its arguments' shapes identify a program."""

    def __init__(self) -> None:
        self._known: dict[Any, Program] = {}
        self._planner = ThreadPoolExecutor(1, "planning")
        self._compilers = ThreadPoolExecutor(min(math.ceil(usable_cores() / 2), MOST_AT_ONCE), "compiling")
        self.is_closed = False

    def get(self, name: str, jitted: Any, arguments: tuple, options: Mapping[str, Any]) -> Program:
        """`arguments` are shapes, as `Layout.abstract` gives them."""
        leaves, structure = jax.tree.flatten(arguments)
        return self._known.setdefault((name, structure, *leaves), Program(jitted, arguments, options))

    def plan(self, work: Callable[[], None]) -> Future:
        """Runs `work` in the background. If it fails, the job meets the same error when it gets that far."""
        return self._planner.submit(work)

    def compile_ahead(self, *programs: Program) -> None:
        """Traces in this thread, since that holds the interpreter's lock anyway, and compiles in others."""
        for program in programs:
            _ = program.traced
            self._compilers.submit(lambda program=program: program.compiled)  # type: ignore[misc]

    def close(self) -> None:
        """Drops what has not begun. A compilation that has begun cannot be interrupted."""
        self.is_closed = True
        for pool in (self._compilers, self._planner):
            pool.shutdown(wait=False, cancel_futures=True)
