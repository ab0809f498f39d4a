"""Accuracy and loss, from a model's outputs and the labels, a batch at a time."""

import math
import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from h5studio.models.records import Model
from h5studio.models.running.activations import log_softmax
from h5studio.models.running.batches import Rows, row_text
from h5studio.models.running.invocation import Array

_EPSILON = 1e-7
_REGRESSION = re.compile(r"mse|mae|mape|msle|mean_?(squared|absolute)|huber|log_?cosh", re.I)
_ADVICE = "Choose the labels that the model was trained on"


@dataclass(frozen=True, slots=True)
class Score:
    rows: int
    accuracy: float | None  # None for a regression
    loss: float
    loss_name: str
    mean_absolute_error: float | None = None  # for a regression


def compiled_loss(model: Model) -> str:
    """What the file says of the loss that the model was trained with, if anything."""
    documents = dict(model.documents)
    compiled = documents.get("training_config") or (model.config or {}).get("compile_config")
    return str(compiled.get("loss") or "") if isinstance(compiled, dict) else ""


class Tally:
    """Only all the rows tell classes from quantities, and probabilities from logits.

    So every reading is added up, and `score` chooses. `compiled` is from `compiled_loss`.
    """

    def __init__(self, labels: Rows, compiled: str = "") -> None:
        self._labels, self._compiled = labels, compiled
        self._sums: dict[str, float] = {}
        self._broken: Counter[str] = Counter()  # how often each property failed
        self._rows = 0
        self.losses: dict[str, Array] = {}  # of each row of the last batch, by `reading`

    def add(self, rows: range, outputs: Array) -> None:
        y, labels = outputs.astype("f8"), self._labels.read(rows).astype("f8")
        y = y[:, None] if y.ndim == 1 else y
        if not np.isfinite(labels).all():
            raise self._labels.refusal("some labels are NaN or infinite", "Leave those rows out")
        self._rows += len(rows)
        self._broken["finite"] += int((~np.isfinite(y)).reshape(len(y), -1).any(-1).sum())
        self._holds("bounded", (y >= 0) & (y <= 1))
        with np.errstate(all="ignore"):
            self._holds("normalized", np.abs(y.sum(-1) - 1) < 1e-3)
            if labels.shape == y.shape or (*labels.shape, 1) == y.shape:
                self._add_alike(y, labels.reshape(y.shape))
            elif labels.shape in (y.shape[:-1], (*y.shape[:-1], 1)):
                self._add_numbered(y, labels.reshape(*y.shape[:-1], 1))
            else:
                raise self._labels.refusal(
                    f"the model gives rows of {row_text(y.shape[1:])}, so it expects labels like "
                    f"those or class numbers, and got rows of {row_text(labels.shape[1:])}",
                    _ADVICE,
                )

    def _holds(self, name: str, test: Array) -> None:
        self._broken[name] += not test.all()

    def _sum(self, name: str, values: Array) -> None:
        self._sums[name] = self._sums.get(name, 0) + float(values.mean()) * len(values)
        if name.endswith(("shares", "logits", "squared")):
            self.losses[name] = values.reshape(len(values), -1).mean(1)

    @staticmethod
    def _logarithms(y: Array) -> dict[str, Array]:
        shares = np.maximum(y / y.sum(-1, keepdims=True), np.finfo("f4").tiny)
        return {"shares": np.log(shares), "logits": log_softmax(y)}

    def _add_numbered(self, y: Array, labels: Array) -> None:
        wrong = labels[(labels % 1 != 0) | (labels < 0) | (labels >= y.shape[-1])]
        if wrong.size:
            expected = f"class numbers from 0 to {y.shape[-1] - 1}"
            raise self._labels.refusal(
                f"the model expects {expected}, and got {wrong[0]:g}", _ADVICE
            )
        self._sum("class hits", y.argmax(-1) == labels[..., 0])
        for name, logarithms in self._logarithms(y).items():
            self._sum(f"class {name}", -np.take_along_axis(logarithms, labels.astype(int), -1))

    def _add_alike(self, y: Array, labels: Array) -> None:
        self._holds("binary", (labels == 0) | (labels == 1))
        self._holds("one class", (np.abs(labels.sum(-1) - 1) < 1e-3) & (y.shape[-1] > 1))
        self._sum("squared", np.square(y - labels))
        self._sum("absolute", np.abs(y - labels))
        self._sum("class hits", y.argmax(-1) == labels.argmax(-1))
        for name, logarithms in self._logarithms(y).items():
            self._sum(f"class {name}", -(labels * logarithms).sum(-1))
        p = np.clip(y, _EPSILON, 1 - _EPSILON)
        self._sum("binary shares", -labels * np.log(p) - (1 - labels) * np.log1p(-p))
        self._sum("binary logits", np.logaddexp(0, y) - labels * y)
        self._sum("binary shares hits", (y > 0.5) == labels)
        self._sum("binary logits hits", (y > 0) == labels)

    @property
    def unfinished_rows(self) -> int:
        """Those with an output that is NaN or infinite. With any, there is no accuracy."""
        return self._broken["finite"]

    @property
    def reading(self) -> str:
        """`squared`; or `class` or `binary`, and then `shares` or `logits`."""
        broken, compiled = self._broken, self._compiled
        is_logits = bool(broken["bounded"]) or "'from_logits': True" in compiled
        form = "logits" if is_logits else "shares"
        is_normalized = not is_logits and not broken["normalized"]
        is_binary = "binary" in compiled.lower() and not broken["binary"]
        is_class = not broken["one class"] and (is_normalized or not broken["binary"])
        if "squared" not in self._sums or (is_class and not is_binary):
            return f"class {form}"
        if not broken["binary"] and not (is_logits and _REGRESSION.search(compiled)):
            return f"binary {form}"
        return "squared"

    def score(self) -> Score:
        means = {name: total / self._rows for name, total in self._sums.items()}
        if (reading := self.reading) == "squared":
            return Score(self._rows, None, means[reading], "mean squared error", means["absolute"])
        is_class = reading.startswith("class")
        accuracy = means["class hits" if is_class else f"{reading} hits"]
        accuracy = math.nan if self.unfinished_rows else accuracy
        name = "binary " * (not is_class) + "cross-entropy" + " from logits" * ("logits" in reading)
        return Score(self._rows, accuracy, means[reading], name)
