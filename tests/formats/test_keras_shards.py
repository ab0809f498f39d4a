import json

import pytest

from h5studio.core.errors import ReadError
from h5studio.formats.detect import open_source
from tests.formats.model_samples import copied, described, expected

NAME = "variants/mlp_sharded.weights.json"


@pytest.fixture
def index(tmp_path):
    return copied(NAME, tmp_path)


def test_a_group_that_spans_shards_is_one_group(index):
    with open_source(index) as source:
        assert sorted(source.names("/layers/dense_1/vars")) == ["0", "1"]
        assert "name" in source.attrs("/layers/dense_1/vars")
        assert len(source.info().files) == 4


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_index_saved_on_windows(index, encoding):
    text = index.read_text().replace("\n", "\r\n").replace('"mlp_', '"C:\\\\run\\\\mlp_')
    index.write_bytes(text.encode(encoding))
    with open_source(index) as source:
        assert described(source) == expected(NAME)


def test_a_missing_shard_is_named_and_the_rest_reads(index):
    (index.parent / "mlp_sharded_00001.weights.h5").unlink()
    with open_source(index) as source:
        assert "mlp_sharded_00001.weights.h5 is missing" in source.info().warnings[0]
        broken = [node.path for node in source.walk() if node.problem]
        assert broken == ["/layers/dense_1/vars/(in mlp_sharded_00001.weights.h5)"]
        assert source.read("/layers/dense_2/vars/0").shape == (32, 2)


def test_shards_are_sought_beside_the_index_only(index, tmp_path):
    elsewhere = tmp_path / "elsewhere.weights.json"
    elsewhere.write_text(
        json.dumps({"weight_map": {"/a": "variants/mlp_sharded_00000.weights.h5"}})
    )
    with open_source(elsewhere) as source:
        assert source.info().files == (elsewhere,)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"weight_map": {\n"/a": "x.weights.h5",}}', "line 2"),
        ('{"weight_map": {"/a": 3}}', "not mapped to a file name"),
        ('{"weight_map": {"/a": "x.weights.h5", "/a": "y.weights.h5"}}', "twice"),
        ("{}", "weight_map"),
    ],
)
def test_a_bad_index_is_explained(index, text, words):
    index.write_text(text)
    with pytest.raises(ReadError, match=words):
        open_source(index)
