"""The corruptions beside the imagecorruptions package, on 256x320 frames: `python -m benchmarks.corruptions [PYTHON]`.

PYTHON has that package, which needs NumPy 1 and scikit-image below 0.21. It runs on every core, as jaxsurg does.
"""

import json
import os
import subprocess
import sys
import time
from multiprocessing import Pool
from typing import Any

import numpy as np

FRAME = np.kron(np.random.default_rng(0).integers(0, 256, (32, 40, 3)), np.ones((8, 8, 1))).astype(np.uint8)


def package() -> Any:
    import imagecorruptions
    import skimage.filters

    def gaussian(image: np.ndarray, sigma: Any, multichannel: bool = False, **options: Any) -> np.ndarray:
        """Under the name that the package still uses for the channel axis."""
        return skimage.filters.gaussian(image, sigma, channel_axis=-1 if multichannel else None, **options)

    imagecorruptions.corruptions.gaussian = gaussian
    return imagecorruptions


def _theirs(name: str) -> float:
    """Seconds of one core for a frame, summed over the severities."""
    corrupt, name = package().corrupt, name.replace("smoke", "fog")
    corrupt(FRAME[:32, :32], 1, name)
    start = time.process_time()
    for severity in range(1, 6):
        corrupt(FRAME, severity, name)
    return time.process_time() - start


def _ours() -> dict[str, float]:
    import jax

    from benchmarks.timing import measure
    from jaxsurg.ops.corruptions import CORRUPTIONS, SEVERITIES, corrupt

    count = 8 if jax.default_backend() == "cpu" else 256
    frames, seeds = jax.device_put((np.stack([FRAME] * count), np.arange(2 * count, dtype=np.uint32).reshape(-1, 2)))

    def seconds(name: str, severity: int) -> float:
        return (
            1 / measure(lambda: corrupt(frames, seeds, name, severity).block_until_ready(), int, count, 0.02)["per_s"]
        )

    return {name: sum(seconds(name, n + 1) for n in range(SEVERITIES)) for name in CORRUPTIONS if name != "gamma"}


if __name__ == "__main__" and sys.argv[1:2] == ["--peer"]:
    with Pool() as pool:
        print(json.dumps([seconds / (os.cpu_count() or 1) for seconds in pool.map(_theirs, sys.argv[2:], 1)]))
elif __name__ == "__main__":
    ours = _ours()
    command = [*sys.argv[1:2], "-W", "ignore", "-m", "benchmarks.corruptions", "--peer", *ours]
    theirs = dict(zip(ours, json.loads(subprocess.check_output(command)) if sys.argv[1:] else [np.nan] * len(ours)))
    print("| Corruption | jaxsurg, ms a frame | imagecorruptions | Ratio |\n| --- | ---: | ---: | ---: |")
    rows = {name: [name] for name in ours} | {
        "all": list(ours),
        "all but glass_blur": [n for n in ours if n != "glass_blur"],
    }
    for title, names in rows.items():
        a, b = (200 * np.mean([side[name] for name in names]) for side in (ours, theirs))
        print(f"| {title} | {a:.2f} | {b:.2f} | {b / a:.1f} |")
