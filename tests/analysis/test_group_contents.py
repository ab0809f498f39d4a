import h5py
import pytest

from h5studio.analysis.describe import describe
from h5studio.analysis.previews.groups import read_contents
from h5studio.formats.detect import open_source
from tests.models.model_files import mlp, write_legacy


def test_a_click_never_lists_all_of_a_huge_group_further_down(tmp_path, monkeypatch):
    file = write_legacy(tmp_path / "m.h5", mlp())
    with h5py.File(file, "r+") as h5:
        h5["log/steps/0"] = 1
        steps = h5["log/steps"]
        for number in range(1, 6000):
            steps.id.links.create_hard(b"%d" % number, h5.id, b"log/steps/0")
    with open_source(file) as source:
        ordered, order = [], source.ordered_names
        monkeypatch.setattr(source, "ordered_names", lambda at: ordered.append(at) or order(at))
        assert read_contents(source, "/").usage is None
        assert describe(source, "/dense/dense/kernel:0").is_model
        assert read_contents(source, "/dense").usage.datasets == 2
    assert "/log" in ordered
    assert "/log/steps" not in ordered


@pytest.mark.parametrize(("most", "count"), [(4, 4), (3, None), (0, None)])
def test_a_bounded_walk_is_whole_or_nothing(tmp_path, most, count):
    with h5py.File(tmp_path / "a.h5", "w") as h5:
        h5["a"] = h5["z/x"] = h5["z/y"] = 1
    with open_source(tmp_path / "a.h5") as source:
        nodes = source.walk_if_few("/", most)
    assert (nodes and len(nodes)) == count
