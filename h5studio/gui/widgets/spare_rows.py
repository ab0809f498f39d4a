"""The check box that asks for the rows past `last_index`."""

from collections.abc import Iterable

from PySide6.QtWidgets import QCheckBox


class SpareRows(QCheckBox):
    """Hidden until a result says that there are such rows."""

    def __init__(self) -> None:
        super().__init__("Include spare rows")
        self.setToolTip("Take the rows past last_index for data too")
        self.hide()

    def offer(self, notes: Iterable[str]) -> None:
        self.setVisible(self.isChecked() or any("spare ro" in note.lower() for note in notes))

    @property
    def words(self) -> list[str]:
        return ["--spare-rows"] * self.isChecked()
