"""The middle of the window: a tab for each view of the subject, and what must be said about it."""

import re
from collections.abc import Callable, Iterator

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtWidgets import QCheckBox, QTabBar, QWidget
from shiboken6 import isValid

from h5studio.core import paths
from h5studio.core.records import Node
from h5studio.core.slicing import long_axes
from h5studio.gui.subject import Subject, is_same_place
from h5studio.gui.views import catalog
from h5studio.gui.views.base import View, ViewSpec
from h5studio.gui.widgets.boxes import fill, holding, vbox
from h5studio.gui.widgets.buttons import named, push_button
from h5studio.gui.widgets.labels import Banner, Pages
from h5studio.gui.workspace import Workspace

_MOST_REMARKS = 4
_BUILT_AHEAD = (catalog.HEATMAP, catalog.LINE, catalog.TABLE, catalog.GALLERY)
_BUILD_MS = 250


class ViewPane(QWidget):
    drawn = Signal()  # the first picture of a subject in a view, or its error, is up

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.setAccessibleName("Views")
        self._workspace = workspace
        self._subject: Subject | None = None
        self._specs: list[ViewSpec] = []
        self._views: dict[ViewSpec, View] = {}
        self._steps: dict[ViewSpec, Iterator[None]] = {}
        self._chosen: dict[object, str] = {}  # the tab last picked for each sort of subject
        self._is_drawn = False
        self._showings = 0
        self._turns = workspace.backend.turns
        self.view: View | None = None

        self.tabs = named(QTabBar(expanding=False, drawBase=False), "View")
        self.tabs.currentChanged.connect(self._tab_chosen)
        self._warnings, self._notes = Banner("warning"), Banner("note")
        self._follow = push_button("Go to target", self._follow_link)
        self._notes.row.addWidget(self._follow)
        self.stored = QCheckBox("Stored values")
        self.stored.setToolTip("Show the values as the file stores them, without decoding")
        self.stored.clicked.connect(workspace.show_stored)
        self._notes.row.addWidget(self.stored)
        self._remarks = holding(vbox(self._warnings, self._notes, margins=(8, 6, 8, 6), gap=4))
        self._stack = Pages()
        fill(self, self.tabs, self._remarks, (self._stack, 1))

        workspace.subject_changed.connect(self._show)
        workspace.cell_requested.connect(self._land_in_table)
        self._show(workspace.subject)
        self._ahead = [spec for spec in catalog.VIEWS if spec.title in _BUILT_AHEAD]
        self._building = QTimer(self, interval=_BUILD_MS)
        self._building.timeout.connect(self._build_ahead)
        self._building.start()

    @property
    def titles(self) -> list[str]:
        return [spec.title for spec in self._specs]

    @property
    def title(self) -> str:
        """Of the view that is showing."""
        return self._specs[self.tabs.currentIndex()].title if self._specs else ""

    def choose(self, title: str) -> None:
        """Pick a tab, as the user would."""
        self.tabs.setCurrentIndex(self.titles.index(title))

    def _show(self, subject: Subject | None) -> None:
        is_same = is_same_place(subject, self._subject)
        before, titles = self.title, self.titles
        is_followed = bool(subject and self.view and self.view.follows(subject))
        kept = [self._specs[self.tabs.currentIndex()]] if is_followed else []
        self._subject, self._specs = subject, catalog.offered(subject) if subject else []
        self._specs += [spec for spec in kept if spec not in self._specs]
        self._remark(subject)
        wanted = before if is_same or is_followed else self._chosen.get(self._sort())
        self.tabs.blockSignals(True)
        if titles != self.titles:
            while self.tabs.count():
                self.tabs.removeTab(0)
            for title in self.titles:
                self.tabs.addTab(title)
        self.tabs.setCurrentIndex(self.titles.index(wanted) if wanted in self.titles else 0)
        self.tabs.blockSignals(False)
        self.tabs.setVisible(bool(self._specs))
        self._present()

    def _sort(self) -> object:
        """Equal for subjects so alike that a view chosen for one suits the other."""
        shape = self._subject.description.shape if self._subject else None
        return tuple(self.titles[:1]), len(long_axes(shape or ()))

    def _tab_chosen(self) -> None:
        # Some views of a file scan all of it, which must not start unasked on the next one.
        if self._subject and self._subject.node.is_dataset:
            self._chosen[self._sort()] = self.title
        self._present()

    def _present(self, *, had_focus: bool = False) -> None:
        self._is_drawn = False
        self._showings += 1
        spec = self._specs[self.tabs.currentIndex()] if self._specs else None
        view = self._views.get(spec) if spec else None
        if view is not None and self._stack.indexOf(view) < 0:
            view = None  # built ahead; its first showing still deserves a turn
        had_focus |= self.view is not None and self.view.isAncestorOf(self.focusWidget() or self)
        if self.view is not None and view is not self.view:
            self.view.leave()
        self.view = view
        if spec and view is None:
            self._build_in_turns(spec, lambda: self._present_now(spec, had_focus=had_focus))
            return
        self._stack.setCurrentWidget(view or self._stack.placeholder)
        if view is not None and self._subject is not None:
            view.present(self._subject)
            if had_focus and self.isAncestorOf(self.window().focusWidget() or self.window()):
                view.setFocus(Qt.FocusReason.OtherFocusReason)
        elif self._subject is None:
            self._stack.say("Nothing is selected", "Choose an object in the tree.")
        else:
            reason = re.sub("^[Tt]he link is broken: ", "", self._subject.node.problem)
            self._stack.say(_trouble(self._subject), reason, "error")
            self.drawn.emit()

    def _present_now(self, spec: ViewSpec, *, had_focus: bool = False) -> None:
        list(self._steps_of(spec))
        # No sooner, because this repaints the view that is showing.
        if self._stack.indexOf(self._views[spec]) < 0:
            self._stack.addWidget(self._views[spec])
        self._present(had_focus=had_focus)

    def _soon(self, task: Callable[[], object]) -> None:
        """In a later turn, unless something else is to be shown by then."""
        showing = self._showings
        self._turns.soon(lambda: showing == self._showings and isValid(self) and task())

    def _build(self, spec: ViewSpec) -> Iterator[None]:
        try:
            view = spec.create(self._workspace)
            yield
            yield from view.build()
        except Exception:
            del self._steps[spec]  # to begin again next time
            raise
        view.drawn.connect(self._view_drawn)
        view.handed_over.connect(self._land)
        view.setParent(self._stack)
        view.hide()
        yield
        view.ensurePolished()
        self._views[spec] = view

    def _steps_of(self, spec: ViewSpec) -> Iterator[None]:
        return self._steps.setdefault(spec, self._build(spec))

    def _build_in_turns(self, spec: ViewSpec, then: Callable[[], object] = lambda: None) -> None:
        """If something else is to be shown meanwhile, the rest waits until the view is wanted."""

        def step() -> None:
            next(self._steps_of(spec), None)
            self._soon(then if spec in self._views else step)

        self._soon(step)

    def _build_ahead(self) -> None:
        """One at a time and at quiet moments, so that no first click pays for it in a pause."""
        if not self._ahead:
            self._building.stop()
        elif self._workspace.backend.is_idle:
            self._build_in_turns(self._ahead.pop(0))

    def _view_drawn(self) -> None:
        if not self._is_drawn and self.view is not None and self.sender() is self.view:
            self._is_drawn = True
            self._soon(self._paint)

    def _paint(self) -> None:
        self._turns.paint(self.window())
        self.drawn.emit()

    def _land_in_table(self, cell: tuple[int, ...]) -> None:
        self._land(catalog.TABLE, cell)

    def _land(self, title: str, cell: tuple[int, ...]) -> None:
        """Change tabs for this once: the next dataset still opens in the view that suits it."""
        title = title or self.titles[0]
        if title not in self.titles:
            return
        if title != self.title or self.view is None:
            self.tabs.blockSignals(True)
            self.choose(title)
            self.tabs.blockSignals(False)
            self._present_now(self._specs[self.tabs.currentIndex()])
        if self.view is not None:
            self.view.land(cell)

    def _remark(self, subject: Subject | None) -> None:
        notes: list[str] = []
        warnings: list[str] = []
        link = subject.node.link if subject else None
        if subject:
            notes += [*filter(None, [_link_note(subject.node)]), *subject.description.notes]
            warnings += subject.description.warnings
        if subject and subject.path == paths.ROOT:
            notes += subject.owner.info.notes
            warnings += subject.owner.info.warnings
        self._notes.set_text(_joined(notes))
        self._warnings.set_text(_joined(warnings))
        self.stored.setVisible(bool(subject and subject.description.can_decode))
        self.stored.setChecked(self._workspace.shows_stored)
        self._follow.setVisible(bool(link and link.kind == "soft" and link.leads_to))
        self._remarks.setVisible(bool(notes or warnings))

    def _follow_link(self) -> None:
        if self._subject and (link := self._subject.node.link):
            is_absolute = link.target.startswith("/")
            start = paths.ROOT if is_absolute else paths.parent(self._subject.path)
            steps = [name for name in paths.parts(link.target) if name != "."]
            self._workspace.go_to(self._subject.file, paths.join(start, "/".join(steps)))


def _joined(remarks: list[str]) -> str:
    rest = len(remarks) - _MOST_REMARKS
    return "\n".join([*remarks[:_MOST_REMARKS], *([f"And {rest:,} more."] if rest > 0 else [])])


def _link_note(node: Node) -> str:
    if node.link is None:
        return ""
    where = f" in {node.link.file}" if node.link.file else ""
    return f"{node.link.kind.capitalize()} link to {node.link.target}{where}"


def _trouble(subject: Subject) -> str:
    if not subject.owner.is_readable:
        return "This file cannot be opened"
    link = subject.node.link
    return "This link is broken" if link and not link.leads_to else "This object cannot be read"
