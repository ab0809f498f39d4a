"""What every wizard does: plan while the user fills in the form, run, and say what was done."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from PySide6.QtCore import Qt, QTimer, QUrl, SignalInstance
from PySide6.QtGui import (
    QCloseEvent,
    QCursor,
    QDesktopServices,
    QDragEnterEvent,
    QDropEvent,
    QShowEvent,
)
from PySide6.QtWidgets import (
    QCheckBox,
    QDialog,
    QFormLayout,
    QFrame,
    QLabel,
    QPushButton,
    QScrollArea,
    QToolTip,
    QWidget,
)
from shiboken6 import isValid

from h5studio.core.errors import Error, OutputExistsError
from h5studio.core.options import FORCE
from h5studio.core.plans import Outcome
from h5studio.core.progress import Status
from h5studio.files.plan import Plan
from h5studio.files.urls import is_url
from h5studio.gui.backend import Job
from h5studio.gui.subject import Place
from h5studio.gui.widgets import faults, tab_order
from h5studio.gui.widgets.boxes import NO_MARGINS, SPRING, Part, hbox, holding, vbox
from h5studio.gui.widgets.buttons import Widget, named, push_button
from h5studio.gui.widgets.dragging import DraggedObjects
from h5studio.gui.widgets.dropping import dropped_files, take_as_copy
from h5studio.gui.widgets.labels import Banner, Label
from h5studio.gui.widgets.path_picker import PathPicker
from h5studio.gui.widgets.progress_row import ProgressRow
from h5studio.gui.widgets.report_view import ReportView
from h5studio.gui.wizards.command_line import CommandLine
from h5studio.gui.wizards.fields import FileList, PathField
from h5studio.gui.wizards.option_controls import Control, control_for
from h5studio.gui.workspace import Workspace
from h5studio.ops.table import Operation
from h5studio.workers.calls import Call
from h5studio.workers.operations import planning, running

_TYPING_PAUSE_MS = 300
_MOST_OPENED = 20


class Incomplete(Exception):
    """The form lacks something. The message says what, as a hint rather than an error."""


class Wizard(QDialog):
    """A subclass makes each option's `control`, and lays them out with `add_row`."""

    def __init__(
        self,
        workspace: Workspace,
        operation: Operation,
        intro: str,
        title: str = "",
        verb: str = "",
    ) -> None:
        super().__init__(workspace.window)
        self.workspace, self.operation = workspace, operation
        self._controls: dict[str, Control] = {}
        self.plan: Plan[Any] | None = None
        self.job: Job | None = None
        self.outcome: Outcome | None = None
        self._planning = workspace.backend.lane(self)
        self._pause = QTimer(self, singleShot=True)
        self._pause.timeout.connect(self._make_plan)
        self.setWindowTitle(title or operation.name.capitalize())
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setObjectName(operation.name)  # its topic in the manual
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
        self.replace = QCheckBox(FORCE.label)
        self.start_button = QPushButton(verb or self.windowTitle(), default=True)
        self.open_button = QPushButton("Open result")
        self.folder_button = push_button("Show in folder", self._show_folder)
        self.cancel_button = push_button("Cancel", self._cancel)
        self._lay_out()

        self.replace.toggled.connect(self.replan)
        self.start_button.clicked.connect(self._start)
        self.open_button.clicked.connect(self._open_and_close)
        self._pause.start(0)
        self._update_controls()

    def control(self, name: str, kind: type[Widget]) -> Widget:
        """The control for an option. While it is hidden or disabled, the option is not given."""
        option = self.operation.option(name)
        control = self._controls[name] = control_for(option)
        self.watch(control.changed)
        if isinstance(control.widget, FileList | PathField):
            control.widget.near = self.near
        assert isinstance(control.widget, kind)
        return named(control.widget, option.label, option.help)

    def near(self) -> Path | None:
        """The folder of its list of files, or else of the file that the window shows."""
        field, place = self._drop_target, self.workspace.place
        files = [*(field.files() if isinstance(field, FileList) else ()), *(place or ())[:1]]
        return next((file.parent for file in files if not is_url(file)), None)

    def add_row(self, first: QWidget, *more: Part, label: str | None = None) -> None:
        label = first.accessibleName() if label is None else label
        if more:
            self.form.addRow(label, hbox((first, int(SPRING not in more)), *more, gap=10))
        else:
            self.form.addRow(label, first)
            if isinstance(title := self.form.labelForField(first), QLabel):
                title.setBuddy(first.focusProxy() or first)  # Qt's Alt keys skip a proxy

    def values(self) -> dict[str, Any]:
        """The options by name. An override may raise `Incomplete` or an `Error`."""
        return {
            name: read()
            for name, (widget, _, read) in self._controls.items()
            if widget.isVisibleTo(self._fields) and widget.isEnabledTo(self._fields)
        }

    def plan_call(self, values: dict[str, Any]) -> Call[Plan[Any]]:
        return planning(self.operation, values, is_preview=True)

    def run_call(self, plan: Plan[Any]) -> Call[Outcome]:
        return running(self.operation, plan)

    def command(self, values: dict[str, Any]) -> list[str]:
        return self.operation.command(values)

    def show_command(self) -> dict[str, Any]:
        """Gives the values that it shows, once they are complete."""
        self.command_line.set_words([])
        values = self.values() | ({FORCE.name: True} if self.replace.isChecked() else {})
        for option in self.operation.options:
            if option.missing and not option.is_given(values.get(option.name)):
                raise Incomplete(option.missing)
        self.command_line.set_words(self.command(values))
        return values

    def inputs(self) -> Sequence[Path]:
        """The files that it reads or changes, for the prompt about unsaved edits."""
        return [stamp.file for stamp in self.plan.inputs] if self.plan else []

    def planned(self, plan: Plan[Any], view: ReportView) -> None:
        """A chance to add to the plan's display, or to adapt the form to it."""

    def refused(self, error: Error) -> None:
        """A chance to offer, in the form, the way out of a refusal."""

    def take_files(self, files: list[Path]) -> None:
        """Files were dropped on the wizard."""
        if isinstance(field := self._drop_target, FileList):
            field.add(files)
        elif field and files:
            field.set_path(files[0])

    def take_objects(self, places: list[Place], under: list[QWidget]) -> None:
        """Rows of the tree were dropped. `under` is what they fell on, and its parents."""
        files = [*dict.fromkeys(file for file, _ in places)]
        field = next((each for each in under if isinstance(each, PathField | PathPicker)), None)
        if isinstance(field, PathPicker):
            if not field.take([path for file, path in places if file in self.picked_from(field)]):
                self.decline(f"That is not among the choices for {field.accessibleName()}.")
        elif field and field.kind == "input" and files:
            field.set_path(files[0])
        elif self._drop_target:
            self.take_files(files)
        else:
            self.decline("This wizard has no use for that.")

    def picked_from(self, picker: PathPicker) -> Sequence[Path]:
        """The files whose datasets a picker offers."""
        field = self._drop_target
        return field.files() if isinstance(field, FileList) else ()

    def decline(self, reason: str) -> None:
        QToolTip.showText(QCursor.pos(), reason, self)
        self.workspace.message.emit(reason)

    @property
    def _drop_target(self) -> FileList | PathField | None:
        """The control of an input that a command takes by position."""
        for name, (widget, _, _) in self._controls.items():
            if isinstance(widget, FileList | PathField) and not self.operation.option(name).flags:
                return widget
        return None

    def open_result(self, outcome: Outcome) -> None:
        self.workspace.open(outcome.outputs[:_MOST_OPENED])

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
        for button in (self.start_button, self.open_button):
            button.setProperty("role", "primary")
        ending = self.cancel_button, self.start_button, self.open_button
        buttons = hbox(self.replace, self.folder_button, SPRING, *ending)
        self._rule = QFrame(frameShape=QFrame.Shape.HLine, frameShadow=QFrame.Shadow.Sunken)
        parts = self._fields, self._rule, (self._area, 1), self._progress, self.command_line
        self._column = vbox(*parts, buttons, on=self, margins=(16, 14, 16, 12), gap=8)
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
        self.display(holding(vbox(Banner(kind, text), SPRING, margins=NO_MARGINS)))

    def _make_plan(self) -> None:
        try:
            call = self.plan_call(self.show_command())
        except Incomplete as hint:
            self._say("note", str(hint))
        except Error as error:
            self._show_refusal(error)
        else:
            self._planning.scan(
                call, self._show_plan, self._show_refusal, on_status=self._progress.show_status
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
        self.setFocus()  # not Cancel, which an Enter that is pressed twice would then press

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
            self.workspace.window.activateWindow()
        else:
            self._planning.cancel()
            super().reject()

    def done(self, result: int) -> None:
        """Not every window manager hands the keyboard back to the window that it came from."""
        was_active = self.isActiveWindow()
        super().done(result)
        if was_active:
            self.workspace.window.activateWindow()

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
        is_from_tree = isinstance(event.mimeData(), DraggedObjects)
        is_wanted = is_from_tree or (self._drop_target and dropped_files(event))
        if is_wanted and not (self.job or self.outcome):
            take_as_copy(event)

    def dropEvent(self, event: QDropEvent) -> None:
        take_as_copy(event)
        if not isinstance(dragged := event.mimeData(), DraggedObjects):
            self.take_files(dropped_files(event))
            return
        under, widget = [], self.childAt(event.position().toPoint())
        while widget and widget is not self:
            under.append(widget)
            widget = widget.parentWidget()
        self.take_objects([(self.workspace.on_disk(x), path) for x, path in dragged.places], under)
        self.activateWindow()

    def dragMoveEvent(self, event: QDropEvent) -> None:
        take_as_copy(event)
