"""A random search with successive halving, by Optuna.

Each fold has a search of its own, on its own validation groups. One fold's validation groups are another's test, so
a choice that was common to all folds would have seen test labels.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import pandas as pd

from jaxsurg import options
from jaxsurg.errors import InputError
from jaxsurg.evaluation.comparison import write_table
from jaxsurg.evaluation.runs import read_run, read_versioned
from jaxsurg.evaluation.scoring import Convention, score_pairs
from jaxsurg.methods.base import Method
from jaxsurg.methods.configs import require_valid
from jaxsurg.methods.sweep import Search
from jaxsurg.outputs import OutputFolder
from jaxsurg.pipeline import sweep_batches
from jaxsurg.pipeline.cross_validation import Experiment


def _study(search: Search) -> tuple[Any, list[Any]]:
    import optuna
    from optuna.distributions import CategoricalDistribution, FloatDistribution

    if (
        min(search.trials, search.rounds, search.halving - 1, search.budget[1] // search.halving ** (search.rounds - 1))
        < 1
    ):
        raise InputError("A search needs trials and rounds above 0, halving above 1, and a budget for each round.")
    try:
        space: dict[str, Any] = {
            name: FloatDistribution(*x, log=True) if isinstance(x, tuple) else CategoricalDistribution(range(len(x)))
            for name, x in search.space.items()
        }
    except (TypeError, ValueError) as error:
        raise InputError(
            f"In a search's space, a tuple is two limits above 0, and a list has choices ({error})."
        ) from error
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    pruner = optuna.pruners.SuccessiveHalvingPruner(1, search.halving)
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0), pruner=pruner, direction="maximize")
    return study, [study.ask(space) for _ in range(search.trials)]


def _changes(search: Search, trial: Any) -> dict[str, Any]:
    return {
        name: x if isinstance(search.space[name], tuple) else search.space[name][x] for name, x in trial.params.items()
    }


def _configs(search: Search, base: Method, trials: Sequence[Any], number: int) -> dict[str, Method]:
    common = {
        "data.validate": True,
        search.budget[0]: search.budget[1] // search.halving ** (search.rounds - 1 - number),
    }
    configs = {
        f"round{number + 1}-trial{t.number + 1}": options.changed(base, _changes(search, t) | common) for t in trials
    }
    for config in configs.values():
        require_valid(config)
    return configs


def _winner(
    search: Search, base: Method, run: Callable[[Mapping[str, Method]], Mapping[str, Any]]
) -> tuple[str, Any, float]:
    """The folder, the trial and the validation score of the best in the last round."""
    _, trials = _study(search)
    for number in range(search.rounds):
        configs = _configs(search, base, trials, number)
        found, scored = run(configs), []
        for name, trial in zip(configs, trials):
            if isinstance(found[name], dict) and found[name]["complete"]:
                if search.metric not in (metrics := found[name].get("validation", {}).get("metrics", {})):
                    raise InputError(f"{name} has no {search.metric} on labelled validation groups to be chosen by.")
                scored.append((name, trial, metrics[search.metric]["mean"]))
                trial.report(scored[-1][2], search.halving**number)
        if not scored:
            raise InputError(f"No trial of round {number + 1} finished: {str(next(iter(found.values())))[:300]}")
        trials = [trial for _, trial, _ in scored if not trial.should_prune()]
    return max(scored, key=lambda each: each[2])


def _folds(search: Search, experiment: Experiment, base: Method, out: Path) -> Iterator[tuple[str, Experiment, Path]]:
    data = experiment.plan(_configs(search, base, _study(search)[1][:1], 0), experiment.engine(out))[0]
    return ((fold.name, replace(experiment, folds=[fold.name]), out / f"search-{fold.name}") for fold in data.folds)


def estimate(search: Search, experiment: Experiment, base: Method, out: Path) -> dict[str, Any]:
    """As if exactly the best share went on from each round."""
    trials, configs = _study(search)[1], dict[str, Method]()
    for number in range(search.rounds):
        configs |= _configs(search, base, trials[: max(search.trials // search.halving**number, 1)], number)
    work = [
        each
        for _, one, folder in _folds(search, experiment, base, out)
        for each in sweep_batches.work_of(one, configs, folder)
    ]
    return sweep_batches.estimate(work, configs)


def run(search: Search, experiment: Experiment, base: Method, output: OutputFolder, title: str) -> dict[str, Any]:
    rows, pairs = [], []
    for fold, one, folder in _folds(search, experiment, base, output.folder):
        name, trial, score = _winner(search, base, lambda configs: sweep_batches.run_all(one, configs, folder))  # noqa: B023
        run = read_run(folder / name)
        own, convention = list(run.pairs()), Convention.of_run(run.config["data"])
        chosen = {key: f"{x:.3g}" if isinstance(x, float) else str(x) for key, x in _changes(search, trial).items()}
        test = score_pairs(own, convention)["metrics"].get(search.metric, {}).get("mean")
        rows.append({"fold": fold, "run": f"{folder.name}/{name}", **chosen, "validation": score, "test": test})
        pairs += own
    metrics = score_pairs(pairs, convention)["metrics"]
    simulated = read_versioned(run.folder / "results.json")["simulated"]
    table = pd.DataFrame([*rows, {"fold": "all", "test": metrics.get(search.metric, {}).get("mean")}])
    text = f"Each fold's best of {search.trials} trials, by {search.metric} on its own validation groups, in percent."
    summary = {"rows": rows, "metrics": metrics, "complete": True}
    return write_table(output, title, table, text, simulated, summary, jax.process_index() == 0)
