"""From the counts of each test recording to the scores that results.json holds."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxsurg.evaluation.metrics import Counts, MacroOver

OVER = "test recordings, each averaged first over the seeds and folds that test it"


class Scored(NamedTuple):
    """One model's result on one recording."""

    recording: str
    counts: Counts
    fold: str = ""
    seed: int = 0


def spread(values: np.ndarray, over: str) -> dict[str, Any]:
    """An entry of "metrics". The deviation is the sample's, and 0 for one value."""
    return {"mean": values.mean(), "std": values.std(ddof=min(len(values) - 1, 1)), "n": len(values), "over": over}


def _mean(rows: Iterable[Mapping[str, float]]) -> dict[str, float]:
    rows = list(rows)
    return {name: sum(row[name] for row in rows) / len(rows) for name in rows[0]}


def _grouped(results: Iterable[Scored], by: Callable[[Scored], str]) -> dict[str, list[Scored]]:
    groups = defaultdict(list)
    for result in results:
        groups[by(result)].append(result)
    return groups


def _by_recording(results: Iterable[Scored], macro_over: MacroOver) -> dict[str, dict[str, float]]:
    groups = _grouped(results, lambda r: r.recording)
    return {name: _mean(r.counts.scores(macro_over) for r in group) for name, group in groups.items()}


def summarise(results: Sequence[Scored], classes: Sequence[str], macro_over: MacroOver = "truth") -> dict[str, Any]:
    """Recordings with no labelled time are left out."""
    results = [r for r in results if r.counts.true.any()]
    if not results:
        return {"metrics": {}, "pooled": {}, "classes": {}, "recordings": {}, "folds": {}, "seeds": {}}
    recordings = _by_recording(results, macro_over)
    pooled = sum((r.counts for r in results[1:]), results[0].counts)
    per_class = pooled.per_class()

    def means(by: Callable[[Scored], str]) -> dict[str, dict[str, float]]:
        return {name: _mean(_by_recording(group, macro_over).values()) for name, group in _grouped(results, by).items()}

    return {
        "metrics": {name: spread(np.array([r[name] for r in recordings.values()]), OVER) for name in pooled.scores()},
        "pooled": pooled.scores(macro_over),
        "classes": {
            name: {score: values[i] for score, values in per_class.items()} | {"frames": int(pooled.true[i])}
            for i, name in enumerate(classes)
        },
        "recordings": recordings,
        "folds": means(lambda r: r.fold),
        "seeds": means(lambda r: str(r.seed)),
    }
