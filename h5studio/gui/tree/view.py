"""The tree's widget: selecting, revealing a path, and dragging."""

from pathlib import Path

from PySide6.QtCore import (
    QItemSelection,
    QItemSelectionModel,
    QPoint,
    QRect,
    Qt,
    Signal,
)
from PySide6.QtGui import (
    QDrag,
    QDragEnterEvent,
    QDragLeaveEvent,
    QDragMoveEvent,
    QDropEvent,
    QFocusEvent,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QPalette,
    QResizeEvent,
    QWheelEvent,
)
from PySide6.QtWidgets import QFrame, QStyleOptionViewItem, QTreeView, QWidget

from h5studio.analysis import listing
from h5studio.core import paths
from h5studio.gui import theme
from h5studio.gui.subject import Place
from h5studio.gui.tree import appearance
from h5studio.gui.tree.items import Item, child_toward
from h5studio.gui.tree.model import Index, TreeModel
from h5studio.gui.tree.painting import RowPainter
from h5studio.gui.widgets.dragging import OBJECTS, DraggedObjects
from h5studio.gui.widgets.dropping import dropped_files, may_be_data
from h5studio.gui.widgets.repaints import IgnoreActivation
from h5studio.gui.widgets.timers import delayed
from h5studio.gui.workspace import Workspace

_SAMPLES = {appearance.SHAPE: "00 items", appearance.TYPE: "float32", appearance.SIZE: "00.0 MB"}
_WIDEST = {appearance.SHAPE: "00×0×000×0000", appearance.TYPE: "complex64"}
_DISPENSABLE = (appearance.TYPE, appearance.SIZE)
_NARROWEST_NAME = 130
_PADDING = 12
_INDENT = 13
_ICON = 20
_LONGEST_CHAIN = 6
_OPENED_ROWS = 32


class TreeView(QTreeView):
    files_dropped_in = Signal(object, object)  # files, and the place of a group
    files_dropped = Signal(object, object)  # the files, and the dataset they fell on or None

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        # To find the class of Qt's own, PySide would build every kind of widget, at launch.
        self.setViewport(viewport := QWidget(autoFillBackground=True))
        viewport.setBackgroundRole(QPalette.ColorRole.Base)
        self._workspace = workspace
        self.rows = TreeModel(workspace, self)
        self._sought: Place | None = None
        self._quiet = 1  # setting the model must not clear what the workspace has selected
        self._drop_target: Item | None = None
        self._depth = 0
        self._longest_name = 0  # with its indent, of the rows that have been in view
        self._ranges = 0  # how many lie above the last row in view
        self.setModel(self.rows)
        self._quiet = 0
        self.setAccessibleName("Files and their objects")
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setUniformRowHeights(True)
        self.setIndentation(_INDENT)
        self.setAllColumnsShowFocus(True)
        self.setSelectionMode(QTreeView.SelectionMode.ExtendedSelection)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.setDragEnabled(True)
        self.setAcceptDrops(True)
        self.header().setStretchLastSection(False)
        self.header().setSectionsMovable(False)
        IgnoreActivation(self)
        # Scrolling moves what was painted, but a cell at the edge now has other room.
        self.horizontalScrollBar().valueChanged.connect(lambda: viewport.update())
        self.rows.dataChanged.connect(lambda: viewport.update())  # Qt would leave out the arrows
        self._needed = {column: self._width_of(sample) for column, sample in _SAMPLES.items()}
        for column, width in self._needed.items():
            self.setColumnWidth(column, width)
        self._measuring = delayed(self, 0, self._widen_columns)
        for signal in (self.rows.changed, self.rows.dataChanged, self.expanded):
            signal.connect(lambda: self._measuring.start())
        workspace.navigated.connect(lambda file, path: self._seek((file, path)))
        workspace.outlines.changed.connect(self._find_place_again)
        workspace.outlines.held_back.connect(self._tell_of_names)
        for change in (workspace.outlines.changed, workspace.files_closed):
            change.connect(self._forget_names)
        self.clicked.connect(self._return_to_current)
        self.rows.changing.connect(self._rows_changing)
        self.rows.changed.connect(self._rows_changed)
        self.rows.first_listed.connect(self._open_only_child)
        self.verticalScrollBar().valueChanged.connect(lambda: self._measuring.start())

    def current_item(self) -> Item | None:
        return self.rows.item(self.currentIndex())

    def _find_place_again(self, file: Path) -> None:
        place, current = self._workspace.place, self.current_item()
        if root := self.rows.root_of(file):
            self._open_blocks(root)
        if place is None or place[0] != file:
            return
        if self._sought or current is None or (current.file, current.path) != place:
            self._seek(place)

    def _open_blocks(self, root: Item) -> None:
        """Open a model that was just listed from the top down, until its rows fill the tree."""
        pending = list(root.children or ()) if root.is_outlined else []
        if any(row.children is not None for row in pending):
            return
        spare = _OPENED_ROWS - len(pending)
        while pending and spare > 0:
            row = pending.pop(0)
            count = len(row.entry.children or ()) if row.entry and row.entry.parameters else 0
            if 0 < count <= spare:
                spare -= count
                self.rows.load(row)
                self.expand(self.rows.index_of(row))
                # Of repeated blocks, one shows what all are like.
                blocks = [x for x in row.children or () if x.entry and not x.entry.layer]
                pending += [x for x in blocks if not x.label.isdigit() or x is blocks[0]]

    def _tell_of_names(self, file: Path) -> None:
        self._workspace.message.emit(
            f"The layers of {file.name} are read. Turn off View > Stored Layout to see them."
        )

    def _note_browsing(self, item: Item | None) -> None:
        if item and item.parent:
            self._workspace.outlines.browsed.add(item.file)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._note_browsing(self.rows.item(self.indexAt(event.position().toPoint())))
        super().mousePressEvent(event)

    def wheelEvent(self, event: QWheelEvent) -> None:
        self._note_browsing(self.rows.item(self.indexAt(event.position().toPoint())))
        super().wheelEvent(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        super().keyPressEvent(event)
        self._note_browsing(self.current_item())

    def _show_current(self) -> None:
        item = self.current_item()
        if item and item.is_object and (item.file, item.path) != self._workspace.place:
            self._workspace.show(item.file, item.path)

    def _return_to_current(self) -> None:
        """After a path that leads nowhere, the nearest row is current but not what is shown."""
        if len(self.selectionModel().selectedRows()) == 1:
            self.selectionChanged(QItemSelection(), QItemSelection())
            self._show_current()

    def currentChanged(self, current: Index, previous: Index) -> None:
        super().currentChanged(current, previous)
        item = self.rows.item(current)
        if item and not self._quiet:
            self._sought = None
            self._show_current()
        if item:
            self._depth = len(item.ancestors())
            self._fit_columns()

    def selectionChanged(self, selected: QItemSelection, deselected: QItemSelection) -> None:
        super().selectionChanged(selected, deselected)
        if not self._quiet:
            items = map(self.rows.item, self.selectionModel().selectedRows())
            self._workspace.set_selection([(i.file, i.path) for i in items if i and i.is_object])

    def focusInEvent(self, event: QFocusEvent) -> None:
        # Qt makes the first row current, which must not call off a path that is being sought.
        self._quiet += 1
        super().focusInEvent(event)
        self._quiet -= 1

    def keyboardSearch(self, search: str) -> None:
        """Qt's own asks every row for its text, and so would load every row's details."""
        item = self.current_item()
        siblings = (item.parent.children or [] if item.parent else self.rows.roots) if item else []
        start = item.row + 1 if item else 0
        for row in [*siblings[start:], *siblings[:start]]:
            if search and row.is_object and row.label.casefold().startswith(search.casefold()):
                self.setCurrentIndex(self.rows.index_of(row))
                return

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._fit_columns()
        self._measuring.start()

    def _width_of(self, text: str) -> int:
        return self.fontMetrics().horizontalAdvance(text) + _PADDING

    def _forget_names(self) -> None:
        self._longest_name = 0
        self._measuring.start()

    def _widen_columns(self) -> None:
        """Make room for the texts in view. Columns never narrow, so nothing jitters."""
        needed = dict(self._needed)
        last, index = None, self.indexAt(QPoint(0, 0))
        while index.isValid() and self.visualRect(index).top() < self.viewport().height():
            last = self.rows.item(index)
            if last and last.is_object and last.parent and not last.is_outlined:
                indent = (len(last.ancestors()) + 1) * _INDENT + _ICON
                self._longest_name = max(self._longest_name, indent + self._width_of(last.label))
                for column, widest in _WIDEST.items():
                    width = self._width_of(index.siblingAtColumn(column).data() or "")
                    needed[column] = max(needed[column], min(width, self._width_of(widest)))
            index = self.indexBelow(index)
        self._ranges = sum(bool(row.span) for row in last.ancestors()) if last else 0
        self._fit_columns()
        bar = self.verticalScrollBar()
        kept = _NARROWEST_NAME + (0 if bar.isVisible() else bar.sizeHint().width())
        for column, width in needed.items():
            spare = max(0, self.columnWidth(appearance.NAME) - kept)
            is_wanted = width > self._needed[column] and not self.isColumnHidden(column)
            if is_wanted and (lack := width - self.columnWidth(column)) > 0:
                self._needed[column] = self.columnWidth(column) + min(lack, spare)
                self.setColumnWidth(column, self._needed[column])
                self._fit_columns()

    def _fit_columns(self) -> None:
        # Names come first: the type, and then the size, give way. A row's tooltip has both.
        room = self.viewport().width() - self.columnWidth(appearance.SHAPE)
        widths = {x: self.columnWidth(x) or self._needed[x] for x in _DISPENSABLE}
        room -= sum(widths.values())
        for column, width in widths.items():
            self.setColumnHidden(column, room < self._longest_name)
            room += width * self.isColumnHidden(column)
        # Deep rows stay readable by scrolling sideways.
        needed = _NARROWEST_NAME + (max(0, self._depth - 5) + self._ranges) * _INDENT * 2
        self.setColumnWidth(appearance.NAME, max(room, needed))

    def _open_only_child(self, group: Item) -> None:
        """Save the click that `/dense/dense` costs in Keras files, and open the first range."""
        rows = group.children or []
        is_chain = len(rows) == 1 and len(group.ancestors()) < _LONGEST_CHAIN
        if rows and (is_chain or rows[0].span) and self.isExpanded(self.rows.index_of(group)):
            self.rows.fetchMore(self.rows.index_of(rows[0]))
            self.expand(self.rows.index_of(rows[0]))
            if rows[0].span and len(rows[0].span) > listing.PAGE:
                self._open_only_child(rows[0])

    def _rows_changing(self) -> None:
        self._quiet += 1

    def _rows_changed(self) -> None:
        self._quiet = max(0, self._quiet - 1)
        if self._quiet:
            return
        current, place = self.current_item(), self._workspace.place
        is_lost = current is None or not self.selectionModel().hasSelection()
        if self._sought or (is_lost and place):
            self._seek(self._sought or place)

    def _seek(self, place: Place | None) -> None:
        """Open the way to `place` as far as it is loaded; each listing that arrives goes on."""
        self._sought = place
        item = self.rows.root_of(place[0]) if place else None
        if place is None or item is None:
            return
        self._quiet += 1
        try:
            reached = self._descend(item, self._way_to(*place))
            if reached:
                self._sought = None
                self._land_on(reached)
        finally:
            self._quiet -= 1

    def _way_to(self, file: Path, key: str) -> list[str]:
        outlines = self._workspace.outlines
        if not outlines.shown(file):
            key = next(outlines.of(file).stored(key), paths.ROOT)
        return [step.key for step in outlines.shown(file).trail(key)]

    def _descend(self, item: Item, way: list[str]) -> Item | None:
        """The nearest row there is, or None while a listing is awaited."""
        for path in way:
            while True:
                if item.children is None:
                    self.rows.load(item)
                child = child_toward(item, path)
                if child is None:
                    return None if self.rows.is_loading(item) else item
                item = child
                if item.is_object:
                    break
        return item

    def _land_on(self, item: Item) -> None:
        # From the bottom up, so that the rows are laid out once.
        for row in reversed(item.ancestors() or [item]):
            self.expand(self.rows.index_of(row))
        flags = QItemSelectionModel.SelectionFlag
        index = self.rows.index_of(item)
        self.selectionModel().setCurrentIndex(index, flags.ClearAndSelect | flags.Rows)
        self.scrollTo(index)

    def startDrag(self, actions: Qt.DropAction) -> None:
        drag = QDrag(self)
        drag.setMimeData(DraggedObjects(self._workspace.selection))
        drag.exec(Qt.DropAction.MoveAction | Qt.DropAction.CopyAction, Qt.DropAction.MoveAction)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        event.setAccepted(event.mimeData().hasFormat(OBJECTS) or bool(dropped_files(event)))

    def dragMoveEvent(self, event: QDragMoveEvent) -> None:
        super().dragMoveEvent(event)  # scrolls near the edges
        target = self._target_of(event)
        self._mark_target(target)
        is_moved = event.mimeData().hasFormat(OBJECTS)
        event.setDropAction(Qt.DropAction.MoveAction if is_moved else Qt.DropAction.CopyAction)
        event.setAccepted(bool(target or dropped_files(event)))

    def dragLeaveEvent(self, event: QDragLeaveEvent) -> None:
        super().dragLeaveEvent(event)
        self._mark_target(None)

    def dropEvent(self, event: QDropEvent) -> None:
        from h5studio.gui.intents import MoveObjects  # the first tree does not wait for it

        target = self._target_of(event)
        self.dragLeaveEvent(QDragLeaveEvent())
        if files := dropped_files(event):
            event.setDropAction(Qt.DropAction.CopyAction)
            is_group = target and target.node and target.node.is_group
            dropped = self.files_dropped_in if is_group else self.files_dropped
            dropped.emit(files, (target.file, target.path) if target else None)
        elif target:
            places = tuple(place for place in self._workspace.selection if place[1] != paths.ROOT)
            self._workspace.edit_requested.emit(MoveObjects(places, target.file, target.path))
        event.accept()

    def _target_of(self, event: QDropEvent) -> Item | None:
        """The group that would take dragged rows, or what would take dragged files."""
        item = self.rows.item(self.indexAt(event.position().toPoint()))
        if item is None or item.node is None:
            return None
        if event.mimeData().hasFormat(OBJECTS):
            moved = [place for place in self._workspace.selection if place[1] != paths.ROOT]
            is_other = moved and (item.file, item.path) not in self._workspace.selection
            return item if item.node.is_group and item.is_stored and is_other else None
        is_editable = self._workspace.files[item.file].is_writable_hdf5
        if item.node.is_group and item.is_stored and is_editable:
            return item if any(map(may_be_data, dropped_files(event)[:3])) else None
        return item if item.node.is_dataset and item.node.shape and is_editable else None

    def _mark_target(self, item: Item | None) -> None:
        if item is not self._drop_target:
            self._drop_target = item
            self.viewport().update()
            if item and item.node and item.node.is_dataset:
                self._workspace.message.emit(f"Drop to append to {item.path}")

    def drawRow(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        item = self.rows.item(index)
        if item is None or (owner := self._workspace.files.get(item.file)) is None:
            return
        start, top, height = self.columnViewportPosition(0), option.rect.top(), option.rect.height()
        indent = (len(item.ancestors()) + 1) * _INDENT
        is_selected = self.selectionModel().isSelected(index)
        row = QRect(start, top, self.header().length(), height)
        drawing = RowPainter(self, painter, row, is_selected)
        painter.save()
        drawing.draw_ground(self.hasFocus() and item is self.current_item())
        self.drawBranches(painter, QRect(start, top, indent, height), index)
        drawing.draw_texts(item, owner, self.rows.shown_name(item, owner), start + indent)
        painter.restore()

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if self._drop_target and self.rows.item(self.rows.index_of(self._drop_target)):
            row = self.visualRect(self.rows.index_of(self._drop_target))
            with QPainter(self.viewport()) as painter:
                painter.setPen(theme.colors().accent)
                painter.drawRect(0, row.top(), self.viewport().width() - 1, row.height() - 1)
