"""The check box that asks for the rows past `last_index`."""

from collections.abc import Iterable

from PySide6.QtWidgets import QCheckBox

from h5studio.core.options import SPARE_ROWS


class SpareRows(QCheckBox):
    """Hidden until a result says that there are such rows."""

    def __init__(self) -> None:
        super().__init__(SPARE_ROWS.label)
        self.setToolTip(SPARE_ROWS.help)
        self.hide()

    def offer(self, notes: Iterable[str]) -> None:
        self.setVisible(self.isChecked() or any("spare ro" in note.lower() for note in notes))
