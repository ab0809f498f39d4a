"""Trees from which to pick the datasets that are a model's inputs and labels."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from h5studio.core.errors import Error
from h5studio.core.options import Option
from h5studio.core.text import printable
from h5studio.gui.backend import Backend
from h5studio.gui.widgets.boxes import NO_MARGINS, hbox
from h5studio.gui.widgets.labels import Label
from h5studio.gui.widgets.path_picker import PathPicker
from h5studio.workers.calls import call
from h5studio.workers.remote import remote

if TYPE_CHECKING:
    from h5studio.analysis import data_choices
else:
    data_choices = remote("h5studio.analysis.data_choices")


class DatasetPicker(QWidget):
    """One picker for each of the model's inputs, or one for the labels."""

    changed = Signal()

    def __init__(self, backend: Backend, name: str, *, is_labels: bool = False) -> None:
        super().__init__()
        self._name, self._is_labels = name, is_labels
        self._lane = backend.lane(self)
        self._asked: tuple[Path | None, list[Path]] | None = None
        self._row = hbox(Label(name), on=self, margins=NO_MARGINS)
        self.choices: list[PathPicker] = []
        self._awaited: tuple[str, int] | None = None
        self.error: Error | None = None

    @property
    def is_busy(self) -> bool:
        return self._lane.is_busy

    def paths(self) -> list[str | None]:
        return [next(iter(choice.chosen), None) for choice in self.choices]

    def look_in(self, data: Path | None, models: Sequence[Path]) -> None:
        if self._asked != (data, list(models)):
            self._asked, self.error = (data, list(models)), None
            self._lane.cancel()
            self.setVisible(data is not None)
            if data:
                asking = call(data_choices.data_choices, data, list(models))
                self._lane.scan(asking, self._offer, self._fail)

    def take(self, path: str, picker: PathPicker | None) -> None:
        """Choose a dataset, now or once its file has been read."""
        self._awaited = path, self.choices.index(picker) if picker in self.choices else 0
        if not self.is_busy:
            self._take_awaited()

    def _take_awaited(self) -> None:
        if self._awaited and self._awaited[1] < len(self.choices):
            self.choices[self._awaited[1]].take([self._awaited[0]])
        self._awaited = None

    def _fail(self, error: Error) -> None:
        self.error = error
        self.changed.emit()

    def _offer(self, found: "data_choices.DataChoices") -> None:
        guesses = [(self._name, found.labels)] if self._is_labels else found.inputs
        earlier = self.paths() if len(guesses) == len(self.choices) else [None] * len(guesses)
        while len(self.choices) > len(guesses):
            self.choices.pop().deleteLater()
        while len(self.choices) < len(guesses):
            self.choices.append(PathPicker(Option("", "", self._name)))
            self.choices[-1].changed.connect(self.changed)
            self._row.addWidget(self.choices[-1], 1)
        known = {path for path, _ in found.datasets}
        for choice, (name, guess), kept in zip(self.choices, guesses, earlier, strict=True):
            blank = "None" if self._is_labels else printable(f"Choose {name}".strip() + "…")
            choice.option = choice.option._replace(hint=blank)
            choice.offer(found.datasets)
            choice.choose([*filter(None, [kept if kept in known else guess])])
            choice.setAccessibleDescription(printable(name))
        self._take_awaited()
        self.changed.emit()
