"""The list of keyboard shortcuts."""

from PySide6.QtWidgets import QDialog, QTabWidget, QWidget

from h5studio.core.plans import Table
from h5studio.gui.actions.bars import Bars, keys_text
from h5studio.gui.widgets.buttons import named
from h5studio.gui.widgets.dialogs import Dialog
from h5studio.gui.widgets.report_view import table_view

# The keys that widgets handle themselves, and that no menu shows.
_IN_WIDGETS = {
    "Tree": (
        ("Open or close a group", "Right, Left"),
        ("Go to the next name with this letter", "A letter"),
        ("Select several", "Shift+Up, Shift+Down"),
    ),
    "Table": (
        ("Go to an index", "Ctrl+J"),
        ("Move", "Arrows, PgUp, PgDown"),
        ("Go to the edge", "Ctrl+Arrow"),
        ("Start or end of the row", "Home, End"),
        ("First or last cell", "Ctrl+Home, Ctrl+End"),
        ("Extend the selection", "Shift with any of these"),
        ("Select all", "Ctrl+A"),
        ("Copy", "Ctrl+C"),
        ("Paste a block", "Ctrl+V"),
        ("Edit the cell", "F2, Enter, or just type"),
        ("Confirm the cell and move on", "Enter, Tab"),
        ("Leave the cell as it was", "Esc"),
        ("Follow a reference", "Enter"),
    ),
    "Plots": (
        ("Zoom in, zoom out", "+, −"),
        ("Pan", "Arrows"),
        ("Show all", "Home or 0"),
    ),
    "Gallery": (
        ("Move", "Arrows"),
        ("Previous or next page", "PgUp, PgDown"),
        ("Open the picture", "Enter"),
    ),
    "Attributes": (("Copy the value", "Ctrl+C"), ("Change", "F2"), ("Delete", "Del")),
}


def show_shortcuts(parent: QWidget, bars: Bars) -> QDialog:
    places: dict[str, list[tuple[str, str]]] = {"Everywhere": []}
    for row in bars.table.values():
        if row.shortcut:
            listed = places.setdefault("Tree" if row.tree_only else "Everywhere", [])
            listed.append((row.name, keys_text(bars.actions[row.id])))
    for place, keys in _IN_WIDGETS.items():
        places.setdefault(place, []).extend(keys)
    tabs = named(QTabWidget(), "Where the keys work")
    for place, listed in places.items():
        tabs.addTab(table_view(Table(place, ("Action", "Keys"), tuple(listed))), place)
    dialog = Dialog(parent, "Keyboard Shortcuts", (520, 600))
    dialog.present(tabs, dialog.close_button())
    return dialog
