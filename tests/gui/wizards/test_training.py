import h5py
import numpy as np
import pytest

import h5studio
from h5studio.gui.panels.storage import StoragePanel
from h5studio.gui.wizards.append import AppendWizard
from h5studio.gui.wizards.fuel import FuelWizard
from h5studio.gui.wizards.repack import RepackWizard
from h5studio.ops import fuel
from tests.gui.driving import drop, finish, pick, planned, select, settle, shown, text_of
from tests.gui.training_set import write_training_set
from tests.systems import shell_words


@pytest.fixture
def file(tmp_path):
    return write_training_set(tmp_path)


def words_of(wizard):
    return shell_words(wizard.command_line.text())[1:]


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
    wizard.more.click()
    pick(wizard.companions[0].dataset.button, "/label")
    wizard.companions[0].data.set_path(labels)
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
    assert wizard.sources.chosen == ["label", "images"]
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
