import shlex
import subprocess
import sys

import h5py
import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QGuiApplication, QImage
from PySide6.QtWidgets import QPushButton

import h5studio
from h5studio.gui.panels.chunk_grid import ChunkGrid
from h5studio.gui.panels.storage import StoragePanel
from h5studio.gui.views.catalog import offered
from h5studio.gui.views.training.batches import BatchesView
from h5studio.gui.wizards.append import AppendWizard
from h5studio.gui.wizards.fuel import FuelWizard
from h5studio.gui.wizards.repack import RepackWizard
from h5studio.ops import fuel
from tests.gui.driving import drop, finish, planned, select, settle, shown, text_of, wait_for


@pytest.fixture
def file(tmp_path):
    file, label = tmp_path / "train.h5", np.arange(90) // 40
    with h5py.File(file, "w") as out:
        images = np.broadcast_to(np.arange(90, dtype="u1")[:, None, None] + 100, (90, 6, 6))
        out.create_dataset("images", data=images, maxshape=(None, 6, 6), chunks=(10, 6, 6))
        out.create_dataset("label", data=label, maxshape=(None,))
        out["class_names"] = ["cat", "<b>dog</b>", "emu"]
        shape, chunks = (13, 32, 512, 768), (13, 8, 512, 768)
        limits = (13, None, 512, 768)
        out.create_dataset(
            "g/embeds", shape, "f2", maxshape=limits, chunks=chunks, compression="lzf"
        )
    return file


def words_of(wizard):
    return shlex.split(wizard.command_line.text())[1:]


def test_the_panel_advises_and_leads_to_a_repack_that_follows_it(qtbot, workspace, file):
    panel = StoragePanel(workspace)
    qtbot.addWidget(panel)
    select(workspace, file, "/g/embeds")
    assert not text_of(panel)
    panel.show()
    settle(workspace)
    assert "decodes 81.8 MB" in text_of(panel)
    assert "too large" in text_of(panel)
    assert shown(panel, ChunkGrid).shares == [0, 0, 0, 0]
    shown(panel, QPushButton).click()
    wizard = shown(workspace.window, RepackWizard)
    outcome = finish(wizard)
    assert words_of(wizard)[4:] == ["--chunks", "rows", "--only", "/g/embeds"]
    with h5py.File(outcome.outputs[0]) as result:
        assert (result["g/embeds"].chunks, result["images"].chunks) == (
            (1, 1, 512, 768),
            (10, 6, 6),
        )
    wizard.open_button.click()
    settle(workspace)
    assert "786 kB" in text_of(panel)
    assert "too large" not in text_of(panel)


def test_the_repack_wizard_tries_compressions_and_checks_a_typed_shape(workspace, file):
    wizard = RepackWizard(workspace, select(workspace, file, "/images"))
    wizard.show()
    wizard.chunks.setCurrentIndex(3)
    wizard.shape.setText("5 by 6")
    assert planned(wizard) is None
    assert "is not a chunk shape" in text_of(wizard)
    wizard.shape.setText("45, 6, 6")
    wizard.compression.setCurrentIndex(wizard.compression.findData("gzip:9"))
    wizard.growth.setCurrentIndex(2)
    tried = [row[0] for row in planned(wizard).report.tables[1].rows]
    assert {"lzf", "zstd", "gzip:9"} < set(tried)
    with h5py.File(finish(wizard).outputs[0]) as result:
        images = result["images"]
        assert (images.chunks, images.compression_opts, images.maxshape[0]) == ((45, 6, 6), 9, 90)


def test_appending_dropped_data_in_step(workspace, file, tmp_path, cli):
    images, labels = tmp_path / "more.npy", tmp_path / "labels.csv"
    np.save(images, np.full((2, 6, 6), 7.25))
    labels.write_text("label\n1\n2\n")
    select(workspace, file, "/images")
    wizard = AppendWizard(workspace, file, "/images", [])
    wizard.show()
    drop(wizard, [images])
    assert planned(wizard) is None
    assert "7.25 would be rounded in uint8" in text_of(wizard)
    wizard.lossy.click()
    assert planned(wizard)
    assert "/label has 90 rows, as many as /images" in text_of(wizard)
    wizard.companion.setText("label")
    wizard.companion_data.set_path(labels)
    assert planned(wizard)
    assert wizard.plan.report.headline in cli(*words_of(wizard), "--dry-run").stdout
    assert finish(wizard)
    settle(workspace)
    assert workspace.subject.node.shape == (92, 6, 6)
    with h5py.File(file, locking=False) as result:
        assert (result["images"][90:, 0, 0].tolist(), result["label"][90:].tolist()) == (
            [7, 7],
            [1, 2],
        )


def test_fuel_splits_are_replaced_only_when_asked_and_then_shown(qtbot, workspace, file):
    fuel.run(fuel.plan([file], ["old=1"]))
    panel = StoragePanel(workspace)
    qtbot.addWidget(panel)
    panel.show()
    select(workspace, file)
    assert "old\n90 rows, 0:90\nimages, label" in text_of(panel)
    wizard = FuelWizard(workspace, [file])
    wizard.show()
    wizard.splits.setText("train = 0,5 valid=10 %; test=-10:")
    assert planned(wizard) is None
    assert wizard.replace_splits.isVisible()
    wizard.replace_splits.click()
    assert finish(wizard)
    settle(workspace)
    for line in ("train\n45 rows, 0:45", "valid\n9 rows, 45:54", "test\n10 rows, 80:90"):
        assert line in text_of(panel)


def test_fuel_takes_the_datasets_that_are_selected(window, file):
    select(window.workspace, file, "/label")
    window.workspace.set_selection([(file, "/label"), (file, "/images")])
    window.bars.refresh()
    window.bars.actions["fuel"].trigger()
    wizard = shown(window, FuelWizard)
    assert wizard.sources.text() == "label, images"
    assert finish(wizard)
    with h5py.File(file) as saved:
        assert set(saved.attrs["split"]["source"]) == {b"label", b"images"}


def test_fuel_joins_dropped_files(workspace, tmp_path):
    files = [tmp_path / "my_train.h5", tmp_path / "my_test.h5"]
    for number, file in enumerate(files):
        with h5py.File(file, "w") as out:
            out["x"], out.attrs["number"] = [number] * (3 - number), number
    wizard = FuelWizard(workspace, files[:1])
    wizard.show()
    drop(wizard, files[1:])
    assert wizard.splits.text() == "train, test"
    assert planned(wizard) is None
    assert wizard.conflicts.isVisible()
    wizard.conflicts.setCurrentIndex(1)
    assert h5studio.Batches(finish(wizard).outputs, "x", split="test")[0].tolist() == [1, 1]


def test_the_view_steps_through_the_batches_that_its_snippet_gives(qtbot, workspace, file):
    fuel.run(fuel.plan([file], ["train=0:85", "test=85:"]))
    assert "Batches" not in [spec.title for spec in offered(select(workspace, file, "/label"))]
    subject = select(workspace, file, "/images")
    assert "Batches" in [spec.title for spec in offered(subject)]
    view = BatchesView(workspace)
    qtbot.addWidget(view)
    view.show()
    view.present(subject)
    settle(workspace)
    assert "In all 90 rows" in text_of(view)
    view.split.setCurrentIndex(1)
    view.split.activated.emit(1)
    view.seed.setValue(5)
    settle(workspace)
    assert "In all 85 rows" in text_of(view)

    view.copy_menu.actions()[0].trigger()
    code = QGuiApplication.clipboard().text()
    code += "batches.set_epoch(0); print(*(x[:, 0, 0].tolist() for x, y in batches), sep='\\n')"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    shapes, *batches = done.stdout.splitlines()
    assert shapes == "(32, 6, 6) (32,)"
    assert len(batches) == 3
    for expected in batches:
        rows = list(map(int, view.gallery.numbers))
        assert str([row + 100 for row in rows]) == expected
        assert [image.pixelColor(0, 0).red() - 100 for image in view.gallery.images] == rows
        assert view.gallery.captions == [["cat", "<b>dog</b>", "emu"][row // 40] for row in rows]
        qtbot.mouseClick(view.next, Qt.MouseButton.LeftButton)
    assert not view.next.isEnabled()
    assert "of 3, with 21 rows" in text_of(view)


def test_the_view_decodes_png_files(qtbot, workspace, tmp_path):
    file, picture = tmp_path / "files.h5", QImage(5, 4, QImage.Format.Format_RGB32)
    picture.fill(Qt.GlobalColor.red)
    picture.save(str(tmp_path / "red.png"))
    with h5py.File(file, "w") as out:
        files = out.create_dataset("files", (3,), h5py.vlen_dtype("u1"))
        for row in range(3):
            files[row] = np.fromfile(tmp_path / "red.png", "u1")
    subject = select(workspace, file, "/files")
    assert "Batches" in [spec.title for spec in offered(subject)]
    view = BatchesView(workspace)
    qtbot.addWidget(view)
    view.present(subject)
    images = wait_for(lambda: view.gallery.images)
    assert [image.pixelColor(4, 3).name() for image in images] == ["#ff0000"] * 3
