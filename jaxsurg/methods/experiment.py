"""A cross-validation, from a dataset's folder to a run's."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

import jax

from jaxsurg.data.cache import Cache
from jaxsurg.data.checks import check_dataset
from jaxsurg.data.readers import open_dataset
from jaxsurg.data.simulate import demo_dataset
from jaxsurg.errors import InputError
from jaxsurg.methods import results
from jaxsurg.methods.configs import load_config, require_valid
from jaxsurg.methods.method import Config
from jaxsurg.progress import Log
from jaxsurg.training import devices, run_folder
from jaxsurg.training.board import Board
from jaxsurg.training.engine import Engine
from jaxsurg.training.stage import Member


def cross_validate(
    config: Config | str | Path,
    data: Path | str | None,
    out: Path | str,
    *,
    folds: Sequence[str] | None = None,
    seeds: Sequence[int] = (0,),
    exclude: Sequence[str] = (),
    cache: Path | str | None = None,
    stack: int | None = None,
    checkpoint_s: float = 120.0,
    profile: bool = False,
    tensorboard: bool = False,
    quiet: bool = False,
) -> dict[str, Any]:
    """Trains and scores a member for each fold and seed, and returns what it writes to `out/results.json`.

    With `data=None` it shrinks the config and runs it on simulated recordings. Calling it again resumes the run.
    Raises `InputError` for bad input. A member that diverges is named in the results, which are then not "complete".
    """
    config = load_config(config) if isinstance(config, str | Path) else config
    log, store, out = Log(quiet), Cache(cache), Path(out)
    if data is None:
        config, data = config.demo(), demo_dataset(store)
    require_valid(config)
    if not seeds or min(seeds) < 0 or (stack is not None and stack < 1):
        raise InputError("--seeds takes whole numbers from 0, and --stack from 1.")
    devices.configure(store.folder / "compiled")
    store.tidy()

    with log.timing("checking"):
        checked = check_dataset(open_dataset(data, config.data).without(exclude), config.data, store, folds)
        checked.require_sound()
    members = [Member(fold, seed) for fold in checked.folds for seed in dict.fromkeys(seeds)]
    log.say(
        f"{len(checked.recordings)} {'SIMULATED ' * checked.dataset.simulated}recordings with "
        f"{' and '.join(checked.streams)}; {len(checked.folds)} folds, {checked.protocol}; {devices.describe()}."
    )
    if checked.unlabelled:
        log.say(checked.unlabelled)
    engine = Engine(
        out, store, log, stack, checkpoint_s, Board(out / "tensorboard") if tensorboard else None, len(members)
    )
    pending = [member for member in members if not results.is_finished(out, member)]
    job = config.job(checked, pending, engine) if pending else None

    described = {fold.name: checked.describe(fold) for fold in checked.folds}
    with run_folder.claim(out, {"method": config.method, **asdict(config)}, described):
        log.keep_in(out / "train.log")
        results.save_truth(out, checked)
        with jax.profiler.trace(out / "profile", create_perfetto_trace=True) if profile else nullcontext():
            for trained in job.run() if job else ():
                results.save_member(out, trained, checked)
        return results.conclude(config, checked, members, engine)
