"""Edits of an AnnData file: lists of columns follow them, and what would spoil it is refused."""

from collections.abc import Sequence

from h5studio.conventions import frames
from h5studio.conventions.anndata import convention as anndata
from h5studio.conventions.anndata.convention import IN_ANNDATA
from h5studio.conventions.anndata.elements import Column, Matrix, column_names
from h5studio.conventions.signs import encoding_of
from h5studio.core import paths
from h5studio.core.amendments import Amendments
from h5studio.core.changes import (
    AttributeChange,
    Change,
    Move,
    RenameAttribute,
    ValueChange,
)
from h5studio.core.errors import RefusedError, blamed_on
from h5studio.core.source import Source
from h5studio.core.text import shape_text

_OWN_ATTRIBUTES = ("encoding-type", "encoding-version", "_index", "column-order", "shape")
_NEEDED = ("/obs", "/var", "/raw/X", "/raw/var")


def amendments(changes: Sequence[Change], after: Source) -> Amendments:
    result, tables, renamed = Amendments(), set(), dict[str, str]()
    for change, path in frames.touched(changes):
        with blamed_on(after.file, path):
            parent = paths.parent(path)
            holder = encoding_of(after, parent)
            if isinstance(change, AttributeChange):
                to = change.to if isinstance(change, RenameAttribute) else ""
                own = {change.name, to}.intersection(_OWN_ATTRIBUTES)
                if own and (encoding_of(after, path) or "encoding-type" in own):
                    raise _refusal(f"anndata needs {min(own)} as it is")
            elif isinstance(change, ValueChange):
                _check_values(after, path, holder)
            elif holder == "dataframe":
                if paths.name(path) == column_names(after, parent)[0]:
                    raise _refusal("this is the index of its table")
                tables.add(parent)
                if isinstance(change, Move) and paths.parent(change.path) == paths.parent(
                    change.to
                ):
                    renamed[paths.join(parent, paths.name(change.path))] = paths.name(change.to)
                if after.has(path):
                    _check_column(after, path, result)
            elif anndata.is_composite(holder) or path in _NEEDED:
                raise _refusal("anndata could no longer read the file")
            elif after.has(path) and encoding_of(after, paths.ROOT) != "MuData":
                _check_place(after, path)
    for table in tables:
        index, *old = column_names(after, table)
        present = [name for name in after.ordered_names(table) if name != "__categories"]
        order = [_last_name(table, name, renamed, present) for name in old]
        order += [name for name in present if name != index]
        order = [name for name in dict.fromkeys(order) if name in present]
        result.attributes[table, "column-order"] = order
    return result


def _last_name(table: str, name: str, renamed: dict[str, str], present: list[str]) -> str:
    for _ in renamed:
        name = name if name in present else renamed.get(paths.join(table, name), name)
    return name


def _refusal(problem: str) -> RefusedError:
    return RefusedError(problem, advice=IN_ANNDATA)


def _check_values(after: Source, path: str, holder: str) -> None:
    if holder in anndata.SPARSE and paths.name(path) != "data":
        raise _refusal("these numbers say where the entries of a sparse matrix lie")
    if holder == "categorical":
        column = Column.at(after, paths.parent(path))
        for rows in frames.runs(column.count, 8):
            column.read(after, rows)
        labels = (column.categories or column).whole(after).tolist()
        if len(set(labels)) < len(labels) or any(label != label for label in labels):
            raise RefusedError("categories cannot repeat or be NaN", advice="Give another value")


def _length(after: Source, table: str) -> int:
    return Column.at(after, paths.join(table, column_names(after, table)[0])).count


def _check_column(after: Source, path: str, result: Amendments) -> None:
    count = _length(after, paths.parent(path))
    with frames.refusing_malformed(after, path, IN_ANNDATA):
        column = Column.at(after, path)
    if column.count != count:
        raise RefusedError(f"its table has {count:,} rows", advice="Give a value for each row")
    if not encoding_of(after, path):
        result.attributes[path, "encoding-type"] = column.encoding
        result.attributes[path, "encoding-version"] = "0.2.0"


def _check_place(after: Source, path: str) -> None:
    """A new object must be one that anndata has a place for, in the shape of that place."""
    top, *below = paths.parts(path)
    if top not in anndata.SLOTS or (top == "raw" and below[:1] not in ([], ["varm"])):
        raise RefusedError("anndata has no place for this name", advice="Put it in /uns")
    if top == "uns":
        return
    if not (tables := anndata.axis_names(path)):
        if not after.node(path).is_group or (top == "raw" and not below):
            raise _refusal("anndata could no longer read the file")
        for member in anndata.children(after, path):
            _check_place(after, member)
        return
    with frames.refusing_malformed(after, path, IN_ANNDATA):
        is_table = encoding_of(after, path) == "dataframe"
        shape = (_length(after, path),) if is_table else Matrix.at(after, path).shape
        wanted = tuple(_length(after, table) for table in tables)
    if shape[: len(wanted)] != wanted:
        raise RefusedError(
            f"its shape is {shape_text(shape)}, and anndata expects {shape_text(wanted)} here",
            advice="Give it that shape, or put it in /uns",
        )
