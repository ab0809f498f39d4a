"""A file or a group at a glance: its members, and the room that each takes."""

from dataclasses import dataclass, replace
from typing import Any

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QPainter
from PySide6.QtWidgets import (
    QFormLayout,
    QHeaderView,
    QStyleOptionViewItem,
)

from h5studio.analysis.previews.groups import Contents, read_contents
from h5studio.analysis.usage import Usage, usage
from h5studio.core import paths
from h5studio.core.errors import Error
from h5studio.core.records import Node, Trait
from h5studio.core.sizes import format_size
from h5studio.core.text import counted, natural_key, shape_text
from h5studio.gui import theme
from h5studio.gui.subject import Subject, is_same_place
from h5studio.gui.views.base import View
from h5studio.gui.views.refinement import Refinement
from h5studio.gui.widgets.boxes import fill, vbox
from h5studio.gui.widgets.labels import Banner, ElidedLabel, Label
from h5studio.gui.widgets.number_fitting import Index
from h5studio.gui.widgets.records_table import Column, RecordDelegate, padded_table
from h5studio.gui.workspace import Workspace
from h5studio.workers.calls import call

_NAME, _HOLDS, _SIZE, _SHARE = range(4)


@dataclass(frozen=True, slots=True)
class Member:
    path: str
    holds: str
    size: int | None = None
    share: float = 0.0

    def size_text(self) -> str:
        return "" if self.size is None else format_size(self.size)

    def share_text(self) -> str:
        return "" if not self.share else f"{self.share:.0%}" if self.share >= 0.01 else "< 1%"


_COLUMNS = (
    Column[Member]("Name", lambda member: paths.name(member.path)),
    Column[Member]("Holds", lambda member: member.holds),
    Column[Member]("On disk", Member.size_text, lambda member: member.size),
    Column[Member]("Share", Member.share_text),
)


class _ShareBar(RecordDelegate[Member]):
    def initStyleOption(self, option: QStyleOptionViewItem, index: Index) -> None:
        super().initStyleOption(option, index)
        option.displayAlignment = _COLUMNS[_SIZE].alignment

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        super().paint(painter, option, index)
        if share := self.record(index).share:
            room = QRectF(option.rect).adjusted(8, 8, -44, -8)
            room.setWidth(max(1.5, room.width() * share))
            painter.fillRect(room, QColor(theme.colors().accent))


class GroupView(View):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._members: list[Member] = []
        self._nodes: tuple[Node, ...] = ()
        self._lane = self.lane()
        self._measuring = Refinement(self)
        self.headline = Label(role="title", wrap=True)
        self.summary, self.note = Label(role="muted", wrap=True), ElidedLabel(role="muted")
        self._measuring.changed.connect(self._follow_measuring)
        self.problem = Banner("error")
        self._facts = QFormLayout(horizontalSpacing=16, verticalSpacing=2)
        self.table = table = padded_table("Members", _COLUMNS)
        table.setItemDelegateForColumn(_SHARE, _ShareBar(table))
        header = table.horizontalHeader()
        header.setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        header.setSortIndicatorShown(True)
        header.sortIndicatorChanged.connect(lambda: self._list(self._members))
        for stretched in (_NAME, _HOLDS):
            header.setSectionResizeMode(stretched, QHeaderView.ResizeMode.Stretch)
        header.resizeSection(_SIZE, self.fontMetrics().horizontalAdvance("888.8 MB") + 28)
        header.resizeSection(_SHARE, 140)
        table.activated.connect(lambda at: self.go_to_path(table.records.rows[at.row()].path))
        self.setFocusProxy(table)
        self.note.setContentsMargins(10, 4, 10, 4)
        top = self.headline, self.summary, self.problem, self._facts
        fill(self, vbox(*top, margins=(14, 12, 14, 12), gap=4), (table, 1), self.note)

    def present(self, subject: Subject) -> None:
        is_same = is_same_place(subject, self.subject)
        self.subject = subject
        self._measuring.cancel()
        info, node = subject.owner.info, subject.node
        is_file = subject.path == paths.ROOT
        members = counted(node.children, "member") if node.children else "no members"
        self.headline.setText(
            f"{info.title}, {format_size(info.size)}" if is_file else f"Group with {members}"
        )
        while self._facts.rowCount():
            self._facts.removeRow(0)
        # HDF5's are about its encoding, which is left to the Storage panel.
        for label, text in info.facts[:8] if is_file and Trait.NATIVE not in info.traits else ():
            self._facts.addRow(Label(label, "muted"), ElidedLabel(text))
        self.problem.set_text("")
        if not is_same:
            self.summary.setText("Measuring…")
            self.note.setText("")
            self._list([])
        self._lane.ask(subject.call(read_contents), self._show, self._fail)

    def leave(self) -> None:
        self._lane.cancel()
        self._measuring.cancel()
        self.subject, self._nodes = None, ()
        self._list([])

    def _show(self, contents: Contents) -> None:
        self._nodes = contents.members
        if contents.usage:
            self._show_sizes(contents.usage)
        elif subject := self.subject:
            self._list([_member(node) for node in self._nodes])
            if len(self._nodes) < subject.node.children:
                self.note.setText(f"{len(self._nodes):,} of {subject.node.children:,} members.")
            self._measuring.scan(call(usage, subject.source, subject.path), self._show_sizes)
        self.drawn.emit()

    def _show_sizes(self, total: Usage) -> None:
        nodes = {node.path: node for node in self._nodes}
        sizes = {child.path: child for child in total.children}
        is_all = len(nodes) >= len(sizes) + total.more_children
        listed = nodes if is_all else sizes
        self._list([_measured(nodes.get(path), sizes.get(path), total) for path in listed])
        words = f"{_tally(total)}. Values take {format_size(total.stored_bytes)} on disk"
        if total.nbytes != total.stored_bytes:
            words += f", and {format_size(total.nbytes)} once read"
        unread = f" {counted(total.unreadable, 'object')} cannot be read." * bool(total.unreadable)
        self.summary.setText(f"{words}.{unread}" if total.datasets else f"{_tally(total)}.{unread}")
        everyone = len(sizes) + total.more_children
        self.note.setText(
            f"The {len(sizes):,} largest of {everyone:,}." * bool(total.more_children)
        )

    def _follow_measuring(self) -> None:
        self.note.setText(self._measuring.status)
        if not self._measuring.is_busy:
            self.summary.setText("The sizes could not be measured.")

    def _fail(self, error: Error) -> None:
        self.summary.setText("")
        self.problem.set_text(error.explanation)
        self.drawn.emit()

    def _list(self, members: list[Member]) -> None:
        header, self._members = self.table.horizontalHeader(), members
        column = header.sortIndicatorSection()
        is_reversed = header.sortIndicatorOrder() == Qt.SortOrder.DescendingOrder

        def key(member: Member) -> Any:
            text = member.path if column == _NAME else member.holds
            return -(member.size or 0) if column >= _SIZE else natural_key(text)

        rows = members if column < 0 else sorted(members, key=key, reverse=is_reversed)
        self.table.records.set_rows(rows)


def _tally(sizes: Usage, own_groups: int = 0) -> str:
    groups = sizes.groups - own_groups
    return counted(sizes.datasets, "dataset") + f", {counted(groups, 'group')}" * (groups > 0)


def _member(node: Node) -> Member:
    if node.link:
        return Member(node.path, f"link to {node.link.file}{node.link.target}")
    if node.problem:
        return Member(node.path, "cannot be read")
    if node.is_dataset:
        return Member(node.path, f"{shape_text(node.shape)}   {node.dtype}", node.stored_bytes)
    if not node.is_group:
        return Member(node.path, "named type")
    return Member(node.path, counted(node.children, "member") if node.children else "nothing")


def _measured(node: Node | None, sizes: Usage | None, total: Usage) -> Member:
    if sizes is None or (node and not sizes.datasets):
        assert node is not None
        return replace(_member(node), size=None)
    holds = _member(node).holds if node and node.is_dataset else _tally(sizes, own_groups=1)
    return Member(
        sizes.path, holds, sizes.stored_bytes, sizes.stored_bytes / (total.stored_bytes or 1)
    )
