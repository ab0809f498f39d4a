import json
import subprocess
import sys

import numpy as np
import pytest

from h5studio.formats.detect import identify, open_source
from h5studio.formats.incoming import open_incoming
from tests.formats.contract import check_contract
from tests.formats.model_samples import EXPECTED, KEPT, described, expected
from tests.formats.test_npz import ARRAYS
from tests.samples import MODELS, needs_shared


@pytest.mark.parametrize("name", EXPECTED)
def test_every_tensor_reads_as_its_framework_read_it(name):
    with open_source(KEPT / name) as source:
        assert described(source) == expected(name)
        assert not source.info().warnings
        assert all(file.is_file() for file in source.info().files)


@needs_shared
def test_every_shared_model_reads_with_its_listed_hashes():
    for name, facts in json.loads((MODELS / "expected.json").read_text())["files"].items():
        with open_source(MODELS / name) as source:
            found = described(source)
        for tensor, want in facts["tensors"].items():
            assert found[tensor.lstrip("/")] == [want["shape"], want["dtype"], want["sha256"]], name


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("mlp/shared_fold0.keras", "keras"),
        ("variants/mixed.safetensors", "safetensors"),
        ("variants/mlp_sharded.weights.json", "keras-shards"),
        ("graphdef/frozen.pb", "graphdef"),
        ("graphdef/plain.pb", "graphdef"),
        ("saved_model/saved_model.pb", "saved_model"),
        ("tf2/checkpoint", "tf-checkpoint"),
    ],
)
def test_content_decides_and_not_the_name(name, key, tmp_path):
    (tmp_path / "model.h5").write_bytes((KEPT / name).read_bytes())
    assert identify(tmp_path / "model.h5") == key


def test_listing_a_checkpoint_loads_no_heavy_library():
    script = (
        "import sys; from h5studio.formats.detect import open_source;"
        "list(open_source(sys.argv[1]).walk());"
        "print({'h5py', 'ml_dtypes', 'tensorflow'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, KEPT / "tf2"]).strip() == b"set()"


@pytest.mark.parametrize("name", EXPECTED)
def test_the_contract(name):
    with open_source(KEPT / name) as source:
        check_contract(source, most_objects=40)


def test_the_contract_of_numpy_files_and_csv(tmp_path):
    np.savez_compressed(tmp_path / "a.npz", **ARRAYS)
    np.save(tmp_path / "a.npy", ARRAYS["group/fortran"])
    (tmp_path / "a.csv").write_text("name,x\na,1\nb,2\n")
    (tmp_path / "b.csv").write_text("1,2\n3,4\n5,6\n")
    for file in tmp_path.iterdir():
        with open_incoming(file) as source:
            check_contract(source)
