"""The health check of a file: a card for each kind of finding."""

from collections.abc import Sequence

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QColor, QPainter, QPalette
from PySide6.QtWidgets import (
    QFrame,
    QStyle,
    QStyleOptionViewItem,
    QWidget,
)

from h5studio.analysis.checking import check, check_every_row
from h5studio.core import paths
from h5studio.core.conditions import spelled
from h5studio.core.plans import Table
from h5studio.core.records import Trait
from h5studio.core.text import printable
from h5studio.gui import theme
from h5studio.gui.subject import Subject
from h5studio.gui.views.model.scans import Scan, ScanView
from h5studio.gui.widgets.boxes import NO_MARGINS, SPRING, fill, hbox, holding, vbox
from h5studio.gui.widgets.buttons import push_button
from h5studio.gui.widgets.controls import ScrollingColumn
from h5studio.gui.widgets.labels import Banner, IconLabel, Label, sentence
from h5studio.gui.widgets.number_fitting import Index, fitted
from h5studio.gui.widgets.records_table import Column, RecordDelegate, RecordTable
from h5studio.gui.widgets.report_view import table_view
from h5studio.gui.widgets.spare_rows import SpareRows
from h5studio.gui.widgets.timers import delayed
from h5studio.gui.workspace import Workspace
from h5studio.models.health.findings import Finding, Health, Severity, by_kind

_MOST_ROWS_SHOWN = 4
_REPEATED, _NOT_FINITE = "duplicate-rows", "non-finite-rows"
_LOOKED_FOR = "NaN, Inf, damaged data and broken links, and in a training set for odd rows"
_LOOKED_FOR_IN_MODELS = (
    "NaN and Inf, empty kernels, dead and duplicate units, outliers, negative variances, values "
    "beyond float16, and whatever keeps Keras from loading the file"
)


class _TwoLines(RecordDelegate[Finding]):
    """The finding, above the link to its object."""

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        finding, colors = self.record(index), theme.colors()
        if option.state & QStyle.StateFlag.State_Selected:
            painter.fillRect(option.rect, QColor(colors.selection))
        area = option.rect.adjusted(8, 4, -8, -4)
        sides, cuts = Qt.AlignmentFlag, Qt.TextElideMode
        for text, color, side, cut in (
            (sentence(finding.message), colors.text, sides.AlignTop, cuts.ElideRight),
            (finding.name or finding.path, colors.accent, sides.AlignBottom, cuts.ElideMiddle),
        ):
            shown = fitted(printable(text, limit=400), option.fontMetrics, area.width(), cut)
            painter.setPen(QColor(color))
            painter.drawText(area, side, shown)


class Card(QWidget):
    """The findings of one kind, with what they mean and what to do."""

    chosen = Signal(object)
    repair_requested = Signal()
    cleaning_requested = Signal(str)  # the dataset's path

    def __init__(self, findings: Sequence[Finding], can_select: bool = False) -> None:
        super().__init__()
        first = findings[0]
        look = "error" if first.severity is Severity.FAULT else "warning"
        count = Label(f"{len(findings):,}" if len(findings) > 1 else "", "muted")
        head = hbox(IconLabel(look, look), Label(first.title, "heading"), (count, 1), gap=8)
        if first.is_repairable:
            self.repair = push_button("Repair…", self.repair_requested.emit, role="primary")
            head.addWidget(self.repair)
        advice = "Repair writes a mended copy." if first.is_repairable else first.advice
        if can_select and first.kind in (_REPEATED, _NOT_FINITE):
            advice = "Leave Out writes a copy without these rows."
            self.leave_out = push_button(
                "Leave Out…",
                lambda: self.cleaning_requested.emit((self.table.current or first).path),
            )
            head.addWidget(self.leave_out)
        body = vbox(margins=(24, 0, 0, 0), gap=5)
        if len(findings) == 1 and not _has_place(first):
            where = f"{first.name or first.path}: " * (first.path != paths.ROOT)
            body.addWidget(Label(f"{where}{first.message.rstrip('.')}.", wrap=True))
        else:
            body.addWidget(self._listing(findings))
        body.addWidget(Label(first.meaning, "muted", wrap=True))
        body.addWidget(Label(f"What to do: {advice}", "muted", wrap=True))
        vbox(head, body, on=self, margins=NO_MARGINS, gap=5)

    def _listing(self, findings: Sequence[Finding]) -> QWidget:
        column = Column[Finding](
            "Finding", lambda finding: f"{finding.message} in {finding.name or finding.path}"
        )
        self.table = RecordTable(findings[0].title, [column])
        self.table.setItemDelegate(_TwoLines(self.table))
        self.table.verticalHeader().setDefaultSectionSize(2 * self.fontMetrics().height() + 8)
        self.table.setFrameShape(QFrame.Shape.StyledPanel)
        self.table.horizontalHeader().hide()
        self.table.viewport().setCursor(Qt.CursorShape.PointingHandCursor)
        self.table.records.explain = lambda finding: f"{finding.path}\n{finding.message}"
        self.table.show_records(findings)
        rows = min(len(findings), _MOST_ROWS_SHOWN)
        self.table.setFixedHeight(rows * self.table.verticalHeader().defaultSectionSize() + 2)
        self.table.chosen.connect(self.chosen)
        return self.table


def _titled(table: Table) -> QWidget:
    view = table_view(table)
    view.setFixedHeight(view.verticalHeader().defaultSectionSize() * (min(len(table.rows), 12) + 2))
    return holding(vbox(Label(table.title, "heading"), view, margins=NO_MARGINS, gap=5))


def _has_place(finding: Finding) -> bool:
    is_absent = finding.kind in ("missing-weight", "doubled-group", "lost-attributes")
    return finding.path != paths.ROOT and not is_absent


class HealthView(ScanView):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace, check)
        self._area = ScrollingColumn("Findings")
        self._area.setBackgroundRole(QPalette.ColorRole.Base)
        fill(self.content, self._area)
        self.spare_rows, self._notes = SpareRows(), Label(role="muted", wrap=True)
        self.spare_rows.toggled.connect(lambda on: self.switch_to(check_every_row if on else check))
        self._footer = holding(hbox((self._notes, 1), self.spare_rows, margins=(14, 6, 14, 8)))
        self.column.addWidget(self._footer)
        self._listed: object = None
        self._gathering = delayed(self, 500, self._show_early)

    def draw(self, scan: Scan, subject: Subject) -> None:
        health: Health | None = scan.result
        notes = health.notes if health else ()
        self._notes.setText("\n".join(map(printable, notes)))
        self.spare_rows.offer(notes)
        self._footer.setVisible(bool(notes) or self.spare_rows.isChecked())
        if health is None:
            if not scan.early:
                self.say("Checking every value…", icon="health", is_final=False)
            elif not self._gathering.isActive():
                self._gathering.start()
        elif not (health.findings or health.tables):
            looked_for = _LOOKED_FOR_IN_MODELS if subject.description.is_model else _LOOKED_FOR
            self.say(health.headline, f"Looked for {looked_for}.", "good")
        else:
            if self._listed is not health:
                kind = "error" if health.faults else "good"
                self._list(Banner(kind, f"{health.headline}."), health.findings, health.tables)
            self._listed = health
            self.show_content()

    def _show_early(self) -> None:
        if self.scan and self.scan.early:
            self._list(Banner("note", "Still checking. Found so far:"), self.scan.early)
            self._listed = None
            self.show_content()

    def _list(
        self, banner: Banner, findings: Sequence[Finding], tables: Sequence[Table] = ()
    ) -> None:
        can_select = self.subject is not None and Trait.NATIVE in self.subject.owner.info.traits
        cards = [Card(group, can_select) for group in by_kind(findings)]
        for card in cards:
            card.chosen.connect(self._go_to)
            card.repair_requested.connect(self._repair)
            card.cleaning_requested.connect(lambda path: self._leave_out(path, findings))
        self._area.setWidget(
            holding(
                vbox(
                    banner, *cards, *map(_titled, tables), SPRING, margins=(14, 12, 14, 12), gap=18
                )
            )
        )

    def _go_to(self, finding: Finding) -> None:
        if _has_place(finding):
            self.go_to_path(finding.path, finding.position)

    def _leave_out(self, path: str, findings: Sequence[Finding]) -> None:
        """Both kinds at once, so that one copy is enough."""
        from h5studio.gui.wizards.select import SelectWizard

        if self.subject:
            kinds = {finding.kind for finding in findings if finding.path == path}
            where = f"{spelled(path)} is finite" * (_NOT_FINITE in kinds)
            wizard = SelectWizard(self.workspace, self.subject.owner.document.on_disk, where)
            wizard.pickers["unique"].choose([path] * (_REPEATED in kinds))
            wizard.show()

    def _repair(self) -> None:
        from h5studio.gui.wizards.merge import MergeWizard

        if self.subject:
            MergeWizard(self.workspace, [self.subject.owner.document.on_disk]).show()
