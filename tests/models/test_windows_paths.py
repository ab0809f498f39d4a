"""Keras on Windows joined the steps to a layer with backslashes: `layers\\dense/vars/0`."""

import json
import zipfile

import h5py
import numpy as np
import pytest

import h5studio
from h5studio.analysis.checking import check
from h5studio.cli.main import run
from h5studio.formats.detect import open_source
from tests.models.model_files import as_v3, mlp, model_of, sequential, write_v3


def nested(seed):
    random = np.random.default_rng(seed)
    shapes = {
        "layers/dense": [(4, 4), (4,)],
        "layers/sequential": [],
        "layers/sequential/layers/dense": [(4, 4), (4,)],
        "layers/sequential/layers/dropout/seed_generator": [(2,)],
        "layers/lstm": [],
        "layers/lstm/cell": [(4, 8), (2, 8), (8,)],
        "metrics/mean": [()],
        "optimizer": [(), ()],
        "optimizer/inner_optimizer": [(), (), (4, 4)],
    }
    return {
        path: [random.normal(size=s).astype("f4") for s in each] for path, each in shapes.items()
    }


def on_windows(layers):
    return {path.replace("/", "\\"): arrays for path, arrays in layers.items()}


def saved(folder, name, layers, packing, config=None):
    file = write_v3(folder / f"{name}.weights.h5", layers)
    if packing == ".keras":
        with zipfile.ZipFile(folder / f"{name}.keras", "w") as archive:
            archive.write(file, "model.weights.h5")
            archive.writestr("config.json", json.dumps(config or {}))
    if packing == ".weights.json":
        held = {f"/{path}/vars": [file.name] for path, arrays in layers.items() if arrays}
        (folder / f"{name}.weights.json").write_text(json.dumps({"weight_map": held}))
    return folder / f"{name}{packing}"


def status(*words):
    try:
        return run([str(word) for word in words]) or 0
    except SystemExit as end:
        return end.code


@pytest.mark.parametrize("packing", [".weights.h5", ".keras", ".weights.json"])
def test_it_is_read_as_the_same_model(tmp_path, packing):
    def seen(file):
        model = model_of(file)
        layers = [(x.name, x.class_name, [w.role for w in x.weights]) for x in model.layers]
        with open_source(file) as source:
            assert all(source.node(layer.path).is_group for layer in model.layers)
            findings = [finding.kind for finding in check(source).findings]
        return layers, len(model.optimizer), len(model.other), findings

    windows = seen(saved(tmp_path, "windows", on_windows(nested(0)), packing))
    assert windows == seen(saved(tmp_path, "linux", nested(0), packing))
    assert windows[0][2] == ("lstm", "LSTM", ["kernel", "recurrent_kernel", "bias"])
    assert windows[1:] == (5, 2, [])


@pytest.mark.parametrize("order", [1, -1])
def test_it_is_averaged_with_a_model_from_elsewhere(tmp_path, order):
    files = [
        write_v3(tmp_path / "windows.weights.h5", on_windows(nested(0))),
        write_v3(tmp_path / "linux.weights.h5", nested(1)),
    ][::order]
    with pytest.warns(h5studio.ResultWarning):
        h5studio.average(files, tmp_path / "mean.weights.h5")
    with h5py.File(tmp_path / "mean.weights.h5") as mean:
        for path in ("layers/dense", "layers/sequential/layers/dense", "layers/lstm/cell"):
            stored = mean[path.replace("/", "\\") if order == 1 else path]["vars/0"]
            assert np.allclose(stored, (nested(0)[path][0] + nested(1)[path][0]) / 2)
        assert not any(name.startswith("optimizer") for name in mean)


@pytest.mark.parametrize("order", [1, -1])
def test_it_is_compared_with_a_configured_model_from_elsewhere(tmp_path, order):
    layers, config = as_v3(mlp()), sequential(["a", "b", "c", "d"])
    windows = saved(tmp_path, "windows", on_windows(layers), ".keras", config)
    assert [layer.name for layer in model_of(windows).layers] == ["a", "b", "c", "d"]
    files = [windows, saved(tmp_path, "linux", layers, ".weights.h5")][::order]
    assert status("diff", *files, "--weights-only") == 0


def test_a_full_comparison_finds_only_the_groups_that_backslashes_leave_out(tmp_path, capfd):
    layers = as_v3(mlp())
    windows = write_v3(tmp_path / "windows.weights.h5", on_windows(layers))
    assert status("diff", write_v3(tmp_path / "linux.weights.h5", layers), windows) == 1
    said = capfd.readouterr().out
    assert "removed: /layers:" in said and "1 structural difference" in said and "Windows" in said
