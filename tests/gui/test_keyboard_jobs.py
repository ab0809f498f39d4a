"""Whole steps of a job, by keyboard."""

import shutil
import sys

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from h5studio.gui.views.run.timeline import TimelineView
from h5studio.gui.wizards.split import SplitWizard
from h5studio.gui.wizards.transplant import TransplantWizard
from tests.gui.driving import planned, select, settle, text_of, wait_for
from tests.samples import DEMO

MODEL = DEMO / "shared_fold0.h5"


def enter_on(widget):
    widget.window().activateWindow()
    widget.setFocus()
    wait_for(widget.hasFocus)
    QTest.keyClick(widget.window().windowHandle(), Qt.Key.Key_Return)


def test_enter_on_cancel_does_not_start_the_work(workspace, tmp_path):
    wizard = SplitWizard(workspace, [shutil.copy(MODEL, tmp_path / "a.h5")])
    wizard.show()
    planned(wizard)
    pressed = []
    wizard.start_button.clicked.connect(lambda: pressed.append("start"))
    wizard.rejected.connect(lambda: pressed.append("cancel"))
    enter_on(wizard.cancel_button)
    assert pressed == ["cancel"]


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS has no such keys")
def test_alt_and_a_letter_reach_a_path(workspace):
    wizard = SplitWizard(workspace, [MODEL])
    wizard.show()
    wizard.activateWindow()
    wait_for(wizard.limit.hasFocus)
    QTest.keyClick(wizard.windowHandle(), Qt.Key.Key_O, Qt.KeyboardModifier.AltModifier)
    assert wizard.folder.edit.hasFocus()


def test_a_split_ends_by_naming_its_script(workspace, tmp_path):
    wizard = SplitWizard(workspace, [shutil.copy(MODEL, tmp_path / "a.h5")])
    wizard.show()
    wizard.with_script.click()
    planned(wizard)
    enter_on(wizard.limit)
    wait_for(lambda: wizard.outcome)
    assert "Send restore_a.py with them" in text_of(wizard)


def test_transplant_starts_at_the_empty_field(workspace):
    wizard = TransplantWizard(workspace, [MODEL])
    wizard.show()
    wizard.activateWindow()
    wait_for(wizard.isActiveWindow)
    assert wizard.target.edit.hasFocus()


def test_the_timeline_takes_enter_only_in_its_table(qtbot, workspace, monkeypatch):
    done = []
    monkeypatch.setattr(TimelineView, "_open_row", lambda _: done.append("row"))
    monkeypatch.setattr(TimelineView, "_go_to_first", lambda _: done.append("first"))
    view = TimelineView(workspace)
    list(view.build())
    qtbot.addWidget(view)
    view.show()
    for widget in (view.go_button, view.table):
        widget.setParent(view)  # without a run, their page is hidden
        widget.show()
        enter_on(widget)
    assert done == ["first", "row"]


def test_the_window_keeps_its_height_when_the_welcome_page_goes(window):
    area = window.central_area
    window.resize(1280, 700)
    area.welcome.setMinimumHeight(400)
    area.panes.setMinimumHeight(400)
    select(window.workspace, MODEL)
    settle(window.workspace)
    assert area.panes.isVisible() and window.height() == 700


def test_a_typed_limit_leaves_the_list_of_limits_named(workspace):
    wizard = SplitWizard(workspace, [MODEL])
    wizard.show()
    wizard.limit.setText("7 MB")
    assert wizard.presets.shown_option().currentText == "Common limits"
