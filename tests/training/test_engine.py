"""The engine, on a stage that fits a line."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxsurg.data.recording import Fold
from jaxsurg.data.store import Store
from jaxsurg.errors import InputError
from jaxsurg.training import feed, inference, memory, optimiser, run_folder
from jaxsurg.training.engine import Engine
from jaxsurg.training.feed import Feed
from jaxsurg.training.hosts import Hosts
from jaxsurg.training.inference import Predictor
from jaxsurg.training.layout import DataParallel
from jaxsurg.training.memory import make_stepper
from jaxsurg.training.optimiser import Loss, Optimiser, ParameterGroup
from jaxsurg.training.stage import Member, Stage
from jaxsurg.training.step import Stepper
from jaxsurg.training.weights import load_curves, load_tensors
from tests.helpers import assert_close, normal

MEMBERS = [Member(Fold(name, (), ()), 0) for name in "ABC"]
STORES = {"x": Store({"a": normal(30, 3), "b": normal(21, 3)})}


def line(stacked=True, interrupt_at=None, poisoned=None):
    def sample(member, step):
        if step == interrupt_at:
            raise ConnectionError("interrupted")
        gain = np.nan if member == poisoned and step == 20 else 1
        return {"x": member.rng("rows", step).integers(51, size=4), "gain": np.full(4, gain, np.float32)}

    def loss(variables, batch, key):
        error = batch["x"] @ (variables["params"]["line"] - variables["slope"]) + 0.01 * jax.random.normal(key, (4,))
        value = jnp.square(error * batch["gain"]).mean()
        return Loss(value, {"loss": value})

    return Stage(
        name="line",
        reads=("x",),
        sample=sample,
        loss=loss,
        groups=[ParameterGroup(Optimiser(0.3, schedule="cosine", warmup=0.1))],
        steps=lambda _: 160,
        init=lambda key: {"params": {"line": jax.random.normal(key, (3,))}},
        init_inputs=lambda member: {"slope": np.float32(ord(member.fold.name) - 64)},
        items=4,
        unit="rows",
        scalars=("loss",),
        stacked=stacked,
        out_of_memory_hint="Fit less.",
    )


@pytest.fixture
def fit(tmp_path, cache, log):
    def fit(name, stage, members=MEMBERS, **options):
        engine = Engine(tmp_path / name, cache, log, **options)
        files = {member: engine.weights_file(member, "line") for member in engine.fit(stage, STORES, members)}
        return {m.fold.name: (load_tensors(f)["params/line"], load_curves(f)["loss"]) for m, f in files.items()}

    return fit


def test_every_layout_learns_the_same(fit):
    expected = fit("stacked", line(), stack=3)
    assert_close([expected[name][0] for name in "AB"], [np.full(3, 1.0), np.full(3, 2.0)], 0.1)
    assert_close(fit("one by one", line(), MEMBERS[::-1], stack=1), expected, 1e-2)
    assert_close(fit("data-parallel", line(stacked=False)), expected, 1e-2)


@pytest.mark.parametrize("stacked", [True, False])
def test_data_on_the_device_gives_the_same_as_streamed_data(fit, monkeypatch, stacked):
    expected = fit("streamed", line(stacked))
    monkeypatch.setattr(memory, "resident_budget", lambda _: 10**6)
    monkeypatch.setattr(feed, "UPLOAD_BYTES", 200)
    assert make_stepper(line(stacked), STORES, MEMBERS).feed.resident
    assert_close(fit("resident", line(stacked)), expected, 1e-2)


@pytest.mark.parametrize("stacked", [True, False])
def test_resuming_is_exact(fit, tmp_path, stacked):
    with pytest.raises(ConnectionError):
        fit("resumed", line(stacked, interrupt_at=27), checkpoint_s=0)
    assert list(tmp_path.glob("resumed/fold-A/seed-0/line.checkpoints/*.zip"))
    np.testing.assert_equal(
        fit("resumed", line(stacked), MEMBERS[:1], planned=3)["A"], fit("whole", line(stacked))["A"]
    )
    np.testing.assert_equal(fit("resumed", line(stacked)), fit("whole", line(stacked)))
    assert not list(tmp_path.glob("resumed/*/*/*.checkpoints"))


def test_a_member_that_diverges_is_dropped_and_harms_no_other(fit):
    expected = fit("sound", line(), stack=3)
    del expected["B"]
    np.testing.assert_equal(fit("poisoned", line(poisoned=MEMBERS[1]), stack=3), expected)


def test_training_stops_soon_after_its_last_member_diverges(fit):
    assert fit("run", line(poisoned=MEMBERS[0], interrupt_at=60), MEMBERS[:1]) == {}


def test_a_step_donates_its_state_and_transfers_nothing_implicitly():
    stepper = make_stepper(line(), STORES, MEMBERS, stack=3)
    carry, batch = stepper.init(MEMBERS), stepper.batch(MEMBERS, 0)
    with jax.transfer_guard("disallow"):
        stepper.step(carry, batch)
    assert carry.state.variables["params"]["line"].is_deleted()
    assert "all-reduce" not in stepper.compiled.as_text()


def test_the_predictor_gives_every_row_once_in_order(log):
    stores = STORES
    predictor = Predictor(lambda weights, batch: batch["x"] * weights["gain"], stores, 4, log)
    outputs = np.concatenate(list(predictor({"gain": np.float32(2)}, {"x": np.arange(51)})))
    np.testing.assert_equal(outputs, 2 * np.concatenate([normal(30, 3), normal(21, 3)]))


def test_the_predictors_program_does_not_depend_on_the_length_of_a_resident_store(log, monkeypatch):
    monkeypatch.setattr(inference, "resident_budget", lambda _: 10**6)
    programs = set()
    for length in (9, 30):
        store = Store({"a": normal(length, 2, 3)})
        monkeypatch.setattr(Feed, "on_host", lambda _, batch: batch)  # So the rows can only come from the devices.
        predictor = Predictor(lambda _, batch: 2 * batch["x"], {"x": store}, 4, log)
        outputs = np.concatenate(list(predictor({}, {"x": np.arange(length)})))
        np.testing.assert_equal(outputs, 2 * normal(length, 2, 3))
        programs.add(predictor.last_program.traced.lower().as_text())
    assert len(programs) == 1


def test_resident_rows_are_flat_and_their_padding_is_counted():
    stores, layout = {"x": Store({"a": np.zeros((10, 4, 5, 3), np.uint8)})}, DataParallel(2)
    assert Feed(stores, layout, budget=10 * 128).resident["x"].shape == (10, 60)
    assert Feed(stores, layout, budget=10 * 60).resident == {}


def test_kernels_in_a_gpus_order_train_and_are_saved_as_in_the_models_order():
    def update(state, batch, _):
        return {"kernel": state["kernel"] * jnp.arange(5.0).reshape(1, 1, 1, 5) + batch.sum(), "bias": state["bias"]}

    layout, state = DataParallel(2), {"kernel": normal(3, 3, 2, 5), "bias": normal(5)}
    layout.outputs_first = True
    held = layout.join([state])
    assert held["kernel"].shape == (5, 3, 3, 2)
    assert_close(
        layout.split(jax.jit(layout.lift(layout.in_device_order(update)))(held, np.ones(2), None))[0],
        update(state, np.ones(2), None),
    )


def test_accumulating_two_batches_is_one_of_twice_the_size():
    def trained(batches, accumulate):
        groups = [ParameterGroup(Optimiser(0.1, clip=1.0, accumulate=accumulate))]
        state = optimiser.start(groups, {"params": {"line": jnp.ones(3)}})
        for x in batches:
            loss = lambda v, x=x: Loss(jnp.square(x @ v["params"]["line"] - 1).mean(), {})  # noqa: E731
            state, _ = optimiser.minimise(loss, groups, state, 0.5)
        return state.variables

    rows = normal(24, 3)
    assert_close(trained(rows.reshape(6, 4, 3), 2), trained(rows.reshape(3, 8, 3), 1))


def test_running_out_of_memory_gives_advice(fit, monkeypatch):
    greedy = replace(line(), init_inputs=lambda _: jnp.zeros(2**46).block_until_ready())
    with pytest.raises(InputError, match=r"^Out of memory while training the line stage \(.{,200}\). Fit less.$"):
        fit("allocating", greedy)
    monkeypatch.setattr(memory, "host_memory", lambda: 100)
    monkeypatch.setattr(memory.devices, "free_memory", lambda _: None)
    with pytest.raises(InputError, match=r"a step needs .* Fit less"):
        fit("foreseen", line())


def test_a_run_in_use_is_refused(tmp_path, log):
    with run_folder.claim(tmp_path, {}, {}, Hosts(), log, {}, dict), pytest.raises(InputError, match="in use"):
        run_folder.claim(tmp_path, {}, {}, Hosts(), log, {}, dict).__enter__()


@pytest.mark.parametrize(("step_flops", "expected"), [(0, 10), (1e9, 10), (1e12, 3), (1e14, 1)])
def test_a_cpu_takes_fewer_steps_in_a_call_if_they_are_long(step_flops, expected):
    """Progress and Ctrl-C wait for the call to end."""
    stage = replace(line(stacked=False), flops_per_item=step_flops / 4)
    assert Stepper(stage, STORES, DataParallel(4), MEMBERS[0], 0).steps_per_call == expected
