"""Read-only text of any length, filled a little at a time so that the window never pauses."""

import re

from PySide6.QtCore import QEvent
from PySide6.QtGui import QColor, QSyntaxHighlighter, QTextCursor
from PySide6.QtWidgets import QFrame, QPlainTextEdit

from h5studio.core.text import printable
from h5studio.gui import theme
from h5studio.gui.widgets.timers import delayed

_PIECE = 6000  # characters added in one turn of the event loop
_LONGEST_LINE = 3000  # Qt lays a line out as a whole, so longer ones are broken
_JSON_TOKEN = re.compile(r'("(?:[^"\\]|\\.)*+")(:)?|-?[0-9][0-9.eE+-]*|true|false|null')


class _JsonColours(QSyntaxHighlighter):
    is_on = False

    def highlightBlock(self, text: str) -> None:
        if not self.is_on:
            return
        colors = theme.colors()
        for token in _JSON_TOKEN.finditer(text):
            colour = colors.accent if token[2] else colors.good if token[1] else colors.warning
            start, end = (len(text[:at].encode("utf-16-le")) // 2 for at in token.span())
            self.setFormat(start, end - start - bool(token[2]), QColor(colour))


class TextPane(QPlainTextEdit):
    def __init__(self, name: str) -> None:
        super().__init__(readOnly=True, undoRedoEnabled=False, tabChangesFocus=True)
        self.setAccessibleName(name)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setFont(theme.fixed_font())
        self.document().setDocumentMargin(8)
        self._colours = _JsonColours(self.document())
        self._text = ""
        self._added = self._line_length = 0
        self._filling = delayed(self, 1, self._add_piece)

    def show_text(self, text: str, *, is_json: bool = False) -> None:
        if (text, is_json) != (self._text, self._colours.is_on):
            self._colours.is_on = is_json
            self._text = text
            self._restart()

    def _restart(self) -> None:
        self._added = self._line_length = 0
        self.clear()
        self._add_piece()

    def _add_piece(self) -> None:
        piece = self._text[self._added : self._added + _PIECE]
        if piece.endswith("\r"):
            piece = self._text[self._added : self._added + _PIECE + 1]
        self._added += len(piece)
        lines = []
        for number, line in enumerate(piece.replace("\r\n", "\n").split("\n")):
            used = 0 if number else self._line_length
            while used + len(line) > _LONGEST_LINE:
                lines.append(line[: _LONGEST_LINE - used])
                line, used = line[_LONGEST_LINE - used :], 0
            lines.append(line)
            self._line_length = used + len(line)
        cursor = QTextCursor(self.document())
        cursor.movePosition(QTextCursor.MoveOperation.End)
        self._filling.stop()
        cursor.insertText(printable("\n".join(lines), keep_lines=True))
        if self._added < len(self._text):
            self._filling.start()

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.PaletteChange and hasattr(self, "_filling"):
            self._restart()
        super().changeEvent(event)
