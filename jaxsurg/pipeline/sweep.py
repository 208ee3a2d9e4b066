"""Running a sweep: a cross-validation for each variant, all through one cache."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from jaxsurg.data.cache import Cache
from jaxsurg.data.input_files import dataset_files
from jaxsurg.data.readers import find_dataset
from jaxsurg.errors import InputError
from jaxsurg.evaluation.comparison import Row, write_comparison
from jaxsurg.evaluation.corruption_table import corruption_section
from jaxsurg.evaluation.report.files import SWEEP_FILES, sweep_output
from jaxsurg.evaluation.report.page import Section
from jaxsurg.evaluation.runs import read_run
from jaxsurg.methods.base import Method
from jaxsurg.methods.configs import load_config, load_file, require_valid
from jaxsurg.methods.sweep import Changes, Search, Sweep, Variant
from jaxsurg.ops.corruptions import CORRUPTIONS
from jaxsurg.options import Overrides, as_words
from jaxsurg.pipeline import search, sweep_batches
from jaxsurg.pipeline.cross_validation import Experiment
from jaxsurg.pipeline.robustness import robustness
from jaxsurg.pipeline.unused_options import listed_dataset, require_used
from jaxsurg.storage import as_path
from jaxsurg.training.hosts import host_index


def _views(data: Path, config: Method, cache: Cache) -> list[str]:
    recordings = listed_dataset(data, config, cache).recordings
    return [config.data.view] if config.data.view else list(dict.fromkeys(r.view for r in recordings if r.view))


def _changes_that_run(plan: Sweep | Search, only: Sequence[str] | None) -> list[Changes]:
    if isinstance(plan, Search):
        return [{**changes, plan.budget[0]: plan.budget[1]} for changes in search.trials_of(plan)]
    return [changes for name, changes in plan.variants.items() if changes is not None and (not only or name in only)]


def _input_files(data: Path, config: Method) -> list[Path]:
    dataset = find_dataset(data, config.data) if data.is_dir() else None
    return dataset_files(dataset) if dataset else []


def _configs(variants: Sequence[Variant]) -> dict[str, Method]:
    for variant in (variant for variant in variants if variant.config):
        try:
            require_valid(variant.config)  # type: ignore[arg-type]
        except InputError as error:
            raise InputError(f"In the variant {variant.name}: {error}") from error
    return {variant.folder: variant.config for variant in variants if variant.config}


def _row(variant: Variant, outcomes: Mapping[str, Any], out: Path) -> Row:
    if isinstance(found := outcomes.get(variant.folder), dict):
        note = "" if found["complete"] else "incomplete: a member diverged"
        return Row(variant.name, variant.view, out / variant.folder, note)
    return Row(variant.name, variant.view, note=f"failed: {found}" if variant.config else "not run")


def _corrupted(plan: Sweep, variants: Sequence[Variant], rows: Sequence[Row], experiment: Experiment) -> list[Section]:
    """The section on corrupted video, if the sweep asks for one and any variant has read video."""
    if not plan.corruptions:
        return []
    summaries = {}
    for variant, row in zip(variants, rows):
        if row.run and any("video" in member["streams"] for member in read_run(row.run).members.values()):
            summaries[", ".join(filter(None, (row.name, row.view)))] = robustness(
                row.run,
                data=experiment.data,
                only=plan.corruptions,
                config=variant.config,
                cache=experiment.cache,
                quiet=experiment.quiet,
                overwrite=experiment.overwrite,
            )
    return [corruption_section(summaries, plan.corruptions)] if summaries else []


def sweep(
    listed: Sweep | Search | str | Path,
    data: Path | str | None,
    out: Path | str,
    *,
    base: Method | str | None = None,
    overrides: Overrides = (),
    only: Sequence[str] | None = None,
    seeds: Sequence[int] | None = None,
    dry_run: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Runs each variant into a folder of `out`, and returns what it writes to `out/sweep.json`. It resumes.

    `base` replaces the config that the variants start from. `overrides`, such as {"temporal.steps": 100}, apply
    before each variant's own changes. `only` names some of the variants. With `data=None` it is a demo. A `dry_run`
    returns the "variants", "trainings", "bytes" and "hours" that are left. `options` are those of `cross_validate`.
    """
    plan = listed if isinstance(listed, Sweep | Search) else load_file(listed, "sweeps", "get_sweep", Sweep | Search)
    plan, out, store = replace(plan, base=base or plan.base), as_path(out), Cache(options.get("cache"))
    if unknown := [name for name in only or () if name not in getattr(plan, "variants", ())]:
        raise InputError(
            f"--only names {', '.join(unknown)}, and the variants are {'; '.join(getattr(plan, 'variants', ()))}."
        )
    if unknown := [name for name in getattr(plan, "corruptions", ()) if name not in CORRUPTIONS]:
        raise InputError(f"The sweep names the corruption {unknown[0]}, and there are {', '.join(CORRUPTIONS)}.")
    if (out / "config.json").exists():
        raise InputError(f"{out} is a run, and its report would be lost. Choose another --out.")
    start = Sweep(plan.base, {}).config({}, data is None, overrides)
    folder = start.demo_data(store) if data is None else as_path(data)
    experiment = replace(Experiment(folder, seeds=seeds or plan.seeds, report=False), **options)
    recipe = f", from {' '.join([Path(plan.base).stem, *as_words(overrides)])}" if isinstance(plan.base, str) else ""
    title = (plan.title or (Path(listed).stem if isinstance(listed, str | Path) else out.name)) + recipe
    output = sweep_output(out, _input_files(folder, start), experiment.overwrite)
    if not dry_run:
        output.require_replaceable(SWEEP_FILES)
    if not any(out.glob("**/splits.json")):  # A sweep that has begun is resumed as it is.
        base_sweep, all_changes = Sweep(plan.base, {}), _changes_that_run(plan, only)
        to_run = [(changes, base_sweep.config(changes, data is None, overrides)) for changes in all_changes]
        require_used(load_config(plan.base), overrides, to_run, folder, store)
    if isinstance(plan, Search):
        return (
            search.estimate(plan, experiment, start, out)
            if dry_run
            else search.run(plan, experiment, start, output, title)
        )
    views = _views(folder, start, store)
    variants = [v for v in plan.expanded(data is None, overrides, views) if not only or v.name in only or not v.config]
    if dry_run:
        return sweep_batches.estimate(
            list(sweep_batches.work_of(experiment, _configs(variants), out)), _configs(variants)
        )
    outcomes = sweep_batches.run_all(experiment, _configs(variants), out)
    rows = [_row(variant, outcomes, out) for variant in variants]
    corrupted = _corrupted(plan, variants, rows, experiment)
    return write_comparison(output, title, rows, plan.metrics, corrupted, write=host_index() == 0)
