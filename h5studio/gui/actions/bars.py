"""Turning the table of actions into menus, a toolbar and a context menu."""

from collections.abc import Iterator
from itertools import groupby

from PySide6.QtCore import QEvent, QObject, QPoint, QSize, Qt
from PySide6.QtGui import QAction, QActionGroup, QKeySequence
from PySide6.QtWidgets import QMenu, QSizePolicy, QToolBar, QToolButton, QWidget

from h5studio.gui import icons
from h5studio.gui.actions.action import Action
from h5studio.gui.tree.view import TreeView
from h5studio.gui.widgets.dialogs import passing_menu
from h5studio.gui.workspace import Workspace

_TOOLBAR = (
    ("open", "save"),
    ("undo", "redo"),
    ("back", "forward", "stored-layout"),
    ("split", "merge", "average", "compare"),
)
_ICON_ONLY = ("undo", "redo", "back", "forward")


def keys_text(action: QAction) -> str:
    native = QKeySequence.SequenceFormat.NativeText
    return " or ".join(keys.toString(native) for keys in action.shortcuts())


class Bars(QObject):
    def __init__(
        self, workspace: Workspace, menus: dict[str, QMenu], toolbar: QToolBar, tree: TreeView
    ) -> None:
        super().__init__(workspace.window)
        self._window, self._toolbar, self._tree = workspace.window, toolbar, tree
        self.table: dict[str, Action] = {}
        self.actions: dict[str, QAction] = {}
        self.menus = menus
        self._workspace = workspace
        tree.customContextMenuRequested.connect(self._show_context_menu)
        toolbar.installEventFilter(self)

    def install(self, rows: list[Action], corner: QWidget) -> Iterator[None]:
        """Build the menus and then the toolbar, which has `corner` at its right end."""
        order = list(self.menus)
        ordered = sorted(rows, key=lambda row: (order.index(row.menu.split("/")[0]), row.menu))
        last: list[str] = []
        for place, group in groupby(ordered, key=lambda row: row.menu):
            steps = place.split("/")
            menu = self.menus[steps[0]]
            if steps[:2] != last and not menu.isEmpty():
                menu.addSeparator()
            last, menu = steps[:2], menu.addMenu(steps[2]) if steps[2:] else menu
            members = list(group)
            is_one_choice = len(members) > 1 and all(row.checked for row in members)
            choice = QActionGroup(menu) if is_one_choice else None
            for row in members:
                self.table[row.id], self.actions[row.id] = row, self._create(row)
                menu.addAction(self.actions[row.id])
                if choice:
                    choice.addAction(self.actions[row.id])
        self.refresh()
        yield
        self._repaint_icons()
        yield
        self._fill_toolbar(corner)
        # Only now, so that the owners of the rows hear of a change before they are asked about it.
        workspace = self._workspace
        for signal in (
            workspace.file_added,
            workspace.file_changed,
            workspace.files_closed,
            workspace.subject_changed,
            workspace.selection_changed,
            workspace.outlines.changed,
            *(menu.aboutToShow for menu in self.menus.values()),
        ):
            signal.connect(self.refresh)
        self.refresh()

    def _fill_toolbar(self, corner: QWidget) -> None:
        toolbar = self._toolbar
        toolbar.setIconSize(QSize(18, 18))
        toolbar.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        for names in _TOOLBAR:
            if toolbar.actions():
                toolbar.addSeparator()
            for name in names:
                toolbar.addAction(self.actions[name])
                if names is _TOOLBAR[-1]:
                    self.actions[name].setIconText(self.table[name].name.split()[0])
                button = toolbar.widgetForAction(self.actions[name])
                if name in _ICON_ONLY and isinstance(button, QToolButton):
                    button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonIconOnly)
        gap = QWidget()
        gap.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        toolbar.addWidget(gap)
        toolbar.addWidget(corner)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.PaletteChange:
            self._repaint_icons()
        return False

    def _create(self, row: Action) -> QAction:
        action = QAction(row.title, self._window, iconText=row.name, statusTip=row.tip)
        action.setObjectName(row.id)
        action.setCheckable(row.checked is not None)
        action.setShortcuts([QKeySequence(keys) for keys in row.shortcut.split(" | ") if keys])
        keys = action.shortcut().toString(QKeySequence.SequenceFormat.NativeText)
        action.setToolTip((row.tip or row.name) + (f"  ({keys})" if keys else ""))
        if row.in_any_window:
            action.setShortcutContext(Qt.ShortcutContext.ApplicationShortcut)
        if row.tree_only:
            action.setShortcutContext(Qt.ShortcutContext.WidgetWithChildrenShortcut)
            action.setAutoRepeat(False)
            self._tree.addAction(action)
        action.triggered.connect(lambda: row.run())
        action.triggered.connect(self.refresh)
        return action

    def refresh(self) -> None:
        for name, row in self.table.items():
            self.actions[name].setEnabled(bool(row.enabled()))
            if row.checked:
                self.actions[name].setChecked(row.checked())

    def _repaint_icons(self) -> None:
        for name, row in self.table.items():
            if row.icon:
                self.actions[name].setIcon(icons.icon(row.icon, "text", 18))

    def _show_context_menu(self, at: QPoint) -> None:
        item = self._tree.current_item()
        if item is None or not item.is_object:
            return
        node, kind = item.node, "other"
        if item.parent is None:
            kind = "file"
        elif node and (node.is_group or node.is_dataset):
            kind = "group" if node.is_group else "dataset"
        self.refresh()
        menu = passing_menu(self._window)
        # Disabled ones too: they come alive when the row that was just clicked has been read.
        offered = [row for row in self.table.values() if kind in row.context]
        offered.sort(key=lambda row: row.menu.startswith("File"))
        for _, group in groupby(offered, key=lambda row: row.menu):
            menu.addSeparator()
            menu.addActions([self.actions[row.id] for row in group])
        menu.popup(self._tree.viewport().mapToGlobal(at))
