"""Running many configs, with those that differ only in hyperparameters as members of one job."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from jaxsurg import options
from jaxsurg.errors import BucketError, ConflictError, InputError
from jaxsurg.methods.base import Method
from jaxsurg.methods.configs import own_code, to_stored
from jaxsurg.pipeline.calibration import calibration_work
from jaxsurg.pipeline.cross_validation import Experiment
from jaxsurg.progress import Log
from jaxsurg.storage import digest
from jaxsurg.training.cost import Work, distinct, hours

COMPILING_S = 20


def _alike(configs: Mapping[str, Method]) -> list[dict[str, Method]]:
    groups: dict[str, dict[str, Method]] = defaultdict(dict)
    for folder, config in configs.items():
        blank = options.changed(config, dict.fromkeys(config.hyperparameters(), "any"))
        groups[digest(to_stored(blank), own_code(blank))][folder] = config
    return list(groups.values())


def _outcomes(experiment: Experiment, configs: dict[str, Method], out: Path, log: Log) -> Mapping[str, Any]:
    log.say(f"== {', '.join(configs)}")
    try:
        return experiment.run(configs, out)
    except (ConflictError, BucketError):
        raise
    except Exception as error:  # Whatever else is wrong with one variant, the others are still worth having.
        if len(configs) > 1:
            return {name: _outcomes(experiment, {name: config}, out, log)[name] for name, config in configs.items()}
        log.say(cause := str(error) if isinstance(error, InputError | OSError) else f"{type(error).__name__}: {error}")
        return dict.fromkeys(configs, cause)


def run_all(experiment: Experiment, configs: Mapping[str, Method], out: Path) -> dict[str, Any]:
    """For each config's folder in `out`, its results or why it failed."""
    log = Log(experiment.quiet)
    return {name: found for group in _alike(configs) for name, found in _outcomes(experiment, group, out, log).items()}


def work_of(experiment: Experiment, configs: Mapping[str, Method], out: Path) -> Iterator[Work]:
    for group in _alike(configs):
        if job := experiment.plan(group, experiment.engine(out)).job:
            yield from job.work()
            yield from calibration_work(job)


def estimate(work: list[Work], configs: Mapping[str, Method]) -> dict[str, Any]:
    left = distinct(work)
    return {
        "variants": len(configs),
        "trainings": sum(each.trains for each in left),
        "bytes": sum(each.size for each in left),
        "hours": hours(left) + bool(left) * len(_alike(configs)) * COMPILING_S / 3600,
    }
