"""The Average wizard."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtWidgets import QCheckBox, QComboBox, QLineEdit, QPushButton, QWidget

from h5studio.core.errors import Error, RefusedError
from h5studio.files.plan import Plan
from h5studio.gui.subject import Place
from h5studio.gui.widgets.boxes import hbox
from h5studio.gui.widgets.buttons import named, push_button
from h5studio.gui.widgets.labels import Banner, Label
from h5studio.gui.widgets.number_fitting import widen_with_text
from h5studio.gui.widgets.path_picker import PathTree
from h5studio.gui.widgets.report_view import ReportView
from h5studio.gui.wizards.base import Incomplete, Wizard
from h5studio.gui.wizards.data_fields import DatasetPicker
from h5studio.gui.wizards.fields import FileList, PathField
from h5studio.gui.wizards.likeness import LikenessPicture
from h5studio.gui.workspace import Workspace
from h5studio.ops.averaging.options import (
    DEFAULT_DECAY,
    DEFAULT_DENSITY,
    DEFAULT_SCALE,
    Method,
    Options,
    number_in,
    patterns_of,
)
from h5studio.ops.averaging.report import Details
from h5studio.ops.output_names import guessed_name
from h5studio.ops.table import AVERAGE
from h5studio.workers.calls import call
from h5studio.workers.remote import remote

if TYPE_CHECKING:
    from h5studio.analysis import data_choices
else:
    data_choices = remote("h5studio.analysis.data_choices")

_INTRO = "Combine folds or checkpoints of one model. The result keeps the names of the first."
_WEIGHT_COLUMN = 2
_LEVEL = re.compile("[^/.]+")
_WHEN = {
    Method.MEAN: "For folds that started from the same weights, or late checkpoints of one run.",
    Method.MEDIAN: "For three or more folds, when one of them may have gone wrong.",
    Method.EMA: "For checkpoints of one run, when the later ones should count more.",
    Method.SOUP: "For fine-tuned folds of mixed quality: labelled data decides which go in.",
    Method.SLERP: "For two models so far apart that their mean would shrink the weights.",
    Method.TIES: "For one model fine-tuned on different tasks, whose changes may conflict.",
}


class AverageWizard(Wizard):
    def __init__(self, workspace: Workspace, files: Sequence[Path]) -> None:
        super().__init__(workspace, AVERAGE, _INTRO)
        self.folds = self.control("folds", FileList)
        self.folds.add_column(AVERAGE.option("weights").label, "1")
        self.method = self.control("method", QComboBox)
        self.decay = self.control("decay", QLineEdit)
        self.decay.setText(str(DEFAULT_DECAY))
        widen_with_text(self.decay, "0.9999")
        self._decay_label = Label(self.decay.accessibleName())
        self.base = self.control("base", PathField)
        self.density = self.control("density", QLineEdit)
        self.scale = self.control("scale", QLineEdit)
        for number, default in ((self.density, DEFAULT_DENSITY), (self.scale, DEFAULT_SCALE)):
            number.setText(f"{default:g}")
            widen_with_text(number, "0.999")
        self.when = Label(role="muted")
        self.layers = self.control("layers", QLineEdit)
        self.pick_layers = named(push_button("Pick…", self._drop_down_layers), "Pick: Layers")
        self._finding = workspace.backend.lane(self)
        self.align = self.control("align", QCheckBox)
        self.like = self.control("like", PathField)
        self.data = self.control("data", PathField)
        self.inputs_picker = DatasetPicker(workspace.backend, AVERAGE.option("inputs").label)
        self.score_data = self.control("score_data", PathField)
        labels = AVERAGE.option("labels").label
        self.labels_picker = DatasetPicker(workspace.backend, labels, is_labels=True)
        self.output = self.control("out", PathField)
        self.offer: QPushButton | None = None
        self._wants_like = False
        self._names: dict[str, str] = {}  # of the layers picked, by their patterns

        self.add_row(self.folds)
        layers = Label(self.layers.accessibleName()), (self.layers, 1), self.pick_layers
        how = hbox(self.method, self._decay_label, self.decay, *layers, self.align, gap=10)
        self.form.addRow(self.method.accessibleName(), how)
        self.form.addRow("", self.when)
        numbers = (
            x for own in (self.density, self.scale) for x in (Label(own.accessibleName()), own)
        )
        self.form.addRow(self.base.accessibleName(), hbox((self.base, 1), *numbers, gap=10))
        self._base_row = self.form.rowCount() - 1
        self.add_row(self.data, self.inputs_picker)
        self.add_row(self.score_data, self.labels_picker)
        self._score_row = self.form.rowCount() - 1
        self.add_row(self.like)
        self.add_row(self.output)
        self.watch(self.inputs_picker.changed, self.labels_picker.changed)
        for field in (self.like, self.data, self.score_data):
            field.changed.connect(self._show_fields)
        self.folds.changed.connect(self._adapt)
        self.method.currentIndexChanged.connect(self._adapt)
        self.align.toggled.connect(self._show_fields)
        self._show_fields()
        self.take_files(list(files))

    @property
    def _method(self) -> Method:
        return Method(self.method.currentData())

    def find_folds(self, files: Sequence[Path]) -> None:
        """Fill in the first model among `files` and its like, unless the user is quicker."""

        def take(found: list[Path]) -> None:
            self.folds.set_files(self.folds.files() or found)

        if files:
            finding = call(data_choices.likely_folds, [*dict.fromkeys(files)])
            self._finding.scan(finding, take, lambda _: take([]))

    def _drop_down_layers(self) -> None:
        tree = PathTree(self.layers, self._picked_layers, _LEVEL.findall)
        tree.picked.connect(self._toggle_layer)
        tree.browse(self.workspace.backend, self.folds.files()[0], for_layers=True)

    def _picked_layers(self) -> list[str]:
        return [self._names.get(each, each) for each in self._patterns()]

    def _patterns(self) -> list[str]:
        return patterns_of(Options(layers=self.layers.text()))

    def _toggle_layer(self, name: str) -> None:
        pattern, patterns = _as_pattern(name), self._patterns()
        self._names[pattern] = name
        others = [each for each in patterns if each != pattern]
        self.layers.setText(", ".join(others if pattern in patterns else [*others, pattern]))

    def take_objects(self, places: list[Place], under: list[QWidget]) -> None:
        """A dataset that falls on the data brings its file with it."""
        if self.layers in under:
            own = [_as_pattern(path) for file, path in places if [file] == self.folds.files()[:1]]
            self.layers.setText(", ".join(dict.fromkeys([*self._patterns(), *own])))
            if not own:
                self.decline("Drop layers of the first fold here.")
            return
        rows = ((self.data, self.inputs_picker), (self.score_data, self.labels_picker))
        for field, picker in rows:
            if places and (field in under or picker in under):
                file, path = places[0]
                if file != (field.path() or self.data.path()):
                    field.set_path(file)
                picker.take(path, next((x for x in picker.choices if x in under), None))
                return
        super().take_objects(places, under)

    def _adapt(self) -> None:
        self._show_fields()
        if files := self.folds.files():
            self.output.suggest(files[0].parent / guessed_name(files, self._method))

    def _show_fields(self) -> None:
        self.folds.view.setColumnHidden(_WEIGHT_COLUMN, not self._method.takes_weights)
        self.pick_layers.setEnabled(bool(self.folds.files()))
        self.when.setText(_WHEN[self._method])
        self.form.setRowVisible(self._base_row, self._method is Method.TIES)
        self.align.setVisible(self._method is not Method.TIES)
        for widget in (self._decay_label, self.decay):
            widget.setVisible(self._method is Method.EMA)
        data, aligns = self.data.path(), self.align.isChecked() and not self.align.isHidden()
        self.form.setRowVisible(self.like, self._wants_like and (aligns or bool(data)))
        self.form.setRowVisible(self._score_row, bool(data))
        models = [*self.folds.files()[:1], *filter(None, [self.like.path()])]
        self.inputs_picker.look_in(data, models)
        self.labels_picker.look_in(data and (self.score_data.path() or data), models)

    @property
    def is_planning(self) -> bool:
        pickers = self.findChildren(DatasetPicker)
        return super().is_planning or self._finding.is_busy or any(x.is_busy for x in pickers)

    def _datasets(self) -> dict[str, Any]:
        if not self.data.path():
            return {}
        for picker in (self.inputs_picker, self.labels_picker):
            if picker.is_busy:
                raise Incomplete("Reading the data file.")
            if picker.error:
                raise picker.error
        if None in (inputs := self.inputs_picker.paths()):
            raise Incomplete("Choose the dataset for each of the model's inputs.")
        return {"inputs": inputs, "labels": self.labels_picker.paths()[0]}

    def _weights(self) -> str | None:
        if not self._method.takes_weights:
            return None
        weights = []
        for file, text in zip(self.folds.files(), self.folds.extras(), strict=True):
            if (weight := number_in(text)) is None:
                advice = "Type one such as 2, 0.5 or 1/3"
                raise RefusedError(f'the weight "{text}" is not a number', file=file, advice=advice)
            weights.append(weight)
        text = ",".join(repr(weight).removesuffix(".0") for weight in weights)
        return None if set(weights) == {1} else text

    def values(self) -> dict[str, Any]:
        if self._finding.is_busy and not self.folds.files():
            raise Incomplete("Looking for folds among the open files.")
        if len(self.folds.files()) == 1:
            raise Incomplete("Drop another fold here, or add it with +.")
        values = super().values() | {"weights": self._weights()} | self._datasets()
        if self._method is Method.TIES and not self.base.path():
            raise Incomplete("Choose the base model.")
        if self._method is Method.SOUP and not values.get("labels"):
            raise Incomplete("Choose data with labels, on which to score the folds.")
        return values

    def _offer_like(self, advice: str) -> None:
        """Whole models need no such field, so it appears once advice names it."""
        if f'"{self.like.accessibleName()}"' in advice:
            self._wants_like = True
            self._show_fields()

    def refused(self, error: Error) -> None:
        self._offer_like(str(error))

    def planned(self, plan: Plan[Any], view: ReportView) -> None:
        self._offer_like(" ".join((*plan.report.warnings, *plan.report.notes)))
        details: Details = plan.details
        if details.likeness.layers:
            view.add_tab(LikenessPicture(details), "Likeness", first=True)
        self.offer = None
        if details.offers_alignment or details.needs_like:
            self.offer = push_button("Align first", lambda: self.align.setChecked(True))
            # The warning about unlike folds is the first.
            view.findChildren(Banner)[0].row.addWidget(self.offer)
        self.output.suggest(self.folds.files()[0].parent / details.suggested_name)


def _as_pattern(name: str) -> str:
    """Signs that mean something in a list of patterns become `?`, which matches them."""
    return re.sub(r"^[!\s]|\s$|[,*\[]", "?", name)
