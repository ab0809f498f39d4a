import h5py
import numpy as np
import pytest

from h5studio.analysis.diff.pictures import cell_of, place_of
from h5studio.gui.compare.window import CompareWindow
from tests.gui.driving import drop, settle, text_of, wait_for
from tests.models.model_files import mlp, write_legacy, write_plain


def compare(workspace, files):
    window = CompareWindow(workspace, files)
    window.show()
    settle(workspace)
    return window


def fold(folder, epoch, factor):
    layers = mlp(epoch)
    name = list(layers)[1]
    layers[name][f"{name}/kernel:0"] *= factor
    return write_legacy(folder / f"epoch{epoch}.h5", layers)


def drawn(heatmap, row, column):
    return heatmap.cell_at(column, row)[2]


def test_the_most_changed_tensor_is_drawn_with_its_difference(workspace, tmp_path, qtmodeltester):
    window = compare(workspace, [fold(tmp_path, 0, 1), fold(tmp_path, 2, 3)])
    qtmodeltester.check(window.ranking.model())
    assert "1 of 8 tensors differs" in window.verdict.text()
    assert window.ranking.current.label == "dense_1 › kernel"
    value = mlp()["dense_1"]["dense_1/kernel:0"][2, 5]
    maps = window.detail.maps
    assert [drawn(each, 2, 5) for each in maps] == pytest.approx([value, 3 * value, -2 * value])
    assert maps[0].scale.high == maps[1].scale.high
    window.grab()
    maps[1].cell_activated.emit(2, 5)
    assert workspace.place == (tmp_path / "epoch2.h5", "/dense_3/dense_3/kernel:0")
    window.relative.setText("201%")
    wait_for(lambda: "No differences within the tolerance" in window.verdict.text())
    window.relative.setText("much")
    wait_for(lambda: '"much" is not a number' in text_of(window))


def test_one_changed_cell_of_a_large_tensor_can_be_reached(workspace, tmp_path):
    values = np.zeros((3, 400, 1500), "f2")
    a = write_plain(tmp_path / "a.h5", {"x": values})
    values[2, 201, 1001] = 0.5
    detail = compare(workspace, [a, write_plain(tmp_path / "b.h5", {"x": values})]).detail
    assert "Only some rows" in detail.readout.text()
    detail.largest.click()
    wait_for(lambda: drawn(detail.maps[2], 2 * 400 + 201, 1001) == -0.5)
    assert {each.visible_cells() for each in detail.maps} == {(range(997, 1006),) * 2}
    assert "[2, 201, 1001]" in detail.readout.text()
    assert "B = 0.5" in detail.readout.text()


def test_dropped_checkpoints_show_their_drift(workspace, tmp_path):
    window = compare(workspace, [])
    assert "Drop files here" in text_of(window)
    drop(window, [fold(tmp_path, epoch, epoch - 7) for epoch in (10, 8, 9)])
    settle(workspace)
    window.tabs.setCurrentWidget(window.drift)
    window.grab()
    track = window.drift.table.current
    assert (track.layer, track.amounts) == ("dense_9", pytest.approx((1, 2), rel=0.02))
    window.remove.click()
    settle(workspace)
    assert list(window.comparisons) == [tmp_path / "epoch9.h5"]
    assert not window.tabs.isTabVisible(window.tabs.indexOf(window.drift))


def test_structure_comes_first_where_no_value_differs(workspace, tmp_path):
    a, b = (write_plain(tmp_path / name, {"x": [1], "t": ["a"]}) for name in ("a.h5", "b.h5"))
    with h5py.File(b, "r+") as out:
        out["new"] = 1
    window = compare(workspace, [a, b])
    assert window.tabs.currentWidget() is window.structure
    window.structure.chosen.emit(window.structure.records.rows[0])
    assert workspace.place == (b, "/new")
    window.add_files([tmp_path / "absent.h5"])
    settle(workspace)
    assert "absent.h5" in text_of(window)


@pytest.mark.parametrize("shape", [(), (4,), (3, 4), (2, 3, 4)])
def test_cells_and_places_in_the_matrix_correspond(shape):
    for number, cell in enumerate(np.ndindex(shape)):
        place = divmod(number, shape[-1] if shape else 1)
        assert (place_of(shape, cell), cell_of(shape, *place)) == (place, cell)


def test_a_comparison_can_be_cancelled_and_made_again(workspace, tmp_path):
    window = CompareWindow(workspace, [fold(tmp_path, 0, 1), fold(tmp_path, 2, 3)])
    window.show()
    assert window.cancel.isVisible()
    window.cancel.click()
    settle(workspace)
    assert "cancelled" in text_of(window)
    assert not window.comparisons
    window.again.click()
    settle(workspace)
    assert "1 of 8 tensors differs" in window.verdict.text()
