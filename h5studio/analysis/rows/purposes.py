"""What a dataset is for, as far as its name and shape tell."""

import math
from collections.abc import Iterable

from h5studio.analysis.labels import find_class_names
from h5studio.core.records import Node
from h5studio.core.source import Source
from h5studio.core.text import words_of

TRAINING = "training"
SETS = {
    TRAINING: {"train", "training", "trn"},
    "validation": {"val", "valid", "validation", "dev"},
    "test": {"test", "testing", "eval", "holdout"},
}
_STATISTICS = {"mean", "std", "stddev", "avg", "average", "variance"}
POINTING = {"offset", "offsets", "indptr", "starts", "ends"}  # of lists of row numbers
_MOST_NAMES = 100_000


def set_of(name: str) -> str:
    """Which of the `SETS` a path or the name of a split belongs to, if to one alone."""
    words = words_of(name)
    found = [title for title, names in SETS.items() if words & names]
    return found[0] if len(found) == 1 else ""


def table_kind(source: Source, node: Node, others: Iterable[Node]) -> str:
    """Why a dataset describes all the rows, even if it happens to have as many. Or nothing."""
    shape = node.shape or ()
    if math.prod(shape) > 1 and words_of(node.name) & _STATISTICS:
        is_a_row = any(other.shape and other.shape[1:] == shape for other in others)
        return "a statistic of all rows" * is_a_row
    if len(shape) != 1 or not node.type or node.type.family != "text" or node.count > _MOST_NAMES:
        return ""
    if words_of(node.name) & {"feature", "column", "channel"} and "names" in words_of(node.name):
        return "the names of columns" * any(shape[0] in (o.shape or ())[1:] for o in others)
    if find_class_names(source, f"{node.path}_") != node.path:
        return ""
    return "the names of classes" * (len(set(source.read(node.path).tolist())) == node.count)
