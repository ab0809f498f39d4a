"""Containers whose index is at odds with their bytes."""

import io
import json
import struct
import zipfile

import numpy as np
import pytest
import safetensors
from safetensors.numpy import save_file

from h5studio.analysis.checking import check
from h5studio.core.errors import ReadError
from h5studio.formats.detect import open_source
from h5studio.formats.protobuf import Message
from h5studio.formats.tensorflow import table
from h5studio.models.health.findings import Severity
from h5studio.ops import append
from tests.formats.model_samples import KEPT
from tests.formats.test_safetensors import by_hand


def faults(file):
    with open_source(file) as source:
        found = check(source).findings
    return " ".join(each.message for each in found if each.severity is Severity.FAULT)


def at(start, stop, count=None):
    shape = [stop - start if count is None else count]
    return {"dtype": "U8", "shape": shape, "data_offsets": [start, stop]}


@pytest.mark.parametrize(
    ("header", "words"),
    [
        ({"b": at(4, 8), "a": at(0, 4)}, ""),
        ({"a": at(0, 4), "e": at(4, 4), "f": at(8, 8), "b": at(4, 8), "__metadata__": None}, ""),
        ({"a": at(0, 5), "b": at(4, 8)}, "overlap those of b"),
        ({"a": at(0, 8), "b": at(0, 8)}, "overlap those of a"),
        ({"a": at(0, 8), "b": at(1, 2), "c": at(5, 6)}, "overlap those of a"),
        ({"a": at(0, 3), "b": at(4, 8)}, "no tensor holds the 1 byte"),
        ({"a": at(2, 8)}, "no tensor holds the 2 bytes"),
        ({"a": at(0, 5)}, "no tensor holds the 3 bytes"),
        ({"a": at(0, 8), "e": at(3, 3)}, "inside another"),
        ({"a": at(0, 8, 7)}, "does not fit"),
        ({"a": at(False, 8)}, "offsets"),
        ({"a": at(0, 9)}, "ends too early"),
        ({"a": at(0, 8), "__metadata__": {"epoch": 3}}, "text"),
    ],
)
def test_check_fails_what_the_safetensors_library_refuses(header, words, tmp_path):
    file = by_hand(tmp_path / "a.safetensors", header, bytes(range(1, 9)))
    if words:
        with pytest.raises(safetensors.SafetensorError):
            safetensors.safe_open(file, "numpy")
        assert words in faults(file)
    else:
        assert safetensors.safe_open(file, "numpy").keys()
        assert not faults(file)


def test_only_the_tensors_that_overlap_are_refused(tmp_path):
    header = {"a": at(0, 3), "b": at(2, 4), "c": at(4, 6)}
    source = open_source(by_hand(tmp_path / "a.safetensors", header, bytes(range(6))))
    for path in ("/a", "/b"):
        with pytest.raises(ReadError, match="overlap"):
            source.read(path)
    assert source.read("/c").tolist() == [4, 5]


def test_a_tensor_in_two_shards_is_read_from_the_one_in_the_index(tmp_path):
    save_file({"a": np.arange(2), "b": np.arange(3)}, tmp_path / "1.safetensors")
    save_file({"b": np.arange(5, 8)}, tmp_path / "2.safetensors")
    index = tmp_path / "m.safetensors.index.json"
    index.write_text(json.dumps({"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}}))
    assert open_source(index).read("/b").tolist() == [5, 6, 7]
    assert "1.safetensors holds b" in faults(index)


def npy(values):
    np.save(buffer := io.BytesIO(), values)
    return buffer.getvalue()


def test_npz_members_that_share_bytes_or_a_name(tmp_path):
    np.savez(file := tmp_path / "a.npz", a=np.arange(3), b=np.arange(3))
    assert not faults(file)
    with zipfile.ZipFile(file, "a") as archive, pytest.warns(UserWarning, match="Duplicate"):
        archive.writestr("a.npy", npy(np.arange(4)))
    assert "a.npy more than once" in faults(file)
    np.savez(file, a=np.arange(3), b=np.arange(3))
    raw = bytearray(file.read_bytes())
    struct.pack_into("<I", raw, raw.rindex(b"PK\x01\x02") + 42, 0)  # where the last member begins
    file.write_bytes(raw)
    with pytest.raises(zipfile.BadZipFile):
        np.load(file)["b"]
    assert "overlap those of a" in faults(file)


def test_a_second_array_in_an_npy_file_is_mentioned(tmp_path):
    (file := tmp_path / "a.npy").write_bytes(npy(np.arange(3)) * 2)
    assert "Only the first array" in open_source(file).info().warnings[0]
    plan = append.plan(tmp_path / "new.h5", {"x": [file]})
    assert "Only the first array" in plan.report.warnings[0]


def test_checkpoint_entries_that_share_bytes(monkeypatch):
    entries, file = table.entries, min(KEPT.rglob("*.index"))

    def with_an_alias(span):
        found = list(entries(span))
        whole = (value for key, value in found[1:] if key[0] and Message.of(value).integer(5))
        return iter([*found, (b"zz", next(whole))])

    assert "overlap" not in faults(file)
    monkeypatch.setattr(table, "entries", with_an_alias)
    assert "overlap those of zz" in faults(file)
