"""What every wizard does: plan while the user fills in the form, run, and say what was done."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from PySide6.QtCore import Qt, QTimer, QUrl, SignalInstance
from PySide6.QtGui import QCloseEvent, QDesktopServices, QDragEnterEvent, QDropEvent, QShowEvent
from PySide6.QtWidgets import (
    QCheckBox,
    QDialog,
    QFormLayout,
    QFrame,
    QHBoxLayout,
    QPushButton,
    QScrollArea,
    QVBoxLayout,
    QWidget,
)
from shiboken6 import isValid

from h5studio.core.errors import Error, OutputExistsError
from h5studio.core.plans import Outcome, Plan
from h5studio.core.progress import Status
from h5studio.gui.backend import Job
from h5studio.gui.option_names import in_window_terms
from h5studio.gui.widgets import faults, tab_order
from h5studio.gui.widgets.dropping import dropped_files, take_as_copy
from h5studio.gui.widgets.labels import Banner, Label
from h5studio.gui.widgets.progress_row import ProgressRow
from h5studio.gui.widgets.report_view import ReportView
from h5studio.gui.wizards.command_line import CommandLine
from h5studio.gui.workspace import Workspace
from h5studio.workers.calls import Call

_TYPING_PAUSE_MS = 300
_MOST_OPENED = 20


class Incomplete(Exception):
    """The form lacks something. The message says what, as a hint rather than an error."""


class Wizard(QDialog):
    """A subclass fills `form`, passes its fields' signals to `watch`, and gives the two calls."""

    def __init__(self, workspace: Workspace, title: str, verb: str, intro: str) -> None:
        super().__init__(workspace.window)
        self.workspace = workspace
        self.plan: Plan[Any] | None = None
        self.job: Job | None = None
        self.outcome: Outcome | None = None
        self._planning = workspace.backend.lane(self)
        self._pause = QTimer(self, singleShot=True)
        self._pause.timeout.connect(self._make_plan)
        self.setWindowTitle(title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setAcceptDrops(True)

        self._fields = QWidget()
        self.form = QFormLayout(self._fields, horizontalSpacing=12)
        self.form.setContentsMargins(0, 0, 0, 0)
        self.form.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
        self.form.addRow(Label(intro, "muted", wrap=True))
        self._area = QScrollArea(widgetResizable=True)
        self._area.setFrameShape(QFrame.Shape.NoFrame)
        self._area.setAccessibleName("Plan")
        self._area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._progress = ProgressRow()
        self.command_line = CommandLine()
        self.replace = QCheckBox("Replace the existing output")
        self.start_button = QPushButton(verb, default=True)
        self.open_button = QPushButton("Open result")
        self.folder_button = QPushButton("Show in folder", autoDefault=False)
        self.cancel_button = QPushButton("Cancel", autoDefault=False)
        self._lay_out()

        self.replace.toggled.connect(self.replan)
        self.start_button.clicked.connect(self._start)
        self.open_button.clicked.connect(self._open_and_close)
        self.folder_button.clicked.connect(self._show_folder)
        self.cancel_button.clicked.connect(self._cancel)
        self._pause.start(0)
        self._update_controls()

    def plan_call(self) -> Call[Plan[Any]]:
        """The call that plans, passing `self.force`. May raise `Incomplete` or an `Error`."""
        raise NotImplementedError

    def run_call(self, plan: Plan[Any]) -> Call[Outcome]:
        raise NotImplementedError

    def command(self) -> Sequence[str | Path]:
        """The equivalent command, without `h5studio` and `--force`."""
        raise NotImplementedError

    def inputs(self) -> Sequence[Path]:
        """The files that it reads or changes, for the prompt about unsaved edits."""
        return [stamp.file for stamp in self.plan.inputs] if self.plan else []

    def planned(self, plan: Plan[Any], view: ReportView) -> None:
        """A chance to add to the plan's display, or to adapt the form to it."""

    def refused(self, error: Error) -> None:
        """A chance to offer, in the form, the way out of a refusal."""

    def take_files(self, files: list[Path]) -> None:
        """Files were dropped on the wizard."""
        raise NotImplementedError

    def open_result(self, outcome: Outcome) -> None:
        self.workspace.open(outcome.outputs[:_MOST_OPENED])

    @property
    def force(self) -> bool:
        return self.replace.isChecked()

    @property
    def is_planning(self) -> bool:
        return self._pause.isActive() or self._planning.is_busy

    def watch(self, *signals: SignalInstance) -> None:
        for signal in signals:
            signal.connect(self._form_changed)

    def replan(self) -> None:
        self.plan = None
        self._planning.cancel()
        self._pause.start(_TYPING_PAUSE_MS)
        self._update_controls()

    def when_saved(self, files: Sequence[Path], purpose: str, then: Callable[[], object]) -> None:
        """The prompt takes the keyboard, and the wizard may be closed while a file is saved."""

        def resume() -> None:
            if isValid(self):
                self.activateWindow()
                then()

        self.workspace.when_saved(files, purpose, resume)

    def shorten(self, lines: int = 28) -> None:
        """For when there is little to show."""
        self.resize(self.width(), min(self.height(), lines * self.fontMetrics().height()))

    def _form_changed(self) -> None:
        # Leave to replace one file is no leave to replace whichever is named next.
        self.replace.setChecked(False)
        self.replace.hide()
        self.replan()

    def _lay_out(self) -> None:
        buttons = QHBoxLayout()
        buttons.addWidget(self.replace)
        buttons.addWidget(self.folder_button)
        buttons.addStretch()
        buttons.addWidget(self.cancel_button)
        for button in (self.start_button, self.open_button):
            button.setProperty("role", "primary")
            buttons.addWidget(button)
        self._rule = QFrame(frameShape=QFrame.Shape.HLine, frameShadow=QFrame.Shadow.Sunken)
        self._column = column = QVBoxLayout(self)
        column.setContentsMargins(16, 14, 16, 12)
        column.setSpacing(8)
        for widget in (self._fields, self._rule, self._area, self._progress, self.command_line):
            column.addWidget(widget, int(widget is self._area))
        column.addLayout(buttons)
        self.replace.hide()
        screen = self.screen().availableGeometry()
        self.resize(min(800, screen.width() - 40), min(720, screen.height() - 60))

    def _update_controls(self) -> None:
        is_done, is_running = self.outcome is not None, self.job is not None
        self._fields.setEnabled(not is_running)
        self.replace.setEnabled(not is_running)
        for widget in (self._fields, self._rule, self.start_button):
            widget.setVisible(not is_done)
        self.start_button.setEnabled(self.plan is not None and not is_running)
        self.open_button.setVisible(is_done)
        self.folder_button.setVisible(is_done)
        self.cancel_button.setText("Close" if is_done else "Cancel")
        self._progress.setVisible(is_running or self.is_planning)
        if self.is_planning:
            self._progress.show_status(Status("Planning"))
        if shown := self._area.widget():
            shown.setEnabled(not self.is_planning)

    def display(self, widget: QWidget) -> None:
        """Put a widget where the plan goes."""
        self._area.setWidget(widget)
        self._update_controls()

    def _say(self, kind: str, text: str) -> None:
        page = QWidget()
        column = QVBoxLayout(page)
        column.setContentsMargins(0, 0, 0, 0)
        column.addWidget(Banner(kind, in_window_terms(text)))
        column.addStretch()
        self.display(page)

    def _make_plan(self) -> None:
        try:
            planning, words = self.plan_call(), self.command()
        except Incomplete as hint:
            self.command_line.set_words([])
            self._say("note", str(hint))
        except Error as error:
            self.command_line.set_words([])
            self._show_refusal(error)
        else:
            self.command_line.set_words([*words, *["--force"] * self.force] if words else [])
            self._planning.scan(
                planning, self._show_plan, self._show_refusal, on_status=self._progress.show_status
            )

    def _show_plan(self, plan: Plan[Any]) -> None:
        self.plan = plan
        view = ReportView(plan.report)
        self.display(view)
        self.planned(plan, view)

    def _show_refusal(self, error: Error) -> None:
        if isinstance(error, OutputExistsError):
            self.replace.show()
            advice = f'Choose another name, or tick "{self.replace.text()}" below.'
            self._say("warning", f"{error.file} already exists. {advice}")
        else:
            self._say("error", str(error))
        faults.report_if_unexpected(self, error)
        self.refused(error)

    def _start(self) -> None:
        self.when_saved(self.inputs(), f"running {self.windowTitle()}", self._run)

    def _run(self) -> None:
        if self.plan is None or self.job:
            return
        if not all(stamp.is_current() for stamp in self.plan.inputs):
            self.workspace.message.emit("An input has changed, so the plan is being made again.")
            self.replan()
            return
        for output in self.plan.outputs:
            self.workspace.backend.release(output)
        self.job = self.workspace.backend.start(self.run_call(self.plan), self.windowTitle())
        self.job.progressed.connect(self._progress.show_status)
        self.job.finished.connect(self._finished)
        self.job.failed.connect(self._failed)
        self.job.cancelled.connect(self._cancelled)
        self._progress.show_status(Status("Starting"))
        self._update_controls()
        self.cancel_button.setFocus()

    def _finished(self, outcome: Outcome) -> None:
        assert self.plan is not None
        self.job, self.outcome = None, outcome
        self.replace.hide()
        warnings = tuple(dict.fromkeys(self.plan.report.warnings + outcome.report.warnings))
        self.display(ReportView(replace(outcome.report, warnings=warnings), is_outcome=True))
        if not outcome.report.tables:
            self._column.activate()
            height = self.height()
            self.shorten(min(28, 14 + 4 * len(warnings) + 2 * len(outcome.report.notes)))
            self.move(self.x(), self.y() + (height - self.height()) // 2)
        for output in outcome.outputs:
            if output in self.workspace.files:
                self.workspace.reload(output)
        self.workspace.message.emit(outcome.report.headline)
        self.open_button.setDefault(True)
        self.open_button.setFocus()
        self.show()

    def _failed(self, error: Error) -> None:
        self.job = None
        self._show_refusal(error)
        self.show()

    def _cancelled(self) -> None:
        self.job = None
        self.workspace.message.emit(f"{self.windowTitle()} was cancelled. Nothing was written.")
        self._update_controls()
        if not self.isVisible():
            self.reject()

    def _cancel(self) -> None:
        if self.job:
            self.job.cancel()
        else:
            self.reject()

    def reject(self) -> None:
        """A running job goes on in the status bar, and the wizard returns when it ends."""
        if self.job:
            self.hide()
        else:
            self._planning.cancel()
            super().reject()

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        if self.focusWidget() is None and (first := next(tab_order.tab_stops(self._fields), None)):
            first.setFocus()

    def closeEvent(self, event: QCloseEvent) -> None:
        event.ignore()
        self.reject()

    def _open_and_close(self) -> None:
        assert self.outcome is not None
        self.open_result(self.outcome)
        self.accept()

    def _show_folder(self) -> None:
        assert self.outcome is not None
        folder = [*self.outcome.outputs, *self.inputs()][0].absolute().parent
        QDesktopServices.openUrl(QUrl.fromLocalFile(str(folder)))

    def focusNextPrevChild(self, next: bool) -> bool:
        tab_order.arrange(self.window())
        return super().focusNextPrevChild(next)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        takes_files = type(self).take_files is not Wizard.take_files
        if takes_files and dropped_files(event) and not (self.job or self.outcome):
            take_as_copy(event)

    def dropEvent(self, event: QDropEvent) -> None:
        take_as_copy(event)
        self.take_files(dropped_files(event))
