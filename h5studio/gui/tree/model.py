"""The tree's model. Names load when a row opens; details load when a row comes into view."""

from collections.abc import Iterator
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, overload

from PySide6.QtCore import (
    QAbstractItemModel,
    QModelIndex,
    QObject,
    QPersistentModelIndex,
    QSize,
    Qt,
    Signal,
)
from PySide6.QtGui import QFont, QFontMetrics

from h5studio.analysis import listing
from h5studio.core import paths
from h5studio.core.errors import Error
from h5studio.core.records import Document, Kind, Node
from h5studio.gui.backend import Lane
from h5studio.gui.subject import OpenFile
from h5studio.gui.tree import appearance, painting
from h5studio.gui.tree.items import Item, members, outlined_members
from h5studio.gui.widgets.timers import delayed
from h5studio.gui.workspace import Workspace
from h5studio.workers.calls import call, opened

Index = QModelIndex | QPersistentModelIndex
_ROOT = QModelIndex()
_Role, _Flag = Qt.ItemDataRole, Qt.ItemFlag
_DISPLAY, _TIP = int(_Role.DisplayRole), int(_Role.ToolTipRole)
_ALIGNMENT, _SIZE_HINT = int(_Role.TextAlignmentRole), int(_Role.SizeHintRole)
_PLAIN_ROW = _Flag.ItemIsEnabled | _Flag.ItemIsSelectable
_OBJECT_ROW = _PLAIN_ROW | _Flag.ItemIsDragEnabled
_COLUMN_COUNT = len(appearance.COLUMNS)
# Rows that were scrolled past are forgotten; they ask again when they are painted again.
_DETAILS_AT_ONCE = 120


class TreeModel(QAbstractItemModel):
    changing = Signal()
    changed = Signal()
    first_listed = Signal(object)  # the Item whose rows are now complete

    def __init__(self, workspace: Workspace, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self._workspace = workspace
        self.roots: list[Item] = []
        self._items: dict[int, Item] = {}
        self._lanes: dict[Item, Lane] = {}
        self._ordering: set[Item] = set()
        self._marked: dict[Path, set[str]] = {}
        self._wanted: dict[Item, None] = {}
        self._details = workspace.backend.lane(self)
        self._soon = delayed(self, 0, self._ask_details)
        self._row_size = QSize(80, QFontMetrics(painting.bold(QFont())).height() + 5)
        workspace.file_added.connect(self._add_file)
        workspace.file_changed.connect(self._refresh_file)
        workspace.outlines.changed.connect(self._rearrange)
        workspace.files_closed.connect(self._remove_closed)

    def item(self, index: Index) -> Item | None:
        return self._items.get(index.internalId())

    def index_of(self, item: Item | None, column: int = 0) -> QModelIndex:
        return self.createIndex(item.row, column, item.id) if item else _ROOT

    def root_of(self, file: Path) -> Item | None:
        return next((root for root in self.roots if root.file == file), None)

    def is_loading(self, item: Item) -> bool:
        return item in self._lanes

    def index(self, row: int, column: int, parent: Index = _ROOT) -> QModelIndex:
        rows = self._rows(parent)
        if 0 <= row < len(rows) and 0 <= column < _COLUMN_COUNT:
            return self.createIndex(row, column, rows[row].id)
        return _ROOT

    @overload
    def parent(self) -> QObject | None: ...
    @overload
    def parent(self, child: Index) -> QModelIndex: ...
    def parent(self, child: Index | None = None) -> QObject | QModelIndex | None:
        if child is None:
            return QObject.parent(self)
        item = self.item(child)
        return self.index_of(item.parent if item else None)

    def rowCount(self, parent: Index = _ROOT) -> int:
        return len(self._rows(parent))

    def columnCount(self, parent: Index = _ROOT) -> int:
        return _COLUMN_COUNT

    def hasChildren(self, parent: Index = _ROOT) -> bool:
        item = self.item(parent)
        if item is None or parent.column() > 0:
            return bool(self._rows(parent))
        if item.entry and item.is_outlined:
            return bool(item.entry.children)
        return bool(item.children or item.span or (item.node and item.node.children))

    def canFetchMore(self, parent: Index) -> bool:
        item = self.item(parent)
        return item is not None and item.children is None and self.hasChildren(parent)

    def fetchMore(self, parent: Index) -> None:
        if self.canFetchMore(parent) and (item := self.item(parent)):
            self.load(item)

    def flags(self, index: Index) -> Qt.ItemFlag:
        item = self.item(index)
        if item is None:
            return _Flag.NoItemFlags
        return _OBJECT_ROW if item.is_object else _PLAIN_ROW

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = _DISPLAY) -> Any:
        if role == _ALIGNMENT and section == appearance.SIZE:
            return painting.RIGHT
        return appearance.COLUMNS[section] if role == _DISPLAY else None

    def data(self, index: Index, role: int = _DISPLAY) -> Any:
        item = self.item(index)
        owner = self._workspace.files.get(item.file) if item else None
        if item is None or owner is None:
            return None
        if role == _DISPLAY:
            name = self.shown_name(item, owner)
            return appearance.text(item, index.column(), owner) if index.column() else name
        if role == _SIZE_HINT:
            return self._row_size
        if role == _TIP:
            from h5studio.gui.widgets.labels import tooltip  # the first tree does not wait for it

            return tooltip(appearance.tip(item, owner))
        return None

    def shown_name(self, item: Item, owner: OpenFile) -> str:
        """A row that is shown has its details fetched."""
        if item.node_of is not owner.document and item.is_stored and item not in self._wanted:
            self._wanted[item] = None
            self._soon.start()
        is_marked = item.is_object and item.path in self._marked[item.file]
        return "● " * is_marked + appearance.text(item, appearance.NAME, owner)

    def load(self, item: Item) -> None:
        """Fetch the rows below `item`, or fetch them again."""
        if item.span is not None:
            self._set_rows(item, members(item))
        elif item.is_outlined:
            self._stop_loading(item)
            outline = self._workspace.outlines.shown(item.file)
            self._set_rows(item, outlined_members(item, outline))
        elif item not in self._ordering:
            document = self._workspace.files[item.file].document
            if item not in self._lanes:
                self._lanes[item] = self._workspace.backend.lane(self)
            self._lanes[item].ask(
                call(listing.quick_listing, opened(document), item.path),
                partial(self._listed, item, document),
                partial(self._not_listed, item),
            )
            item.children = item.children or []

    def _rows(self, parent: Index) -> list[Item]:
        item = self.item(parent)
        if item is None:
            return [] if parent.isValid() else self.roots
        return item.children or [] if parent.column() == 0 else []

    def _listed(self, item: Item, document: Document, found: listing.Listing) -> None:
        is_whole = len(found.names) == found.total
        is_first = not item.names or len(item.names) <= listing.PAGE < len(found.names)
        if is_whole:
            self._stop_loading(item)
        else:
            self._ordering.add(item)
            self._lanes[item].scan(
                call(listing.full_listing, opened(document), item.path),
                partial(self._listed, item, document),
                partial(self._not_listed, item),
            )
            if item.children:
                return
        item.names = found.names
        rows = members(item)
        if not is_whole:
            remark = f"Ordering all {found.total:,} names…"
            rows.append(Item(item.file, item.path, item, remark=remark))
        self._set_rows(item, rows, {node.path: node for node in found.nodes}, document)
        if is_whole and is_first:
            self.first_listed.emit(item)
        if is_whole and document is not self._workspace.files[item.file].document:
            self.load(item)

    def _not_listed(self, item: Item, error: Error) -> None:
        from h5studio.gui.widgets.labels import sentence

        self._stop_loading(item)
        item.names = None
        self._set_rows(item, [Item(item.file, item.path, item, remark=sentence(error.explanation))])

    def _stop_loading(self, item: Item) -> None:
        self._ordering.discard(item)
        if lane := self._lanes.pop(item, None):
            lane.cancel()
            lane.deleteLater()

    def _set_rows(
        self,
        parent: Item,
        rows: list[Item],
        nodes: dict[str, Node] | None = None,
        document: Document | None = None,
    ) -> None:
        """Keep the rows that are still there, so that they stay open and selected."""
        self.changing.emit()
        current = parent.children = parent.children or []
        wanted = {row.key: row for row in rows}
        kept = [row.key for row in current if row.key in wanted]
        staying = set(kept)
        if kept != [key for key in wanted if key in staying]:
            staying.clear()
        for first, last in reversed(list(_runs([row.key not in staying for row in current]))):
            self._remove(parent, current, first, last)
        for row in rows:
            if nodes and row.is_object and row.path in nodes:
                row.node, row.node_of = nodes[row.path], document
        for first, last in _runs([row.key not in staying for row in rows]):
            self._insert(parent, current, first, rows[first : last + 1])
        for row in current:
            row.entry = wanted[row.key].entry
            if row.span is not None and row.key in staying:
                row.span, row.names = wanted[row.key].span, parent.names
                if row.children is not None:
                    self.load(row)
        self.changed.emit()

    def _insert(self, parent: Item | None, rows: list[Item], at: int, new: list[Item]) -> None:
        self.beginInsertRows(self.index_of(parent), at, at + len(new) - 1)
        rows[at:at] = new
        self._items.update((item.id, item) for item in new)
        _renumber(rows, at)
        self.endInsertRows()

    def _remove(self, parent: Item | None, rows: list[Item], first: int, last: int) -> None:
        self.beginRemoveRows(self.index_of(parent), first, last)
        gone = list(_with_descendants(rows[first : last + 1]))
        del rows[first : last + 1]
        _renumber(rows, first)
        for item in gone:
            del self._items[item.id]
            self._wanted.pop(item, None)
            self._stop_loading(item)
            item.children = None
        self.endRemoveRows()

    def _add_file(self, file: Path) -> None:
        owner = self._workspace.files[file]
        self._marked[file] = set()
        root = Item(file, paths.ROOT, node=owner.root, node_of=owner.document)
        self._insert(None, self.roots, len(self.roots), [root])
        self.changed.emit()

    def _remove_closed(self) -> None:
        files = self._workspace.files
        self.changing.emit()
        for first, last in reversed([*_runs([root.file not in files for root in self.roots])]):
            self._remove(None, self.roots, first, last)
        self._marked = {file: marks for file, marks in self._marked.items() if file in files}
        self.changed.emit()

    def _rearrange(self, file: Path) -> None:
        if root := self.root_of(file):
            if not (root.is_outlined or self._workspace.outlines.shown(file)):
                return
            self.changing.emit()
            if root.is_outlined != bool(self._workspace.outlines.shown(file)):
                self._stop_loading(root)
                root.names = None
                self._set_rows(root, [])
            self._refresh_file(file)
            self.changed.emit()

    def _refresh_file(self, file: Path) -> None:
        owner, root = self._workspace.files[file], self.root_of(file)
        assert root is not None
        outline = self._workspace.outlines.shown(file)
        self._marked[file] = {step.key for path in owner.marks for step in outline.trail(path)}
        if owner.document.changes or owner.marks:
            self._marked[file].add(paths.ROOT)
        root.node, root.entry = owner.root, outline.entries.get(paths.ROOT)
        for item in list(_with_descendants([root])):
            if item.is_object and item.children is not None:
                self.load(item)
        self.fetchMore(self.index_of(root))  # it may have been empty or unreadable until now
        self._repaint(root)

    def _ask_details(self) -> None:
        if self._details.is_busy or not self._wanted:
            return
        recent = list(self._wanted)[-_DETAILS_AT_ONCE:]
        batch = [item for item in recent if item.file == recent[-1].file]
        self._wanted = dict.fromkeys(item for item in recent if item.file != recent[-1].file)
        document = self._workspace.files[batch[0].file].document

        def answered(nodes: tuple[Node, ...]) -> None:
            for item, node in zip(batch, nodes, strict=True):
                item.node, item.node_of = node, document
                self._wanted.pop(item, None)
                if item.id in self._items:
                    self._repaint(item)
            self._ask_details()

        def failed(error: Error) -> None:
            answered(tuple(Node(item.path, Kind.LINK, problem=error.explanation) for item in batch))

        wanted = [item.path for item in batch]
        self._details.ask(call(listing.nodes_at, opened(document), wanted), answered, failed)

    def _repaint(self, item: Item) -> None:
        self.dataChanged.emit(self.index_of(item), self.index_of(item, _COLUMN_COUNT - 1))


def _runs(chosen: list[bool]) -> Iterator[tuple[int, int]]:
    """The first and last position of each run of True."""
    for is_chosen, run in groupby(range(len(chosen)), key=chosen.__getitem__):
        if is_chosen:
            positions = list(run)
            yield positions[0], positions[-1]


def _renumber(rows: list[Item], start: int) -> None:
    for position in range(start, len(rows)):
        rows[position].row = position


def _with_descendants(items: list[Item]) -> Iterator[Item]:
    pending = list(items)
    while pending:
        item = pending.pop()
        yield item
        pending += item.children or ()
