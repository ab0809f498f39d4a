"""Datasets get into a wizard from a tree, without typing."""

import h5py
import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from h5studio.gui.widgets.path_picker import PathTree
from h5studio.gui.wizards.append import AppendWizard
from h5studio.gui.wizards.extract import ExtractWizard
from h5studio.gui.wizards.select import SelectWizard
from tests.gui.driving import drag, finish, shown, wait_for


@pytest.fixture
def files(tmp_path):
    for name, start in (("a.h5", 0), ("b.h5", 10)):
        with h5py.File(tmp_path / name, "w") as out:
            for step, path in enumerate(("x", "meta/y", "meta/z"), 1):
                out.create_dataset(path, data=(np.arange(2) + start) * step, maxshape=(None,))
    return tmp_path / "a.h5", tmp_path / "b.h5"


def test_append_with_two_companions(workspace, files):
    own, other = files
    (wizard := AppendWizard(workspace, own, "/x", [])).show()
    drag(wizard, [(other, "/x")])
    drag(wizard, [(own, "/meta/y"), (own, "/x"), (own, "/meta/z")])
    wizard.add_companion().remove.click()
    y, z = wizard.companions
    drag(wizard, [(other, "/meta/y")], y.data)
    z.data.set_path(other)
    z.inner.button.click()
    tree = shown(wizard, PathTree)
    wait_for(lambda: tree.values)
    QTest.keyClicks(tree.filter, "meta")
    QTest.keyClick(tree.filter, Qt.Key.Key_Down)
    QTest.keyClick(tree.filter, Qt.Key.Key_Return)
    assert finish(wizard)
    with h5py.File(own, locking=False) as result:
        added = [result[path][2:].tolist() for path in ("x", "meta/y", "meta/z")]
    assert added == [[10, 11], [20, 22], [30, 33]]


def test_select_and_extract_take_only_their_own_file(workspace, files):
    own, other = files
    (wizard := SelectWizard(workspace, own)).show()
    wait_for(wizard.insert.isEnabled)
    unique = wizard.pickers["unique"]
    drag(wizard, [(other, "/x")], unique)
    assert unique.chosen == []
    drag(wizard, [(own, "/meta/y")], unique)
    drag(wizard, [(own, "/x")])
    assert (unique.chosen, wizard.where.text()) == (["/meta/y"], "/x ")
    (wizard := ExtractWizard(workspace, own, ["/x"])).show()
    drag(wizard, [(own, "/meta/z"), (other, "/meta/y")])
    assert wizard.values()["chosen"] == ["/x", "/meta/z"]
