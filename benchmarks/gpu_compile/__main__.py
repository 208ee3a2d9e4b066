"""Compiles the product's programs for an NVIDIA GPU that is not there. It needs the cuda extra, and no driver."""

import argparse
import json
import os
import sys
import tempfile
from importlib.metadata import distributions, version
from pathlib import Path
from typing import Any

from benchmarks.gpu_compile.cards import CARDS
from benchmarks.gpu_compile.cases import CASES
from benchmarks.present import markdown
from benchmarks.runner import in_own_process

Row = dict[str, Any]
RECORDED = Path(__file__).with_name("bytes_moved.json")
"""The bytes that each case moved when they were last recorded, by jax version and card."""
ALLOWED_GROWTH = 0.02
HEADER = ("Case", "Precision", "Compile", "Memory", "Kernels", "Moved", "Collectives", "Roofline")


def growth(bytes_moved: int, recorded: int | None) -> list[str]:
    if recorded is None or bytes_moved <= recorded * (1 + ALLOWED_GROWTH):
        return []
    return [f"It moves {bytes_moved:,} bytes, where {recorded:,} are recorded. If that is meant, run with --record."]


def compile_case(case: str, args: argparse.Namespace, work: Path, recorded: int | None) -> Row:
    """In a process of its own, since a failed check in XLA aborts the process."""
    hlo_file = str(args.out.absolute() / f"{case}.hlo") if args.out else None
    arguments = {"case": case, "gpu": args.gpu, "count": args.count, "work": str(work), "hlo_file": hlo_file}
    # With only the CPU's platform, the CUDA plugin still registers its compiler, and looks for no driver.
    environment = os.environ | {"JAX_PLATFORMS": "cpu"}
    figures = in_own_process("gpu_compile.programs", arguments, work / f"{case}.json", environment=environment)
    if "error" in figures:
        figures = {"faults": [figures["error"]]}
    else:
        figures["faults"] += growth(figures["bytes_moved"], recorded)
    return {
        "case": case,
        "ok": not figures["faults"],
        "gpu": args.gpu,
        "count": args.count,
        "jax": version("jax"),
    } | figures


def cells(row: Row) -> list[str]:
    if "kernels" not in row:
        return [row["case"], "failed", *[""] * (len(HEADER) - 2)]
    return [
        row["case"],
        row["precision"],
        f"{row['compile_s']:.0f} s",
        f"{row['memory_bytes'] / 1e9:.1f} GB",
        f"{row['kernels']:,}",
        f"{row['bytes_moved'] / 1e9:.1f} GB",
        str(row["collectives"]),
        f"{row['roofline_ms']:.1f} ms",
    ]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu_compile", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(CASES)} (default: all)")
    parser.add_argument("--gpu", choices=list(CARDS), default="h100")
    parser.add_argument("--count", type=int, default=1, metavar="N", help="how many cards share the work")
    parser.add_argument("--json", action="store_true", help="print an object per line instead of a table")
    parser.add_argument("--out", type=Path, metavar="DIR", help="keep each case's compiled program as <case>.hlo")
    parser.add_argument("--record", action="store_true", help="take these bytes moved as the limits of later runs")
    args = parser.parse_args()
    if unknown := [case for case in args.cases if case not in CASES]:
        parser.error(f"there is no case {', '.join(unknown)}. The cases are {', '.join(CASES)}.")
    if args.count < 1:
        parser.error("--count is 1 or more.")
    if not any(each.name.replace("_", "-").startswith("jax-cuda") for each in distributions()):
        parser.error("JAX's CUDA plugin is not installed. Run this with `uv run --extra cuda`.")
    return args


def main() -> int:
    args, rows = parse_arguments(), []
    if args.out:
        args.out.mkdir(parents=True, exist_ok=True)
    everything = json.loads(RECORDED.read_text("utf-8"))
    setting = f"jax {version('jax')}, {args.count} x {args.gpu}"
    recorded = everything.setdefault(setting, {})
    with tempfile.TemporaryDirectory() as work:
        for case in dict.fromkeys(args.cases or CASES):
            print(f"{case} ...", file=sys.stderr, flush=True)
            row = compile_case(case, args, Path(work), None if args.record else recorded.get(case))
            rows.append(row)
            for fault in row["faults"]:
                print(f"{case}: {fault}", file=sys.stderr)
            if args.json:
                print(json.dumps(row), flush=True)
    if not args.json:
        print(f"{setting}. These are estimates: nothing was run.\n\n{markdown(HEADER, [cells(row) for row in rows])}")
    if args.record:
        recorded |= {row["case"]: row["bytes_moved"] for row in rows if row["ok"]}
        RECORDED.write_text(json.dumps(everything, indent=2) + "\n", "utf-8")
    elif unrecorded := [row["case"] for row in rows if row["case"] not in recorded]:
        print(
            f"With {setting}, no bytes moved are recorded to compare with for {', '.join(unrecorded)}.", file=sys.stderr
        )
    return 0 if all(row["ok"] for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
