import importlib.util
import json
from pathlib import Path

import h5py
import numpy as np
import pytest


def test_append_plans_then_writes_in_step(cli, tmp_path):
    file, images, labels = tmp_path / "a.h5", tmp_path / "i.npy", tmp_path / "l.csv"
    np.save(images, np.ones((2, 3, 3), "u1"))
    labels.write_text("label\n4\n5\n")
    words = ["append", file, "images", images, "--with", "label", labels]
    assert "Append 2 rows" in cli(*words, "--dry-run").stdout
    assert not file.exists()
    assert cli(*words, "--compression", "lzf").returncode == 0
    np.save(images, np.full((2, 3, 3), 1.5))
    refused = cli(*words)
    assert refused.returncode == 2
    assert "1.5 would be rounded in uint8" in refused.stderr
    assert "now 4 rows" in cli(*words, "--lossy").stdout
    with h5py.File(file) as result:
        assert result["images"][:, 0, 0].tolist() == [1, 1, 2, 2]
        assert result["label"][:].tolist() == [4, 5, 4, 5]


def test_repack_compares_on_a_dry_run(cli, tmp_path):
    file, out = tmp_path / "a.h5", tmp_path / "b.h5"
    with h5py.File(file, "w") as made:
        made["x"] = np.zeros((40, 30))
    assert "zstd" in cli("repack", file, "-o", out, "--dry-run").stdout
    assert not out.exists()
    words = ["--chunks", "5,30", "--compression", "gzip:9", "--floats", "float32", "--growable"]
    assert cli("repack", file, "-o", out, *words).returncode == 0
    with h5py.File(out) as result:
        x = result["x"]
        assert (x.chunks, x.compression_opts, x.dtype, x.maxshape) == ((5, 30), 9, "f4", (None, 30))
    assert cli("repack", file, "-o", out, "--chunks", "many").returncode == 2


def test_fuel_sets_shows_and_replaces_splits(cli, tmp_path):
    file = tmp_path / "a.h5"
    with h5py.File(file, "w") as made:
        made["x"] = np.arange(1000)
    assert cli("fuel", file, "--split", "train=0:900", "--split", "test=10%").returncode == 0
    assert "900:1000" in cli("fuel", file).stdout
    assert "--force" in cli("fuel", file, "--split", "all=1").stderr
    assert cli("fuel", file, "--split", "all=1", "--force").returncode == 0
    [share] = json.loads(cli("fuel", file, "--json").stdout)["splits"]
    assert (share["split"], share["path"], share["start"], share["stop"]) == ("all", "/x", 0, 1000)


def test_the_filters_that_netcdf4_offers_are_not_used(cli, tmp_path, monkeypatch):
    if not (spec := importlib.util.find_spec("netCDF4")):
        pytest.skip("netCDF4 is not installed")
    home = Path(spec.origin).parent
    monkeypatch.setenv("HDF5_PLUGIN_PATH", str(home / "plugins"))
    with h5py.File(tmp_path / "a.h5", "w") as made:
        made["x"] = np.arange(4000.0)
    done = cli("repack", tmp_path / "a.h5", "-o", tmp_path / "b.h5", "--compression", "blosc")
    assert done.returncode == 0, done.stderr
    assert "3999" in cli("stats", tmp_path / "b.h5").stdout
