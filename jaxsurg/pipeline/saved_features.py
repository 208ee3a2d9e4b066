"""RUN/features: the encoders' features as a manifest dataset. A fold's backbones never saw its test labels."""

from collections.abc import Sequence
from pathlib import Path

from jaxsurg.data.checks import Checked, folds_of
from jaxsurg.data.config import DataConfig
from jaxsurg.data.input_files import dataset_files
from jaxsurg.data.readers.manifest import SIMULATED_MARK, VIEWS_FILE
from jaxsurg.data.recording import Fold
from jaxsurg.errors import InputError
from jaxsurg.outputs import OutputFolder
from jaxsurg.pipeline.feature_dataset import COLUMNS, FeatureDataset, array_file, fit_a_manifest, write_features
from jaxsurg.pipeline.job import Job
from jaxsurg.training.run_folder import is_run
from jaxsurg.training.stage import Member


def _all_folds(data: Checked, config: DataConfig) -> tuple[Fold, ...]:
    """Those that this command trains, and any that a later one may add."""
    folds, recordings = folds_of(data.dataset, config, None)
    if not fit_a_manifest(folds, [recording.id for recording in recordings]):
        raise InputError("save_features needs one fold, or folds that between them test each recording once.")
    return folds


def _description_files(data: Checked) -> list[str]:
    return ["manifest.csv", VIEWS_FILE, SIMULATED_MARK, *(f"labels/{name}.csv" for name in data.recordings)]


def _output(run: Path, data: Checked, inputs: Sequence[Path], overwrite: bool) -> OutputFolder:
    """The manifest and the labels. An earlier release kept no record of them, and is known by its manifest's header."""
    manifest = run / "features" / "manifest.csv"
    is_ours = manifest.is_file() and manifest.read_bytes().startswith(",".join(COLUMNS).encode() + b"\n")
    earlier = _description_files(data) if is_ours and any(run.glob("fold-*")) else []
    return OutputFolder(run / "features", "features", inputs, overwrite, earlier)


def require_replaceable(run: Path, data: Checked, config: DataConfig, overwrite: bool) -> None:
    """In a new run the arrays are checked as well. Later, any that are there are the run's own."""
    _all_folds(data, config)
    inputs = dataset_files(data.dataset, [fold.name for fold in data.folds])
    names = _description_files(data)
    if not is_run(run):
        names += [array_file(fold.name, name) for fold in data.folds for name in data.recordings]
    _output(run, data, inputs, overwrite).require_replaceable(names)


def _folder(job: Job, member: Member) -> Path:
    return job.engine.folder / member.run / "features" / f"fold-{member.fold.name}"


def _are_saved(job: Job, member: Member) -> bool:
    """Whether a finished member of the same fold, with another seed, has saved all of that fold's features."""
    finished = any((job.engine.folder / member.name).parent.glob("seed-*/model.json"))
    names = member.fold.train + member.fold.held_out
    return finished and all((_folder(job, member) / f"{name}.npy").exists() for name in names)


def save(job: Job, members: Sequence[Member]) -> None:
    """Writes arrays of (time, encoder, channel). A fold's are from the first of its members to finish, and of several
    at once from the one with the lowest seed. Every host must call it.
    """
    method, data, engine = job.method, job.data.checked, job.engine
    for run in {member.run for member in members if engine.hosts.leads}:
        hz = method.data.hz / method.answer_every
        views = [view for features in job.predictor.features.values() for view in features.encoder.views]
        dataset = FeatureDataset(
            data.recordings, _all_folds(data, method.data), True, hz, views, data.dataset.simulated
        )
        with _output(engine.folder / run, data, (), engine.overwrite).replacing(keep_previous=True) as staged:
            dataset.describe(staged)
    lowest = {_folder(job, member): member for member in sorted(members, key=lambda member: -member.seed)}.values()
    are_saved = engine.hosts.from_lead(lambda: [_are_saved(job, member) for member in lowest])
    savers = [member for member, is_saved in zip(lowest, are_saved) if not is_saved]
    by_encoder = [job.feature_files(name, savers) for name in job.predictor.features]
    for member in engine.hosts.share(savers):
        for name in by_encoder[0][member]:
            write_features(_folder(job, member) / f"{name}.npy", [files[member][name] for files in by_encoder])
    engine.hosts.wait()  # No member counts as finished until the features are whole.
