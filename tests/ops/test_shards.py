"""Shards, as the safetensors library and Transformers read them."""

import json
import os
import subprocess

import numpy as np
import pytest

import h5studio
from tests.samples import PROJECT

FOLDER = PROJECT / "tests/formats/models/huggingface"


@pytest.fixture
def model(tmp_path):
    from safetensors.numpy import save_file

    random = np.random.default_rng(0)
    tensors = {
        f"layer.{n}.wéight": random.normal(size=random.integers(0, 30, n % 3)).astype(
            f"f{2 << n % 3}"
        )
        for n in range(40)
    }
    save_file(tensors, tmp_path / "model.safetensors", {"note": "kept"})
    return tmp_path / "model.safetensors", tensors


def loaded(index):
    from safetensors import safe_open

    listed, tensors = json.loads(index.read_bytes()), {}
    for name, shard in listed["weight_map"].items():
        with safe_open(index.with_name(shard), "np") as opened:
            assert opened.metadata() == {"format": "pt", "note": "kept"}
            tensors[name] = opened.get_tensor(name)
    assert listed["metadata"]["total_size"] == sum(values.nbytes for values in tensors.values())
    return tensors


def assert_same(found, wanted):
    assert found.keys() == wanted.keys()
    for name in wanted:
        np.testing.assert_array_equal(found[name], wanted[name], strict=True)


def test_every_limit_is_kept_header_and_all(model, tmp_path):
    file, tensors = model
    with pytest.raises(
        h5studio.RefusedError, match=r"layer\.\d+\.wéight.*\(([\d,]+) bytes"
    ) as refusal:
        h5studio.split(file, max_size=1000, shards=True)
    least = int(refusal.value.problem.split("(")[1].split()[0].replace(",", ""))
    for limit in range(least, least + 9000, 431):
        index, *shards = h5studio.split(file, max_size=limit, shards=True, force=True)
        assert max(shard.stat().st_size for shard in shards) <= limit
        assert sorted(index.parent.iterdir()) == [*shards, index]
        assert_same(loaded(index), tensors)


@pytest.mark.parametrize("count", [1, 3, 39, 40])
def test_a_number_of_shards(model, count):
    index, *shards = h5studio.split(model[0], parts=count, shards=True)
    assert shards[-1].name == f"model-{count:05}-of-{count:05}.safetensors"
    assert len(set(json.loads(index.read_bytes())["weight_map"].values())) == count
    assert_same(loaded(index), model[1])


def test_the_configuration_comes_along_and_no_input_is_replaced(model, tmp_path):
    (tmp_path / "config.json").write_text("{}")
    index, *_, config = h5studio.split(model[0], parts=2, shards=True)
    assert config == index.with_name("config.json") and config.read_text() == "{}"
    with pytest.raises(h5studio.RefusedError, match="would replace this input"):
        h5studio.split(index.parent, parts=3, shards=True, out_dir=index.parent, force=True)
    with pytest.raises(h5studio.OutputExistsError, match="2 shards of an earlier split"):
        h5studio.split(model[0], parts=3, shards=True)
    with pytest.warns(h5studio.ResultWarning, match="Transformers loads that"):
        h5studio.split(model[0], parts=2, shards=True, out_dir=tmp_path)


@pytest.mark.optin
def test_transformers_loads_them(tmp_path):
    if not (python := os.environ.get("H5STUDIO_TORCH_PYTHON")):
        pytest.skip("H5STUDIO_TORCH_PYTHON is not set")
    h5studio.split(FOLDER, parts=5, shards=True, out_dir=tmp_path)
    code = """import sys, torch, transformers
load = transformers.AutoModelForCausalLM.from_pretrained
a, b = (load(folder).state_dict() for folder in sys.argv[1:])
assert a.keys() == b.keys() and all(torch.equal(a[name], b[name]) for name in a)"""
    subprocess.run([python, "-c", code, FOLDER, tmp_path], check=True)
