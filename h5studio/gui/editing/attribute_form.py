"""Adding an attribute, or changing its name, type and value."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QPlainTextEdit

from h5studio.core.source import Source
from h5studio.edits.forms import NUMBER_TYPES, TEXT, TEXT_LIST, AttributeForm
from h5studio.edits.steps import Step
from h5studio.gui import theme
from h5studio.gui.editing.editor import Editor
from h5studio.gui.editing.form import Form
from h5studio.gui.widgets.labels import Label
from h5studio.workers.calls import Call, call
from h5studio.workers.remote import remote

if TYPE_CHECKING:
    from h5studio.edits import requests
else:
    requests = remote("h5studio.edits.requests")

_WHOLE = r"[-+]?(?:0|[1-9][0-9]{0,17})"
_REAL = rf"(?:{_WHOLE}(?:\.[0-9]*)?|[-+]?\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_LONGEST_GUESSED = 10_000
_LONGEST_LINE = 400


def likely_type(text: str) -> str:
    text = text.strip()
    words = re.findall(r"[^\s\[\],]+", text) if text.startswith("[") else [text]
    for name, pattern in (("int64", _WHOLE), ("float64", _REAL), ("bool", "(?i)true|false")):
        if words and all(re.fullmatch(pattern, word) for word in words):
            return name
    return TEXT


class AttributeDialog(Form):
    def __init__(self, editor: Editor, file: Path, path: str, old: AttributeForm | None) -> None:
        verb = "Change" if old else "Add"
        super().__init__(editor, file, f"{verb} Attribute", f"{file.name} › {path}", verb)
        self._path, self._old = path, old
        self._name = self.line("&Name", old.name if old else "")
        kept = [f"As stored: {old.type}"] if old else []
        self.type = self.choice("&Type", [*kept, TEXT, TEXT_LIST, *NUMBER_TYPES])
        self.value = QPlainTextEdit(tabChangesFocus=True, plainText=old.text if old else "")
        self.value.setFont(theme.fixed_font())
        policy = self.value.sizePolicy()
        policy.setVerticalStretch(1)
        self.value.setSizePolicy(policy)
        self._hint = Label(role="muted", wrap=True)
        self.rows.addRow("&Value", self.value)
        self.column.insertWidget(2, self._hint)
        self.column.setStretch(1, 1)
        self.type.currentIndexChanged.connect(self._explain)
        self._explain()
        self._is_type_chosen = old is not None
        self.type.activated.connect(self._settle_type)
        self.value.textChanged.connect(self._guess_type)
        if old and old.problem:
            self.type.setEnabled(False)
            self.value.setEnabled(False)
            self._hint.setText(f"Only the name can be changed: {old.problem}.")
        elif old:
            self.value.setFocus()
            if len(old.text) < 200:
                self.value.selectAll()
        self.value.textChanged.connect(self._explain)
        self.value.installEventFilter(self)
        self.resize(*((760, 600) if old and len(old.text) > 400 else (560, 340)))
        self.offer(self._check)

    @property
    def _chosen_type(self) -> str | None:
        return None if self._old and self.type.currentIndex() == 0 else self.type.currentText()

    def _text(self) -> str:
        # `toPlainText` would turn no-break spaces into ordinary ones.
        return self.value.document().toRawText().replace("\u2029", "\n").replace("\u2028", "\n")

    def _is_one_line(self) -> bool:
        """Whether Enter would more likely mean "done" than "next line"."""
        if self._chosen_type == TEXT_LIST or self.value.document().characterCount() > _LONGEST_LINE:
            return False
        text = self._text()
        is_open = text.count("[") > text.count("]") or text.count("{") > text.count("}")
        return "\n" not in text and not is_open

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if not isinstance(event, QKeyEvent) or event.type() != QEvent.Type.KeyPress:
            return False
        held = event.modifiers()
        confirms = event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter) and (
            bool(held & Qt.KeyboardModifier.ControlModifier)
            or (self._is_one_line() and not held & Qt.KeyboardModifier.ShiftModifier)
        )
        if confirms:
            self.button.click()
        return confirms

    def _settle_type(self) -> None:
        self._is_type_chosen = True

    def _guess_type(self) -> None:
        if not self._is_type_chosen and self.value.document().characterCount() < _LONGEST_GUESSED:
            self.type.setCurrentText(likely_type(self._text()))

    def _explain(self) -> None:
        old, chosen = self._old, self._chosen_type
        if old and old.is_indented and chosen in (None, TEXT):
            hint = "JSON, which must stay valid. It is stored on one line again."
        elif chosen == TEXT or (old and old.is_verbatim and chosen is None):
            hint = "Stored exactly as typed."
        elif chosen == TEXT_LIST:
            hint = 'One on each line, or like ["a", "b"].'
        else:
            hint = "One value, or an array in brackets like [[1, 2], [3, 4]]."
        keys = "Shift+Enter starts a line." if self._is_one_line() else "Ctrl+Enter confirms."
        self._hint.setText(f"{hint} {keys}")

    def _check(self, source: Source) -> Call[Step]:
        typed = self._name(), self._text(), self._chosen_type, self.editor.decimal
        return call(requests.submit_attribute, source, self._path, self._old, *typed)
