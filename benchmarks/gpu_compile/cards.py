"""The GPUs that can be compiled for, with the figures of their data sheets."""

from collections.abc import Sequence
from typing import Any, NamedTuple


class Card(NamedTuple):
    compute_capability: tuple[int, int]
    multiprocessors: int
    fpus_per_multiprocessor: int
    threads_per_multiprocessor: int
    shared_kib_per_multiprocessor: int
    shared_kib_per_block: int
    clock_ghz: float
    l2_mib: int
    memory_gib: int
    bytes_per_s: float
    half_precision_flops: float


CARDS = {
    "h100": Card((9, 0), 132, 128, 2048, 228, 227, 1.98, 50, 80, 3.352e12, 989e12),
    "a100": Card((8, 0), 108, 64, 2048, 164, 163, 1.41, 40, 80, 2.039e12, 312e12),
    "l4": Card((8, 9), 58, 128, 1536, 100, 99, 2.04, 48, 24, 0.300e12, 121e12),
    "t4": Card((7, 5), 40, 64, 1024, 64, 64, 1.59, 4, 16, 0.320e12, 65e12),
}


def _target_config(name: str) -> str:
    """XLA's GpuTargetConfigProto, as text."""
    card = CARDS[name]
    major, minor = card.compute_capability
    device = {
        "core_count": card.multiprocessors,
        "fpus_per_core": card.fpus_per_multiprocessor,
        "threads_per_core_limit": card.threads_per_multiprocessor,
        "shared_memory_per_core": card.shared_kib_per_multiprocessor * 2**10,
        "shared_memory_per_block_optin": card.shared_kib_per_block * 2**10,
        "clock_rate_ghz": card.clock_ghz,
        "l2_cache_size": card.l2_mib * 2**20,
        "device_memory_size": card.memory_gib * 2**30,
        "memory_bandwidth": round(card.bytes_per_s),
        # These are the same on every card.
        "threads_per_warp": 32,
        "threads_per_block_limit": 1024,
        "shared_memory_per_block": 48 * 2**10,
        "registers_per_core_limit": 2**16,
        "registers_per_block_limit": 2**16,
        "block_dim_limit_x": 2**31 - 1,
        "block_dim_limit_y": 2**16 - 1,
        "block_dim_limit_z": 2**16 - 1,
    }
    fields = " ".join(f"{field}: {value}" for field, value in device.items())
    return (
        f"gpu_device_info {{ {fields} cuda_compute_capability {{ major: {major} minor: {minor} }} }} "
        f'platform_name: "CUDA" device_description_str: "{name}" '
        "dnn_version_info { major: 9 minor: 20 } runtime_version { major: 13 }"
    )


def absent_devices(name: str, count: int) -> Sequence[Any]:
    """Devices that JAX can compile for but not run on. They need its CUDA plugin, and no driver."""
    from jax.experimental.topologies import get_topology_desc

    return get_topology_desc(name, "cuda", target_config=_target_config(name), topology=f"1x1x{count}").devices
