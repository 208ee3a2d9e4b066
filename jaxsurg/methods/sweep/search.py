"""A random search with successive halving, by Optuna.

Each fold has a search of its own, on its own validation groups. One fold's validation groups are another's test, so
a choice that was common to all folds would have seen test labels.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import jax
import pandas as pd

from jaxsurg import options
from jaxsurg.errors import InputError
from jaxsurg.evaluation.comparison import write_table
from jaxsurg.evaluation.runs import read_run, read_versioned
from jaxsurg.evaluation.scoring import Convention, score_pairs
from jaxsurg.methods.configs import require_valid
from jaxsurg.methods.experiment import Experiment
from jaxsurg.methods.method import Config
from jaxsurg.methods.sweep import batches
from jaxsurg.outputs import OutputFolder


@dataclass(frozen=True)
class Search:
    base: Config | str
    space: Mapping[str, tuple[float, float] | list[Any]]
    """For each dotted option, its choices as a list, or as a tuple the limits of a range on a log scale."""
    trials: int = 27
    budget: tuple[str, int] = ("temporal.steps", 1500)
    """The option that says how long a trial trains, and its value in the last round."""
    rounds: int = 3
    """Each trains `halving` times as long as the one before, on about that share of the trials."""
    halving: int = 3
    metric: str = "accuracy"
    seeds: Sequence[int] = (0,)
    title: str = ""

    def _study(self) -> tuple[Any, list[Any]]:
        import optuna
        from optuna.distributions import CategoricalDistribution, FloatDistribution

        if min(self.trials, self.rounds, self.halving - 1, self.budget[1] // self.halving ** (self.rounds - 1)) < 1:
            raise InputError("A search needs trials and rounds above 0, halving above 1, and a budget for each round.")
        try:
            space: dict[str, Any] = {
                name: FloatDistribution(*x, log=True)
                if isinstance(x, tuple)
                else CategoricalDistribution(range(len(x)))
                for name, x in self.space.items()
            }
        except (TypeError, ValueError) as error:
            raise InputError(
                f"In a search's space, a tuple is two limits above 0, and a list has choices ({error})."
            ) from error
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        pruner = optuna.pruners.SuccessiveHalvingPruner(1, self.halving)
        study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0), pruner=pruner, direction="maximize")
        return study, [study.ask(space) for _ in range(self.trials)]

    def _changes(self, trial: Any) -> dict[str, Any]:
        return {
            name: x if isinstance(self.space[name], tuple) else self.space[name][x] for name, x in trial.params.items()
        }

    def _configs(self, base: Config, trials: Sequence[Any], number: int) -> dict[str, Config]:
        common = {"data.validate": True, self.budget[0]: self.budget[1] // self.halving ** (self.rounds - 1 - number)}
        configs = {
            f"round{number + 1}-trial{t.number + 1}": options.changed(base, self._changes(t) | common) for t in trials
        }
        for config in configs.values():
            require_valid(config)
        return configs

    def _winner(self, base: Config, run: Callable[[Mapping[str, Config]], Mapping[str, Any]]) -> tuple[str, Any, float]:
        """The folder, the trial and the validation score of the best in the last round."""
        _, trials = self._study()
        for number in range(self.rounds):
            configs = self._configs(base, trials, number)
            found, scored = run(configs), []
            for name, trial in zip(configs, trials):
                if isinstance(found[name], dict) and found[name]["complete"]:
                    if self.metric not in (metrics := found[name].get("validation", {}).get("metrics", {})):
                        raise InputError(f"{name} has no {self.metric} on labelled validation groups to be chosen by.")
                    scored.append((name, trial, metrics[self.metric]["mean"]))
                    trial.report(scored[-1][2], self.halving**number)
            if not scored:
                raise InputError(f"No trial of round {number + 1} finished: {str(next(iter(found.values())))[:300]}")
            trials = [trial for _, trial, _ in scored if not trial.should_prune()]
        return max(scored, key=lambda each: each[2])

    def _folds(self, experiment: Experiment, base: Config, out: Path) -> Iterator[tuple[str, Experiment, Path]]:
        data = experiment.plan(self._configs(base, self._study()[1][:1], 0), experiment.engine(out))[0]
        return ((fold.name, replace(experiment, folds=[fold.name]), out / f"search-{fold.name}") for fold in data.folds)

    def estimate(self, experiment: Experiment, base: Config, out: Path) -> dict[str, Any]:
        """As if exactly the best share went on from each round."""
        trials, configs = self._study()[1], dict[str, Config]()
        for number in range(self.rounds):
            configs |= self._configs(base, trials[: max(self.trials // self.halving**number, 1)], number)
        work = [
            each
            for _, one, folder in self._folds(experiment, base, out)
            for each in batches.work_of(one, configs, folder)
        ]
        return batches.estimate(work, configs)

    def run(self, experiment: Experiment, base: Config, output: OutputFolder, title: str) -> dict[str, Any]:
        rows, pairs = [], []
        for fold, one, folder in self._folds(experiment, base, output.folder):
            name, trial, score = self._winner(base, lambda configs: batches.run_all(one, configs, folder))  # noqa: B023
            run = read_run(folder / name)
            own, convention = list(run.pairs()), Convention.of_run(run.config["data"])
            chosen = {key: f"{x:.3g}" if isinstance(x, float) else str(x) for key, x in self._changes(trial).items()}
            test = score_pairs(own, convention)["metrics"].get(self.metric, {}).get("mean")
            rows.append({"fold": fold, "run": f"{folder.name}/{name}", **chosen, "validation": score, "test": test})
            pairs += own
        metrics = score_pairs(pairs, convention)["metrics"]
        simulated = read_versioned(run.folder / "results.json")["simulated"]
        table = pd.DataFrame([*rows, {"fold": "all", "test": metrics.get(self.metric, {}).get("mean")}])
        text = f"Each fold's best of {self.trials} trials, by {self.metric} on its own validation groups, in percent."
        summary = {"rows": rows, "metrics": metrics, "complete": True}
        return write_table(output, title, table, text, simulated, summary, jax.process_index() == 0)
