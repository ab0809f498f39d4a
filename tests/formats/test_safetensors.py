import json

import numpy as np
import pytest
from safetensors.numpy import save_file

from h5studio.core.errors import ReadError
from h5studio.formats.detect import open_source


def by_hand(file, header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    file.write_bytes(len(text).to_bytes(8, "little") + text + data)
    return file


def test_values_and_metadata(tmp_path):
    weight = np.arange(12, dtype="f4").reshape(3, 4)
    save_file({"fc.weight": weight}, tmp_path / "a.safetensors", {"format": "pt"})
    with open_source(tmp_path / "a.safetensors") as source:
        assert source.attrs() == {"format": b"pt"}
        assert source.read("/fc.weight", np.s_[::2, 1]).tolist() == [1, 9]


def test_eight_bit_floats(tmp_path):
    header = {"x": {"dtype": "F8_E4M3", "shape": [2], "data_offsets": [0, 2]}}
    source = open_source(by_hand(tmp_path / "a", header, b"\x38\x7e"))
    assert source.read("/x").astype(float).tolist() == [1.0, 448.0]


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"dtype": "F32", "shape": [2], "data_offsets": [0, 8]}, "ends too early"),
        ({"dtype": "F32", "shape": [2], "data_offsets": [0, 4]}, "does not fit"),
        ({"dtype": "F32", "shape": [1], "data_offsets": [-4, 0]}, "ends too early"),
        ({"dtype": "F32", "shape": [-1], "data_offsets": [0, 4]}, "shape"),
        ({"dtype": "U8", "shape": [1] * 40, "data_offsets": [0, 1]}, "32 axes"),
        ({"dtype": "F4", "shape": [2], "data_offsets": [0, 1]}, "F4 cannot be decoded"),
        (7, "lacks a type"),
    ],
)
def test_a_bad_tensor_spoils_only_itself(entry, words, tmp_path):
    good = {"dtype": "U8", "shape": [], "data_offsets": [0, 1]}
    source = open_source(by_hand(tmp_path / "a", {"bad": entry, "good": good}, b"\x07abc"))
    assert words in source.node("/bad").problem
    assert "/bad" in source.info().warnings[0]
    assert source.read("/good") == 7


@pytest.mark.parametrize(
    ("header", "words"),
    [
        (b'{"a": 1, "a": 2}', "twice"),
        (b'{"a":' * 100_000, "not a JSON object"),
        (b'{"\\ud800": 1}', "not a JSON object"),
        (b'{"%b": 1}' % (b"a/" * 3000), "limit of 4,096"),
    ],
    ids=["repeat", "deep", "surrogate", "long"],
)
def test_a_bad_header_is_refused(header, words, tmp_path):
    with pytest.raises(ReadError, match=words):
        open_source(by_hand(tmp_path / "a", header))


def test_a_set_of_shards_names_the_missing_one(tmp_path):
    save_file({"a": np.ones(2)}, tmp_path / "m-1.safetensors")
    index = tmp_path / "m.safetensors.index.json"
    index.write_text(json.dumps({"weight_map": {"a": "m-1.safetensors", "b": "m-2.safetensors"}}))
    with open_source(index) as source:
        assert source.read("/a").tolist() == [1, 1]
        with pytest.raises(ReadError, match=r"/b: .*m-2\.safetensors"):
            source.read("/b")
