"""A cross-validation, from a dataset's folder to a run's."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax

from jaxsurg import options
from jaxsurg.data.cache import Cache
from jaxsurg.data.checks import Checked
from jaxsurg.data.recording import VIDEO_STREAMS
from jaxsurg.errors import InputError
from jaxsurg.evaluation.runs import read_config
from jaxsurg.methods.backbone_choice import with_backbone_as_stored, with_backbone_found
from jaxsurg.methods.base import Method
from jaxsurg.methods.configs import OWN_CLASSES, STARTED_FROM, load_config, require_valid, to_stored
from jaxsurg.methods.format2 import former_defaults_of
from jaxsurg.options import Overrides
from jaxsurg.pipeline import results, saved_features
from jaxsurg.pipeline.calibration import calibrate
from jaxsurg.pipeline.ensemble import Ensemble, load
from jaxsurg.pipeline.job import Job
from jaxsurg.pipeline.provenance import unchecked_note
from jaxsurg.pipeline.run_outputs import RunOutputs
from jaxsurg.pipeline.transfer import Transfer, starting_config
from jaxsurg.pipeline.unused_options import require_used
from jaxsurg.progress import Log
from jaxsurg.storage import as_path, digest, staged
from jaxsurg.training import devices, memory, run_folder, sharing, stopping
from jaxsurg.training.cost import hours
from jaxsurg.training.engine import Engine
from jaxsurg.training.hosts import Hosts
from jaxsurg.training.logging import ScalarCallback, ScalarLog, TensorBoardLog
from jaxsurg.training.stage import Member
from jaxsurg.words import counted

LONG_RUN_MINUTES = 10
"""A run on a CPU that is likely to take longer says so at its start."""

DIFFERENT = "The hosts were given different configs, folds, seeds or recordings."


class Plan(NamedTuple):
    configs: Mapping[str, Method]
    """With what they left open filled in."""
    data: Checked
    members: list[Member]
    job: Job | None
    """That of the members that are left to train, if any are."""


@dataclass(frozen=True)
class Experiment:
    """All about a run that is not its config. The fields are the arguments of `cross_validate`."""

    data: Path
    folds: Sequence[str] | None = None
    seeds: Sequence[int] = (0,)
    exclude: Sequence[str] = ()
    cache: Path | str | None = None
    stack: int | None = None
    checkpoint_s: float = 120.0
    profile: bool = False
    tensorboard: bool = False
    report: bool = True
    quiet: bool = False
    overwrite: bool = False
    init: Ensemble | None = None
    on_scalar: ScalarCallback | None = None

    def engine(self, out: Path) -> Engine:
        if not self.seeds or min(self.seeds) < 0 or (self.stack is not None and self.stack < 1):
            raise InputError("--seeds takes whole numbers from 0, and --stack from 1.")
        store = Cache(self.cache)
        devices.configure(store.folder / "compiled")
        store.tidy()
        hosts, board = Hosts.join(), TensorBoardLog(out / "tensorboard") if self.tensorboard else None
        log = Log(self.quiet, "" if hosts.leads else f"Host {hosts.index}: ")
        scalars = ScalarLog(board, self.on_scalar)
        return Engine(out, store, log, self.stack, self.checkpoint_s, scalars, hosts=hosts, overwrite=self.overwrite)

    def plan(self, configs: Mapping[str, Method], engine: Engine) -> Plan:
        """It writes nothing into a run."""
        begun = _stored_configs(configs, engine)
        configs = _as_begun(configs, begun, engine.log)
        config, hosts = next(iter(configs.values())), engine.hosts
        hosts.require_same(
            [[asdict(each) for each in configs.values()], self.folds, self.seeds, self.exclude], DIFFERENT
        )
        with engine.log.timing("checking"):
            data = sharing.open_checked(self.data, config.data, engine.cache, self.folds, self.exclude, hosts)
            data.require_sound()
        if set(data.streams) & set(VIDEO_STREAMS):
            configs = _with_backbones(configs, begun, engine)
            config = next(iter(configs.values()))
        members = [
            Member(fold, seed, run, tuple(each.hyperparameters().items()))
            for run, each in configs.items()
            for fold in data.folds
            for seed in dict.fromkeys(self.seeds)
        ]
        finished = hosts.from_lead(lambda: [results.is_finished(engine.folder, member) for member in members])
        pending, engine.planned = [member for member, done in zip(members, finished) if not done], len(members)
        if config.save_features and pending:
            for run in configs:
                saved_features.require_replaceable(engine.folder / run, data, config.data, engine.overwrite)
        return Plan(configs, data, members, Job(config, data, pending, engine, self.init) if pending else None)

    def run(self, configs: Mapping[str, Method], out: Path) -> dict[str, dict[str, Any]]:
        """Trains configs that differ only in hyperparameters as members of one job, each into a folder of `out`."""
        engine = self.engine(out)
        hosts, log = engine.hosts, engine.log
        with stopping.as_exceptions(), hosts.together(), ExitStack() as cleanup:
            cleanup.callback(engine.programs.close)
            configs, data, members, job = self.plan(configs, engine)
            config = next(iter(configs.values()))
            hosts.require_same({fold.name: data.describe(fold) for fold in data.folds}, DIFFERENT)
            cleanup.callback(engine.cache.note_use, data.dataset.path)
            _introduce(data, job, engine)
            origin = {"path": str(self.data.absolute()), "exclude": list(self.exclude)}
            open_folds = partial(
                sharing.open_checked, self.data, config.data, engine.cache, exclude=self.exclude, hosts=hosts
            )
            for run, each in configs.items():
                stored, in_full = to_stored(each), partial(_in_full, each)
                if self.init:
                    stored[STARTED_FROM] = digest(self.init.members)
                outputs = RunOutputs.of(out / run, each, data, open_folds, hosts, self.overwrite, self.report)
                cleanup.enter_context(
                    run_folder.claim(
                        out / run, stored, outputs.folds(), hosts, log, origin, in_full, outputs.require_replaceable
                    )
                )
                if hosts.leads:
                    outputs.save_truth()
            if hosts.leads:
                cleanup.enter_context(log.kept_in(out / next(iter(configs)) / "train.log"))
            with (
                ExitStack() as tracing,
                memory.advising("predicting", "Free the devices of other programs, and resume."),
            ):
                if self.profile and hosts.leads:
                    folder = tracing.enter_context(staged(out / "profile"))
                    tracing.enter_context(_profiling(folder))
                if config.data.calibrate and job:
                    calibrate(job)
                if job:
                    trained = job.train()
                    if config.save_features:
                        saved_features.save(job, trained)
                    for member in hosts.share(trained):
                        results.save_member(job, member)
            hosts.wait()

            def conclude(run: str) -> dict[str, Any]:
                prefix = f"{run}/" if run else ""
                diverged = {
                    name.removeprefix(prefix): why for name, why in engine.diverged.items() if name.startswith(prefix)
                }
                own = [replace(member, run="") for member in members if member.run == run]
                return results.conclude(
                    configs[run], data, own, replace(engine, folder=out / run, diverged=diverged), self.report
                )

            return {run: hosts.from_lead(partial(conclude, run)) for run in configs}


def _stored_configs(runs: Iterable[str], engine: Engine) -> dict[str, Any]:
    """Those of the runs that have begun."""
    folders = {run: engine.folder / run for run in runs}
    return engine.hosts.from_lead(lambda: {run: read_config(f) for run, f in folders.items() if run_folder.is_run(f)})


def _as_begun(configs: Mapping[str, Method], stored: Mapping[str, Any], log: Log) -> Mapping[str, Method]:
    """A run goes on with the defaults that it began with, so that the command that began it resumes it."""
    kept: dict[str, Any] = {}
    for run in stored:
        kept |= former_defaults_of(stored[run], configs[run])
    for option, value in kept.items():
        log.say(f"{option} stays {value}, as it was when this run began.")
    configs = {run: options.changed(each, kept) for run, each in configs.items()}
    return {run: with_backbone_as_stored(each, stored[run]) if run in stored else each for run, each in configs.items()}


def _with_backbones(configs: Mapping[str, Method], begun: Mapping[str, Any], engine: Engine) -> Mapping[str, Method]:
    """The configs of new runs, with what their weights say. Only a job that reads video has to fetch any."""
    configs = {run: each if run in begun else with_backbone_found(each) for run, each in configs.items()}
    for each in configs.values():
        require_valid(each)
    revisions = [each.backbone_choice and each.backbone_choice.options.revision for each in configs.values()]
    engine.hosts.require_same(revisions, "The hosts have different revisions of the pretrained weights. Name one.")
    return configs


def _in_full(config: Method, stored: Mapping[str, Any]) -> Mapping[str, Any]:
    """A stored config, with any options that were added since."""
    if stored["method"] != config.method:
        return stored
    # Formats 1 and 2 did not record which classes were the user's own.
    own_classes = {OWN_CLASSES: stored.get(OWN_CLASSES)} if stored["format"] > 2 else {}
    return {STARTED_FROM: None, **stored, **own_classes, **asdict(options.from_json(config, stored))}


def _transfer_notes(transfer: Transfer) -> Iterator[str]:
    for member, donor in transfer.donors.items():
        classifier = "" if transfer.has_same_classes(member) else ", with a new classifier for its other classes"
        yield f"{member.name} starts from {donor.name} of {transfer.source.folder}{classifier}."
    if not all(transfer.provenance(member).is_complete for member in transfer.donors):
        yield unchecked_note(transfer.source.folder)


def _starting_notes(job: Job) -> Iterator[str]:
    """Which weights a job starts from."""
    choice = job.method.backbone_choice
    if job.transfer:
        yield from _transfer_notes(job.transfer)
    elif choice and choice.weights and job.predictor.features:
        backbone = choice.create(parent=None)
        mean, std = backbone.normalisation or (backbone.mean, backbone.std)
        revision = f" at revision {choice.options.revision[:10]}" if choice.options.revision else ""
        yield f"The backbone is {choice.name}, from {choice.weights}{revision}. It normalises by {mean} and {std}."


def _profiling(folder: Path) -> AbstractContextManager[None]:
    """Leaves out Python's own function calls, of which tracing makes millions that would crowd out the steps."""
    settings = jax.profiler.ProfileOptions()
    settings.python_tracer_level = 0
    return jax.profiler.trace(folder, create_perfetto_trace=True, profiler_options=settings)


def _introduce(data: Checked, job: Job | None, engine: Engine) -> None:
    log, count = engine.log, engine.hosts.count
    kind = "SIMULATED recording" if data.dataset.simulated else "recording"
    machine = f"{devices.describe()}, {count} hosts" if count > 1 else devices.describe()
    log.say(
        f"{counted(len(data.recordings), kind)} with {' and '.join(data.streams)}; "
        f"{counted(len(data.folds), 'fold')}, {data.protocol}; {machine}."
    )
    for note in data.notes():
        log.say(note)
    for note in _starting_notes(job) if job else ():
        log.say(note)
    if job and devices.on_cpu() and (minutes := 60 * hours(job.work()) / count) > LONG_RUN_MINUTES:
        duration = f"{minutes:.0f} minutes" if minutes < 120 else f"{minutes / 60:.0f} hours"
        hint = job.method.cpu_hint(data.streams)
        log.say(f"There is no accelerator, and on this CPU the run would take roughly {duration}. {hint}")


def cross_validate(
    config: Method | str | Path | None,
    data: Path | str | None,
    out: Path | str,
    *,
    overrides: Overrides = (),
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
    overwrite: bool = False,
    init: Path | str | None = None,
    on_scalar: ScalarCallback | None = None,
) -> dict[str, Any]:
    """Trains and scores a member for each fold and seed, and returns what it writes to `out/results.json`.

    `overrides` set options by their dotted names, as {"temporal.steps": 100} or ["--temporal.steps", "100"].
    With `data=None` it shrinks the config and runs it on simulated recordings. Calling it again resumes the run.
    Raises `InputError` for bad input. A member that diverges is named in the results, which are then not "complete".
    `data`, `out` and `cache` may be URLs of buckets. On several hosts, each makes the same call.
    `overwrite` replaces edited or foreign files that have the names of the run's, but no trained model and no input.
    `init` is a run or an export whose weights the members start from. With `config=None`, its config is used too.
    `on_scalar` is called with each point of the training and validation curves, as they come.
    """
    if init is not None and data is not None:
        source = load(init, config=config)
        written = starting_config(source, load_config(config) if config else None, ())
        config = starting_config(source, written, overrides)
    elif init is None and config is not None:
        source, written = None, load_config(config)
        # Shrinking comes first, so that a demo keeps the options that were asked for.
        config = options.override(written.demo() if data is None else written, overrides)
    else:
        raise InputError("Training takes a --config, or --init with a run to start from and --data.")
    require_valid(config)
    data = config.demo_data(Cache(cache)) if data is None else data
    if not run_folder.is_run(as_path(out)):
        require_used(written, overrides, [({}, config)], as_path(data), Cache(cache))
    experiment = Experiment(
        as_path(data), folds, seeds, exclude, cache, stack, checkpoint_s, profile, tensorboard, report, quiet, overwrite
    )
    return replace(experiment, init=source, on_scalar=on_scalar).run({"": config}, as_path(out))[""]
