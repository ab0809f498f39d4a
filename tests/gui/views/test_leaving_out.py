import h5py
import numpy as np

from h5studio.gui.views.model.health import Card, HealthView
from h5studio.gui.wizards.select import SelectWizard
from tests.gui.driving import finish, planned, select, settle


def test_health_leads_to_a_clean_copy(qtbot, workspace, tmp_path):
    x = np.random.default_rng(0).random((12, 3, 4))
    x[7], x[3, 2, 1], x[9, 1, 3] = x[2], np.nan, np.inf
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["x"], file["y"], file["x_test"] = x, np.arange(12), x[:2] + 1
    health = HealthView(workspace)
    qtbot.addWidget(health)
    health.present(select(workspace, tmp_path / "a.h5"))
    health.show()
    settle(workspace)
    _, button = (card.leave_out for card in health.findChildren(Card) if hasattr(card, "leave_out"))
    button.click()
    wizard = workspace.window.findChild(SelectWizard)
    planned(wizard)
    (output,) = finish(wizard).outputs
    kept = [0, 1, 2, 4, 5, 6, 8, 10, 11]
    with h5py.File(output) as file:
        assert file["y"][()].tolist() == kept
        assert np.array_equal(file["x"], x[kept])
        assert len(file["x_test"]) == 2
