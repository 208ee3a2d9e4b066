"""Running a sweep: a cross-validation for each variant, all through one cache."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax

from jaxsurg.data.cache import Cache
from jaxsurg.data.prepared import Prepared
from jaxsurg.data.readers import open_dataset
from jaxsurg.errors import InputError
from jaxsurg.evaluation.comparison import Row, write_comparison
from jaxsurg.methods.configs import load_file, require_valid
from jaxsurg.methods.experiment import cross_validate
from jaxsurg.methods.method import Config
from jaxsurg.methods.sweep.variants import Sweep, Variant
from jaxsurg.progress import Log
from jaxsurg.storage import as_path


def _views(data: Path, config: Config, cache: Cache) -> list[str]:
    prepared = None if data.exists() else Prepared.find(data, config.data, cache)
    dataset = prepared.dataset if prepared else open_dataset(data, config.data)
    return [config.data.view] if config.data.view else list(dict.fromkeys(r.view for r in dataset.recordings if r.view))


def _row(variant: Variant, data: Path, out: Path, log: Log, **options: Any) -> Row:
    if variant.config is None:
        return Row(variant.name, variant.view, note="not run")
    log.say(f"== {variant.name}{f', view {variant.view}' * bool(variant.view)}")
    try:
        results = cross_validate(variant.config, data, out / variant.folder, report=False, **options)
    except Exception as error:  # Whatever is wrong with one variant, the others are still worth having.
        cause = str(error) if isinstance(error, InputError | OSError) else f"{type(error).__name__}: {error}"
        log.say(f"{variant.name} failed: {cause}")
        return Row(variant.name, variant.view, note=f"failed: {cause}")
    return Row(
        variant.name, variant.view, out / variant.folder, "" if results["complete"] else "incomplete: a member diverged"
    )


def sweep(
    listed: Sweep | str | Path,
    data: Path | str | None,
    out: Path | str,
    *,
    overrides: Sequence[str] = (),
    only: Sequence[str] | None = None,
    seeds: Sequence[int] | None = None,
    cache: Path | str | None = None,
    quiet: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Runs each variant into a folder of `out`, and returns what it writes to `out/sweep.json`. It resumes.

    `overrides`, such as ["--temporal.steps", "100"], apply before each variant's own changes. `only` names some of the
    variants. With `data=None` it is a demo. `options` are those of `cross_validate`.
    """
    plan = listed if isinstance(listed, Sweep) else load_file(listed, "sweeps", "get_sweep", Sweep)
    if unknown := [name for name in only or () if name not in plan.variants]:
        raise InputError(f"--only names {', '.join(unknown)}, and the variants are {'; '.join(plan.variants)}.")
    store, out, log, base = Cache(cache), as_path(out), Log(quiet), plan.config({}, data is None, overrides)
    if (out / "config.json").exists():
        raise InputError(f"{out} is a run, and its report would be lost. Choose another --out.")
    folder = base.demo_data(store) if data is None else as_path(data)
    views = _views(folder, base, store)
    variants = [v for v in plan.expanded(data is None, overrides, views) if not only or v.name in only]
    for variant in variants:
        try:
            require_valid(variant.config or base)
        except InputError as error:
            raise InputError(f"In the variant {variant.name}: {error}") from error
    options |= {"seeds": seeds or plan.seeds, "cache": cache, "quiet": quiet}
    rows = [_row(variant, folder, out, log, **options) for variant in variants]
    title = plan.title or (out.name if isinstance(listed, Sweep) else Path(listed).stem)
    return write_comparison(out, title, rows, plan.metrics, write=jax.process_index() == 0)
