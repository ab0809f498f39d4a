import json
import shutil

import pytest

from h5studio.core.errors import ReadError
from h5studio.formats.detect import open_source
from tests.formats.model_samples import KEPT, copied, described, expected


def test_graphs_list_their_nodes_and_say_what_they_lack():
    plain, frozen = (open_source(KEPT / "graphdef" / name) for name in ("plain.pb", "frozen.pb"))
    assert [len(source.attrs()["nodes"]) for source in (plain, frozen)] == [334, 14]
    assert "no trained weights" in plain.info().notes[0]
    assert plain.attrs()["variables"] == 12
    assert frozen.info().title.startswith("Frozen")
    assert frozen.attrs()["nodes"][3].tolist() == (
        b"matmul",
        b"MatMul",
        b"x, matmul/ReadVariableOp",
    )


def test_a_truncated_graph_is_refused(tmp_path):
    (tmp_path / "a.pb").write_bytes((KEPT / "graphdef/plain.pb").read_bytes()[:30_001])
    with pytest.raises(ReadError, match="cut short"):
        open_source(tmp_path / "a.pb")


@pytest.mark.parametrize("name", ["", "saved_model.pb", "fingerprint.pb"])
def test_a_saved_model_has_signatures_and_a_configuration(name):
    with open_source(KEPT / "saved_model" / name) as source:
        assert described(source) == expected("saved_model")
        signatures = json.loads(source.attrs()["signatures"])
        config = json.loads(source.attrs()["model_config"])
    assert list(signatures) == ["serving_default"]
    serving = signatures["serving_default"]
    assert serving["inputs"]["input_2"]["shape"] == [None, 13]
    assert serving["outputs"]["dense_5"]["dtype"] == "float32"
    assert config["config"]["layers"][0]["config"]["batch_input_shape"] == [None, 13]


def test_either_half_of_a_saved_model_still_opens(tmp_path):
    folder = copied("saved_model", tmp_path / "a")
    (folder / "saved_model.pb").write_bytes(b"\x08\x01\x12\xff")
    with open_source(folder) as source:
        assert "saved_model.pb cannot be read" in source.info().warnings[0]
        assert described(source) == expected("saved_model")
    folder = copied("saved_model", tmp_path / "b")
    shutil.rmtree(folder / "variables")
    with open_source(folder) as source:
        assert "variables.index is missing" in source.info().warnings[0]
        assert "signatures" in source.attrs()
