import subprocess
import sys

import h5py
import numpy as np
import pytest

import h5studio
from h5studio.analysis.describe import describe
from h5studio.analysis.showing import show
from h5studio.conventions import table
from h5studio.conventions.convention import Convention
from h5studio.core.records import Axis
from h5studio.ops import fuel


@pytest.fixture
def file(tmp_path):
    with h5py.File(tmp_path / "set.h5", "w") as out:
        out["x"], out["y"], out["other"] = np.ones((10, 2)), np.ones(10), [1, 2]
    fuel.run(fuel.plan([tmp_path / "set.h5"], ["train=0:8", "test=8:10"]))
    return tmp_path / "set.h5"


def test_the_table_loads_no_convention_until_it_is_asked():
    code = "import sys, h5studio.conventions.rows_in_use; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_opening_a_plain_file_imports_no_convention(tmp_path):
    with h5py.File(tmp_path / "plain.h5", "w") as out:
        out["x"] = [1, 2]
    code = """if True:
        import sys, h5studio
        from h5studio.conventions import decoded, table
        with h5studio.open(sys.argv[1]) as source:
            decoded.decoded(source), table.on_opening(source)
        modules = {f"h5studio.conventions.{row.module}" for row in table.CONVENTIONS}
        print([*modules & {*sys.modules}])
    """
    assert (
        subprocess.check_output([sys.executable, "-c", code, tmp_path / "plain.h5"]).strip()
        == b"[]"
    )


@pytest.mark.parametrize("row", table.CONVENTIONS, ids=lambda row: row.name)
def test_a_row_says_whether_it_is_asked_on_opening(row):
    asked = ("decode", "default_plot", "kind_of_file")
    own = [getattr(row.load(), name) is not getattr(Convention, name) for name in asked]
    assert row.decodes == own[0] == any(own)


def test_the_splits_are_facts_of_the_file(file):
    with h5studio.open(file) as source:
        assert table.facts(source) == {
            "Fuel splits": (("train", "8 rows, 0:8\nx, y"), ("test", "2 rows, 8:10\nx, y"))
        }


def test_an_edit_that_takes_a_dataset_from_the_splits_warns(file):
    with h5studio.edit(file) as editor:
        editor.delete("/other")
    warned = pytest.warns(h5studio.ResultWarning, match="splits will still name /y")
    with warned, h5studio.edit(file) as editor:
        editor.delete("/y")


def test_views_show_the_axes_that_a_convention_labels(file, monkeypatch):
    class Named(Convention):
        def label_axes(self, path, axes):
            return Axis("time"), *axes[1:]

    monkeypatch.setattr(table, "conventions_of", lambda source: [Named(source)])
    with h5studio.open(file) as source:
        assert describe(source, "/x").axes == (Axis("time"), Axis())
        assert ("Axis 0", "time") in show(source, "/x", None, as_json=False).sections[0].rows


@pytest.mark.parametrize("attrs", [{"Conventions": "CFD solver"}, {"encoding-type": "utf8"}])
def test_attributes_that_only_resemble_a_convention(tmp_path, attrs):
    files = [tmp_path / "a.h5", tmp_path / "b.h5"]
    for at, path in enumerate(files):
        with h5py.File(path, "w") as made:
            made.attrs.update(attrs)
            made.create_dataset("x", data=[at, 5]).attrs["scale_factor"] = 2.0
    h5studio.merge(files, tmp_path / "out.h5", concat=True)
    with h5studio.open(tmp_path / "out.h5") as source:
        assert source.read("/x", decode=True).tolist() == [0, 5, 1, 5]
