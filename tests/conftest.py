import gc
import json
import os
import signal
import subprocess
import sys
from collections import defaultdict

import h5py
import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from tests.samples import PROJECT, TOOLS

os.environ["QT_QPA_PLATFORM"] = "offscreen"
# A run started in the background ignores Ctrl+C, and so would the programs that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# How many tests of each file --quick runs. In these folders each test starts processes.
QUICK_COUNTS = {"cli": 1, "gui": 1, "workers": 1, "e2e": 0}
QUICK_COUNT_ELSEWHERE = 1


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="run only the first tests of each file")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """The quick tests follow from a rule, because a list of names would go stale."""
    if not config.getoption("quick"):
        return
    files = defaultdict(dict)
    for item in items:
        folder = item.path.relative_to(PROJECT / "tests").parts[0]
        slow_fixtures = {"awkward"} if folder in QUICK_COUNTS else {"awkward", "cli"}
        has_room = len(files[item.path]) < QUICK_COUNTS.get(folder, QUICK_COUNT_ELSEWHERE)
        if has_room and slow_fixtures.isdisjoint(item.fixturenames):
            files[item.path].setdefault(item.originalname, item)
    quick = [item for tests in files.values() for item in tests.values()]
    config.hook.pytest_deselected(items=[*{*items} - {*quick}])
    items[:] = quick


@pytest.fixture(autouse=True)
def private_settings(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))


@pytest.fixture(scope="session")
def awkward(tmp_path_factory):
    """The folder of valid but awkward files. Copy a file before changing it."""
    maker = TOOLS / "make_awkward_files.py"
    if not maker.exists():
        pytest.skip("the shared tools are absent")
    folder = tmp_path_factory.mktemp("awkward")
    subprocess.run([sys.executable, maker, folder], check=True, capture_output=True)
    return folder


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves `tmp_path` on the loopback address."""
    from tests.web_server import Server

    monkeypatch.setenv("no_proxy", "*")
    # Collecting an h5py object in its thread would wait for the very read that it is answering.
    was_collecting = gc.isenabled()
    gc.disable()
    with Server(tmp_path) as running:
        yield running
    if was_collecting:
        gc.enable()


@pytest.fixture
def cli():
    """Run the real command line: `cli("ls", file)` gives a CompletedProcess with text output."""

    def run(*args, **options):
        command = [sys.executable, "-m", "h5studio", *map(str, args)]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", **options)
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def keras_python():
    """The interpreter of a separate environment with TensorFlow, Keras 3 and tf_keras."""
    python = os.environ.get("H5STUDIO_KERAS_PYTHON")
    if not python:
        pytest.skip("H5STUDIO_KERAS_PYTHON is not set")
    return python


@pytest.fixture(scope="session")
def keras_scores(keras_python):
    """Load files with real Keras: `keras_scores("cnn", a, b, keras=2)` gives their accuracies."""
    if not TOOLS.is_dir():
        pytest.skip("the shared tools are absent")

    def score(architecture, *files, keras=3, whole_model=False):
        command = [keras_python, TOOLS / "keras_check.py", architecture, *files, f"--keras={keras}"]
        command += ["--whole-model"] * whole_model
        done = subprocess.run(command, capture_output=True, text=True)
        results = [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]
        assert done.returncode == 0, results or done.stderr
        return [result["accuracy"] for result in results]

    return score


@pytest.fixture
def numbered(tmp_path):
    """Make a file whose rows carry their own number: `label`, and `images` filled with it."""

    def make(rows, *, first=0, name="data.h5", chunk_rows=10, **options):
        file = tmp_path / name
        label = np.arange(first, first + rows)
        images = np.broadcast_to(label[:, None, None], (rows, 4, 4)).astype("i4")
        with h5py.File(file, "w") as out:
            for path, data in (("images", images), ("label", label)):
                chunks = (min(rows, chunk_rows), *data.shape[1:]) if chunk_rows and rows else None
                out.create_dataset(path, data=data, chunks=chunks, **options)
        return file

    return make
