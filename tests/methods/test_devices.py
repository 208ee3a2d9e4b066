"""GRAD's steps on several devices, and in the forms that only an accelerator would run."""

import pytest

from jaxsurg.data.checks import check_dataset
from jaxsurg.data.readers import open_dataset
from jaxsurg.pipeline.job import Job
from jaxsurg.training.engine import Engine
from jaxsurg.training.layout import DataParallel, Stacked
from jaxsurg.training.stage import Member
from jaxsurg.training.step import Stepper
from tests.helpers import assert_close, tiny

pytestmark = pytest.mark.long


@pytest.fixture
def job(simulated, tmp_path, cache, log):
    def job(options):
        config = tiny(options)
        data = check_dataset(open_dataset(simulated), config.data, cache, ["A"])
        return Job(config, data, [Member(data.folds[0], 0)], Engine(tmp_path, cache, log))

    return job


def first_stage(job):
    job.decode()
    return job.prepared(job.stages[0], job.members), job.data.stores


@pytest.mark.mostly_compiles
def test_sharing_a_batch_between_devices_gathers_nothing_and_changes_nothing(job):
    job = job("--frames.views fourier --frames.crop None --frames.size 96 96 --precision float32")
    (stage, stores), results = first_stage(job), []
    for layout in (Stacked(1), DataParallel(stage.items)):
        stepper = Stepper(stage, stores, layout, job.members[0], 0)
        carry = layout.split(stepper.step(stepper.init(job.members), stepper.batch(job.members, 0))[0])[0]
        results.append((carry.sums, carry.state.variables["batch_stats"]))
    assert_close(*results, 1e-3)
    assert "all-gather" not in stepper.compiled.as_text()


@pytest.mark.mostly_compiles
def test_both_stages_run_in_bfloat16_from_resident_data_and_lower_for_accelerators(job):
    frames = first_stage(job("--precision bfloat16"))
    job = job("--precision bfloat16 --frames.finetune False")
    temporal = first_stage(job)
    for stage, layout, form in ((frames, DataParallel(16), "4x4x16x4xbf16"), (temporal, Stacked(4), "x32x2x16xf32")):
        stepper = Stepper(*stage, layout, job.members[0], 10**9)
        _, loss = stepper.step(stepper.init(job.members), stepper.batch(job.members, 0))
        assert (loss > 0).all()
        for platform in ("cuda", "tpu"):
            # The shapes of the blocked stem's kernel, and of the LSTM's chunks.
            assert form in stepper.traced.lower(lowering_platforms=(platform,)).as_text()


@pytest.mark.mostly_compiles
def test_computing_blocks_again_changes_nothing(job):
    results, sizes = [], []
    for remat in (False, True):
        each = job(f"--frames.crop None --frames.size 96 96 --frames.remat {remat}")
        stepper = Stepper(*first_stage(each), DataParallel(16), each.members[0], 0)
        carry = stepper.step(stepper.init(each.members), stepper.batch(each.members, 0))[0]
        results.append((carry.sums, carry.state.optimisers))
        sizes.append(stepper.traced.lower().as_text().count("stablehlo.convolution"))
    assert_close(*results, 1e-3)
    assert sizes[1] > sizes[0]
