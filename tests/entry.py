"""The command line, in a process that a test can watch and signal. Run as `python -m tests.entry ARGUMENTS`.

$SIGNAL_AT is "MOMENT CALL DELAY_S SIGNAL": the process signals itself that long after that call of one of MOMENTS. For
a stage, CALL counts training steps, of which one call takes several.
$BATCHES names a folder for each batch that reaches this host's devices.
$SLOW_WHILE names a file. For as long as that exists, training pauses for a second before each call.
"""

import itertools
import os
import sys
import threading
import time
from functools import partial
from pathlib import Path

import numpy as np

from jaxsurg.cli import main
from jaxsurg.data.video import frames as decoding
from jaxsurg.training import devices, hosts, lease
from jaxsurg.training.step import Stepper
from tests import bucket


def steps_of(stage, stepper, carry, batches, count):
    return count if stepper.stage.name == stage else 0


MOMENTS = {
    "decoding": (decoding, "write_rows", lambda *_: True),
    "frames": (Stepper, "step", partial(steps_of, "frames")),
    "temporal": (Stepper, "step", partial(steps_of, "temporal")),
    "saving": (os, "replace", lambda _, target: str(target).endswith(".zip")),
    "features": (os, "replace", lambda _, target: "/features/" in str(target)),
    "predictions": (os, "replace", lambda _, target: "/predictions/" in str(target)),
    "results": (os, "replace", lambda _, target: Path(target).name == "results.json" or "/tables/" in str(target)),
}


def signal_at(moment, call, delay_s, number):
    owner, name, applies = MOMENTS[moment]
    original, calls = getattr(owner, name), itertools.count(1)

    def send():
        time.sleep(float(delay_s))
        os.kill(os.getpid(), int(number))

    def watched(*arguments):
        if int(call) in [next(calls) for _ in range(applies(*arguments))]:
            threading.Thread(target=send).start() if float(delay_s) else send()
        return original(*arguments)

    setattr(owner, name, watched)


def record_batches(folder, original=Stepper.batch):
    def batch(stepper, members, first, count):
        placed = original(stepper, members, first, count)
        is_stack = stepper.layout.state != stepper.layout.common
        for shard in placed["video"].addressable_shards if stepper.stage.name == "frames" else ():
            place, start = (shard.index[0].start or 0, shard.index[1].start) if is_stack else (0, shard.index[0].start)
            member, frames = members[min(place, len(members) - 1)], np.asarray(shard.data)
            for step in range(first, min(first + count, stepper.stage.steps(member))):
                np.save(
                    folder / f"{member.fold.name}-{step:03}-{start or 0:03}",
                    (frames[0] if is_stack else frames)[:, step - first],
                )
        return placed

    Stepper.batch = batch


def slow_down_while(file):
    original = Stepper.step

    def step(*arguments):
        if file.exists():
            print("Taking a slow step.", file=sys.stderr, flush=True)
            time.sleep(1)
        return original(*arguments)

    Stepper.step = step


if __name__ == "__main__":
    bucket.register()
    lease.LEASE_S, hosts.SILENCE_S = 4.0, int(os.environ.get("SILENCE_S", hosts.SILENCE_S))
    devices.SMALL_STEP = 0  # So that even tiny backbones share their batches between devices.
    if "SIGNAL_AT" in os.environ:
        signal_at(*os.environ["SIGNAL_AT"].split())
    if "BATCHES" in os.environ:
        record_batches(Path(os.environ["BATCHES"]))
    if "SLOW_WHILE" in os.environ:
        slow_down_while(Path(os.environ["SLOW_WHILE"]))
    sys.exit(main(sys.argv[1:]))
