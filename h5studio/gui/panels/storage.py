"""How the subject lies on disk, what that costs, and what would be better."""

import math
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QBoxLayout, QFormLayout

from h5studio.conventions import table as conventions
from h5studio.conventions.convention import Facts
from h5studio.core import paths
from h5studio.core.errors import Error
from h5studio.core.sizes import format_size
from h5studio.core.text import counted, listed, printable
from h5studio.gui.panels.chunk_grid import ChunkGrid
from h5studio.gui.subject import Subject
from h5studio.gui.widgets.boxes import SPRING, holding, vbox
from h5studio.gui.widgets.buttons import push_button
from h5studio.gui.widgets.controls import ScrollingColumn
from h5studio.gui.widgets.labels import Banner, Label
from h5studio.gui.workspace import Workspace
from h5studio.workers.calls import call
from h5studio.workers.remote import remote

if TYPE_CHECKING:
    from h5studio.analysis import layout
else:
    layout = remote("h5studio.analysis.layout")

_MANY_CHUNKS = 20_000  # listing more would keep the reader from the next click


class StoragePanel(ScrollingColumn):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__("Storage")
        self._workspace = workspace
        self._lane = workspace.backend.lane(self)
        self._is_stale = True
        workspace.subject_changed.connect(self._subject_changed)

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        if self._is_stale:
            self._subject_changed()

    def _subject_changed(self) -> None:
        self._lane.cancel()
        self._is_stale = not self.isVisible()
        column, subject = self._new_page(), self._workspace.subject
        if self._is_stale or subject is None or not subject.owner.is_readable:
            return
        if subject.node.type is None or subject.description.stored_group:
            self._show_group(column, subject)
            return
        question = call(layout.describe_layout, subject.source, subject.path)
        send = self._lane.ask
        if _chunk_count(subject) > _MANY_CHUNKS:
            column.addWidget(Label("Listing the chunks…", "muted"))
            send = self._lane.scan
        send(question, partial(self._show_layout, subject), self._show_error)

    def _new_page(self) -> QBoxLayout:
        self.setWidget(holding(vbox(column := vbox(), SPRING, margins=(10, 8, 10, 8))))
        return column

    def _show_error(self, error: Error) -> None:
        self._new_page().addWidget(Banner("warning", error.explanation))

    def _show_layout(self, subject: Subject, found: "layout.Layout") -> None:
        column = self._new_page()
        for warning in found.warnings:
            column.addWidget(Banner("warning", warning))
        leading = found.facts[:3] if found.grid else ()
        _add_facts(column, leading)
        if found.grid:
            shares = found.grid.shares
            grid = ChunkGrid(shares.ravel().tolist(), shares.shape[1] if shares.ndim == 2 else None)
            column.addWidget(grid)
            labels = [printable(axis.label, limit=30) for axis in subject.description.axes]
            column.addWidget(Label(found.grid.caption(labels), "muted", wrap=True))
        for place, advice in enumerate(found.advice):
            column.insertWidget(2 * place, Banner("warning", advice.text))
            button = push_button("Repack…", partial(self._repack, subject, advice))
            button.setEnabled(subject.owner.is_writable_hdf5)
            column.insertWidget(2 * place + 1, button, 0, Qt.AlignmentFlag.AlignLeft)
        _add_facts(column, [*found.facts[len(leading) :], *found.type_facts, *_link(subject)])

    def _show_group(self, column: QBoxLayout, subject: Subject) -> None:
        info, facts = subject.owner.info, _link(subject)
        if (node := subject.description.stored_group or subject.node).is_group:
            facts.append(("Holds", counted(node.children, "object")))
        facts += [
            ("File", info.file.name),
            ("Format", info.title),
            ("Size", format_size(info.size)),
        ]
        if len(info.files) > 1:
            facts.append(("Made of", listed([file.name for file in info.files])))
        _add_facts(column, [*facts, *info.facts])
        if subject.path != paths.ROOT or subject.description.attribute_names:
            question = call(conventions.facts, subject.source)
            self._lane.ask(question, partial(_add_conventions, column), lambda _: None)

    def _repack(self, subject: Subject, advice: "layout.Advice") -> None:
        from h5studio.gui.wizards.repack import RepackWizard

        wizard = RepackWizard(self._workspace, subject)
        wizard.follow(advice)
        wizard.show()


def _add_conventions(column: QBoxLayout, sections: dict[str, Facts]) -> None:
    for title, facts in sections.items():
        column.addWidget(Label(title, "heading"))
        _add_facts(column, facts)


def _add_facts(column: QBoxLayout, facts: Iterable[tuple[str, str]]) -> None:
    form = QFormLayout(horizontalSpacing=10, verticalSpacing=3)
    form.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
    for name, text in facts:
        label = Label(printable(name, limit=20), "muted")
        label.setMinimumWidth(label.fontMetrics().horizontalAdvance("Can grow "))
        label.setAlignment(Qt.AlignmentFlag.AlignTop)
        value = Label(text, wrap=True)
        value.setAlignment(Qt.AlignmentFlag.AlignTop)
        form.addRow(label, value)
    column.addLayout(form)


def _link(subject: Subject) -> list[tuple[str, str]]:
    link = subject.node.link
    if link is None:
        return []
    return [(f"{link.kind.capitalize()} link", ":".join(filter(None, [link.file, link.target])))]


def _chunk_count(subject: Subject) -> int:
    spans = zip(subject.node.shape or (), subject.description.chunks or (), strict=False)
    return math.prod(-(-size // edge) for size, edge in spans)
