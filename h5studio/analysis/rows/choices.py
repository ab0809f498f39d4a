"""The datasets and fields that a wizard offers to choose from."""

from itertools import islice
from typing import NamedTuple

from h5studio.analysis.labels import is_label_name
from h5studio.analysis.rows.filtering import Column
from h5studio.conventions.decoded import decoded
from h5studio.core import progress
from h5studio.core.records import Family
from h5studio.core.source import Source
from h5studio.core.text import shape_text

_MOST_OFFERED = 500
_MOST_SEARCHED = 20_000


class Offered(NamedTuple):
    name: str
    remark: str
    is_dataset: bool
    is_testable: bool  # a condition can name it
    is_labels: bool


def columns(source: Source) -> list[Offered]:
    found: list[Offered] = []
    for node in islice(decoded(source).walk(), _MOST_SEARCHED):
        progress.advance(0)
        if not (node.shape and node.type) or node.problem or node.same_as:
            continue
        for fields in [(), *((name,) for name, _ in node.type.fields[:_MOST_OFFERED])]:
            column = Column(node, fields)
            shape, type = column.layout
            is_testable = type.is_real or type.family is Family.TEXT
            is_labels = is_label_name((node.name, *fields)[-1]) and type.family is not Family.FLOAT
            is_labels &= set(shape) <= {1} and type.is_real
            remark = f"{shape_text(node.shape)}  {type.name}"
            found.append(Offered(column.name, remark, not fields, is_testable, is_labels))
        if len(found) >= _MOST_OFFERED:
            break
    return found
