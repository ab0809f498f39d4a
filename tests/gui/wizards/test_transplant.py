"""Pairing layers by hand."""

import h5py

from h5studio.gui.wizards.transplant import TransplantWizard
from tests.gui.driving import planned, wait_for
from tests.ops.folds import save_plain


def test_a_layer_is_paired_by_hand_when_no_name_matches(workspace, tmp_path):
    old = save_plain(tmp_path / "a.h5", **{"one/w": [1.0], "two/w": [2.0]})
    new = save_plain(tmp_path / "b.h5", **{"first/w": [0.0], "second/w": [0.0]})
    wizard = TransplantWizard(workspace, [old, new])
    wizard.show()
    wait_for(lambda: wizard.layers.records.rows and not wizard.is_planning)
    assert not wizard.start_button.isEnabled()
    wizard.layers.selectRow(1)
    wizard.donor.activated.emit(wizard.donor.findText("two"))
    planned(wizard)
    wait_for(lambda: [graft.donor for graft in wizard.layers.records.rows] == [None, "two"])
    assert "two=second" in wizard.command_line.text() and wizard.donor.currentText() == "two"
    wizard.start_button.click()
    with h5py.File(wait_for(lambda: wizard.outcome).outputs[0]) as result:
        assert (result["first/w"][0], result["second/w"][0]) == (0, 2)
