"""The Average wizard."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtWidgets import QCheckBox, QComboBox, QHBoxLayout, QLineEdit, QPushButton

from h5studio.core.errors import RefusedError
from h5studio.core.plans import Outcome, Plan
from h5studio.gui.widgets.labels import Banner, Label
from h5studio.gui.widgets.number_fitting import widen_with_text
from h5studio.gui.widgets.report_view import ReportView
from h5studio.gui.wizards.base import Incomplete, Wizard
from h5studio.gui.wizards.fields import FileList, PathField
from h5studio.gui.wizards.likeness import LikenessPicture
from h5studio.gui.workspace import Workspace
from h5studio.ops.averaging.options import DEFAULT_DECAY, Method, Options, number_in
from h5studio.ops.averaging.report import Details
from h5studio.ops.output_names import guessed_name
from h5studio.workers.calls import Call, call
from h5studio.workers.remote import remote

if TYPE_CHECKING:
    from h5studio.ops import average
else:
    average = remote("h5studio.ops.average")

_INTRO = "Combine folds or checkpoints of one model. The result keeps the names of the first."
_METHODS = {
    Method.MEAN: "Mean",
    Method.MEDIAN: "Median",
    Method.EMA: "Moving average, oldest first",
}
_WEIGHT_COLUMN = 2


class AverageWizard(Wizard):
    def __init__(self, workspace: Workspace, files: Sequence[Path]) -> None:
        super().__init__(workspace, "Average", "Average", _INTRO)
        self.folds = FileList("Folds", files, extra="Weight", default="1")
        self.method = QComboBox()
        self.method.setAccessibleName("Method")
        self.method.addItems(list(_METHODS.values()))
        self._decay_label = Label("Decay")
        self.decay = QLineEdit(str(DEFAULT_DECAY))
        self.decay.setAccessibleName("Decay")
        self.decay.setToolTip("How much of the earlier folds is kept as each later one is added")
        widen_with_text(self.decay, "0.9999")
        self.layers = QLineEdit(placeholderText="All, or such as dense*, !dense_2")
        self.layers.setAccessibleName("Layers")
        self.layers.setToolTip(
            "Names, classes or paths of the layers to average; ! leaves layers out.\n"
            "The other layers are copied from the first fold."
        )
        self.align = QCheckBox("Align")
        self.align.setToolTip("Reorder hidden units to match, for folds from different starts")
        hint = "A whole model or its config.json, if the folds hold only weights"
        self.like = PathField("Configuration", "input", placeholder=hint)
        self.output = PathField("Output", "output")
        self.offer: QPushButton | None = None
        self._lay_out_form()

        self.folds.changed.connect(self._adapt)
        self.method.currentIndexChanged.connect(self._adapt)
        self.align.toggled.connect(self._show_fields)
        self.watch(
            self.folds.changed,
            self.method.currentIndexChanged,
            self.decay.textChanged,
            self.layers.textChanged,
            self.align.toggled,
            self.like.changed,
            self.output.changed,
        )
        self._adapt()

    def _lay_out_form(self) -> None:
        how = QHBoxLayout()
        how.setSpacing(10)
        fields = (
            self.method,
            self._decay_label,
            self.decay,
            Label("Layers"),
            self.layers,
            self.align,
        )
        for widget in fields:
            how.addWidget(widget, int(widget is self.layers))
        self.form.addRow("Folds", self.folds)
        self.form.addRow("Method", how)
        self.form.addRow("Like", self.like)
        self.form.addRow("Output", self.output)

    @property
    def _method(self) -> Method:
        return list(_METHODS)[self.method.currentIndex()]

    def _adapt(self) -> None:
        self._show_fields()
        if files := self.folds.files():
            self.output.suggest(files[0].parent / guessed_name(files, self._method))

    def _show_fields(self) -> None:
        self.folds.view.setColumnHidden(_WEIGHT_COLUMN, self._method is not Method.MEAN)
        for widget in (self._decay_label, self.decay):
            widget.setVisible(self._method is Method.EMA)
        self.form.setRowVisible(self.like, self.align.isChecked())

    def _weights(self) -> list[float] | None:
        if self._method is not Method.MEAN:
            return None
        weights = []
        for file, text in zip(self.folds.files(), self.folds.extras(), strict=True):
            if (weight := number_in(text)) is None:
                advice = "Type one such as 2, 0.5 or 1/3"
                raise RefusedError(f'the weight "{text}" is not a number', file=file, advice=advice)
            weights.append(weight)
        return None if set(weights) == {1} else weights

    def _options(self) -> Options:
        return Options(
            weights=self._weights(),
            method=self._method,
            decay=self.decay.text().strip() if self._method is Method.EMA else None,
            layers=self.layers.text().strip(),
            align=self.align.isChecked(),
            like=self.like.path() if self.align.isChecked() else None,
        )

    def plan_call(self) -> Call[Plan[Any]]:
        files, output = self.folds.files(), self.output.path()
        if len(files) < 2:
            raise Incomplete(f"Drop {'another fold' if files else 'two or more folds'} here.")
        if output is None:
            raise Incomplete("Choose the file to write.")
        return call(average.plan, files, output, self._options(), force=self.force)

    def run_call(self, plan: Plan[Any]) -> Call[Outcome]:
        return call(average.run, plan)

    def command(self) -> Sequence[str | Path]:
        options = self._options()
        weights = ",".join(repr(weight).removesuffix(".0") for weight in self._weights() or ())
        values = {
            "-o": self.output.path(),
            "--weights": weights,
            "--method": "" if options.method is Method.MEAN else options.method,
            "--decay": options.decay,
            "--layers": options.layers,
            "--like": options.like,
        }
        given = [word for flag, value in values.items() if value for word in (flag, str(value))]
        return ["average", *self.folds.files(), *given, *["--align"] * options.align]

    def planned(self, plan: Plan[Any], view: ReportView) -> None:
        details: Details = plan.details
        if details.likeness.layers:
            view.add_tab(LikenessPicture(details), "Likeness", first=True)
        self.offer = None
        if details.offers_alignment or details.needs_like:
            self.offer = QPushButton("Align first", autoDefault=False)
            self.offer.clicked.connect(lambda: self.align.setChecked(True))
            # The warning about unlike folds is the first.
            view.findChildren(Banner)[0].row.addWidget(self.offer)
        self.output.suggest(self.folds.files()[0].parent / details.suggested_name)

    def take_files(self, files: list[Path]) -> None:
        self.folds.add(files)
