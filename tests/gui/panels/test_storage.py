import h5py
import pytest
from PySide6.QtWidgets import QPushButton

from h5studio.gui.panels.chunk_grid import ChunkGrid
from h5studio.gui.panels.storage import StoragePanel
from h5studio.gui.wizards.repack import RepackWizard
from tests.gui.driving import finish, select, settle, shown, text_of
from tests.gui.training_set import write_training_set
from tests.systems import shell_words


@pytest.fixture
def file(tmp_path):
    return write_training_set(tmp_path)


def words_of(wizard):
    return shell_words(wizard.command_line.text())[1:]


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
