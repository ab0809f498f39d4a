"""What every view is, and its row in the table of views."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pkgutil import resolve_name

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from h5studio.gui.backend import Lane
from h5studio.gui.subject import Subject
from h5studio.gui.workspace import Workspace


class View(QWidget):
    """Built on first use and then reused for one subject after another."""

    drawn = Signal()  # the first picture of the subject, or its error, is up
    handed_over = Signal(str, object)  # the title of another view or "" for the best, and an index

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace = workspace
        self.subject: Subject | None = None

    def build(self) -> Iterator[None]:
        """Follows the constructor, where that would be a pause. It yields between its parts."""
        yield from ()

    def lane(self) -> Lane:
        return self.workspace.backend.lane(self)

    def go_to_path(self, path: str, cell: tuple[int, ...] | None = None) -> None:
        """Select another object of the subject's file."""
        if self.subject:
            self.workspace.go_to(self.subject.file, path, cell)

    def present(self, subject: Subject) -> None:
        """Show a subject. After an edit or a reload it comes again, with the same `place`."""
        raise NotImplementedError

    def follows(self, subject: Subject) -> bool:
        """Whether it stays in front when this becomes the subject."""
        return False

    def land(self, cell: tuple[int, ...]) -> None:
        """Bring an element of the subject into view, where this view has a way to."""

    def leave(self) -> None:
        """Another view takes over: cancel requests and let go of large arrays."""
        raise NotImplementedError


@dataclass(frozen=True)
class ViewSpec:
    title: str
    place: str  # `module:Class`, below this package. A thread imports it after the launch.
    offers: Callable[[Subject], bool]
    prefers: Callable[[Subject], bool] = lambda subject: False  # open on this tab

    @property
    def module(self) -> str:
        return self.place.partition(":")[0]

    def create(self, workspace: Workspace) -> View:
        view: View = resolve_name(f"{__package__}.{self.place}")(workspace)
        return view
