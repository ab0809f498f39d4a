import json

import h5py
import numpy as np
import pytest

from h5studio.analysis.checking import check
from h5studio.analysis.diff.comparing import compare_series
from h5studio.analysis.find import find
from h5studio.core import paths
from h5studio.core.outline import name_and_path
from h5studio.formats.detect import open_source
from h5studio.models.outline import read_outline
from tests.samples import SHARED

NETWORKS = SHARED / "samples" / "networks"
needs_samples = pytest.mark.skipif(not NETWORKS.is_dir(), reason="the samples are absent")


def outline_at(file):
    with open_source(file) as source:
        outline = read_outline(source)
        reached = [path for key in outline.entries["/"].children for path in leaves(outline, key)]
        for node in source.walk():
            assert node.is_group or not set(reached).isdisjoint(paths.lineage(node.path))
    return outline


def leaves(outline, key):
    children = outline.entries[key].children
    return [key] if children is None else [x for child in children for x in leaves(outline, child)]


def members(outline, key="/"):
    return [outline.entries[child] for child in outline.entries[key].children]


@needs_samples
def test_layers_have_the_names_order_and_counts_that_keras_gives():
    for name, model in json.loads((NETWORKS / "expected.json").read_text())["models"].items():
        outline = outline_at(NETWORKS / name)
        expected = [(layer["name"], layer["parameters"]) for layer in model["layers"]]
        found = [(x.label, x.parameters) for x in members(outline) if x.layer]
        assert found[-len(expected) :] == expected, name
        assert outline.entries["/"].parameters == model["parameters"], name


@needs_samples
def test_find_and_diff_use_the_names_of_the_tree():
    file = NETWORKS / "digits" / "fold0.keras"
    outline = outline_at(file)
    layer = [x for x in members(outline) if x.parameters][-1]
    kernel, bias = members(outline, layer.key)
    assert (kernel.label, bias.label, paths.name(kernel.key)) == ("kernel", "bias", "0")
    with open_source(file) as source, open_source(file.with_name("fold1.h5")) as other:
        for query in (f"{layer.label}/kernel", kernel.key):
            assert [(x.path, x.name) for x in find(source, query).hits] == [
                (kernel.key, kernel.name)
            ]
        (comparison,) = compare_series(source, other, weights_only=True)
    assert {x.path: x.name for x in comparison.changes}[kernel.key] == f"{layer.label}/kernel"


@pytest.mark.parametrize(("is_tracked", "expected"), [(True, "b10 a b9"), (False, "a b9 b10")])
def test_layers_are_in_the_saved_order_or_else_in_natural_order(tmp_path, is_tracked, expected):
    with h5py.File(tmp_path / "a.h5", "w", track_order=is_tracked) as h5:
        for name in ("b10", "a", "b9"):
            h5[f"{name}.weight"] = np.ones((2, 2))
    assert [x.label for x in members(outline_at(tmp_path / "a.h5"))] == expected.split()


def test_a_finding_has_the_name_and_its_json_the_path(tmp_path):
    with h5py.File(tmp_path / "a.weights.h5", "w") as h5:
        h5["layers/dense/vars/0"] = np.full((3, 4), np.nan, "f4")
        h5["layers/dense/vars/1"] = np.zeros(4, "f4")
        h5["layers/dense/vars"].attrs["name"] = "head"
        h5.create_group("notes").attrs["author"] = "me"
        h5.create_group("vars")
    assert [x.label for x in members(outline_at(tmp_path / "a.weights.h5"))] == ["head", "notes"]
    with open_source(tmp_path / "a.weights.h5") as source:
        (finding,) = check(source).findings
    assert name_and_path(finding.name, finding.path) == "head/kernel (/layers/dense/vars/0)"
    assert finding.as_json()["path"] == "/layers/dense/vars/0" and "name" not in finding.as_json()


@pytest.mark.parametrize(
    "names",
    [
        ["a.weight", "a.b.weight", "a", "a/b.weight", "a..weight", ".weight", "b.", "..."],
        ["x." * 2000 + "weight", "y.weight"],
        [f"expert.{number}.weight" for number in range(1001)],
    ],
)
def test_odd_names_are_all_there_and_differ_from_their_neighbours(tmp_path, names):
    np.savez(tmp_path / "odd.npz", **dict.fromkeys(names, np.ones((2, 2), "f4")))
    outline = outline_at(tmp_path / "odd.npz")
    for key, entry in outline.entries.items():
        labels = [x.label for x in members(outline, key)] if entry.children else []
        assert len(set(labels)) == len(labels) <= 1000 and all(labels)
