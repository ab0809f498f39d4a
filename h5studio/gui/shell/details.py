"""The column at the right: statistics above, attributes and storage below."""

from collections.abc import Iterator

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QSplitter, QTabWidget, QToolButton

from h5studio.core.text import counted
from h5studio.gui.panels.attributes import AttributesPanel
from h5studio.gui.panels.statistics import StatisticsPanel
from h5studio.gui.panels.storage import StoragePanel
from h5studio.gui.widgets.buttons import named
from h5studio.gui.widgets.panes import Panes
from h5studio.gui.workspace import Workspace


class DetailsButton(QToolButton):
    """Folds the column away where it has little to say, and stands in for it meanwhile."""

    def __init__(self, workspace: Workspace, panes: Panes) -> None:
        super().__init__(autoRaise=True)
        self._workspace, self._panes = workspace, panes
        self.setStyleSheet("QToolButton { margin-top: 5px; }")  # level with the path beside it
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)  # it has F9, and F6 is to reach the views
        self.setToolTip("Show attributes and storage (F9)")
        self.clicked.connect(panes.toggle_details)
        panes.details_toggled.connect(self._fit_panes)
        workspace.subject_changed.connect(self._fit_subject)

    def start(self) -> None:
        self._fit_subject()
        self._fit_panes()

    def _fit_subject(self) -> None:
        if subject := self._workspace.subject:
            found = subject.description
            count = len(found.attribute_names)
            self.setText(f"{counted(count, 'attribute') if count else 'Details'} ›")
            # The attributes of a model's groups are mostly its bookkeeping, which the views show.
            is_shown = found.is_model and (subject.node.children or subject.layer)
            self._panes.fit_details(subject.node.is_dataset or bool(count and not is_shown))

    def _fit_panes(self) -> None:
        self.setVisible(self._panes.right.isHidden())


class Details(QSplitter):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(Qt.Orientation.Vertical, handleWidth=1, childrenCollapsible=False)
        self._workspace = workspace

    def build(self) -> Iterator[None]:
        """It yields wherever the event loop may have a turn."""
        workspace = self._workspace
        self.statistics = StatisticsPanel(workspace)
        yield
        self.statistics.build_histogram()
        yield
        self.attributes = AttributesPanel(workspace)
        yield
        self.storage = StoragePanel(workspace)
        self.tabs = named(QTabWidget(), "Details")
        self.tabs.addTab(self.attributes, "Attributes")
        self.tabs.addTab(self.storage, "Storage")
        self.addWidget(self.statistics)
        self.addWidget(self.tabs)
        self.setSizes([580, 420])
        workspace.subject_changed.connect(self._fit_subject)
        self._fit_subject()

    def _fit_subject(self) -> None:
        subject = self._workspace.subject
        self.statistics.setVisible(subject is not None and subject.node.is_dataset)
