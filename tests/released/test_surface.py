"""A program written against a release keeps working: things may be added, and nothing else."""

import json

import pytest

import h5studio
from tests.released import surface
from tests.samples import DEMO, PROJECT


@pytest.fixture(params=sorted(PROJECT.glob("tests/frozen/surface-*.json")), ids=lambda f: f.stem)
def released(request):
    return json.loads(request.param.read_text())


def test_every_name_is_still_offered(released):
    assert set(released["all"]) <= set(h5studio.__all__)
    today = surface.exceptions()
    for name, bases in released["exceptions"].items():
        assert set(bases) <= set(today[name]), name


def test_every_command_line_is_still_accepted(released):
    commands = surface.commands()
    for command, before in released["commands"].items():
        today = commands[command]
        for name, old in before.items():
            new, where = today[name], f"{command} {name}"
            assert (new["takes"], new["repeats"]) == (old["takes"], old["repeats"]), where
            assert new["required"] <= old["required"], where
            if new["choices"]:
                assert old["choices"] and set(old["choices"]) <= set(new["choices"]), where
        assert not [name for name in today.keys() - before.keys() if today[name]["required"]]


def test_every_call_is_still_accepted_with_the_same_defaults(released):
    signatures = surface.signatures()
    for function, before in released["signatures"].items():
        today = signatures[function]
        by_position = [parameter for parameter in before if parameter[1] != "KEYWORD_ONLY"]
        assert today[: len(by_position)] == by_position, function
        assert [parameter for parameter in before if parameter not in today] == [], function
        added = [parameter for parameter in today if parameter not in before]
        assert [name for name, _, default in added if default is None] == [], function


def test_every_json_key_is_still_given_with_its_type(released, tmp_path):
    today = surface.json_keys(tmp_path)
    for line, before in released["json"].items():
        assert sorted(set(before) - set(today[line])) == [], line


def test_a_node_has_what_the_manual_offers():
    with h5studio.open(DEMO / "shared_fold0.h5") as source:
        node = next(node for node in source.walk() if node.name == "kernel:0")
    assert node.path.endswith("/kernel:0")
    assert (node.kind, node.shape[:2], node.dtype, node.problem) == (
        "dataset",
        (3, 3),
        "float32",
        "",
    )
