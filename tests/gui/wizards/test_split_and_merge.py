import shutil

import h5py
import pytest
from PySide6.QtWidgets import QPushButton, QTableView

import h5studio
from h5studio.gui.wizards.layer_order import LayerOrder
from h5studio.gui.wizards.merge import MergeWizard
from h5studio.gui.wizards.split import SplitWizard
from tests.gui.driving import drop, finish, planned, shown, text_of, wait_for
from tests.hdf5.checker import losses
from tests.ops.scripted import scripted_pieces
from tests.samples import DEMO
from tests.systems import shell_words


@pytest.fixture
def model(tmp_path):
    return shutil.copyfile(DEMO / "shared_fold0.h5", tmp_path / "model.h5")


def dropped_on(kind, workspace, files):
    wizard = kind(workspace, [])
    wizard.show()
    drop(wizard, files)
    return wizard


def test_split_by_size_from_drop_to_parts(workspace, model, tmp_path):
    wizard = dropped_on(SplitWizard, workspace, [model])
    wizard.presets.setCurrentIndex(2)
    wizard.presets.activated.emit(2)
    assert wizard.limit.text() == "25 MiB"
    wizard.limit.setText("90")
    assert planned(wizard) is None and "smallest that works" in text_of(wizard)
    wizard.limit.setText("9,5 kb")
    parts = finish(wizard).outputs
    assert parts[0].parent == tmp_path / "model_parts"
    assert max(part.stat().st_size for part in parts) <= 9500
    assert h5studio.merge(parts, tmp_path / "back.h5").read_bytes() == model.read_bytes()


def test_split_by_count_and_its_command_agree(workspace, model, cli):
    wizard = SplitWizard(workspace, [model])
    wizard.show()
    wizard.by_count.click()
    wizard.count.setValue(3)
    written = [part.read_bytes() for part in finish(wizard).outputs]
    assert cli(*shell_words(wizard.command_line.text())[1:], "--force").returncode == 0
    assert len(written) == 3 and [part.read_bytes() for part in wizard.outcome.outputs] == written


def test_one_dropped_part_brings_the_others_and_merges(workspace, model):
    parts = h5studio.split(model, parts=3)
    wizard = dropped_on(MergeWizard, workspace, [parts[1]])
    wait_for(lambda: wizard.files.files() == parts)
    assert planned(wizard)
    assert "Parts written by Split" in wizard.case.currentText()
    assert not wizard.like.isVisible() and not wizard.conflicts.isVisible()
    (out,) = finish(wizard).outputs
    assert out == wizard.output.path() and out.read_bytes() == model.read_bytes()


@pytest.fixture
def rivals(tmp_path):
    files = [tmp_path / "a.h5", tmp_path / "b.h5"]
    for value, file in enumerate(files):
        with h5py.File(file, "w") as h5:
            h5["x"] = [[value, value]]
    return files


def test_conflicts_are_shown_and_wait_for_a_choice(workspace, rivals, tmp_path):
    wizard = dropped_on(MergeWizard, workspace, rivals)
    assert planned(wizard) is None and not wizard.start_button.isEnabled()
    assert shown(wizard, QTableView).model().index(0, 0).data() == "/x"
    wizard.conflicts.setCurrentIndex(2)
    wizard.output.set_path(tmp_path / "mine.h5")
    assert finish(wizard).outputs == (tmp_path / "mine.h5",)
    with h5py.File(tmp_path / "mine.h5") as h5:
        assert h5["x"][()].tolist() == [[1, 1]]


def test_shards_are_offered_to_be_joined_along_an_axis(workspace, rivals):
    wizard = dropped_on(MergeWizard, workspace, rivals)
    planned(wizard)
    next(b for b in wizard.findChildren(QPushButton) if b.text() == "Join their rows").click()
    assert wizard.axis.isVisible()
    wizard.axis.setValue(1)
    with h5py.File(finish(wizard).outputs[0]) as h5:
        assert h5["x"][()].tolist() == [[0, 0, 1, 1]]
    assert "--case concat --axis 1" in wizard.command_line.text()


def test_a_proposed_order_is_corrected_and_confirmed(workspace, model, tmp_path):
    wizard = dropped_on(MergeWizard, workspace, scripted_pieces(model, tmp_path))
    assert planned(wizard) is None
    editor = shown(wizard, LayerOrder)
    first, second, *rest = editor.names()
    editor.down.click()
    editor.confirm.click()
    with h5py.File(finish(wizard).outputs[0]) as h5:
        names = [name.decode() for name in h5.attrs["layer_names"]]
    assert names[: 2 + len(rest)] == [second, first, *rest]


def test_a_like_file_answers_the_question(workspace, model, tmp_path):
    wizard = dropped_on(MergeWizard, workspace, scripted_pieces(model, tmp_path))
    assert planned(wizard) is None and wizard.like.isVisible()
    wizard.like.set_path(model)
    assert losses(model, finish(wizard).outputs[0]) == []
