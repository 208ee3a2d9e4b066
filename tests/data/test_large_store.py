"""Batches from a cache that is larger than the memory that the process may take."""

import subprocess
import sys

import numpy as np
import pytest

from tests.helpers import ROOT

READ_EVERYTHING = """
import resource, sys
from pathlib import Path
import grain, numpy as np
from jaxsurg.data.store import Store, prefetched

store = Store({file.name: file for file in sorted(Path(sys.argv[1]).glob("*.npy"))})
batches = np.random.default_rng(0).permutation(store.shape[0]).reshape(-1, 32)
status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
resource.setrlimit(resource.RLIMIT_DATA, (1024 * int(status["VmData"].split()[0]) + 2**28,) * 2)
with prefetched(lambda step: store.take(batches[step]), 0, len(batches)) as drawn:
    print(sum(int(batch[:, 0, 0, 0].sum()) for batch in drawn))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limit on a process's own memory")
def test_a_store_of_four_times_the_memory_cap_is_read_whole(tmp_path):
    for number in range(1, 9):  # 1.07 GB in all, in sparse files.
        np.lib.format.open_memmap(tmp_path / f"{number}.npy", "w+", np.uint8, (544, 256, 320, 3))[::34, 0, 0] = number
    command = [sys.executable, "-c", READ_EVERYTHING, tmp_path]
    assert int(subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout) == 16 * 36
