"""The wizard that changes chunks, compression, float width and growth."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QComboBox, QHBoxLayout, QLineEdit, QWidget

from h5studio.core import paths
from h5studio.core.plans import Outcome, Plan
from h5studio.core.text import printable
from h5studio.gui.subject import Subject
from h5studio.gui.widgets.labels import Label
from h5studio.gui.widgets.report_view import ReportView
from h5studio.gui.wizards.append import axis_box
from h5studio.gui.wizards.base import Incomplete, Wizard
from h5studio.gui.wizards.fields import PathField
from h5studio.gui.workspace import Workspace
from h5studio.hdf5.repacking.options import FLOATS, Compression, Options, parse_chunks
from h5studio.workers.calls import Call, call
from h5studio.workers.remote import remote

if TYPE_CHECKING:
    from h5studio.analysis.layout import Advice
    from h5studio.ops import repack
else:
    repack = remote("h5studio.ops.repack")

_INTRO = "Write a copy with other chunks, compression, float width or growth. All else is kept."
_KEEP = ("Keep", None)
_CUSTOM = "custom"
_AXIS = "Axis of the rows"
_CHUNKS = (
    _KEEP,
    ("By rows, for batches and appending", "rows"),
    ("Automatic, with the last axes whole", "auto"),
    ("This shape:", _CUSTOM),
)
_COMPRESSIONS = (
    _KEEP,
    ("None", "none"),
    ("lzf: quick, built into h5py", "lzf"),
    ("gzip: read by every program", "gzip"),
    ("gzip:9: smaller, slow to write", "gzip:9"),
    ("lz4: quickest, needs a plug-in", "lz4"),
    ("zstd: small and quick, needs a plug-in", "zstd"),
    ("blosc: quick, needs a plug-in", "blosc"),
)
_GROWTH = (_KEEP, ("Growable", True), ("Fixed", False))


def _choice(name: str, options: Sequence[tuple[str, object]]) -> QComboBox:
    box = QComboBox()
    box.setAccessibleName(name)
    for title, value in options:
        box.addItem(title, value)
    return box


def _row(*widgets: QWidget) -> QHBoxLayout:
    row = QHBoxLayout()
    row.setSpacing(10)
    for widget in widgets:
        if isinstance(widget, Label):
            widget.setMinimumWidth(widget.fontMetrics().horizontalAdvance(f"  {_AXIS}"))
            widget.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        row.addWidget(widget, int(not isinstance(widget, Label)))
    return row


class RepackWizard(Wizard):
    def __init__(self, workspace: Workspace, subject: Subject) -> None:
        super().__init__(workspace, "Repack", "Repack", _INTRO)
        self._file, self._path = subject.file, subject.path
        scopes = [(f"Every dataset in {printable(self._file.name, limit=60)}", False)]
        if self._path != paths.ROOT:
            scopes.insert(0, (f"Only {printable(self._path, limit=60)}", True))
        self.scope = _choice("Datasets to change", scopes)
        self.chunks = _choice("Chunks", _CHUNKS)
        self.shape = QLineEdit(",".join(map(str, subject.description.chunks or ())))
        self.shape.setPlaceholderText("Such as 1,512,768")
        self.shape.setAccessibleName("Chunk shape")
        self.compression = _choice("Compression", _COMPRESSIONS)
        self.floats = _choice("Float width", [_KEEP, *((name, name) for name in FLOATS)])
        self.growth = _choice("Growth", _GROWTH)
        self.axis = axis_box()
        self.output = PathField("Output", "output", _suggested(self._file))
        self.form.addRow("Change", self.scope)
        self.form.addRow("Chunks", _row(self.chunks, self.shape))
        self.form.addRow("Compression", _row(self.compression, Label("Floats"), self.floats))
        self.form.addRow("Growth", _row(self.growth, Label(_AXIS), self.axis))
        self.form.addRow("Output", self.output)
        boxes = (self.scope, self.chunks, self.compression, self.floats, self.growth)
        self.watch(*(box.currentIndexChanged for box in boxes))
        self.watch(self.shape.textChanged, self.axis.valueChanged, self.output.changed)
        self.chunks.currentIndexChanged.connect(self._enable_fields)
        self.growth.currentIndexChanged.connect(self._enable_fields)
        self._enable_fields()
        workspace.when_saved([self._file], "repacking it", self.replan)

    def follow(self, advice: "Advice") -> None:
        chosen = advice.chunks, advice.compression, advice.growable
        for box, value in zip((self.chunks, self.compression, self.growth), chosen, strict=True):
            box.setCurrentIndex(max(0, box.findData(value)))

    def _uses_axis(self) -> bool:
        return bool(self.chunks.currentData() == "rows" or self.growth.currentData())

    def _enable_fields(self) -> None:
        self.shape.setVisible(self.chunks.currentData() == _CUSTOM)
        self.axis.setEnabled(self._uses_axis())

    def _options(self) -> Options:
        chunks, compression = self.chunks.currentData(), self.compression.currentData()
        if chunks == _CUSTOM and not self.shape.text().strip():
            raise Incomplete("Give the chunk's length along each axis.")
        return Options(
            parse_chunks(self.shape.text()) if chunks == _CUSTOM else chunks,
            Compression.parse(compression) if compression else None,
            self.floats.currentData(),
            self.growth.currentData(),
            self.axis.value() if self._uses_axis() and self.axis.value() >= 0 else None,
            (self._path,) * self.scope.currentData(),
        )

    def plan_call(self) -> Call[Plan[Any]]:
        output = self.output.path()
        if output is None:
            raise Incomplete("Choose the file to write.")
        options = self._options()
        return call(repack.plan, self._file, output, options, compare=True, force=self.force)

    def planned(self, plan: Plan[Any], view: ReportView) -> None:
        if self.compression.currentData():
            view.tabs.setCurrentIndex(view.tabs.count() - 1)

    def run_call(self, plan: Plan[Any]) -> Call[Outcome]:
        return call(repack.run, plan)

    def command(self) -> Sequence[str | Path]:
        options = self._options()
        chunks = options.chunks
        values = {
            "--chunks": ",".join(map(str, chunks)) if isinstance(chunks, tuple) else chunks,
            "--compression": options.compression,
            "--floats": options.floats,
            "--axis": options.axis,
            "--only": options.only[0] if options.only else None,
        }
        words = [str(word) for pair in values.items() if pair[1] is not None for word in pair]
        words += {True: ["--growable"], False: ["--fixed"], None: []}[options.growable]
        return ["repack", self._file, "-o", self.output.path() or "", *words]

    def open_result(self, outcome: Outcome) -> None:
        self.workspace.go_to(outcome.outputs[0], self._path)


def _suggested(file: Path) -> Path:
    """Keras goes by the ending, so all of `.weights.h5` stays at the end."""
    ending = ".weights.h5" if file.name.endswith(".weights.h5") else file.suffix
    return file.with_name(f"{file.name.removesuffix(ending)}_repacked{ending}")
