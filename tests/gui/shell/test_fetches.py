import h5py
import numpy as np
from PySide6.QtWidgets import QPushButton

from h5studio.files.urls import locate
from h5studio.gui.compare.window import CompareWindow
from h5studio.gui.panels.statistics import StatisticsPanel
from h5studio.gui.settings import settings_file
from h5studio.gui.widgets.url_dialog import UrlDialog
from tests.gui.driving import select, settle, shown, text_of, wait_for


def test_a_url_opens_and_is_read_whole_only_when_allowed(window, server, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["x"] = np.ones((10_000, 1000), "f4")
    window.bars.actions["open-url"].trigger()
    dialog = shown(window, UrlDialog)
    dialog.accept()
    assert "not a URL" in text_of(dialog)
    dialog.field.setText(server.url.replace("//", "//me:SECRET@") + "/a.h5?t=SECRET")
    dialog.accept()
    (url,) = wait_for(lambda: list(window.workspace.files))
    assert "read-only" in select(window.workspace, url, "/x").owner.read_only
    wait_for(lambda: "Read all of a.h5?" in text_of(window.alerts))
    settle(window.workspace)
    assert server.served < 20e6
    assert "from a file of 40" in text_of(window.statusBar())

    next(b for b in window.alerts.findChildren(QPushButton) if b.isVisible()).click()
    panel = shown(window, StatisticsPanel)
    wait_for(lambda: panel.stats and panel.stats.exact)
    assert panel.stats.mean == 1
    assert server.served > 40e6
    assert [str(file) for file in window.settings.recent] == [f"{server.url}/a.h5"]
    assert "SECRET" not in settings_file().read_text() + window.windowTitle() + text_of(window)


def test_compare_asks_before_it_fetches(workspace, server, tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["x"] = np.ones((3000, 1000), "f4")
    compare = CompareWindow(workspace, [tmp_path / "a.h5", locate(f"{server.url}/a.h5")])
    compare.show()
    wait_for(compare.fetch.isVisible)
    assert server.served < 9e6
    compare.fetch.click()
    (comparison,) = wait_for(lambda: compare.comparisons).values()
    assert not any(change.differing for change in comparison.changes)
    assert server.served > 12e6
