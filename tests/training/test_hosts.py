"""One command on one device, on many, and on several hosts that share nothing but the run's folder."""

import json
import os
import signal

import jax
import numpy as np
import pytest

from jaxsurg import InputError
from jaxsurg.storage import as_path
from jaxsurg.training.hosts import Hosts
from tests import bucket as standin
from tests.helpers import assert_close, probabilities
from tests.processes import signalled, succeeds, train
from tests.servers.object_stores import on_real_stores

# Neither the batch of 14 nor the 3 members divide among 4 or 8 devices.
OPTIONS = "--frames.views fourier --frames.crop None --frames.size 48 64 --frames.batch 14 --frames.epochs 0.7"
OPTIONS += " --frames.optimiser.learning_rate 1e-5 --folds A B C"
ONE_FOLD = OPTIONS.replace("A B C", "A")
"""With fewer members than hosts, the hosts share each batch."""


def losses(run, fold):
    curves = json.loads((as_path(run) / f"fold-{fold}/seed-0/model.json").read_text())["curves"]
    return curves["frames"]["loss"], curves["temporal"]["loss"]


def assert_same_training(run, reference, folds="ABC"):
    for fold in folds:
        for actual, expected in zip(losses(run, fold), losses(reference, fold)):
            np.testing.assert_allclose(actual[:10], expected[:10], rtol=2e-4)
            np.testing.assert_allclose(actual, expected, rtol=1e-2)


def batches(folder):
    steps = sorted({file.name[:5] for file in folder.iterdir()})
    return {step: np.concatenate(list(map(np.load, sorted(folder.glob(f"{step}-*")))))[:14] for step in steps}


def recorded(simulated, folder, hosts, devices, options=""):
    (folder / "batches").mkdir()
    watched = [{"BATCHES": str(folder / "batches")}] * hosts
    return succeeds(
        train(simulated, folder / "run", folder / "cache{host}", f"{OPTIONS} {options}", hosts, devices, watched)
    )


@pytest.fixture(scope="module")
def reference(simulated, once):
    return once("one-device", lambda folder: recorded(simulated, folder, 1, 1))


@pytest.mark.parametrize(("hosts", "devices", "options"), [(1, 8, "--stack 3"), (2, 2, "")])
@pytest.mark.long
@pytest.mark.mostly_compiles
def test_any_devices_see_the_same_batches_and_give_the_same_losses(
    simulated, reference, tmp_path, hosts, devices, options
):
    """On eight devices each fold has a group of two. Two hosts each take some folds, and share each one's batch."""
    outputs = recorded(simulated, tmp_path, hosts, devices, options)
    expected = batches(reference / "batches")
    assert len(expected) > 30
    np.testing.assert_equal(batches(tmp_path / "batches"), expected)
    assert_same_training(tmp_path / "run", reference / "run")
    file = "run/fold-B/seed-0/predictions/B1.csv"
    assert_close(probabilities(tmp_path / file), probabilities(reference / file), 1e-2)
    if hosts > 1:
        assert all("Decoding 3 videos" in output and "Training temporal" in output for output in outputs)
        assert ["The report is" in output for output in outputs] == [True, False]


@on_real_stores("s3")
def test_a_run_on_a_bucket_moves_between_two_hosts_and_one(simulated, reference, bucket, tmp_path):
    def attempt(number, hosts, stop):
        """Each is on fresh machines, and the last host is the one that is signalled."""
        homes = [{"XDG_CACHE_HOME": str(tmp_path / f"{number}-{host}")} for host in range(hosts)]
        homes[-1] |= stop
        return train(data, f"{bucket}/run", f"{bucket}/cache", ONE_FOLD, hosts, 2, homes)

    data = standin.upload(simulated, f"{bucket}/pegs")
    assert [each.status for each in attempt(0, 2, signalled("frames", 3, signal.SIGTERM))] == [143, 143]
    (alone,) = attempt(1, 1, signalled("frames", 4, signal.SIGINT))
    assert (alone.status, "Decoding" in alone.output) == (130, False)
    assert "Resuming frames of fold-A/seed-0 at step 10 " in alone.output
    assert all("Resuming frames of fold-A/seed-0 at step 20 " in output for output in succeeds(attempt(2, 2, {})))
    assert_same_training(f"{bucket}/run", reference / "run", "A")


@pytest.mark.parametrize(("killed", "moment"), [pytest.param(0, "temporal", marks=pytest.mark.slow), (1, "frames")])
@pytest.mark.long
@pytest.mark.mostly_compiles
def test_a_killed_host_ends_the_other(simulated, tmp_path, killed, moment):
    """`train` raises if one hangs. The runtime's patience is shortened here, from 45 s."""
    environments = [{"SILENCE_S": "8"}, {"SILENCE_S": "8"}]
    environments[killed] |= signalled(moment, 3, signal.SIGKILL)
    ended = train(
        simulated, tmp_path / "run", tmp_path / "cache", ONE_FOLD if moment == "frames" else OPTIONS, 2, 2, environments
    )
    assert ended[killed].status == -signal.SIGKILL
    assert ended[1 - killed].status != 0
    assert not (tmp_path / "run/results.json").exists()


@pytest.mark.long
@pytest.mark.mostly_compiles
def test_hosts_that_do_not_share_the_run_all_say_so(simulated, tmp_path):
    for each in train(simulated, tmp_path / "run{host}", tmp_path / "cache", OPTIONS, hosts=2):
        assert (each.status, "Not every host sees" in each.output, "Traceback" in each.output) == (2, True, False)


def test_an_address_needs_the_number_of_processes(monkeypatch):
    monkeypatch.setenv("JAXSURG_COORDINATOR", "127.0.0.1:1")
    with pytest.raises(InputError, match="JAXSURG_PROCESSES"):
        Hosts.join()


@pytest.mark.parametrize("flags", ["", "--xla_gpu_shard_autotuning=true"])
def test_joined_hosts_each_tune_their_own_kernels_unless_told_otherwise(monkeypatch, flags):
    """With shared tuning, a host whose cache has a program never does its part, and the others wait for it."""
    jax.devices()  # XLA must have read the suite's own flags first.
    monkeypatch.setenv("JAXSURG_COORDINATOR", "auto")
    monkeypatch.setenv("XLA_FLAGS", flags)
    seen = []
    monkeypatch.setattr(jax.distributed, "initialize", lambda **_: seen.append(os.environ["XLA_FLAGS"]))
    Hosts.join()
    assert seen == [flags or "--xla_gpu_shard_autotuning=false"]


def test_the_launchers_worker_0_leads_wherever_its_chips_are(monkeypatch):
    monkeypatch.setattr(jax, "process_index", lambda: 3)
    assert Hosts(client=object()).leads
