"""The nodes of a TensorFlow graph, as a table that can be searched."""

from h5studio.core.records import Trait
from h5studio.core.text import counted
from h5studio.gui.subject import Subject
from h5studio.gui.views.framed import FramedView
from h5studio.gui.widgets.buttons import filter_field
from h5studio.gui.widgets.records_table import Column, RecordTable
from h5studio.gui.workspace import Workspace
from h5studio.models.graph_nodes import GraphNodes, find_nodes
from h5studio.workers.calls import call

Row = tuple[str, str, str]


class NodesView(FramedView):
    def __init__(self, workspace: Workspace) -> None:
        columns: list[Column[Row]] = [
            Column("Node", lambda row: row[0], widest="n" * 28),
            Column("Operation", lambda row: row[1], widest="n" * 16),
            Column("Inputs", lambda row: row[2]),
        ]
        self.table = RecordTable("Nodes", columns, stretch=2)
        super().__init__(workspace, self.table)
        self.table.setAlternatingRowColors(False)
        self.search = filter_field("Filter by name, operation or input", self.refresh)
        self.tools.addWidget(self.search)
        self.table.chosen.connect(self._follow)

    def leave(self) -> None:
        super().leave()
        self.table.show_records([])

    def request(self, subject: Subject) -> None:
        question = call(find_nodes, subject.source, self.search.text())
        self.reading.ask(question, self._show, self.fail)

    def _show(self, nodes: GraphNodes) -> None:
        self.table.show_records(nodes.rows)
        matching = f"{nodes.matching:,} of " * (nodes.matching < nodes.total)
        listed = f", the first {len(nodes.rows):,} listed" * (len(nodes.rows) < nodes.matching)
        self.done(f"{matching}{counted(nodes.total, 'node')}{listed}.")

    def _follow(self, row: Row) -> None:
        if self.subject and row[1] == "Const" and Trait.CONSTANTS in self.subject.owner.info.traits:
            self.go_to_path(f"/{row[0]}")
