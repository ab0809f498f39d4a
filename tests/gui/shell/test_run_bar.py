import h5py
import numpy as np
from PySide6.QtCore import QRectF, Qt
from PySide6.QtTest import QTest

from tests.gui.driving import drop, select, settle, wait_for
from tests.training_runs import states, write_run


def spoil(at, now, before):
    if at == 5:
        now["out.weight"][2, 3] = np.nan


def open_run(window, folder):
    drop(window, [folder])
    wait_for(lambda: window.run_bar and window.run_bar.state.timeline.is_complete)
    settle(window.workspace)
    return window.run_bar


def test_a_dropped_run_names_its_first_fault_and_goes_there(window, tmp_path):
    bar = open_run(window, write_run(tmp_path / "run", states(fault=spoil)))
    view = window.pane.view
    assert (window.pane.title, bar.title.text()) == ("Timeline", "Epoch 8")
    wait_for(lambda: view.verdict.text() == "First at epoch 6: in out, 1 NaN value in weight.")
    assert [row.title for row in view.table.records.rows] == ["hidden", "out"]
    view.go_button.click()
    settle(window.workspace)
    assert (bar.title.text(), view.table.current.layer) == ("Epoch 6", "out")
    assert window.workspace.on_disk(tmp_path / "run").name == "epoch6.safetensors"
    assert "epoch6" in window.workspace.subject.owner.read_only


def test_scrubbing_keeps_zoom_and_colours_and_passes_a_cut_file(window, tmp_path, qtbot):
    weights = states()
    folder = write_run(tmp_path / "run", weights)
    cut = folder / "epoch7.safetensors"
    cut.write_bytes(cut.read_bytes()[:1000])
    bar = open_run(window, folder)
    select(window.workspace, folder, "/hidden.weight")
    window.pane.choose("Heatmap")
    settle(window.workspace)
    view = window.pane.view
    view.heatmap.box.setRange(QRectF(3, 3, 9, 9))
    cells, high = view.heatmap.visible_cells(), view.heatmap.scale.high
    qtbot.keyClick(bar.slider, Qt.Key.Key_Left)
    settle(window.workspace)
    assert "epoch7" in bar.problem.text()
    assert "still show epoch 8" in bar.problem.text()
    for at in (4, 3, 2, 1):
        bar.slider.setValue(at)
    settle(window.workspace)
    assert np.array_equal(view.overview.values, weights[1]["hidden.weight"])
    assert (view.heatmap.visible_cells(), view.heatmap.scale.high) == (cells, high)
    assert (window.tree.current_item().path, bar.problem.text()) == ("/hidden.weight", "")
    bar.refit.click()
    assert view.heatmap.scale.high == np.abs(weights[1]["hidden.weight"]).max()


def test_reload_takes_in_new_checkpoints_and_the_scan_can_be_stopped(window, tmp_path):
    folder = write_run(tmp_path / "run", states(3))
    bar = open_run(window, folder)
    write_run(folder, states(5))
    window.workspace.reload(folder)
    wait_for(lambda: bar.slider.maximum() == 4)
    bar.scan_button.click()
    settle(window.workspace)
    assert bar.status.text().startswith("Stopped after")
    bar.scan_button.click()
    wait_for(lambda: bar.state.timeline.is_complete)
    assert bar.title.text() == "Epoch 3"


def test_a_model_with_checkpoints_opens_as_the_model_and_offers_the_run(window, tmp_path):
    names = [f"{home}model.safetensors" for home in ("checkpoint-5/", "checkpoint-10/", "")]
    folder, offers = write_run(tmp_path / "out", states(3), names), []
    window.workspace.offer.connect(lambda text, title, accept: offers.append(accept))
    assert select(window.workspace, folder).owner.document.checkpoint is None
    offers[0]()
    wait_for(lambda: window.run_bar and window.run_bar.state.timeline.is_complete)
    assert window.run_bar.state.label(2) == "final model"
    assert window.run_bar.state.timeline.events == []


def test_the_graph_stays_where_it_is(window, tmp_path):
    bar = open_run(window, write_run(tmp_path / "run", states(3)))
    window.pane.choose("Graph")
    settle(window.workspace)
    canvas = window.pane.view.canvas
    canvas.setFocus()
    for _ in range(3):
        QTest.keyClick(canvas, Qt.Key.Key_Plus)
    scene, place = canvas.scene, canvas.on_screen(max(canvas.scene.boxes))
    bar.slider.setValue(0)
    settle(window.workspace)
    assert canvas.scene is not scene
    assert canvas.on_screen(max(canvas.scene.boxes)) == place


def test_a_copy_is_of_the_checkpoint_shown(window, tmp_path):
    folder = write_run(tmp_path / "run", states(3))
    open_run(window, folder).slider.setValue(1)
    settle(window.workspace)
    select(window.workspace, folder, "/out.weight")
    window.bars.actions["copy"].trigger()
    with h5py.File(tmp_path / "into.h5", "w") as file:
        file["other"] = 1
    select(window.workspace, tmp_path / "into.h5")
    window.bars.actions["paste"].trigger()
    settle(window.workspace)
    select(window.workspace, tmp_path / "into.h5", "/out.weight")
    assert np.array_equal(window.pane.view.overview.values, states(3)[1]["out.weight"])


def test_the_timeline_follows_a_weight_that_a_resumed_run_renamed(window, tmp_path):
    weights = states(4)
    resumed = [{k.replace(".", "_3."): v for k, v in each.items()} for each in weights[2:]]
    folder = write_run(tmp_path / "run", weights[:2] + resumed)
    open_run(window, folder)
    select(window.workspace, folder, "/out_3.weight")
    window.pane.choose("Timeline")
    settle(window.workspace)
    view = window.pane.view
    wait_for(lambda: view.table.current)
    assert [row.title.strip() for row in view.table.records.rows] == ["out_3", "weight"]
    norms = view.state.timeline.norms(view.table.current.tracks)
    assert np.allclose(norms, [np.linalg.norm(each["out.weight"]) for each in weights])
