"""Rows as a table and a chart."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

Row = Mapping[str, Any]
HEADER = (
    "Case",
    "Size",
    "Rate",
    "Spread",
    "Compile",
    "Memory",
    "Of peak",
    "vs plain",
    "vs float32",
    "vs tuned",
    "Best peer",
)


def _cells(row: Row) -> list[str]:
    def shown(name: str, form: str, scale: float = 1) -> str:
        return "" if row[name] is None else form.format(row[name] * scale)

    if "error" in row:
        return [row["case"], row["size"], f"failed: {row['error']}", *[""] * (len(HEADER) - 3)]
    rate = f"{1 / row['per_s']:.0f} s" if row["unit"] == "jobs" else f"{row['per_s']:,.0f} {row['unit']}/s"
    if by_devices := row.get("by_devices"):
        rate += " (" + ", ".join(f"{per_s / by_devices['1']:.2f}x on {n}" for n, per_s in by_devices.items()) + ")"
    if "host_ms" in row:
        rate += f" (host {row['host_ms']:.2f} ms a step)"
    failed = [name for name, peer in row["peers"].items() if "error" in peer]
    return [
        row["case"],
        row["size"],
        rate + (f" ({row['of_bare_step']:.0%} of bare)" if "of_bare_step" in row else ""),
        shown("spread", "{:.0%}"),
        shown("compile_s", "{:.0f} s"),
        shown("peak_bytes", "{:.1f} GB", 1e-9),
        shown("share_of_peak", "{:.0%}"),
        shown("plain_ratio", "{:.2f}"),
        shown("float32_ratio", "{:.2f}"),
        shown("tuned_ratio", "{:.2f}"),
        (row["tuned_peer"] or "") + (f" (failed: {'; '.join(failed)})" if failed else ""),
    ]


def markdown(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """A table, padded so that it reads in a terminal too."""
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)


def table(rows: Sequence[Row]) -> str:
    return markdown(HEADER, [_cells(row) for row in rows])


def chart(rows: Sequence[Row], path: Path) -> bool:
    """Draws the ratios to PyTorch, and returns whether there were any."""
    from matplotlib.figure import Figure

    if not (rows := [row for row in rows if row["plain_ratio"]]):
        return False
    figure = Figure((7, 1.2 + 0.42 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for shift, peer, colour in ((-0.2, "plain", "#9ecae1"), (0.2, "tuned", "#08519c")):
        places, ratios = zip(*((i + shift, row[f"{peer}_ratio"] or 1) for i, row in enumerate(rows)))
        bars = axes.barh(places, [r - 1 for r in ratios], 0.4, left=1, color=colour, label=f"against {peer} PyTorch")
        axes.bar_label(
            bars, [f"{r:.2f}" * bool(row[f"{peer}_ratio"]) for r, row in zip(ratios, rows)], padding=2, size=8
        )
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", xlabel="times as fast", title=f"jaxsurg on {rows[0]['device']}")
    axes.use_sticky_edges = False
    axes.margins(x=0.1)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_yticks(range(len(rows)), [row["case"] for row in rows])
    axes.invert_yaxis()
    axes.legend(loc="lower right")
    figure.savefig(path, dpi=110)
    return True
