import subprocess
import sys

import h5py
import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QGuiApplication, QImage

from h5studio.gui.views.catalog import offered
from h5studio.gui.views.training.batches import BatchesView
from h5studio.ops import fuel
from tests.gui.driving import select, settle, text_of, wait_for
from tests.gui.training_set import write_training_set


@pytest.fixture
def file(tmp_path):
    return write_training_set(tmp_path)


def test_the_view_steps_through_the_batches_that_its_snippet_gives(qtbot, workspace, file):
    fuel.run(fuel.plan([file], ["train=0:85", "test=85:"]))
    assert "Batches" not in [spec.title for spec in offered(select(workspace, file, "/label"))]
    subject = select(workspace, file, "/images")
    assert "Batches" in [spec.title for spec in offered(subject)]
    view = BatchesView(workspace)
    list(view.build())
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
    list(view.build())
    qtbot.addWidget(view)
    view.present(subject)
    images = wait_for(lambda: view.gallery.images)
    assert [image.pixelColor(4, 3).name() for image in images] == ["#ff0000"] * 3
