"""Running documented commands in seconds: their configs, sweeps and options are made as small as they can be."""

from dataclasses import replace

from jaxsurg.cli import main
from jaxsurg.methods import configs
from jaxsurg.methods.sweep import Sweep
from tests.helpers import shrunk

SHORTER = ("--temporal.steps", "--training.whole_epochs")


def shrink_configs(monkeypatch, grad_options=""):
    """From now on, every config file gives a shrunken config, and every sweep only its first variant and corruption."""
    load_file, expanded = configs.load_file, Sweep.expanded
    shrunken = []

    def load_small(name, folder, *others):
        loaded = load_file(name, folder, *others)
        if folder == "sweeps":
            return replace(loaded, corruptions=loaded.corruptions[:1])
        shrunken.append(shrunk(loaded, grad_options if loaded.method == "grad" else ""))
        return shrunken[-1]

    def keep_shrunken_in_demos(method):
        """A demo's sizes are larger than the shrunken ones. .ci/wheel runs the demos at their own sizes."""
        demo = method.demo
        monkeypatch.setattr(method, "demo", lambda config: config if config in shrunken else demo(config))

    for name in ("grad", "sensors", "early"):
        keep_shrunken_in_demos(type(configs.load_config(name)))
    monkeypatch.setattr(configs, "load_file", load_small)
    monkeypatch.setattr(Sweep, "expanded", lambda *arguments: expanded(*arguments)[:1])


def run_shortened(arguments):
    """Runs `jaxsurg` with one step or epoch in place of many, and one kind of damage. Returns its status."""
    arguments = list(arguments)
    for place, word in enumerate(arguments):
        if word in SHORTER:
            arguments[place + 1] = "1"
    if any(word.startswith("timm/") for word in arguments):
        arguments += ["--frames.width", "64"]  # Pretrained weights fit no shrunken backbone.
    if arguments[0] == "robustness":
        arguments += ["--only", "smoke"]
    return main(arguments)
