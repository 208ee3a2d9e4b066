"""Running measurements one after another, each in its own process, and joining them into rows."""

import json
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
        if not file.exists():
            python = sys.executable if module == "product" else str(self.peer_python)
            done = subprocess.run(
                [python, "-m", "benchmarks.worker", module, json.dumps(arguments), file],
                cwd=ROOT,
                capture_output=True,
                text=True,
                timeout=self.deadline and max(self.deadline - time.monotonic(), 0),
            )
            if done.returncode:
                print(done.stderr[-2000:], file=sys.stderr)
                return {"error": (done.stderr.strip().splitlines() or [f"exit status {done.returncode}"])[-1][:300]}
        return json.loads(file.read_text())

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
            "one_by_one_ratio": ours["per_s"] / max(in_turn) if in_turn else None,
            "peers": peers,
            "device": machine["device"],
            "jax": machine["jax"],
        }
