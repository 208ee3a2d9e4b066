"""Scoring labels against the truth, both given in time."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from jaxsurg.data.paths import natural
from jaxsurg.data.recording import Segments, step_count
from jaxsurg.evaluation.metrics import Counts
from jaxsurg.evaluation.summary import Scored, summarise

HEADLINE = ("accuracy", "edit", "f1@10", "f1@25", "f1@50")


class Pair(NamedTuple):
    recording: str
    truth: Segments
    predicted: Segments
    fold: str = ""
    seed: int = 0


@dataclass(frozen=True)
class Convention:
    """How frames are compared."""

    hz: float


def score_pairs(pairs: Iterable[Pair], convention: Convention) -> dict[str, Any]:
    pairs = list(pairs)
    classes = sorted({str(x) for pair in pairs for x in (*pair.truth.labels, *pair.predicted.labels)}, key=natural)
    scored = []
    for pair in pairs:
        times = np.arange(step_count(min(pair.truth.end, pair.predicted.end), convention.hz)) / convention.hz
        counts = Counts.of(pair.truth.at(times, classes), pair.predicted.at(times, classes), len(classes))
        scored.append(Scored(pair.recording, counts, pair.fold, pair.seed))
    return {"convention": f"strict, at {convention.hz:g} Hz", **summarise(scored, classes)}


def headline(results: Mapping[str, Any]) -> str:
    if not (metrics := results["metrics"]):
        return "There are no labelled test recordings to score."
    scores = ", ".join(f"{name} {metrics[name]['mean']:.1f} ± {metrics[name]['std']:.1f}" for name in HEADLINE)
    return f"{scores} (mean ± standard deviation over {metrics['accuracy']['n']} recordings; {results['convention']})."
