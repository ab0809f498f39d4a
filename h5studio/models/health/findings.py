"""What the health check can find, what each finding means, and what to do about it."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from h5studio.core.plans import Table
from h5studio.core.records import Shape
from h5studio.core.text import counted


class Severity(StrEnum):
    FAULT = "fault"  # the file is broken, or gives wrong results
    CAUTION = "caution"  # worth a look, but sound files can have it


_NO_LAYERS = 'Keras fails with "Layer count mismatch ... found 0 saved layers".'
_REPAIR = "Repair it with Merge: h5studio merge FILE -o OUT."
_EARLIER = "Go back to an earlier checkpoint, and lower the learning rate or clip the gradients."

# Kind: its title, what it means, and what to do.
EXPLANATIONS = {
    "nan": (
        "NaN",
        "NaN spreads to everything computed from it. In weights it means that training diverged.",
        f"{_EARLIER} In data, fill in or mask these values.",
    ),
    "inf": (
        "Infinite values",
        "A value overflowed or was divided by zero, and arithmetic on it soon gives NaN.",
        f"{_EARLIER} If the file was narrowed to float16, keep this tensor in float32.",
    ),
    "all-zero": (
        "All-zero kernel",
        "It carries no information: it was never trained, never written, or overwritten.",
        "Unless it is meant to start at zero, save it again from the training program.",
    ),
    "constant": (
        "Constant kernel",
        "Every unit of the layer computes the same thing.",
        "Check its initializer, and that it was trained and written.",
    ),
    "dead-units": (
        "Dead units",
        "These units ignore their input. Pruning and strong weight decay both do this.",
        "If that is not intended, lower the weight decay or the learning rate, or use fewer units.",
    ),
    "duplicate-units": (
        "Duplicate units",
        "These units detect the same thing. Equal initial values or a copying mistake do this.",
        "Initialize the layer at random, and check any code that copies or widens weights.",
    ),
    "outlier": (
        "Extreme outlier",
        "One value dominates the tensor. It can swamp the output, and it ruins quantization.",
        "Compare with an earlier checkpoint. If it came suddenly, training or the file went wrong.",
    ),
    "diverged": (
        "Diverged",
        "Trained kernels stay far below this size, so training has probably blown up.",
        _EARLIER,
    ),
    "negative-variance": (
        "Negative variance",
        "Normalization takes the square root of the variance, so the output will be NaN.",
        "Restore the layer's statistics from a checkpoint, or estimate them again on data.",
    ),
    "float16-overflow": (
        "Too large for float16",
        "float16 ends at 65,504, so these values would turn into Inf. As stored they are fine.",
        "Keep this tensor in float32 or bfloat16 when you narrow the model.",
    ),
    "duplicate-rows": (
        "Duplicate rows",
        "A repeated example counts more than once, and a random split can put it on both sides.",
        "Keep the first of each with Select Rows: h5studio select FILE -o OUT --unique PATH.",
    ),
    "leaked-rows": (
        "Rows in more than one set",
        "A model is scored on examples that it has seen, so the score is too good.",
        "Leave out duplicates before you divide: h5studio select with --unique and --divide.",
    ),
    "constant-rows": (
        "Constant rows",
        "Such an example is blank: it failed to load, was never written, or is only padding.",
        "Look at these rows. If they are preallocated room, give the dataset a last_index.",
    ),
    "non-finite-rows": (
        "Rows that are not finite",
        "One such row in a batch makes the loss NaN, and then the weights.",
        'Fill in these values, or leave the rows out: h5studio select --where "PATH is finite".',
    ),
    "imbalance": (
        "Unbalanced classes",
        "A model can score well by ignoring the rare classes.",
        "Weight the classes, judge by more than accuracy, and stratify when you divide the rows.",
    ),
    "absent-class": (
        "Class missing from a set",
        "A class is not learnt if it is missing from training, and not measured if from testing.",
        "Divide the rows anew: h5studio select with --divide and --stratify.",
    ),
    "unreadable": (
        "Cannot be read",
        "Its values could not be checked, and other programs will probably fail on it too.",
        "Supply what is missing, or get a fresh copy of the file.",
    ),
    "damaged": (
        "Damaged file",
        "These are not the bytes that were saved, so other programs refuse the file.",
        "Get a fresh copy of the file.",
    ),
    "broken-link": (
        "Broken link",
        "The link leads nowhere, so whatever opens it fails.",
        "Put the target back, or delete the link.",
    ),
    "incomplete": (
        "Incomplete",
        "Some of what the file refers to is not there, so values may be stand-ins.",
        "Supply what is missing.",
    ),
    "part": (
        "Part of a split file",
        "A part holds only some of the tensors, and no framework can load it.",
        "Merge the parts, then check the result.",
    ),
    "shard": (
        "Shard",
        "A shard holds only some of the weights, and Keras loads it through its index.",
        "Check the .weights.json instead.",
    ),
    "lost-attributes": (
        "Lost root attributes",
        f"Keras finds the layers through this attribute. Without it, {_NO_LAYERS}",
        _REPAIR,
    ),
    "lost-lists": (
        "Lost attributes",
        f"Both layer_names and weight_names are gone, and with them the order. {_NO_LAYERS}",
        "Save the model again, or copy the attributes from another save of the same model.",
    ),
    "lost-config": (
        "Lost configuration",
        'load_model fails with "No model config found"; load_weights still works.',
        "Build the model in code and call load_weights, or copy the original's root attributes.",
    ),
    "bad-config": (
        "Damaged configuration",
        "load_model fails on it; load_weights still works.",
        "Build the model in code and call load_weights, or save the model again.",
    ),
    "contradiction": (
        "Configuration contradicts the weights",
        "Keras builds the model from the configuration, and then refuses these weights.",
        "Correct the configuration, or build the model in code and call load_weights.",
    ),
    "doubled-group": (
        "Doubled group level",
        f"A group was copied into a new group of the same name. {_NO_LAYERS}",
        _REPAIR,
    ),
    "missing-weight": (
        "Missing weight",
        "Keras fails when it comes to this weight.",
        "Save the model again, or copy the weight from another checkpoint.",
    ),
    "unlisted-weights": (
        "Unlisted weights",
        "Keras loads only what is listed, so it skips these weights or counts too few layers.",
        "Save the model again, or add the names to the attribute in the model's order.",
    ),
    "linked-weight": (
        "Linked weight",
        'Current versions of Keras refuse links and virtual datasets ("Not allowed: H5 file").',
        "Put a copy of the data in place of the link.",
    ),
    "wrong-name": (
        "Wrong file name",
        "Keras picks its loader by the file's name, and the wrong loader fails.",
        "Rename the file.",
    ),
}


@dataclass(frozen=True, slots=True)
class Finding:
    path: str
    kind: str
    message: str
    severity: Severity = Severity.FAULT
    position: Shape | None = None
    count: int | None = None
    name: str = ""  # the author's, for a layer or weight

    @property
    def title(self) -> str:
        return EXPLANATIONS[self.kind][0]

    @property
    def meaning(self) -> str:
        return EXPLANATIONS[self.kind][1]

    @property
    def advice(self) -> str:
        return EXPLANATIONS[self.kind][2]

    @property
    def is_repairable(self) -> bool:
        return self.advice == _REPAIR

    def as_json(self) -> dict[str, Any]:
        names = ("path", "kind", "message", "severity", "position", "count", "meaning", "advice")
        return {name: getattr(self, name) for name in names}


def by_kind(findings: Iterable[Finding]) -> list[list[Finding]]:
    """Findings that share an explanation and a severity, faults first."""
    groups: dict[tuple[Severity, str], list[Finding]] = {}
    for finding in findings:
        groups.setdefault((finding.severity, finding.kind), []).append(finding)
    return sorted(groups.values(), key=lambda group: group[0].severity is not Severity.FAULT)


@dataclass(frozen=True, slots=True)
class Health:
    findings: tuple[Finding, ...]  # faults first
    datasets: int
    values: int
    notes: tuple[str, ...] = ()
    tables: tuple[Table, ...] = ()  # the balance of classes

    @property
    def faults(self) -> int:
        return sum(finding.severity is Severity.FAULT for finding in self.findings)

    @property
    def headline(self) -> str:
        cautions = len(self.findings) - self.faults
        found = counted(self.faults, "fault") if self.faults else "No faults"
        found += f" and {counted(cautions, 'caution')}" if cautions else ""
        return f"{found} in {counted(self.datasets, 'dataset')} ({counted(self.values, 'value')})"
