"""A file or a group at a glance: its members, and the room that each takes."""

from dataclasses import dataclass, replace
from typing import Any

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QRectF, Qt
from PySide6.QtGui import QColor, QPainter
from PySide6.QtWidgets import (
    QFormLayout,
    QHeaderView,
    QStyleOptionViewItem,
    QVBoxLayout,
)

from h5studio.analysis.previews.groups import Contents, read_contents
from h5studio.analysis.usage import Usage, usage
from h5studio.core import paths
from h5studio.core.errors import Error
from h5studio.core.records import Node
from h5studio.core.sizes import format_size
from h5studio.core.text import counted, natural_key, printable, shape_text
from h5studio.gui import theme
from h5studio.gui.subject import Subject
from h5studio.gui.views.base import View
from h5studio.gui.views.refinement import Refinement
from h5studio.gui.widgets.controls import row_table
from h5studio.gui.widgets.labels import Banner, ElidedLabel, Label, tooltip
from h5studio.gui.widgets.number_fitting import FittingDelegate
from h5studio.gui.widgets.report_view import Index
from h5studio.gui.workspace import Workspace
from h5studio.workers.calls import call

_COLUMNS = ("Name", "Holds", "On disk", "Share")
_NAME, _HOLDS, _SIZE, _SHARE = range(4)
_ROOT = QModelIndex()
_Role = Qt.ItemDataRole


@dataclass(frozen=True, slots=True)
class Member:
    path: str
    holds: str
    size: int | None = None
    share: float = 0.0


class MemberModel(QAbstractTableModel):
    def __init__(self, parent: View) -> None:
        super().__init__(parent)
        self.members: list[Member] = []
        self._given: list[Member] = []
        self._order = -1, Qt.SortOrder.AscendingOrder

    def set_members(self, members: list[Member]) -> None:
        self._given = members
        self.sort(*self._order)

    def sort(self, column: int, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        def key(member: Member) -> Any:
            text = member.path if column == _NAME else member.holds
            return -(member.size or 0) if column >= _SIZE else natural_key(text)

        self.beginResetModel()
        self._order = column, order
        is_reversed = order == Qt.SortOrder.DescendingOrder
        self.members = (
            self._given if column < 0 else sorted(self._given, key=key, reverse=is_reversed)
        )
        self.endResetModel()

    def rowCount(self, parent: Index = _ROOT) -> int:
        return 0 if parent.isValid() else len(self.members)

    def columnCount(self, parent: Index = _ROOT) -> int:
        return 0 if parent.isValid() else len(_COLUMNS)

    def data(self, index: Index, role: int = _Role.DisplayRole) -> Any:
        if role == _Role.TextAlignmentRole and index.column() >= _SIZE:
            return Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
        if not index.isValid() or role not in (
            _Role.DisplayRole,
            _Role.ToolTipRole,
            _Role.UserRole,
        ):
            return None
        member = self.members[index.row()]
        if role == _Role.UserRole:
            return member.share
        size = "" if member.size is None else format_size(member.size)
        share = (
            "" if not member.share else f"{member.share:.0%}" if member.share >= 0.01 else "< 1%"
        )
        text = (paths.name(member.path), member.holds, size, share)[index.column()]
        return printable(text, limit=300) if role == _Role.DisplayRole else tooltip(text)

    def headerData(
        self, section: int, orientation: Qt.Orientation, role: int = _Role.DisplayRole
    ) -> Any:
        if orientation == Qt.Orientation.Horizontal and role == _Role.TextAlignmentRole:
            side = Qt.AlignmentFlag.AlignRight if section == _SIZE else Qt.AlignmentFlag.AlignLeft
            return side | Qt.AlignmentFlag.AlignVCenter
        is_title = orientation == Qt.Orientation.Horizontal and role == _Role.DisplayRole
        return _COLUMNS[section] if is_title else None


class _ShareBar(FittingDelegate):
    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        super().paint(painter, option, index)
        if share := index.data(_Role.UserRole):
            room = QRectF(option.rect).adjusted(8, 8, -44, -8)
            room.setWidth(max(1.5, room.width() * share))
            painter.fillRect(room, QColor(theme.colors().accent))


class GroupView(View):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._subject: Subject | None = None
        self._nodes: tuple[Node, ...] = ()
        self._lane = workspace.backend.lane(self)
        self._measuring = Refinement(self)
        self.headline = Label(role="title", wrap=True)
        self.summary, self.note = Label(role="muted", wrap=True), ElidedLabel(role="muted")
        self._measuring.changed.connect(self._follow_measuring)
        self.problem = Banner("error")
        self._facts = QFormLayout(horizontalSpacing=16, verticalSpacing=2)
        self.model = MemberModel(self)
        self.table = table = row_table(self.model, "Members")
        table.setItemDelegateForColumn(_SHARE, _ShareBar(table))
        header = table.horizontalHeader()
        header.setHighlightSections(False)
        header.setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        table.setSortingEnabled(True)
        for stretched in (_NAME, _HOLDS):
            header.setSectionResizeMode(stretched, QHeaderView.ResizeMode.Stretch)
        header.resizeSection(_SIZE, self.fontMetrics().horizontalAdvance("888.8 MB") + 28)
        header.resizeSection(_SHARE, 140)
        table.activated.connect(self._open)
        self.setFocusProxy(table)
        top = QVBoxLayout()
        top.setContentsMargins(14, 12, 14, 12)
        top.setSpacing(4)
        for widget in (self.headline, self.summary, self.problem):
            top.addWidget(widget)
        top.addLayout(self._facts)
        self.note.setContentsMargins(10, 4, 10, 4)
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        column.setSpacing(0)
        column.addLayout(top)
        column.addWidget(table, 1)
        column.addWidget(self.note)

    def present(self, subject: Subject) -> None:
        is_same = self._subject is not None and self._subject.place == subject.place
        self._subject = subject
        self._measuring.cancel()
        info, node = subject.owner.info, subject.node
        is_file = subject.path == paths.ROOT
        members = counted(node.children, "member") if node.children else "no members"
        self.headline.setText(
            f"{info.title}, {format_size(info.size)}" if is_file else f"Group with {members}"
        )
        while self._facts.rowCount():
            self._facts.removeRow(0)
        for label, text in info.facts[:8] if is_file else ():
            self._facts.addRow(Label(label, "muted"), ElidedLabel(text))
        self.problem.set_text("")
        if not is_same:
            self.summary.setText("Measuring…")
            self.note.setText("")
            self.model.set_members([])
        self._lane.ask(call(read_contents, subject.source, subject.path), self._show, self._fail)

    def leave(self) -> None:
        self._lane.cancel()
        self._measuring.cancel()
        self._subject, self._nodes = None, ()
        self.model.set_members([])

    def _show(self, contents: Contents) -> None:
        self._nodes = contents.members
        if contents.usage:
            self._show_sizes(contents.usage)
        elif subject := self._subject:
            self.model.set_members([_member(node) for node in self._nodes])
            if len(self._nodes) < subject.node.children:
                self.note.setText(f"{len(self._nodes):,} of {subject.node.children:,} members.")
            self._measuring.scan(call(usage, subject.source, subject.path), self._show_sizes)
        self.drawn.emit()

    def _show_sizes(self, total: Usage) -> None:
        nodes = {node.path: node for node in self._nodes}
        sizes = {child.path: child for child in total.children}
        is_all = len(nodes) >= len(sizes) + total.more_children
        self.model.set_members(
            [
                _measured(nodes.get(path), sizes.get(path), total)
                for path in (nodes if is_all else sizes)
            ]
        )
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

    def _open(self, index: QModelIndex) -> None:
        if self._subject:
            self.workspace.go_to(self._subject.file, self.model.members[index.row()].path)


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
