"""Edits of a PyTables file: those that would spoil it are refused, and stale indexes go."""

from collections.abc import Sequence

from h5studio.conventions import frames
from h5studio.conventions.pandas import convention as pandas
from h5studio.conventions.pandas.joining import forget_frequency
from h5studio.core import paths
from h5studio.core.amendments import Amendments
from h5studio.core.changes import (
    AttributeChange,
    Change,
    Delete,
    RenameAttribute,
    ValueChange,
)
from h5studio.core.errors import RefusedError, blamed_on
from h5studio.core.source import Block, Source


def amendments(changes: Sequence[Change], after: Source) -> Amendments:
    result = Amendments()
    for change, path in frames.touched(changes):
        with blamed_on(after.file, path):
            frame, index = pandas.frame_holding(after, path), pandas.index_holding(after, path)
            if index:  # any of it may be deleted, but then all of it goes
                if not isinstance(change, Delete):
                    raise _refusal("it is part of an index that PyTables keeps for queries")
                result.removed.add(index)
            elif isinstance(change, ValueChange):
                _values(change, path, frame, after, result)
            elif isinstance(change, AttributeChange):
                _attribute(change, bool(frame) or pandas.is_frame(after, path))
            elif frame and paths.name(path) != "_i_table":
                raise _refusal("pandas could no longer read the frame that this is part of")
            elif stale := pandas.index_holding(after, pandas.index_of(path)):
                result.removed.add(stale)
    result.notes += [pandas.INDEX_NOTE] * bool(result.removed)
    return result


def _refusal(problem: str) -> RefusedError:
    return RefusedError(problem, advice=pandas.IN_PANDAS)


def _attribute(change: AttributeChange, is_in_frame: bool) -> None:
    for name in (change.name, change.to) if isinstance(change, RenameAttribute) else (change.name,):
        is_frames = name == "pandas_type" or (
            is_in_frame and pandas.FRAME_ATTRIBUTES.fullmatch(name)
        )
        if is_frames or pandas.OWN_ATTRIBUTES.fullmatch(name):
            raise _refusal(f"{'pandas' if is_frames else 'PyTables'} needs {name} as it is")


def _values(change: ValueChange, path: str, frame: str, after: Source, result: Amendments) -> None:
    if pandas.word(after, path, "PSEUDOATOM") == "object":
        raise _refusal("these are the bytes of a pickle")
    field = change.field.names[:1]
    if after.has(index := "/".join([pandas.index_of(path), *field])):
        result.removed.add(index)
    if not frame:
        return
    layout = pandas.layout_of(after, frame)
    if not (columns := layout.by_dataset().get(path)):
        raise _refusal("these are the names of a frame's columns or categories")
    if path == layout.index[0].path:
        forget_frequency(after, layout, result)
    for column in columns:
        if column.labels and field in ((), (column.field,)):
            for piece in after.scan(path, change.region):
                if isinstance(piece, Block):
                    codes = piece.values[column.field] if column.field else piece.values
                    frames.require_codes(codes, column.labels.count)
