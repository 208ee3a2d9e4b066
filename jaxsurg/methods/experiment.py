"""A cross-validation, from a dataset's folder to a run's."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

import jax

from jaxsurg.data.cache import Cache
from jaxsurg.data.checks import Checked
from jaxsurg.errors import InputError
from jaxsurg.methods import results
from jaxsurg.methods.configs import load_config, require_valid
from jaxsurg.methods.method import Config
from jaxsurg.progress import Log
from jaxsurg.storage import as_path, staged
from jaxsurg.training import devices, memory, run_folder, sharing, stopping
from jaxsurg.training.board import Board
from jaxsurg.training.engine import Engine
from jaxsurg.training.hosts import Hosts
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
    report: bool = True,
    quiet: bool = False,
) -> dict[str, Any]:
    """Trains and scores a member for each fold and seed, and returns what it writes to `out/results.json`.

    With `data=None` it shrinks the config and runs it on simulated recordings. Calling it again resumes the run.
    Raises `InputError` for bad input. A member that diverges is named in the results, which are then not "complete".
    `data`, `out` and `cache` may be URLs of buckets. On several hosts, each makes the same call.
    """
    config = load_config(config) if isinstance(config, str | Path) else config
    store, out = Cache(cache), as_path(out)
    if data is None:
        config, data = config.demo(), config.demo_data(store)
    require_valid(config)
    if not seeds or min(seeds) < 0 or (stack is not None and stack < 1):
        raise InputError("--seeds takes whole numbers from 0, and --stack from 1.")
    devices.configure(store.folder / "compiled")
    store.tidy()
    hosts = Hosts.join()
    log = Log(quiet, "" if hosts.leads else f"Host {hosts.index}: ")

    with stopping.as_exceptions(), hosts.together(), ExitStack() as cleanup:
        same = "The hosts were given different configs, folds, seeds or recordings."
        hosts.require_same([asdict(config), folds, seeds, exclude], same)
        with log.timing("checking"):
            checked = sharing.open_checked(as_path(data), config.data, store, folds, exclude, hosts)
            checked.require_sound()
        described = {fold.name: checked.describe(fold) for fold in checked.folds}
        hosts.require_same(described, same)
        _introduce(checked, hosts, log)
        members = [Member(fold, seed) for fold in checked.folds for seed in dict.fromkeys(seeds)]
        board = Board(out / "tensorboard") if tensorboard else None
        engine = Engine(out, store, log, stack, checkpoint_s, board, len(members), hosts)
        finished = hosts.from_lead(lambda: [results.is_finished(out, member) for member in members])
        pending = [member for member, done in zip(members, finished) if not done]
        job = config.job(checked, pending, engine) if pending else None

        cleanup.enter_context(run_folder.claim(out, {"method": config.method, **asdict(config)}, described, hosts, log))
        if hosts.leads:
            cleanup.enter_context(log.kept_in(out / "train.log"))
            results.save_truth(out, checked, config)
        with ExitStack() as tracing, memory.advising("predicting", "Free the devices of other programs, and resume."):
            if profile and hosts.leads:
                folder = tracing.enter_context(staged(out / "profile"))
                tracing.enter_context(jax.profiler.trace(folder, create_perfetto_trace=True))
            for trained in job.run() if job else ():
                results.save_member(out, trained, checked)
        hosts.wait()
        return hosts.from_lead(lambda: results.conclude(config, checked, members, engine, report))


def _introduce(data: Checked, hosts: Hosts, log: Log) -> None:
    log.say(
        f"{len(data.recordings)} {'SIMULATED ' * data.dataset.simulated}recordings with {' and '.join(data.streams)}; "
        f"{len(data.folds)} folds, {data.protocol}; {devices.describe()}{f', {hosts.count} hosts' * (hosts.count > 1)}."
    )
    if data.unlabelled:
        log.say(data.unlabelled)
