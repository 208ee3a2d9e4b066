"""Running measurements one after another, each in its own process, and joining them into rows."""

import json
import re
import signal
import subprocess
import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.cases import Case
from jaxsurg.storage import digest

ROOT = Path(__file__).parents[1]


def _cause(failed: subprocess.CompletedProcess) -> str:
    """The signal that ended a process, or the first line of its last exception."""
    if failed.returncode < 0:
        return f"The process was ended by {signal.Signals(-failed.returncode).name}."
    exceptions = re.findall(r"^[\w.]*(?:Error|Exception)\b.*", failed.stderr, re.MULTILINE)
    return exceptions[-1][:300] if exceptions else f"The process ended with status {failed.returncode}."


def in_own_process(
    module: str,
    arguments: Mapping[str, Any],
    result_file: Path,
    *,
    python: str = sys.executable,
    environment: Mapping[str, str] | None = None,
    timeout: float | None = None,
) -> dict[str, Any]:
    """What `benchmarks.<module>.run(**arguments)` returns, or {"error": ...} if its process fails."""
    command = [python, "-m", "benchmarks.worker", module, json.dumps(arguments), str(result_file)]
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=timeout)
    if done.returncode:
        print(done.stderr[-4000:], file=sys.stderr)
        return {"error": _cause(done)}
    return json.loads(result_file.read_text())


@dataclass
class Runner:
    work: Path
    """Holds the datasets and each finished measurement, which is not repeated."""
    seconds: float
    peer_python: str | None
    deadline: float | None

    def measure(self, module: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """The result, or {"error": ...}. Raises `subprocess.TimeoutExpired` at the deadline."""
        arguments = {"seconds": self.seconds, **arguments}
        file = self.work / "measurements" / f"{digest(module, arguments)}.json"
        file.parent.mkdir(parents=True, exist_ok=True)
        if file.exists():
            return json.loads(file.read_text())
        python = sys.executable if module == "product" else str(self.peer_python)
        timeout = self.deadline and max(self.deadline - time.monotonic(), 0)
        return in_own_process(module, arguments, file, python=python, timeout=timeout)

    def product(self, kind: str, **arguments: Any) -> dict[str, Any]:
        return self.measure("product", {"kind": kind, "work": str(self.work), **arguments})

    def row(self, case: Case, machine: Mapping[str, Any]) -> dict[str, Any]:
        ours = self.product(case.kind, config=case.config, overrides=case.overrides, **case.options)
        config, jpegs, flops = (ours.pop(name, None) for name in ("config", "jpegs", "flops"))
        peers = {}
        for name, arguments in case.peers.items() if self.peer_python and config else ():
            peers[name] = self.measure("peers", {"config": config, "jpegs": jpegs, **arguments})
            if len({side["parameters"] for side in (ours, peers[name]) if "parameters" in side}) > 1:
                raise AssertionError(f"{case.name}: the {name} peer is another architecture: {peers[name]}, {ours}")
        rates = {name: peer["per_s"] for name, peer in peers.items() if "per_s" in peer}
        best = max(rates, key=lambda name: rates[name]) if set(rates) - {"plain"} else None
        in_turn = [rate for name, rate in rates.items() if case.peers[name].get("members") == 1]
        in_float32 = [rate for name, rate in rates.items() if not case.peers[name].get("half")]
        return {
            "case": case.name,
            "size": case.size,
            "unit": case.unit,
            **dict.fromkeys(("per_s", "spread", "compile_s", "peak_bytes")),
            **ours,
            "share_of_peak": flops and flops * ours["per_s"] / machine["peak_flops"],
            "plain_ratio": ours["per_s"] / rates["plain"] if "plain" in rates else None,
            "tuned_ratio": ours["per_s"] / rates[best] if best else None,
            "tuned_peer": best,
            "float32_ratio": ours["per_s"] / max(in_float32) if in_float32 else None,
            "one_by_one_ratio": ours["per_s"] / max(in_turn) if in_turn else None,
            "peers": peers,
            "device": machine["device"],
            "jax": machine["jax"],
        }
