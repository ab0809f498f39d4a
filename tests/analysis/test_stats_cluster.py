import json
import socket

import h5py
import numpy as np
import pytest

from h5studio.analysis.stats import Binning, measure, summarize
from h5studio.analysis.summing import cluster as stats_cluster
from h5studio.formats.detect import open_source

distributed = pytest.importorskip("distributed")

LOOPBACK = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}


@pytest.fixture(scope="module")
def cluster():
    options = {
        "processes": False,
        "threads_per_worker": 1,
        "scheduler_kwargs": {"dashboard": False},
    }
    with distributed.LocalCluster(n_workers=2, **options, **LOOPBACK) as started:
        yield started


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("cluster") / "a.h5"
    values = np.random.default_rng(0).normal(5, 2, (3000, 700))
    values[7, 7] = np.nan
    with h5py.File(path, "w") as out:
        out["plain"] = values
        options = {"chunks": (300, 256), "compression": "lzf", "fillvalue": 0.25}
        out.create_dataset("sparse", (9000, 700), "f4", **options)[100:3100] = values
        out["table"] = np.array([(1, 2.5), (1, 4)], [("a", "i2"), ("b", "f4")])
        out["empty"] = np.zeros(0)
    return path


def tasks_run(cluster):
    return sum(worker.state.executed_count for worker in cluster.workers.values())


def test_the_command_gives_the_same_result_on_a_cluster(cli, cluster, file):
    before = tasks_run(cluster)
    done = cli("stats", file, "--json", "--scheduler", cluster.scheduler_address)
    assert (done.returncode, done.stderr) == (0, "")
    assert json.loads(done.stdout) == json.loads(cli("stats", file, "--json").stdout)
    assert tasks_run(cluster) - before >= 4


def test_many_tasks_and_two_passes_agree_to_the_last_bit(cluster, file, monkeypatch):
    monkeypatch.setattr(stats_cluster, "_BLOCKS_PER_TASK", 1)
    with open_source(file) as source, stats_cluster.connect(cluster.scheduler_address) as client:
        for path in ("/plain", "/sparse"):
            numbers = stats_cluster.ClusterNumbers(client, source, path, None)
            assert measure(numbers, Binning(500)) == summarize(source, path, bins=500)


def test_a_worker_that_cannot_see_the_file_is_reported(cluster, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as out:
        out["d"] = [1, 2]
    address = cluster.scheduler_address
    with open_source(tmp_path / "a.h5") as source, stats_cluster.connect(address) as client:
        (tmp_path / "a.h5").unlink()
        with pytest.raises(stats_cluster.ClusterError, match="same file at the same path"):
            measure(stats_cluster.ClusterNumbers(client, source, "/d", None), Binning())


def test_an_address_where_no_scheduler_listens(monkeypatch):
    monkeypatch.setattr(stats_cluster, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        refused = pytest.raises(stats_cluster.ClusterError, match="no Dask scheduler answers")
        with refused, stats_cluster.connect(address):
            pass
