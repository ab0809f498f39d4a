import h5py
import numpy as np
import pytest

from h5studio.gui.compare.window import CompareWindow
from h5studio.gui.views.model.health import HealthView
from h5studio.gui.wizards.convert import ConvertWizard
from h5studio.gui.wizards.export import ExportWizard
from h5studio.gui.wizards.fuel import FuelWizard
from h5studio.gui.wizards.merge import MergeWizard
from tests.analysis.test_spare_rows import LABEL, preallocated
from tests.gui.driving import finish, planned, select, settle, text_of


@pytest.fixture
def files(tmp_path):
    return [preallocated(tmp_path / "a.h5"), preallocated(tmp_path / "b.h5", label=[*LABEL[:9], 5])]


@pytest.mark.parametrize("kind", [ExportWizard, ConvertWizard, MergeWizard, FuelWizard])
def test_a_wizard_offers_them(workspace, files, kind):
    subject = select(workspace, files[0], "/label")
    wizard = kind(workspace, subject if kind is ExportWizard else files)
    wizard.show()
    if kind is MergeWizard:
        wizard.case.setCurrentText("Shards of the same datasets")
    if kind is ConvertWizard:
        wizard.output.set_path(files[0].with_suffix(".npz"))
    assert "left out" in " ".join(planned(wizard).report.notes).lower()
    assert wizard.spare_rows.isVisible()
    wizard.spare_rows.click()
    (out,) = finish(wizard).outputs
    assert "--spare-rows" in wizard.command_line.text()
    if kind is ExportWizard:
        assert np.load(out).tolist() == LABEL.tolist()
    else:
        with np.load(out) if kind is ConvertWizard else h5py.File(out) as made:
            assert made["label"][:10].tolist() == LABEL.tolist()


def test_compare_and_health_offer_them(qtbot, workspace, files):
    window, health = CompareWindow(workspace, files), HealthView(workspace)
    qtbot.addWidget(health)
    health.present(select(workspace, files[0]))
    for widget, before, after in (
        (window, "No differences", "1 of 2 tensors differs"),
        (health, "No faults", "1 fault"),
    ):
        widget.show()
        settle(workspace)
        assert before in text_of(widget) and "left out" in text_of(widget)
        assert widget.spare_rows.isVisible()
        widget.spare_rows.click()
        settle(workspace)
        assert after in text_of(widget)
