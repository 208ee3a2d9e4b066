"""A random search with successive halving.

Each fold has a search of its own, on its own validation groups. One fold's validation groups are another's test, so
a choice that was common to all folds would have seen test labels.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxsurg import options
from jaxsurg.errors import InputError
from jaxsurg.evaluation.comparison import write_table
from jaxsurg.evaluation.runs import read_run, read_versioned
from jaxsurg.evaluation.scoring import Convention, score_pairs
from jaxsurg.methods.base import Method
from jaxsurg.methods.configs import require_valid
from jaxsurg.methods.sweep import Changes, Search
from jaxsurg.outputs import OutputFolder
from jaxsurg.pipeline import sweep_batches
from jaxsurg.pipeline.cross_validation import Experiment
from jaxsurg.training.hosts import host_index


def _draw(name: str, choices: Any, rng: np.random.RandomState) -> Any:
    """One of a list's values, or a number between a tuple's limits on a log scale."""
    if isinstance(choices, list) and choices:
        return choices[rng.random_sample(len(choices)).argmax()] if len(choices) > 1 else choices[0]
    is_range = isinstance(choices, tuple) and len(choices) == 2 and all(isinstance(x, int | float) for x in choices)
    if not is_range or not 0 < choices[0] <= choices[1] < math.inf:
        raise InputError(f"In a search's space, {name} must be a tuple of two limits above 0, or a list of choices.")
    low, high = choices
    return low if low == high else math.exp(rng.uniform(math.log(low), math.log(high)))


def trials_of(search: Search) -> list[Changes]:
    """The options of each trial. They are the same on every call, so that a search can resume."""
    is_positive = min(search.trials, search.rounds, search.halving - 1) >= 1
    if not is_positive or search.budget[1] < search.halving ** (search.rounds - 1):
        raise InputError("A search needs trials and rounds above 0, halving above 1, and a budget for each round.")
    rng = np.random.RandomState(0)
    return [{name: _draw(name, x, rng) for name, x in search.space.items()} for _ in range(search.trials)]


def _configs(search: Search, base: Method, trials: Sequence[int], round_number: int) -> dict[str, Method]:
    """The configs of some trials in one round, by folder. Both numbers count from 0."""
    option, last_budget = search.budget
    common = {"data.validate": True, option: last_budget // search.halving ** (search.rounds - 1 - round_number)}
    changes, prefix = trials_of(search), f"round{round_number + 1}-trial"
    configs = {f"{prefix}{trial + 1}": options.changed(base, {**changes[trial], **common}) for trial in trials}
    for config in configs.values():
        require_valid(config)
    return configs


def _trial_count(search: Search, round_number: int) -> int:
    return max(search.trials // search.halving**round_number, 1)


def _winner(search: Search, base: Method, experiment: Experiment, out: Path) -> tuple[str, int, float]:
    """The folder, the number and the validation score of the best trial in the last round."""
    trials = list(range(search.trials))
    for number in range(search.rounds):
        configs = _configs(search, base, trials, number)
        found, scored = sweep_batches.run_all(experiment, configs, out), []
        for name, trial in zip(configs, trials):
            if isinstance(found[name], dict) and found[name]["complete"]:
                if search.metric not in (metrics := found[name].get("validation", {}).get("metrics", {})):
                    raise InputError(f"{name} has no {search.metric} on labelled validation groups to be chosen by.")
                scored.append((name, trial, metrics[search.metric]["mean"]))
        if not scored:
            raise InputError(f"No trial of round {number + 1} finished: {str(next(iter(found.values())))[:300]}")
        scored.sort(key=lambda each: -each[2])
        trials = sorted(trial for _, trial, _ in scored[: _trial_count(search, number + 1)])
    return scored[0]


def _folds(search: Search, experiment: Experiment, base: Method, out: Path) -> Iterator[tuple[str, Experiment, Path]]:
    data = experiment.plan(_configs(search, base, [0], 0), experiment.engine(out)).data
    return ((fold.name, replace(experiment, folds=[fold.name]), out / f"search-{fold.name}") for fold in data.folds)


def estimate(search: Search, experiment: Experiment, base: Method, out: Path) -> dict[str, Any]:
    """The work of all rounds, as if the first trials were the best."""
    configs = dict[str, Method]()
    for number in range(search.rounds):
        configs |= _configs(search, base, range(_trial_count(search, number)), number)
    folds = _folds(search, experiment, base, out)
    return sweep_batches.estimate(
        [w for _, one, folder in folds for w in sweep_batches.work_of(one, configs, folder)], configs
    )


def run(search: Search, experiment: Experiment, base: Method, output: OutputFolder, title: str) -> dict[str, Any]:
    rows, pairs = [], []
    for fold, one, folder in _folds(search, experiment, base, output.folder):
        name, trial, score = _winner(search, base, one, folder)
        run = read_run(folder / name)
        own, convention = list(run.pairs()), Convention.of_run(run.config["data"])
        chosen = {key: f"{x:.3g}" if isinstance(x, float) else str(x) for key, x in trials_of(search)[trial].items()}
        test = score_pairs(own, convention)["metrics"].get(search.metric, {}).get("mean")
        rows.append({"fold": fold, "run": f"{folder.name}/{name}", **chosen, "validation": score, "test": test})
        pairs += own
    metrics = score_pairs(pairs, convention)["metrics"]
    simulated = read_versioned(run.folder / "results.json")["simulated"]
    table = pd.DataFrame([*rows, {"fold": "all", "test": metrics.get(search.metric, {}).get("mean")}])
    text = f"Each fold's best of {search.trials} trials, by {search.metric} on its own validation groups, in percent."
    summary = {"rows": rows, "metrics": metrics, "complete": True}
    return write_table(output, title, table, text, simulated, summary, host_index() == 0)
