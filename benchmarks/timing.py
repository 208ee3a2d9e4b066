"""How both frameworks are timed."""

import resource
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

REPEATS = 3


def summary(items: float, seconds: list[float]) -> dict[str, float]:
    middle = statistics.median(seconds)
    return {"per_s": items / middle, "spread": (max(seconds) - min(seconds)) / middle}


def measure(step: Callable[[], Any], wait: Callable[[], Any], items: int, seconds: float) -> dict[str, float]:
    """The median rate of REPEATS timings, each of as many steps as take `seconds`, after one to warm up."""

    def timed(steps: int) -> float:
        start = time.perf_counter()
        for _ in range(steps):
            step()
        wait()
        return (time.perf_counter() - start) / steps

    first = timed(1)
    steps = 1 if first > seconds else max(round(seconds / timed(2)), 1)
    return summary(items, [timed(steps) for _ in range(REPEATS)])


def host_peak_bytes(who: int = resource.RUSAGE_SELF) -> int:
    return resource.getrusage(who).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
