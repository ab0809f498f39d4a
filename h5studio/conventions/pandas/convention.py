"""PyTables' tables and arrays, and the frames that pandas builds from them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from h5studio.conventions.convention import Convention
from h5studio.conventions.decoding import Decoding
from h5studio.conventions.frames import refusing_malformed
from h5studio.core import paths, progress
from h5studio.core.amendments import AfterAppend, Amendments, Written
from h5studio.core.errors import NotFoundError, RefusedError, blamed_on
from h5studio.core.records import Kind, Node
from h5studio.core.source import Source
from h5studio.core.text import decode

if TYPE_CHECKING:
    from h5studio.conventions.convention import Recode, Rows
    from h5studio.conventions.pandas.layout import Layout
    from h5studio.core.changes import Change

INDEX_NOTE = (
    "PyTables' indexes are left out, as they would be out of date. Queries still find every row; "
    "create_table_index in pandas, or create_index in PyTables, makes them quick again."
)
IN_PANDAS = "Make this change with pandas"
# The attributes in which the two libraries describe their own objects.
OWN_ATTRIBUTES = re.compile(
    r"CLASS|VERSION|FLAVOR|FILTERS|PYTABLES_FORMAT_VERSION|NROWS|EXTDIM|PSEUDOATOM|FIELD_\d+_\w+"
)
FRAME_ATTRIBUTES = re.compile(
    r"pandas_(type|version)|table_type|encoding|errors|info|levels|nan_rep|ndim|nblocks|name|"
    r"(index|values)_cols|data_columns|non_index_axes|.*_(variety|nlevels|kind|dtype|meta)|"
    r"kind|freq|tz|index_class|transposed|value_type|shape|(axis\d|index|block\d+_items)_name.*"
)
FRAME_MEMBERS = re.compile(
    r"table|meta|values|(axis[01]|index|block\d+_(items|values))(_(level|label)\d+)?"
)
_DEEPEST_KEY = 8
_READABLE = ("", "none", "gzip", "blosc", "blosc2", "bzip2")
_ABOUT_THE_FILE = {(paths.ROOT, "FILTERS"), (paths.ROOT, "PYTABLES_FORMAT_VERSION")}


class Pandas(Convention):
    def kind_of_file(self) -> str:
        """Judged by the first object of each group, down to the first table or frame."""
        path = paths.ROOT
        for _ in range(_DEEPEST_KEY):
            if "pandas_type" in self.source.attribute_names(path):
                return "pandas"
            is_group = self.source.node(path, follow=False).is_group
            if not (is_group and (names := self.source.names(path, 1))):
                break
            path = paths.join(path, names[0])
        return "PyTables"

    def default_plot(self) -> str:
        """A file that is one frame opens on it."""
        tops = [f"/{name}" for name in self.source.names(paths.ROOT, 2)]
        return tops[0] if len(tops) == 1 and is_frame(self.source, tops[0]) else ""

    def decode(self, node: Node) -> Decoding | None:
        source = self.source
        group = paths.parent(node.path) if node.is_dataset and node.name == "table" else node.path
        if is_frame(source, group):
            from h5studio.conventions.pandas.layout import read_layout
            from h5studio.conventions.pandas.values import decoded_frame

            return decoded_frame(source, node, read_layout(source, group))
        why = ""
        if index_holding(source, node.path):
            why = "it is part of an index that PyTables keeps for queries"
        elif node.is_dataset and (kind := word(source, node.path, "PSEUDOATOM")):
            why = f"it holds the bytes of {'pickled objects' if kind == 'object' else 'text'}"
        if not (why and node.is_dataset):
            return None
        found = Decoding(source, node, f"{why[0].upper()}{why[1:]}.")
        found.no_figures, found.nan_is_missing = why, True
        return found

    def uniting(self, sources: Sequence[Source], roots: Sequence[str]) -> Amendments | None:
        result = Amendments(settled=set() if roots else set(_ABOUT_THE_FILE))
        for contents in () if roots else map(_Contents, sources):
            result.wholes |= dict.fromkeys(contents.frames, ())
            result.wholes |= {table: (index_of(table),) for table in contents.tables}
        return result

    def row_axes(self, axis: int | None) -> Mapping[str, int | None]:
        contents = _Contents(self.source)
        found: dict[str, int | None] = dict.fromkeys(contents.inner)
        found |= contents.growing
        for path in contents.frames:
            with suppress(RefusedError):
                stored = layout_of(self.source, path).stored
                found |= {
                    each.path: 0 for each in stored if each.count and not each.dtype.hasobject
                }
        return found

    def joining(self, sources: Sequence[Source], axis: int | None) -> Amendments | None:
        from h5studio.conventions.pandas.joining import IN_PANDAS, join

        result, contents = Amendments(), [_Contents(source) for source in sources]
        result.settled |= _ABOUT_THE_FILE
        for path in dict.fromkeys(p for each in contents for p in (*each.frames, *each.tables)):
            holders = [at for at, source in enumerate(sources) if source.has(path)]
            if len(holders) < 2:
                continue
            with blamed_on(sources[holders[0]].file, path):
                if axis not in (None, 0):
                    raise RefusedError("a table is joined by its rows", advice="Leave out the axis")
                if not any(path in contents[at].frames for at in holders):
                    count = sum((sources[at].node(path).shape or (0,))[0] for at in holders)
                    result.attributes[path, "NROWS"] = count
                    if holders[0]:
                        raise RefusedError("the first file lacks it", advice="Give this file first")
                elif not all(path in contents[at].frames for at in holders):
                    raise RefusedError("it is a frame in only some files", advice=IN_PANDAS)
                elif holders[0]:
                    raise RefusedError("the first file lacks it", advice="Give this file first")
                else:
                    join(sources, {at: layout_of(sources[at], path) for at in holders}, result)
                    _keep_first(sources, holders, path, result)
            for at in holders:
                _drop_indexes(contents[at].indexes, path, result)
            result.settled |= {
                (above, "FILTERS") for above in paths.lineage(path)[1:] if sources[0].has(above)
            }
        return result

    def selecting(self, axes: Mapping[str, int], rows: Rows, count: int) -> Amendments | None:
        from h5studio.conventions.pandas.joining import chosen_objects, forget_frequency

        source, result = self.source, Amendments()
        contents, known = _Contents(source), self.row_axes(None)
        for path, axis in axes.items():
            if known.get(path, axis) != axis:
                raise RefusedError(
                    "its library does not keep rows this way",
                    file=source.file,
                    path=path,
                    advice="Select by a column of the table or the frame",
                )
        for path in contents.frames:
            if any(paths.is_within(each, path) for each in axes):
                layout = layout_of(source, path)
                for dataset, (column, *_) in layout.by_dataset().items():
                    if column.dtype.hasobject:
                        column.read(source, range(min(1, column.count)), {})
                        blocks = partial(chosen_objects, dataset, rows)
                        result.datasets[dataset] = Written((1,), None, blocks, "selected")
                    elif dataset not in axes:
                        raise RefusedError(
                            f"{dataset} would keep rows that the rest of the frame loses",
                            file=source.file,
                            path=path,
                            advice="Select from the whole frame",
                        )
                forget_frequency(source, layout, result)
        tables = [path for path in axes if word(source, path, "CLASS") == "TABLE"]
        return Amendments.of([result, *(_after_rows(source, path)(count) for path in tables)])

    def appending(self, path: str, axis: int, together: Sequence[str]) -> AfterAppend | None:
        source, frame = self.source, frame_holding(self.source, path)
        if index_holding(source, path):
            raise RefusedError("it is part of an index", advice="Append to the table itself")
        if frame and layout_of(source, frame).table != path:
            raise RefusedError(
                "one part of a pandas frame cannot grow alone",
                advice="Concatenate the files: h5studio merge FILE MORE --concat -o OUT",
            )
        return _after_rows(source, path) if word(source, path, "CLASS") == "TABLE" else None

    def fills_text(self, path: str) -> bool:
        return word(self.source, path, "CLASS") in ("TABLE", "EARRAY", "CARRAY", "ARRAY")

    def recode_array(self, path: str) -> Recode | None:
        from h5studio.conventions.pandas.joining import checked_codes

        if paths.name(path) != "table" or not is_frame(self.source, paths.parent(path)):
            return None
        columns = layout_of(self.source, paths.parent(path)).stored
        counts = {each.field: each.labels.count for each in columns if each.labels}
        return partial(checked_codes, counts) if counts else None

    def recode_rows(self, path: str, origin: Source, origin_path: str) -> Recode | None:
        from h5studio.conventions.pandas.joining import recoder

        if paths.name(path) != "table" or not is_frame(self.source, paths.parent(path)):
            return None
        ours = layout_of(self.source, paths.parent(path))
        if not (theirs := frame_holding(origin, origin_path)):
            return self.recode_array(path)
        if (layout := layout_of(origin, theirs)).table != origin_path:
            raise RefusedError("this is not the table of a frame", advice="Give the frame's table")
        return recoder(self.source, ours, origin, layout)

    def editing(self, changes: Sequence[Change], after: Source) -> Amendments | None:
        from h5studio.conventions.pandas.editing import amendments

        return amendments(changes, after)

    def repacking(self, retyped: Mapping[str, Any], compression: str) -> Amendments | None:
        if compression not in _READABLE:
            raise RefusedError(
                f"PyTables and pandas cannot read {compression}",
                file=self.source.file,
                advice="Choose gzip",
            )
        for path, dtype in retyped.items():
            if dtype.name not in ("float16", "float32", "float64"):
                raise RefusedError(
                    f"PyTables and pandas cannot read {dtype.name}",
                    file=self.source.file,
                    path=path,
                    advice="Choose float32",
                )
            if frame_holding(self.source, path) and not re.search(r"values$", path):
                raise RefusedError(
                    "rounding would change the labels of a frame",
                    file=self.source.file,
                    path=path,
                    advice="Leave the floats as they are, or change them with pandas",
                )
        # An index is found by the shape of its chunks, so it does not outlive a repack.
        result = Amendments()
        _drop_indexes(_Contents(self.source).indexes, paths.ROOT, result)
        return result

    def needed_with(self, chosen: Sequence[str]) -> Mapping[str, str]:
        needed = {}
        for path in chosen:
            if frame := frame_holding(self.source, path):
                needed[frame] = f"pandas cannot read {path} without the rest of its frame"
            elif index := index_holding(self.source, path):
                needed[index] = needed[table_of(index)] = f"{path} is part of a table's index"
        return needed


def word(source: Source, path: str, name: str) -> str:
    """The text of an attribute; nothing if it or its object is not there."""
    with suppress(NotFoundError):
        if name in source.attribute_names(path):
            value = source.attrs(path)[name]
            return decode(value) if isinstance(value, bytes) else ""
    return ""


def is_frame(source: Source, path: str) -> bool:
    return source.has(path) and "pandas_type" in source.attribute_names(path)


def frame_holding(source: Source, path: str) -> str:
    """The frame that an object is part of. Categories are a series within a frame."""
    found = ""
    for above in paths.lineage(path)[1:]:
        name = paths.parts(path.removeprefix(above))[0].removeprefix("_i_")
        found = above if FRAME_MEMBERS.fullmatch(name) and is_frame(source, above) else found
    return found


def index_holding(source: Source, path: str) -> str:
    named = (each for each in paths.lineage(path) if paths.name(each).startswith("_i_"))
    return next((each for each in named if word(source, each, "CLASS") == "TINDEX"), "")


def index_of(table: str) -> str:
    return paths.join(paths.parent(table), f"_i_{paths.name(table)}")


def table_of(index: str) -> str:
    return paths.join(paths.parent(index), paths.name(index).removeprefix("_i_"))


def layout_of(source: Source, path: str) -> Layout:
    """For a write, which cannot fall back to the stored values."""
    from h5studio.conventions.pandas.layout import read_layout

    with refusing_malformed(source, path, IN_PANDAS):
        return read_layout(source, path)


class _Contents:
    """What PyTables has put in a file."""

    def __init__(self, source: Source) -> None:
        self.frames: list[str] = []
        self.tables: list[str] = []  # outside frames
        self.indexes: list[str] = []
        self.inner: list[str] = []  # the datasets of frames and indexes
        self.growing: dict[str, int] = {}
        for node in source.walk():
            progress.advance(0)
            if node.link or node.problem:
                continue
            path, attrs = node.path, source.attrs(node.path)
            kind = word(source, path, "CLASS")
            if kind == "TINDEX":
                self.indexes.append(path)
            elif frame_holding(source, path) or index_holding(source, path):
                self.inner += [path] * node.is_dataset
            elif "pandas_type" in attrs:
                self.frames.append(path)
            elif kind == "TABLE":
                self.tables.append(path)
            elif kind == "EARRAY" and str(attrs.get("EXTDIM")).isdigit():
                self.growing[path] = int(attrs["EXTDIM"])


def _members(source: Source, frame: str) -> Iterator[Node]:
    return (node for node in source.walk(frame) if frame_holding(source, node.path) == frame)


def _keep_first(
    sources: Sequence[Source], holders: Sequence[int], frame: str, result: Amendments
) -> None:
    """All that describes the frame is the first file's, and the others add nothing to it."""
    ours = {node.path: node for node in _members(sources[0], frame)}
    for at in holders:
        source = sources[at]
        for path in (frame, *(node.path for node in _members(source, frame))):
            if path != frame and path not in ours:
                result.removed.add(path)
            elif not index_holding(source, path):
                result.settled |= {
                    (path, name)
                    for name in source.attribute_names(path)
                    if OWN_ATTRIBUTES.fullmatch(name) or FRAME_ATTRIBUTES.fullmatch(name)
                }
    datasets = (path for path, node in ours.items() if node.kind is Kind.DATASET)
    result.kept |= {path for path in datasets if path not in result.datasets}
    if written := result.datasets.get(table := paths.join(frame, "table")):
        result.attributes[table, "NROWS"] = written.shape[0]


def _drop_indexes(indexes: Sequence[str], within: str, result: Amendments) -> None:
    if found := {each for each in indexes if paths.is_within(table_of(each), within)}:
        result.removed |= found
        result.notes += [INDEX_NOTE] * (INDEX_NOTE not in result.notes)


def _after_rows(source: Source, table: str) -> AfterAppend:
    return partial(_counted, table, [each for each in [index_of(table)] if source.has(each)])


def _counted(table: str, indexes: Sequence[str], count: int) -> Amendments:
    result = Amendments(attributes={(table, "NROWS"): count})
    _drop_indexes(indexes, table, result)
    return result
