"""`h5studio layers` and `h5studio.layers`."""

import json
from pathlib import Path

import numpy as np
import pytest

import h5studio
from tests.models.model_files import mlp, write_legacy, write_plain
from tests.models.test_graph import NETWORKS, assert_layers
from tests.samples import needs_shared


@needs_shared
@pytest.mark.parametrize("is_command", [False, pytest.param(True, marks=pytest.mark.optin)])
def test_every_sample_agrees_with_keras(cli, is_command):
    told = json.loads((NETWORKS / "expected.json").read_text())
    for name, expected in (told["models"] | {"faults/export": told["faults"]["export"]}).items():
        file = NETWORKS / name
        found = (
            json.loads(cli("layers", file, "--json").stdout)
            if is_command
            else h5studio.layers(file)
        )
        assert found["parameters"] == expected["parameters"]
        with h5studio.open(file) as source:
            assert_layers(source, found["layers"], expected["layers"])


@needs_shared
def test_the_table_and_the_json(cli):
    file = NETWORKS / "faults/export"
    lines = [" ".join(line.split()) for line in cli("layers", file).stdout.splitlines()]
    assert "second (Dense) (None, 8) 104 first" in lines
    assert lines[-1] == "Total params: 215"
    assert json.loads(cli("layers", file, "--json").stdout) == h5studio.layers(file)


def test_a_file_without_wiring_says_so(cli, tmp_path):
    done = cli("layers", write_legacy(tmp_path / "weights.h5", mlp()))
    assert done.returncode == 0
    assert "has no wiring" in done.stdout
    assert "Connected to" not in done.stdout


def test_a_data_file_is_refused(tmp_path):
    with pytest.raises(h5studio.RefusedError, match="no layers"):
        h5studio.layers(write_plain(tmp_path / "data.h5", {"x": np.eye(3)}))


@pytest.mark.parametrize("name", ["frozen.keras", "frozen.h5"])
def test_trainable_totals_are_those_of_keras(cli, name):
    """A frozen, nested trunk under a head with BatchNormalization."""
    lines = cli("layers", Path(__file__).with_name(name)).stdout.splitlines()
    assert lines[-2:] == ["Trainable params: 250", "Non-trainable params: 56"]
