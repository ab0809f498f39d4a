import h5py
import numpy as np
import pytest

from h5studio.analysis import usage as measuring
from h5studio.analysis.find import find
from h5studio.core import progress
from h5studio.core.errors import RefusedError
from h5studio.formats.detect import open_source


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("find") / "a.h5"
    with h5py.File(path, "w") as file:
        file.attrs["config"] = "x" * 500 + '"activation": "ReLU"' + "y" * 500
        file["model/Conv1/kernel"] = np.ones(100, "f4")
        file["model/Conv1/bias"] = np.ones(10, "f4")
        file["model/dense/kernel"] = np.ones(1000, "f4")
        file["model/Conv1"].attrs.update(rate=0.001, units=10)
        file["model/dense"].attrs.update(units=1, label="")
        file["model/loop"] = file["model"]
        file["tied"] = file["model/dense/kernel"]
        file["soft"] = h5py.SoftLink("/model/dense")
        file["cafe\u0301[0]"] = np.uint8(1)
        file.create_dataset("sparse", (10**6,), "u1", chunks=(50,))[0] = 1
    with open_source(path) as opened:
        yield opened


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        (" conv ", ["/model/Conv1"]),
        ("k*l", ["/model/Conv1/kernel", "/model/dense/kernel"]),
        ("ker?", []),
        ("conv*/kernel", ["/model/Conv1/kernel"]),
        ("/model/*/bias", ["/model/Conv1/bias"]),
        ("/conv*/bias", []),
        ("dense/ker", ["/model/dense/kernel"]),
        ("CAFÉ[0]", ["/cafe\u0301[0]"]),
        ("@unit", ["/model/Conv1", "/model/dense"]),
        ("@units=1", ["/model/dense"]),
        ("@ r* = 1e-3", ["/model/Conv1"]),
        ("@label", ["/model/dense"]),
        ('@="relu"', ["/"]),
    ],
)
def test_queries(source, query, expected):
    assert [hit.path for hit in find(source, query).hits] == expected


def test_a_hit_shows_the_text_around_the_match(source):
    (hit,) = find(source, "@config=relu").hits
    assert hit.detail.startswith("config = …") and "ReLU" in hit.detail and len(hit.detail) < 120


def test_hits_come_early_and_the_cap_is_told(source):
    class Collect(progress.Listener):
        def partial(self, value):
            early.extend(value)

    early = []
    with progress.listening(Collect()):
        search = find(source, "e", limit=3)
    assert (search.capped, search.count, tuple(early)) == (True, 3, search.hits)
    assert not find(source, "kernel", limit=2).capped


def test_an_empty_query_is_refused(source):
    with pytest.raises(RefusedError, match="nothing to search for"):
        find(source, " @ ")


def test_usage_counts_each_object_once(source):
    total = measuring.usage(source)
    assert (total.stored_bytes, total.nbytes) == (4440 + 1 + 50, 4440 + 1 + 10**6)
    assert (total.datasets, total.groups) == (5, 3)
    sizes = [(child.path, child.stored_bytes) for child in total.children]
    assert sizes[:2] == [("/model", 4440), ("/sparse", 50)] and ("/tied", 0) in sizes
    assert measuring.usage(source, "/tied").stored_bytes == 4000


def test_usage_keeps_only_the_largest_children(source, monkeypatch):
    monkeypatch.setattr(measuring, "MAX_CHILDREN", 1)
    total = measuring.usage(source)
    assert ([child.path for child in total.children], total.more_children) == (["/model"], 4)
    assert total.stored_bytes == 4491
