"""A choice of format that stays in step with the ending of an output's name."""

from collections.abc import Mapping

from h5studio.gui.widgets.controls import DropDown
from h5studio.gui.wizards.fields import PathField


class OutputFormat(DropDown):
    """`endings` has those of each format by its title, the usual one first."""

    def __init__(self, output: PathField, endings: Mapping[str, tuple[str, ...]]) -> None:
        super().__init__("Format")
        self._output, self._endings = output, endings
        self.addItems(list(endings))
        self.activated.connect(self._rename)
        output.changed.connect(self._follow)

    @property
    def ending(self) -> str:
        return self._endings[self.currentText()][0]

    def _rename(self) -> None:
        path = self._output.path()
        if path and path.name and path.suffix.lower() not in self._endings[self.currentText()]:
            renamed = path.with_name(path.stem.removesuffix(".weights") + self.ending)
            self._output.suggest(renamed)
            if self._output.path() != renamed:
                self._output.set_path(renamed)

    def _follow(self) -> None:
        path = self._output.path()
        for title, endings in self._endings.items():
            if path and path.suffix.lower() in endings:
                self.setCurrentText(title)
