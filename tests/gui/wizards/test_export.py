import h5py
import numpy as np

from h5studio.core.changes import Duplicate
from h5studio.edits.steps import Step
from h5studio.gui.wizards.export import ExportWizard
from tests.gui.driving import finish, planned, select, text_of
from tests.systems import shell_words


def test_the_slice_shown_goes_to_csv(workspace, tmp_path):
    cube = np.arange(24).reshape(2, 3, 4)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["../my cube"] = cube
    subject = select(workspace, tmp_path / "a.h5", "/../my cube")
    workspace.set_slice((range(1, 2), range(3), range(4)))
    wizard = ExportWizard(workspace, subject)
    wizard.show()
    wizard.selection.setText("7")
    assert planned(wizard) is None and "index 7 is outside" in text_of(wizard)
    wizard.shown_button.click()
    wizard.format.setCurrentText("CSV")
    wizard.format.activated.emit(1)
    assert finish(wizard).outputs == (tmp_path / "a_my_cube.csv",)
    assert np.array_equal(np.loadtxt(tmp_path / "a_my_cube.csv", delimiter=","), cube[1])
    assert shell_words(wizard.command_line.text())[-2:] == ["--slice", "1, :, :"]


def test_unsaved_edits_are_exported(workspace, tmp_path):
    file = tmp_path / "a.h5"
    with h5py.File(file, "w") as opened:
        opened["old"] = [1, 2]
    select(workspace, file)
    workspace.set_changes(file, (Step("Duplicate", (Duplicate("/new", "/old"),)),))
    wizard = ExportWizard(workspace, select(workspace, file, "/new"))
    assert np.load(finish(wizard).outputs[0]).tolist() == [1, 2]
    assert wizard.command_line.text() == ""
