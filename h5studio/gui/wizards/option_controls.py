"""The control for an option, chosen by its kind."""

from collections.abc import Callable
from typing import Any, NamedTuple

from PySide6.QtCore import SignalInstance
from PySide6.QtWidgets import QCheckBox, QLineEdit, QSpinBox, QWidget

from h5studio.core.options import SPARE_ROWS, Option
from h5studio.gui.widgets.controls import DropDown
from h5studio.gui.widgets.spare_rows import SpareRows
from h5studio.gui.wizards.fields import FileList, PathField


class Control(NamedTuple):
    widget: QWidget
    changed: SignalInstance
    read: Callable[[], Any]  # the value, as a command would pass it on


def control_for(option: Option) -> Control:
    if option.choices:
        choice = DropDown()
        if option.default is None:
            choice.addItem(option.hint, None)
        for value, title in option.choices.items():
            choice.addItem(title, value)
        return Control(choice, choice.currentIndexChanged, choice.currentData)
    if option.kind == "flag":
        box = SpareRows() if option is SPARE_ROWS else QCheckBox(option.label)
        return Control(box, box.toggled, box.isChecked)
    if option.kind == "integer":
        number = QSpinBox(minimum=-1, value=-1)
        number.setSpecialValueText(option.hint)
        return Control(number, number.valueChanged, lambda: _unless_negative(number.value()))
    if option.kind == "input" and option.many:
        files = FileList(option.label)
        return Control(files, files.changed, files.files)
    if option.kind in ("input", "output", "folder"):
        path = PathField(option.label, option.kind, placeholder=option.hint)
        return Control(path, path.changed, path.path)
    line = QLineEdit(placeholderText=option.hint)
    return Control(line, line.textChanged, lambda: _typed(line.text(), option.many) or None)


def _unless_negative(number: int) -> int | None:
    return None if number < 0 else number


def _typed(text: str, is_list: bool) -> str | list[str]:
    return [word.strip() for word in text.split(",") if word.strip()] if is_list else text.strip()
