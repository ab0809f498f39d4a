"""The column at the right: statistics above, attributes and storage below."""

from collections.abc import Iterator

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QSplitter, QTabWidget

from h5studio.gui.panels.attributes import AttributesPanel
from h5studio.gui.panels.statistics import StatisticsPanel
from h5studio.gui.panels.storage import StoragePanel
from h5studio.gui.widgets.buttons import named
from h5studio.gui.workspace import Workspace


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
