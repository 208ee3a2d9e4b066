"""Runs a config on 8 devices with each step lowered for TPU instead of run. `python -m tests.methods.lowering ...`"""

import gc
import json
import sys
from dataclasses import replace

import jax
import numpy as np

import jaxsurg
from jaxsurg.options import override
from jaxsurg.pipeline.job import Job
from jaxsurg.training.engine import Engine
from jaxsurg.training.inference import Predictor
from jaxsurg.training.layout import DataParallel, Stacked
from jaxsurg.training.step import Stepper
from jaxsurg.training.weights import save_variables

COLLECTIVES = ("all-gather", "all-reduce", "all-to-all", "collective-permute")
LOWERED, REPORTED = {}, set()


def report(step, traced, compile_it):
    text = traced.lower(lowering_platforms=("tpu",)).as_text()
    row = {"config": name, "step": step, "on_8": "mhlo.num_partitions = 8" in text, "callback": "callback" in text}
    if compile_it:
        compiled = traced.lower().compile().as_text()
        row["collectives"] = [op for op in COLLECTIVES if f" {op}(" in compiled or f" {op}-start(" in compiled]
    print(json.dumps(row), flush=True)


def ones(shapes):
    return jax.tree.map(lambda x: np.broadcast_to(np.ones((), x.dtype), x.shape), shapes)


def fit(engine, stage, stores, members):
    size = len(next(iter(stage.sample(members[0], 0).values())))
    layout = Stacked(16) if stage.stacked else DataParallel(size)
    # Most configs have the same first stage, which is lowered once.
    key = repr(config.frames) if stage.name == "frames" else object()
    if key not in LOWERED:
        stepper = Stepper(stage, stores, layout, members[0], 0)
        report(f"{stage.name}, {'stacked' if stage.stacked else 'shared'}", stepper.traced, compiling)
        LOWERED[key] = stepper.blank.state.variables
    weights = layout.split(ones(LOWERED[key]))[0]
    for member in members:
        save_variables(engine.weights_file(member, stage.name), weights, {"step": [1], "loss": [0], "accuracy": [0]})
    return members


def apply(predictor, weights, rows):
    program = predictor.program(weights, rows)
    if program not in REPORTED:
        REPORTED.add(program)
        report("predict", program.traced, compiling)
    return ones(program.traced.out_info)


if __name__ == "__main__":
    gc.set_threshold(100_000)  # As the command line does, which makes tracing faster.
    compiling, jax.default_backend = sys.argv[1] == "compile", lambda: "tpu"
    Engine.fit, Predictor.apply, Predictor.batch = fit, apply, lambda _, rows, __: rows
    Job.compile_ahead = lambda _: None
    for name, data, out, overrides in json.loads(sys.argv[2]):
        config = jaxsurg.load_config(name)
        config = override(replace(config, data=replace(config.demo().data, calibrate=0.0)), overrides.split())
        folds = list(jaxsurg.check(data, config.data)["folds"])[:1]
        jaxsurg.cross_validate(config, data, out, folds=folds, quiet=True, report=False)
