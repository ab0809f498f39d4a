"""One row of the table of actions."""

from collections.abc import Callable
from typing import NamedTuple

FILE, GROUP, DATASET = ("file",), ("group",), ("dataset",)
OBJECT = (*GROUP, *DATASET, "other")
ANY_ROW = FILE + OBJECT


class Action(NamedTuple):
    id: str
    title: str  # `&` marks its letter in the menu
    menu: str  # `File`; `File/2` is its second group, after a separator; `File/2/&New` a submenu
    run: Callable[[], object]
    tip: str = ""
    shortcut: str = ""  # as QKeySequence reads it; several are joined by ` | `
    icon: str = ""
    enabled: Callable[[], object] = lambda: True
    checked: Callable[[], bool] | None = None
    context: tuple[str, ...] = ()  # the rows of the tree whose menu offers it
    tree_only: bool = False  # its shortcut works only in the tree; the table has its own Ctrl+C
    in_any_window: bool = False  # its shortcut works in wizards too

    @property
    def name(self) -> str:
        return self.title.replace("&", "").removesuffix("…")
