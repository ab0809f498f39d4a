import json
import math
import subprocess
import sys

import numpy as np
import pytest

from h5studio.core.records import Trait
from h5studio.formats.detect import format_of, open_source
from h5studio.formats.incoming import open_incoming
from h5studio.formats.table import FORMATS, WRITTEN, format_named
from h5studio.ops import convert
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
    assert format_of(tmp_path / "model.h5").key == key


def test_listing_a_checkpoint_loads_no_heavy_library():
    script = (
        "import sys; from h5studio.formats.detect import open_source;"
        "list(open_source(sys.argv[1]).walk());"
        "print({'h5py', 'ml_dtypes', 'tensorflow'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, KEPT / "tf2"]).strip() == b"set()"


def test_the_table_imports_no_format():
    script = (
        "import sys, h5studio.formats.table;"
        "print([name for name in sys.modules if name.startswith('h5studio.formats.')])"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert loaded.strip() == "['h5studio.formats.table']"


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    np.savez_compressed(folder / "a.npz", **ARRAYS)
    np.save(folder / "a.npy", ARRAYS["group/fortran"])
    return [*(KEPT / name for name in EXPECTED), *folder.iterdir()]


@pytest.mark.parametrize("row", FORMATS, ids=lambda row: row.key)
def test_the_contract(row, samples):
    own = [file for file in samples if format_of(file) is row]
    assert own, f"add a sample of {row.title} to tests/formats/models"
    assert hasattr(row.module, "writer") == row.is_written
    for file in own:
        with open_source(file) as source:
            info = source.info()
            assert info.format == row.key and (Trait.NATIVE in info.traits) == row.is_native
            assert bool(source.originals()) == (Trait.CLONEABLE in info.traits)
            check_contract(source, most_objects=40)
            runs = source.placement(list(source.walk())).runs
            assert not runs or Trait.PLACED in info.traits
            for path, run in runs.items():
                size = math.prod(run.shape) * run.dtype.itemsize
                values = np.fromfile(run.file or file, np.uint8, size, offset=run.offset)
                assert values.tobytes() == source.read(path).tobytes()


@pytest.mark.parametrize("row", WRITTEN, ids=lambda row: row.key)
def test_what_a_format_writes_it_reads_back(row, tmp_path):
    name, output = "mlp/shared_fold0.keras", tmp_path / f"out{row.endings[0]}"
    if row.module.writer().needs:
        name = next(name for name in (name, *EXPECTED) if format_of(KEPT / name) is row)
    convert.run(convert.plan(KEPT / name, output))
    assert format_of(output) is row is format_named(output)
    with open_source(output) as source:
        assert described(source) == expected(name)


def test_the_contract_of_csv(tmp_path):
    (tmp_path / "a.csv").write_text("name,x\na,1\nb,2\n")
    (tmp_path / "b.csv").write_text("1,2\n3,4\n5,6\n")
    for file in tmp_path.iterdir():
        with open_incoming(file) as source:
            check_contract(source)
