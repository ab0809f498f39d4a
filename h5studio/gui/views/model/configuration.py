"""A model's configuration, as a tree that can be searched."""

import itertools
import json
from collections.abc import Iterator
from typing import Any

from PySide6.QtGui import QColor, QGuiApplication, QKeyEvent, QKeySequence
from PySide6.QtWidgets import (
    QFrame,
    QTreeWidget,
    QTreeWidgetItem,
)

from h5studio.analysis.overview import Overview
from h5studio.core import paths
from h5studio.core.attribute_names import CONFIG
from h5studio.core.text import counted, printable
from h5studio.gui import theme
from h5studio.gui.views.model.surveyed import SurveyedView
from h5studio.gui.widgets.boxes import fill, hbox
from h5studio.gui.widgets.buttons import filter_field, named
from h5studio.gui.widgets.labels import Label, tooltip
from h5studio.gui.widgets.number_fitting import keep_numbers_whole
from h5studio.gui.widgets.timers import delayed
from h5studio.gui.workspace import Workspace

Entry = tuple[str, Any]
_MOST_MATCHES = 300
_PAGE = 1000
_INLINE = 80


class _Page(list[Entry]):
    """A stretch of a list or object that has too many members for one level."""


def _members(value: Any) -> list[Entry]:
    """Nothing for a value that fits on its line."""
    if isinstance(value, _Page):
        return value
    if isinstance(value, dict):
        return list(value.items())
    if not isinstance(value, list) or _is_inline(value):
        return []
    return [(_own_name(item) or str(place), item) for place, item in enumerate(value)]


def _is_inline(items: list[Any]) -> bool:
    text = json.dumps(items) if len(items) < _INLINE else "{"
    return len(text) <= _INLINE and "{" not in text


def _own_name(item: Any) -> str:
    settings = item.get("config") if isinstance(item, dict) else None
    return str(settings.get("name") or "") if isinstance(settings, dict) else ""


def _summary(value: Any) -> str:
    if isinstance(value, dict) and value:
        return str(value.get("class_name", ""))
    if isinstance(value, list) and (isinstance(value, _Page) or not _is_inline(value)):
        return counted(len(value), "item")
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _matches(
    entries: list[Entry], wanted: str, trail: tuple[Entry, ...]
) -> Iterator[tuple[Entry, ...]]:
    for key, value in entries:
        members = _members(value)
        if wanted in key.casefold() or (not members and wanted in _summary(value).casefold()):
            yield (*trail, (key, value))
        else:
            yield from _matches(members, wanted, (*trail, (key, value)))


class _Item(QTreeWidgetItem):
    def __init__(self, parent: QTreeWidgetItem, key: str, value: Any) -> None:
        summary = _summary(value)
        super().__init__(parent, [printable(key, limit=200), printable(summary, limit=300)])
        self.value = value
        self.setToolTip(1, tooltip(summary))
        if _members(value):
            self.setChildIndicatorPolicy(QTreeWidgetItem.ChildIndicatorPolicy.ShowIndicator)
            self.setForeground(1, QColor(theme.colors().muted))


def _add(parent: QTreeWidgetItem, entries: list[Entry]) -> None:
    if len(entries) > _PAGE:
        size = max(_PAGE, -(-len(entries) // _PAGE))
        pages = ((at, _Page(entries[at : at + size])) for at in range(0, len(entries), size))
        entries = [(f"{at:,} to {at + len(page) - 1:,}", page) for at, page in pages]
    for key, value in entries:
        _Item(parent, key, value)


def _child_named(parent: QTreeWidgetItem, *names: str) -> QTreeWidgetItem | None:
    children = map(parent.child, range(parent.childCount()))
    return next((child for child in children if child and child.text(0) in names), None)


class _Tree(QTreeWidget):
    def keyPressEvent(self, event: QKeyEvent) -> None:
        item = self.currentItem()
        if event.matches(QKeySequence.StandardKey.Copy) and isinstance(item, _Item):
            QGuiApplication.clipboard().setText(json.dumps(item.value, indent=2))
        else:
            super().keyPressEvent(event)


class ConfigurationView(SurveyedView):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._roots: list[Entry] = []
        self._typing = delayed(self, 150, self._build)
        self.search = filter_field("Search keys and values", self._typing.start)
        self._count = Label(role="muted")
        self.tree = named(_Tree(), "Configuration")
        keep_numbers_whole(self.tree)
        self.tree.setUniformRowHeights(True)
        self.tree.setAlternatingRowColors(True)
        self.tree.setIndentation(16)
        self.tree.setHeaderLabels(["Key", "Value"])
        self.tree.setColumnWidth(0, 320)
        self.tree.setFrameShape(QFrame.Shape.NoFrame)
        controls = hbox((self.search, 1), self._count, margins=(12, 6, 12, 6), gap=12)
        fill(self.content, controls, (self.tree, 1))
        self.tree.itemExpanded.connect(self._load)

    def lay_out(self, overview: Overview) -> None:
        model = overview.model
        self._roots = list(model.documents)
        if self.group not in (paths.ROOT, model.root):
            layers = self.layers_shown(model)
            self._roots = [(layer.name, layer.config) for layer in layers if layer.config]
        self._build()

    def fill_in(self, overview: Overview) -> None:
        if self._roots:
            self.show_content()
        elif overview.model.documents:
            self.say("No configuration for this group", "Select the file to see the model's.")
        else:
            self.say(
                "This file holds no configuration",
                "It has the weights alone. Keras stores the configuration when it saves a whole "
                "model, with model.save.",
            )

    def _build(self) -> None:
        self.tree.clear()
        root = self.tree.invisibleRootItem()
        wanted = self.search.text().strip().casefold()
        self._count.setText("")
        if wanted:
            self._show_matches(wanted)
            return
        _add(root, self._roots)
        item = _child_named(root, CONFIG) or root.child(0)
        while item:
            item.setExpanded(True)
            item = _child_named(item, "config", "layers")

    def _show_matches(self, wanted: str) -> None:
        trails = list(itertools.islice(_matches(self._roots, wanted, ()), _MOST_MATCHES + 1))
        made: dict[int, QTreeWidgetItem] = {}
        for *above, found in trails[:_MOST_MATCHES]:
            parent = self.tree.invisibleRootItem()
            for key, value in above:
                if id(value) not in made:
                    made[id(value)] = _Item(parent, key, value)
                parent = made[id(value)]
            match = _Item(parent, *found)
            for column in (0, 1):
                match.setBackground(column, QColor(theme.colors().warning_tint))
        for item in made.values():
            item.setExpanded(True)
        is_cut = len(trails) > _MOST_MATCHES
        total = f"The first {_MOST_MATCHES}" if is_cut else counted(len(trails), "match", "matches")
        self._count.setText(total)

    def _load(self, item: _Item) -> None:
        if not item.childCount():
            _add(item, _members(item.value))
