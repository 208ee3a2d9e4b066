"""Setting JAX up for the machine."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Literal

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from jaxsurg.data.frames import usable_cores

Precision = Literal["auto", "float32", "bfloat16"]
MOST_CPU_DEVICES = 8
SMALL_STEP = 2**23


def configure(compilation_cache: Path) -> None:
    """Turns the persistent compilation cache on, and makes a CPU device of each core. Settings already made stand."""
    settings = jax.config.values
    if not settings["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", str(compilation_cache))
    if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
    # A small model's operations are too short to share between cores, but each core can train its own member.
    if settings["jax_num_cpu_devices"] < 0 and "host_platform_device_count" not in os.environ.get("XLA_FLAGS", ""):
        with suppress(RuntimeError):  # JAX has started already.
            jax.config.update("jax_num_cpu_devices", min(usable_cores(), MOST_CPU_DEVICES))


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def compute_dtype(precision: Precision) -> DTypeLike:
    """The type of activations. Parameters are always float32."""
    return jnp.float32 if precision == "float32" or (precision == "auto" and on_cpu()) else jnp.bfloat16


def free_memory() -> int | None:
    """Bytes left on each accelerator, or None on a CPU, whose data stays memory-mapped."""
    stats = None if on_cpu() else jax.local_devices()[0].memory_stats()
    return stats["bytes_limit"] - stats["bytes_in_use"] if stats else None


def describe() -> str:
    return f"{usable_cores()} CPU cores" if on_cpu() else f"{jax.device_count()} x {jax.devices()[0].device_kind}"


def inference_batch(pixels: int) -> int:
    """How many images or clips of so many pixels a device takes at once. More would overflow a core's cache."""
    return min(max((4 if on_cpu() else 256) * 224**2 // pixels, 1), 64 if on_cpu() else 256)


def stacks(values: int) -> bool:
    """Whether to stack convolutional networks whose batches have so many pixels times channels.

    Up to a point, a CPU is faster with a member on each core than sharing a batch.
    """
    return on_cpu() and values <= SMALL_STEP
