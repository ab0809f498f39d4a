import numpy as np
from PySide6.QtCore import Qt

from tests.gui.driving import drop, settle, text_of
from tests.gui.views.graph.test_graph import graph_of, number_of
from tests.models.classifier import NAMES, X, Y, write_classifier, write_rows


def test_drop_data_run_all_rows_and_visit_the_worst(pane, workspace, qtbot, tmp_path):
    hidden, shares = write_classifier(tmp_path / "m.h5")
    view = graph_of(pane, workspace, tmp_path / "m.h5")
    drop(view, [write_rows(tmp_path / "d.h5")])
    settle(workspace)
    panel = view.panel

    def mark(label):
        pane.grab()
        return view.canvas.scene.shading.marks[number_of(view, label)].text

    assert list(workspace.files) == [tmp_path / "m.h5"]
    assert mark("out") == f"{NAMES[shares[0].argmax()]}: {shares[0].max():.1%}"
    qtbot.mouseClick(panel.count, Qt.MouseButton.LeftButton)
    settle(workspace)
    pane.grab()
    assert f"{(shares.argmax(1) == Y).mean():.2%}" in panel.verdict.text()
    table, worst = panel.mistakes.table, shares[np.arange(len(Y)), Y].argmin()
    first = table.visualRect(table.records.index(0, 0)).center()
    qtbot.mouseClick(table.viewport(), Qt.MouseButton.LeftButton, pos=first)
    settle(workspace)
    assert (panel.row.text(), panel.row_page.label.text()) == (
        f"{worst}",
        f"Label: {NAMES[Y[worst]]}",
    )
    assert mark("hidden") == f"{np.sqrt((hidden[worst] ** 2).mean()):.3g}"
    view.pick(number_of(view, "hidden"))
    settle(workspace)
    assert panel.row_page.title.text() == "hidden · 6"
    panel.tabs.setCurrentIndex(2)
    assert mark("hidden") == "1 silent"
    write_rows(tmp_path / "e.h5", y=Y * 0)
    view.run_on(tmp_path / "e.h5")
    settle(workspace)
    assert (panel.census, panel.row_page.label.text()) == (None, f"Label: {NAMES[0]}")
    panel.count.click()
    settle(workspace)
    workspace.reload(tmp_path / "m.h5")
    settle(workspace)
    assert (panel.census, panel.run.row) == (None, 0)
    panel.put_away()
    assert (view.canvas.scene.shading, view.colouring.value) == (None, "Layer type")


def test_wrong_data_is_explained_and_a_dropped_model_opens(pane, workspace, tmp_path):
    write_classifier(tmp_path / "m.h5")
    write_classifier(tmp_path / "other.h5")
    view = graph_of(pane, workspace, tmp_path / "m.h5")
    drop(view, [write_rows(tmp_path / "d.h5", x=X[:, :3])])
    settle(workspace)
    assert "expects rows of 4, and got 3" in text_of(view.panel.row_page)
    view.panel.count.click()
    view.panel.count.click()
    assert (view.panel.verdict.text().strip(), view.panel.census) == ("Stopped.", None)
    drop(view, [tmp_path / "other.h5"])
    settle(workspace)
    assert tmp_path / "other.h5" in workspace.files
    assert view.panel.isHidden()
