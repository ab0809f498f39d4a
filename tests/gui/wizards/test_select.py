import h5py
import numpy as np

from h5studio.gui.wizards.merge import MergeWizard
from h5studio.gui.wizards.select import SelectWizard
from tests.gui.driving import finish, pick, planned, wait_for


def write(file):
    with h5py.File(file, "w") as out:
        out["x"], out["y"] = np.arange(6) // 2, np.arange(6)
    return file


def test_names_are_picked(workspace, tmp_path):
    wizard = SelectWizard(workspace, write(tmp_path / "a.h5"))
    wizard.show()
    wait_for(wizard.insert.isEnabled)
    pick(wizard.insert, "/y")
    wizard.where.insert("> 0")
    pick(wizard.pickers["unique"], "/x")
    planned(wizard)
    finish(wizard)
    with h5py.File(tmp_path / "a_selected.h5") as file:
        assert file["y"][()].tolist() == [1, 2, 4]


def test_a_name_is_added_to_a_condition(workspace, tmp_path):
    (wizard := SelectWizard(workspace, write(tmp_path / "a.h5"), "x > 0 and")).show()
    wizard.where.selectAll()
    wait_for(wizard.insert.isEnabled)
    pick(wizard.insert, "/y")
    assert wizard.where.text() == "x > 0 and /y "


def test_a_counter_is_picked(workspace, tmp_path):
    wizard = MergeWizard(workspace, [write(tmp_path / name) for name in ("a.h5", "b.h5")])
    wizard.show()
    wizard.case.setCurrentIndex(wizard.case.findData("concat"))
    planned(wizard)
    pick(wizard.marks["counter"], "/y")
    (output,) = planned(wizard).outputs
    finish(wizard)
    with h5py.File(output) as file:
        assert (file["y"][()].tolist(), len(file["x"])) == ([*range(12)], 12)
