import json
import os
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import h5py
import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QFileOpenEvent, QGuiApplication
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractItemView,
    QApplication,
    QFileDialog,
    QHeaderView,
    QInputDialog,
    QLineEdit,
    QMessageBox,
    QPushButton,
    QTableView,
    QToolButton,
)

import h5studio
from h5studio.files.session import private_folder
from h5studio.gui import theme
from h5studio.gui.actions.command_palette import CommandPalette
from h5studio.gui.actions.shortcut_list import show_shortcuts
from h5studio.gui.settings import Settings, settings_file
from h5studio.gui.shell.file_open_event import FileOpenFilter
from h5studio.gui.shell.window import MainWindow
from h5studio.gui.widgets import faults
from h5studio.gui.wizards.average import AverageWizard
from h5studio.gui.wizards.base import Wizard
from h5studio.gui.wizards.command_line import command_text
from h5studio.gui.wizards.merge import MergeWizard
from h5studio.workers.calls import call
from tests.gui.driving import drop, select, settle, shown, text_of, wait_for
from tests.samples import DEMO, PROJECT
from tests.systems import MARKUP, WINDOWS, not_on_windows
from tests.workers import work


@pytest.fixture
def file(tmp_path):
    file = tmp_path / f"a {MARKUP}&[{'x' if WINDOWS else '*'}].h5"
    with h5py.File(file, "w") as h5:
        h5["conv/kernel"] = np.random.default_rng(0).normal(size=(200, 100))
        h5["conv/bias"] = np.arange(4.0)
        h5["conv/bias"].attrs["units"] = "mm"
    return file


def trigger(window, name):
    assert window.bars.actions[name].isEnabled()
    window.bars.actions[name].trigger()
    settle(window.workspace)


def test_files_open_from_the_dialog_and_the_title_names_the_current_one(window, file):
    assert window.central_area.welcome.isVisible()
    trigger(window, "open")
    dialog = shown(window, QFileDialog)
    dialog.findChild(QLineEdit, "fileNameEdit").setText(str(file))
    dialog.accept()
    wait_for(lambda: window.workspace.subject)
    assert window.windowHandle().title() == f"{file.name} – H5 Studio"
    drop(window, [DEMO / "shapes.h5", DEMO / "shared_fold0.h5"])
    settle(window.workspace)
    assert len(window.tree.rows.roots) == 3
    assert window.windowHandle().title() == "shapes.h5 – H5 Studio"
    wait_for(lambda: len(window.settings.recent) == 3)
    trigger(window, "close-all")
    assert window.central_area.welcome.isVisible()
    window.central_area.welcome.recent.activated.emit(
        window.central_area.welcome.recent.model().index(2, 0)
    )
    assert wait_for(lambda: window.workspace.subject).file == file


def test_the_samples_are_copies_that_can_be_written_beside(window, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    window.central_area.welcome.samples_button.click()
    settle(window.workspace)
    assert {file.name for file in window.workspace.files} == {f.name for f in DEMO.iterdir()}
    assert all(tmp_path in file.parents for file in window.workspace.files)


def test_a_file_that_cannot_be_opened_says_why_in_place(window, tmp_path):
    (tmp_path / "page.h5").write_text("<!DOCTYPE html><html>Sign in</html>")
    select(window.workspace, tmp_path / "page.h5")
    assert "web page" in text_of(window.pane)
    assert window.settings.recent == [] and not window.findChildren(QMessageBox)


def test_opening_one_part_offers_the_merge_and_several_open_the_wizard(window, file, tmp_path):
    parts = h5studio.split(file, max_size="64KiB", out_dir=tmp_path / "parts")
    window.open_files([parts[1]])
    settle(window.workspace)
    assert window.workspace.subject.file == parts[1] and not window.findChildren(Wizard)
    wait_for(lambda: window.alerts.findChild(QPushButton)).click()
    wizard = shown(window, MergeWizard)
    assert [stamp.file for stamp in wait_for(lambda: wizard.plan).inputs] == list(parts)
    wizard.reject()
    window.open_files(list(reversed(parts)))
    wait_for(lambda: any(w.isVisible() and w is not wizard for w in window.findChildren(Wizard)))


def test_files_selected_in_the_tree_fill_in_a_wizard(window, qtbot):
    folds = [DEMO / f"shared_fold{number}.h5" for number in range(3)]
    window.open_files(folds)
    settle(window.workspace)
    window.tree.collapseAll()
    at = window.tree.visualRect(window.tree.rows.index(2, 0)).center()
    control = Qt.KeyboardModifier.ControlModifier
    qtbot.mouseClick(window.tree.viewport(), Qt.MouseButton.LeftButton, control, at)
    window.bars.actions["average"].trigger()
    wizard = shown(window, AverageWizard)
    assert [stamp.file for stamp in wait_for(lambda: wizard.plan).inputs] == folds[::2]


def test_back_forward_go_to_path_and_copying(window, file):
    workspace = window.workspace
    select(workspace, file, "/conv/kernel")
    trigger(window, "go-to-path")
    dialog = shown(window, QInputDialog)
    dialog.setTextValue(" conv//bias/ ")
    dialog.accept()
    settle(workspace)
    visited = [workspace.subject.path]
    for name in ("up", "back", "back", "forward"):
        trigger(window, name)
        visited.append(window.tree.current_item().path)
    assert visited == ["/conv/bias", "/conv", "/conv/bias", "/conv/kernel", "/conv/bias"]
    trigger(window, "copy-path")
    assert QGuiApplication.clipboard().text() == "/conv/bias"
    trigger(window, "copy-python")
    names = {}
    exec(QGuiApplication.clipboard().text(), names)
    assert list(names["values"]) == [0, 1, 2, 3]


@pytest.mark.parametrize("query", ["BIAS", "conv/b*", "@units=mm"])
def test_find_leads_to_the_object(window, file, qtbot, query):
    select(window.workspace, file)
    qtbot.keyClicks(window.find_field, query)
    wait_for(lambda: not window.found.is_searching)
    assert window.found.status.text().startswith("1 match in")
    qtbot.keyClick(window.find_field, Qt.Key.Key_Return)
    settle(window.workspace)
    assert window.workspace.subject.path == "/conv/bias"
    qtbot.keyClick(window.find_field, Qt.Key.Key_Escape)
    assert window.found.isHidden()


def test_a_file_that_is_being_written_reloads_and_keeps_the_selection(window, tmp_path):
    file = tmp_path / "live.h5"
    with h5py.File(file, "w", libver="latest") as writer:
        loss = writer.create_dataset("run/loss", data=[1.0], maxshape=(None,))
        writer.swmr_mode = True
        assert select(window.workspace, file, "/run/loss").node.shape == (1,)
        loss.resize((3,))
        loss.flush()
        wait_for(lambda: window.workspace.subject.node.shape == (3,))
        settle(window.workspace)
        assert window.tree.current_item().path == "/run/loss"


def test_the_palette_runs_a_command_and_the_theme_is_remembered(window, qtbot):
    trigger(window, "palette")
    palette = shown(window, CommandPalette)
    qtbot.keyClicks(palette.query, "dark")
    qtbot.keyClick(palette.query, Qt.Key.Key_Return)
    assert theme.colors() is theme.DARK
    assert Settings().get("theme", "") == "dark"


def test_no_two_actions_share_a_shortcut_or_a_menu_letter(window):
    rows = window.bars.table.values()
    keys = Counter(k.toString() for a in window.bars.actions.values() for k in a.shortcuts())
    letters = Counter(
        (row.menu.split("/")[0], row.title.partition("&")[2][:1].lower()) for row in rows
    )
    assert [key for key, count in (keys + letters).items() if count > 1] == []
    tables = show_shortcuts(window, window.bars).findChildren(QTableView)
    listed = {view.accessibleName(): view.model().rows for view in tables}
    assert ("Open", "Ctrl+O") in listed["Everywhere"] and ("Delete", "Del") in listed["Tree"]
    assert ("Go to an index", "Ctrl+J") in listed["Table"] and listed["Plots"]


def test_controls_have_names_and_the_window_fits_a_small_screen(window, file):
    select(window.workspace, file, "/conv/kernel")
    nameless = [
        widget
        for kind in (QAbstractButton, QAbstractItemView, QLineEdit)
        for widget in window.findChildren(kind)
        if widget.isVisible()
        and widget.focusPolicy() & Qt.FocusPolicy.TabFocus
        and not isinstance(widget, QHeaderView)
        and not (widget.accessibleName() or widget.parent().accessibleName())
        and not (isinstance(widget, QAbstractButton) and widget.text())
    ]
    assert nameless == []
    assert window.minimumSizeHint().width() <= 1200 and window.minimumSizeHint().height() <= 660


def test_a_job_shows_in_the_status_bar_and_cancel_leaves_nothing(window, tmp_path, qtbot):
    job = window.workspace.backend.start(call(work.write_forever, tmp_path / "out.h5"), "Job")
    wait_for(lambda: " left" in text_of(window.statusBar()))
    assert not window.close()
    shown(window, QMessageBox).reject()
    with qtbot.waitSignal(job.cancelled, timeout=60_000):
        window.statusBar().findChild(QToolButton).click()
    assert list(tmp_path.iterdir()) == []


def test_quitting_during_a_job_leaves_nothing(window, tmp_path):
    window.workspace.backend.start(call(work.write_forever, tmp_path / "out.h5"), "Job")
    wait_for(lambda: os.listdir(tmp_path))
    window.close()
    shown(window, QMessageBox).defaultButton().click()
    assert not window.isVisible() and list(tmp_path.iterdir()) == []


def test_an_unexpected_error_gives_one_report_to_copy(window):
    for _ in range(2):
        faults.report_exception(window, ValueError("<b>oops"))
    (dialog,) = window.findChildren(faults.FaultDialog)
    next(b for b in dialog.findChildren(QPushButton) if b.text() == "Copy report").click()
    assert "ValueError: <b>oops" in QGuiApplication.clipboard().text()
    assert h5studio.__version__ in QGuiApplication.clipboard().text()


def test_the_macos_open_event_opens_the_file(window, file):
    QApplication.instance().installEventFilter(watcher := FileOpenFilter(window))
    watcher.files_received.connect(window.open_files)
    QApplication.sendEvent(QApplication.instance(), QFileOpenEvent(str(file)))
    QApplication.instance().removeEventFilter(watcher)
    assert wait_for(lambda: window.workspace.subject).file == file


def test_version_1_settings_open_whole_and_are_kept(qtbot):
    frozen = PROJECT / "tests/frozen/settings-1.json"
    settings_file().parent.mkdir()
    shutil.copy(frozen, settings_file())
    window = MainWindow()
    qtbot.addWidget(window)
    window.complete()
    assert window.settings.recent == [Path("/data/modèle.h5"), Path("/data/fold 1.h5")]
    assert window.bars.actions["theme-dark"].isChecked()
    assert not window.bars.actions["details"].isChecked()
    window.close()
    before, after = json.loads(frozen.read_text()), json.loads(settings_file().read_text())
    assert after | {"geometry": ""} == before | {"geometry": ""}


@pytest.mark.parametrize("text", ["{", "[]", "[" * 5000, '{"recent": 3, "panes": ["a"]}'])
def test_damaged_settings_stop_nothing(qapp, text):
    settings_file().parent.mkdir()
    settings_file().write_text(text)
    Settings().remember(Path("/a.h5"))
    assert Settings().recent == [Path("/a.h5")]


@not_on_windows("the folder lies in the user's profile there")
def test_a_channel_folder_that_others_can_enter_is_not_used(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path))
    folder = private_folder("unused")
    assert folder.stat().st_mode & 0o777 == 0o700
    folder.chmod(0o755)
    assert private_folder("unused") is None


@not_on_windows("needs bash")
def test_the_command_shown_means_the_same_to_a_shell():
    words = ["it's $(x).h5", "two\nlines\x1b", "温度"]
    line = command_text(words).replace("h5studio", "printf '%s\\0'", 1)
    assert "\n" not in line
    assert subprocess.check_output(["bash", "-c", line]).decode().split("\0")[:-1] == words
