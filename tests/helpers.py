import os
from pathlib import Path

import av
import jax
import numpy as np
import pandas as pd

from jaxsurg.data.video.video_files import write_video
from jaxsurg.methods.configs import load_config
from jaxsurg.options import changed, flattened, override
from jaxsurg.training import step

ROOT = Path(__file__).parents[1]
SHARED = Path(os.environ.get("JAXSURG_TEST_DATA", ROOT.parent / "shared" / "data"))
HOSTILE = {"reach": "<script>document.title=7</script>", "lift": "=1+1", "hold": "$x^$ 50% & more_"}
TINY = (
    "--frames.size 20 24 --frames.crop 16 --frames.width 4 --frames.weights None --frames.epochs 0.2 --frames.batch 16 "
    "--frames.views rgb --model.width 16 --model.video_layers 1 --model.kinematics_layers 2 --model.refine_layers 1 "
    "--model.graph.layers 1 --temporal.steps 30"
)


def _with_unused_reset(config, original):
    """A run refuses options that have no effect, so the sizes that do not apply go back to what they were."""
    unused = [] if any(config.faults()) else list(config.unused_options(config.data.streams))
    reset = {option: value for option, value in flattened(original).items() if any(u.covers(option) for u in unused)}
    return changed(config, reset)


def tiny(options="", name="grad"):
    """A config that compiles and trains in seconds."""
    return _with_unused_reset(override(override(load_config(name), TINY.split()), options.split()), load_config(name))


def tiny_arguments(options="", name="grad"):
    """The same as options of a command."""
    config = tiny(options, name)
    unused, pairs = list(config.unused_options(config.data.streams)), [pair.split() for pair in TINY.split("--")[1:]]
    used = [
        word
        for option, *values in pairs
        if not any(u.covers(option) for u in unused)
        for word in (f"--{option}", *values)
    ]
    return [*used, *options.split()]


def shrunk(config, options=""):
    """Any method's config, at a size that learns nothing and takes seconds."""
    sizes = {
        "grad": f"{TINY} --model.kernel 3 --baseline.width 8 --baseline.layers 2 --data.calibrate 0",
        "sensors": "--clips.narrowing 24 --clips.frames 2 --training.whole_epochs 1 --late.steps 20 --late.widths 8 8",
        "early": "--appearance.narrowing 64 --model.width 4 --model.hidden 4 --training.epochs 3",
    }
    return _with_unused_reset(
        override(override(config.demo(), sizes[config.method].split()), options.split()), config.demo()
    )


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def assert_close(actual, expected, tolerance=1e-4):
    """Each array of two trees agrees, relative to its largest magnitude."""
    for a, e in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(a, e, rtol=0, atol=tolerance * max(np.abs(e).max(), 1e-3))


def assert_same_function(fast, plain, *arguments, tolerance=1e-4):
    """Two functions agree in value and in the gradient of every argument."""

    def both(function, arguments):
        value, pull_back = jax.vjp(function, *arguments)
        return value, pull_back(jax.numpy.asarray(normal(*value.shape, seed=9)))

    assert_close(*(jax.jit(both, static_argnums=0)(f, arguments) for f in (fast, plain)), tolerance)


def edit(path, change):
    path.write_text(change(path.read_text()))


def encode_again(source, target):
    """The same ten frames a second, in a file with other bytes."""
    with av.open(source) as video:
        frames = [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
    write_video(target, frames, 10)


def predictions(run):
    files = {str(p.relative_to(run)): p.read_text() for p in sorted(run.glob("fold-*/*/predictions/*.csv"))}
    assert files
    return files


def probabilities(path):
    return pd.read_csv(path).filter(regex="^p_").to_numpy()


def traced_stages(monkeypatch):
    """A list that gains a stage's name each time that its step is traced."""
    names, step_member = [], step._step_member
    monkeypatch.setattr(
        step, "_step_member", lambda stage, *rest: names.append(stage.name) or step_member(stage, *rest)
    )
    return names
