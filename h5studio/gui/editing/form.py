"""A dialog that stays open, with the reason, until its edit has been accepted."""

from collections.abc import Callable, Iterable
from pathlib import Path

from PySide6.QtWidgets import (
    QComboBox,
    QDialogButtonBox,
    QFormLayout,
    QLineEdit,
)

from h5studio.core import paths
from h5studio.core.errors import Error
from h5studio.core.text import printable
from h5studio.gui.editing.editor import Check, Editor, Proposal
from h5studio.gui.widgets.boxes import vbox
from h5studio.gui.widgets.controls import DropDown
from h5studio.gui.widgets.dialogs import Dialog, make_primary
from h5studio.gui.widgets.labels import Banner, ElidedLabel
from h5studio.gui.widgets.number_fitting import shortened


def typed_path(group: str, name: str) -> str:
    """A name in `group`, or a whole path if it starts with a slash."""
    name = name.strip()
    return name if name.startswith("/") or not name else paths.join(group, name)


class Form(Dialog):
    def __init__(self, editor: Editor, file: Path, title: str, about: str, verb: str) -> None:
        super().__init__(editor.workspace.window, title)
        self.setMinimumWidth(460)
        self.editor, self.file = editor, file
        self._is_checking = False
        self.rows = QFormLayout()
        self.rows.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
        self.problem = Banner("error")
        self._buttons = buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Cancel)
        self.button = buttons.addButton(verb, QDialogButtonBox.ButtonRole.AcceptRole)
        make_primary(self.button)
        buttons.rejected.connect(self.reject)
        self.column = vbox(ElidedLabel(about, "muted"), self.rows, self.problem, on=self, gap=10)

    def line(self, label: str, text: str = "", hint: str = "") -> Callable[[], str]:
        """Add a field. Text that cannot be shown as it is stays so, unless it is changed."""
        shown = printable(text)
        field = QLineEdit(shown, placeholderText=hint)
        field.setObjectName(label.replace("&", ""))
        self.rows.addRow(label, field)
        if self.focusWidget() is None:
            field.setFocus()
            field.selectAll()
        return lambda: text if field.text() == shown else field.text()

    def choice(self, label: str, options: Iterable[str]) -> QComboBox:
        box = DropDown(letters=0)
        box.setMaxVisibleItems(20)
        box.setObjectName(label.replace("&", ""))
        box.addItems([shortened(option, 200) for option in options])
        self.rows.addRow(label, box)
        return box

    def offer(self, check: Check, nbytes: Callable[[], int] = int) -> None:
        """Show the dialog. `check` is asked for its call each time that the button is pressed."""

        def submit() -> None:
            self._set_checking(True)
            self.problem.set_text("")
            ends = self._made, self._refused, lambda: self._set_checking(False)
            self.editor.propose(Proposal(self.file, check, nbytes(), *ends))

        # Added last, so that the Tab key comes to the buttons after the fields.
        self.column.addWidget(self._buttons)
        self.button.setDefault(True)
        self.button.clicked.connect(submit)
        self.open()

    def reject(self) -> None:
        if not self._is_checking:
            super().reject()

    def _made(self) -> None:
        self._set_checking(False)
        self.accept()

    def _refused(self, error: Error) -> None:
        self._set_checking(False)
        self.problem.set_text(error.explanation)
        self.resize(self.width(), max(self.height(), self.column.heightForWidth(self.width())))

    def _set_checking(self, is_checking: bool) -> None:
        self._is_checking = is_checking
        self.button.setEnabled(not is_checking)
