import gc
import os
import shutil
import tempfile
from pathlib import Path

import jax
import pytest
from filelock import FileLock
from hypothesis import settings

import jaxsurg
from jaxsurg.data.cache import Cache
from jaxsurg.data.simulators.pegs import simulate
from jaxsurg.progress import Log
from jaxsurg.training import lease
from tests import bucket as standin
from tests.helpers import HOSTILE, SHARED, edit, tiny

pytest_plugins = ["tests.servers.object_stores"]

# Compiling is most of the suite's time, so the tests give up LLVM's higher optimisations and use XLA's older code
# generator, which compiles faster. .ci/wheel runs with XLA's defaults.
FASTER_COMPILING = (
    "--xla_backend_optimization_level=1",
    "--xla_llvm_disable_expensive_passes=true",
    "--xla_backend_extra_options=xla_cpu_disable_new_fusion_emitters",
)
os.environ.setdefault("XLA_FLAGS", " ".join(FASTER_COMPILING))
gc.set_threshold(100_000)  # As the command line does, which makes tracing faster.
jax.config.update("jax_num_cpu_devices", 2)
jax.config.update("jax_numpy_rank_promotion", "raise")
jax.config.update("jax_default_matmul_precision", "highest" if jax.default_backend() != "cpu" else None)
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Turns LLVM's other optimisations off too, except for the tests that train long enough to repay them."""
    markers = {marker.name for marker in item.iter_markers()}
    trains_long = bool(markers & {"long", "slow", "servers"}) and "mostly_compiles" not in markers
    jax.config.update("jax_disable_most_optimizations", not trains_long)
    os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = str(not trains_long)  # For the processes that it starts.


@pytest.fixture(scope="session", autouse=True)
def private_caches(tmp_path_factory):
    """Keeps the user's cache out of it. Workers and subprocesses share compiled programs, which are slow to make.

    Several runs of pytest share them too if $JAXSURG_TEST_COMPILED names a folder.
    """
    base = tmp_path_factory.getbasetemp()
    shared_folder = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    compiled = os.environ.get("JAXSURG_TEST_COMPILED") or shared_folder / "compiled"
    jax.config.update("jax_compilation_cache_dir", str(compiled))
    os.environ.update(JAX_COMPILATION_CACHE_DIR=str(compiled), JAXSURG_CACHE=tempfile.mkdtemp(dir=base))


@pytest.fixture
def cache(tmp_path):
    return Cache(tmp_path / "cache")


@pytest.fixture
def log():
    return Log(quiet=True)


@pytest.fixture(scope="session")
def simulated(tmp_path_factory) -> Path:
    """Three surgeons, A to C, with two short trials each. Tests that change it take `dataset`."""
    return simulate(tmp_path_factory.mktemp("data") / "pegs", surgeons=3, trials=2, seconds=24, size=(48, 64), fps=10)


@pytest.fixture(scope="session")
def rooms(once) -> Path:
    """Four short cases, each in two views, as Azure Kinect files."""
    return once("rooms", lambda folder: jaxsurg.simulate_sensors(folder / "rooms", cases=4, phase_s=2)) / "rooms"


@pytest.fixture(scope="session")
def takes(once) -> Path:
    """Ten takes with person boxes, whose processes are a little over 30 s long."""
    return once("takes", lambda folder: jaxsurg.simulate_people(folder / "takes", shorter=2)) / "takes"


@pytest.fixture
def dataset(simulated, tmp_path) -> Path:
    return Path(shutil.copytree(simulated, tmp_path / "pegs"))


@pytest.fixture
def shared() -> Path:
    if not SHARED.is_dir():
        pytest.skip(f"needs the real data in {SHARED}")
    return SHARED


@pytest.fixture(scope="session")
def trained(simulated, tmp_path_factory) -> tuple[Path, Path]:
    """A run of folds A and B, and its dataset, whose labels include HOSTILE ones."""
    folder = tmp_path_factory.mktemp("trained")
    data = Path(shutil.copytree(simulated, folder / "pegs"))
    for path in data.glob("*_labels.csv"):
        for name, hostile in HOSTILE.items():
            edit(path, lambda text: text.replace(name, hostile))  # noqa: B023
    jaxsurg.cross_validate(tiny(), data, folder / "run", folds=["A", "B"], quiet=True, tensorboard=True)
    return folder / "run", data


@pytest.fixture(scope="session")
def once(tmp_path_factory):
    """`once(name, fill)` gives a folder that `fill` has written, whichever worker got there first."""
    base = tmp_path_factory.getbasetemp()
    base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base

    def once(name, fill):
        with FileLock(base / f"{name}.lock"):
            if not (base / name / "done").exists():
                (base / name).mkdir()
                fill(base / name)
                (base / name / "done").touch()
        return base / name

    return once


@pytest.fixture
def bucket(request, tmp_path, monkeypatch) -> str:
    """The URL of an empty bucket. It is a stand-in, unless the test is parametrised with a real store's protocol."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(lease, "LEASE_S", 4.0)
    protocol = getattr(request, "param", "standin")
    if protocol != "standin":
        return request.getfixturevalue(f"{protocol}_server").new_place()
    standin.register()
    (tmp_path / "objects").mkdir()
    monkeypatch.setenv("STANDIN", str(tmp_path / "objects"))
    return "standin://lab"
