"""Whether a model's confidence can be believed, and the temperature that mends it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxsurg.evaluation.by_fold import labelled_probabilities
from jaxsurg.evaluation.runs import Run

BINS = 15
FLOOR = 1e-5
"""The least probability that a file of predictions tells from 0."""
THRESHOLDS = (0.5, 0.7, 0.8, 0.9, 0.95)


def tempered(probabilities: Any, temperature: Any) -> Any:
    """As if the logits had been divided by `temperature`. No answer changes."""
    scaled = (probabilities / probabilities.max(-1, keepdims=True)) ** (1 / temperature)
    return scaled / scaled.sum(-1, keepdims=True)


def fit_temperature(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """The one, from 0.2 to 20, with the least negative log-likelihood. Labels of -1 are left out."""
    from scipy.optimize import minimize_scalar

    probabilities, labels = probabilities[labels >= 0].astype(float), labels[labels >= 0]
    if not len(labels):
        return 1.0

    def loss(log_temperature: float) -> float:
        return -np.log(tempered(probabilities, np.exp(log_temperature))[np.arange(len(labels)), labels] + FLOOR).mean()

    return float(np.exp(minimize_scalar(loss, bounds=np.log([0.2, 20]), method="bounded").x))


def steps_of(probabilities: np.ndarray, classes: Sequence[str], truth: np.ndarray) -> pd.DataFrame:
    """What the scores need of each step. A true class that the model lacks has a probability of 0."""
    marked = np.array(classes, object) == truth[:, None]
    true = (probabilities * marked).sum(1)
    right = marked[np.arange(len(truth)), probabilities.argmax(1)]
    brier = np.square(probabilities).sum(1) - 2 * true + 1
    return pd.DataFrame(
        {"confidence": probabilities.max(1), "right": right, "nll": -np.log(true.clip(FLOOR)), "brier": brier}
    )


def scores_of(steps: pd.DataFrame) -> dict[str, Any]:
    bins = steps.groupby((steps["confidence"] * BINS).astype(int).clip(upper=BINS - 1))
    table = (
        bins[["confidence", "right"]]
        .mean()
        .rename(columns={"right": "accuracy"})
        .assign(share=bins.size() / len(steps))
    )
    kept = ((least, steps["right"][steps["confidence"] >= least]) for least in THRESHOLDS)
    return {
        "over": f"all labelled test steps pooled, in {BINS} bins of confidence; shares of 1, not percentages",
        "ece": float((table["share"] * (table["accuracy"] - table["confidence"]).abs()).sum()),
        "nll": float(steps["nll"].mean()),
        "brier": float(steps["brier"].mean()),
        "bins": table.to_dict("records"),
        "abstaining": [
            {"below": least, "answered": len(x) / len(steps), "accuracy": float(x.mean())}
            for least, x in kept
            if len(x)
        ],
    }


def calibration(run: Run) -> dict[str, Any]:
    tables = []
    for _, _, table in labelled_probabilities(run, "test"):
        probabilities = table.filter(regex="^p_")
        tables.append(
            steps_of(probabilities.to_numpy(float), [name[2:] for name in probabilities], table["truth"].to_numpy())
        )
    return {"calibration": scores_of(pd.concat(tables, ignore_index=True))} if sum(map(len, tables)) else {}
