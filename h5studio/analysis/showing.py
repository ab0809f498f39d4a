"""The work behind `show`: all about one object, as rows of text or as JSON."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.analysis.browsing import locate
from h5studio.analysis.browsing_records import Rows, Section, Shown, link_text, node_json
from h5studio.conventions.decoded import decoding_of, notes_on, stored
from h5studio.conventions.rows_in_use import RowsInUse
from h5studio.conventions.table import labelled_axes
from h5studio.core import cells, paths, progress, regions
from h5studio.core.errors import ReadError, RefusedError, blamed_on
from h5studio.core.json_text import indented
from h5studio.core.options import RAW
from h5studio.core.records import Attribute, DataType, Family, Node, Storage
from h5studio.core.sizes import format_size
from h5studio.core.slicing import cell_name
from h5studio.core.source import Source
from h5studio.core.text import counted, json_text, listed, shape_text

WHOLE_UP_TO = 1000  # values; a larger dataset shows a corner unless a slice is asked for
MAX_VALUES = 1_000_000
_CORNER = (20, 8)
_VALUES_PER_LINE = 10


def show(source: Source, path: str, selection: str | None, *, as_json: bool) -> Shown:
    node = locate(source, path)
    if node.problem and not node.is_dataset:
        raise ReadError(node.problem, file=source.file, path=node.path)
    if selection is not None and not node.is_dataset:
        source.dataset(node.path)  # says that it has no values
    info = source.info()
    notes, warnings = [*info.notes], [*info.warnings]
    notes += notes_on(source, node.path, f"{RAW} gives the stored values.")
    facts = list(_facts(source, node))
    if node.path == paths.ROOT:
        facts += [("Format", info.title), ("File size", format_size(info.size)), *info.facts]
    attributes = _attributes(source, node, warnings)
    sections = [Section("", tuple(facts))]
    json = {**node_json(node), "attributes": {}}
    if as_json:
        json["attributes"] = {
            json_text(each.name): cells.to_json(each.value, each.type) for each in attributes
        }
    elif attributes:
        sections.append(Section("Attributes", tuple(_attribute_rows(attributes))))

    problem = ""
    if node.is_dataset and node.type:
        try:
            decoding = decoding_of(source, node.path)
            kept = decoding.stored if decoding and decoding.stored.is_dataset else node
            storage = (source if kept is node else stored(source)).storage(node.path)
            sections.append(Section("Storage", tuple(_storage_rows(storage, kept))))
            json["storage"] = _storage_json(storage, kept.type or node.type)
            if decoding and decoding.changes_values:
                json |= {"decoded": True, "stored_dtype": decoding.stored.dtype}
            warnings += [text for text in storage.warnings if text != node.problem]
            if not node.problem:
                _, spare, doubts = RowsInUse(source).remarks(node.path)
                notes, warnings = [*notes, *spare], [*warnings, *doubts]
            chosen = _fitting(source, node, _corner(node)) if selection is None else selection
            values, labels = _read(source, node, chosen)
            if chosen and selection is None:
                notes.append(f"These are the values at [{chosen}]; choose others with --slice.")
            if as_json:
                json |= {"slice": chosen or None, "values": cells.to_json(values, node.type)}
            else:
                title = f"Values at [{chosen}]" if chosen else "Values"
                sections.append(Section(title, _value_rows(values, node.type, labels)))
            if decoding and values is not None and (dates := decoding.dates(np.asarray(values))):
                json["dates"] = np.reshape(np.array(dates, object), np.shape(values)).tolist()
                sections.append(Section("Dates", tuple(zip(_indices(labels), dates, strict=True))))
        except ReadError as error:
            problem = json["problem"] = error.explanation
    warnings = [text for text in warnings if text != problem]
    json["notes"] = [json_text(note) for note in notes]
    return Shown(node.path, tuple(sections), json, tuple(notes), tuple(warnings), problem)


def _attributes(source: Source, node: Node, warnings: list[str]) -> list[Attribute]:
    try:
        attributes = source.attributes(node.path)
    except ReadError as error:
        warnings.append(f"{node.path}: {error.explanation}")
        return []
    warnings += [f"attribute {each.name}: {each.problem}" for each in attributes if each.problem]
    return attributes


def _facts(source: Source, node: Node) -> Iterator[tuple[str, str]]:
    yield "Kind", link_text(node) or node.kind
    if node.is_dataset:
        yield "Shape", shape_text(node.shape)
    if type := node.type:
        yield "Type", ", ".join(filter(None, [type.name, type.detail]))
        for column in cells.columns(type):
            if column.steps:
                yield f"  {column.name}", column.type.name
        if type.enum:
            yield "Names", listed([f"{name} = {number}" for name, number in type.enum], most=50)
    if node.is_dataset:
        for index, axis in enumerate(labelled_axes(source, node.path)):
            if axis.label or axis.scales:
                yield f"Axis {index}", ", ".join(filter(None, [axis.label, *axis.scales]))
    if node.is_group or node.children:
        yield "Members", f"{node.children:,}"


def _attribute_rows(attributes: list[Attribute]) -> Iterator[tuple[str, str]]:
    for attribute in attributes:
        first, *more = cells.attribute_text(attribute).split("\n")
        yield attribute.name, first
        yield from (("", line) for line in more)


def _storage_rows(storage: Storage, node: Node) -> Iterator[tuple[str, str]]:
    yield "Layout", storage.layout
    if node.type and not node.type.varies_in_size:
        yield "Size", format_size(node.nbytes)
    if storage.stored_bytes is not None and storage.layout != "virtual":
        yield "On disk", format_size(storage.stored_bytes)
    if storage.chunks:
        written = (
            f", {storage.chunks_written:,} written" if storage.chunks_written is not None else ""
        )
        yield "Chunks", shape_text(storage.chunks) + written
    if storage.maxshape and storage.maxshape != node.shape:
        limits = ("unlimited" if limit is None else str(limit) for limit in storage.maxshape)
        yield "Can grow to", " × ".join(limits)
    if storage.filters:
        yield "Filters", ", ".join(storage.filters)
    if storage.fill is not None and node.type and storage.layout != "contiguous":
        yield "Fill value", cells.cell_text(storage.fill, node.type, limit=200) or '""'
    yield from storage.facts


def _storage_json(storage: Storage, type: DataType) -> dict[str, object]:
    return {
        "layout": storage.layout,
        "stored_bytes": storage.stored_bytes,
        "chunks": storage.chunks,
        "chunks_written": storage.chunks_written,
        "maxshape": storage.maxshape,
        "filters": [json_text(name) for name in storage.filters],
        "fill": cells.to_json(storage.fill, type),
    }


def _corner(node: Node) -> str:
    """A selection that is quick to read and fits a screen. Empty for everything."""
    if node.shape is None or node.count <= WHOLE_UP_TO:
        return ""
    if len(node.shape) == 1:
        return ":100" if node.type and node.type.is_real else f":{_CORNER[0]}"
    edges = [f":{min(size, most)}" for size, most in zip(node.shape[-2:], _CORNER, strict=True)]
    return ", ".join(["0"] * (len(node.shape) - 2) + edges)


def _fitting(source: Source, node: Node, selection: str) -> str:
    """The selection, or the start of it if its values of variable length are too long."""
    source.dataset(node.path)
    region, _ = regions.resolve(regions.parse(selection), node.shape or ())
    start = next(source.fitting(node.path, [region] if node.shape else []), region)
    return selection if start == region else ", ".join(f":{len(axis)}" for axis in start)


def _read(source: Source, node: Node, selection: str) -> tuple[Any, list[range]]:
    """The values, with the indices along each axis that is left."""
    source.dataset(node.path)
    with blamed_on(source.file, node.path):
        index = regions.parse(selection)
        region, finish = regions.resolve(index, node.shape or ())
    if (count := regions.count_of(region)) > MAX_VALUES:
        raise RefusedError(
            f"the slice has {counted(count, 'value')}, and at most {MAX_VALUES:,} are printed",
            file=source.file,
            path=node.path,
            advice="Choose a smaller slice, or write it to a file with `h5studio export`",
        )
    kept = [axis[how] for axis, how in zip(region, finish, strict=True) if isinstance(how, slice)]
    return source.read(node.path, index), kept


def _value_rows(values: Any, type: DataType, labels: list[range]) -> Rows:
    if values is None or not all(labels):
        return (("none: its dataspace is null" if values is None else "none",),)
    if not labels and type.family is not Family.COMPOUND:
        text = cells.cell_text(values, type)
        pretty = indented(text, cells.ATTRIBUTE_LIMIT) if type.family is Family.TEXT else ""
        return tuple((line,) for line in (pretty or text).split("\n"))
    if type.family is Family.COMPOUND:
        columns = cells.columns(type)
        table = [_texts(column.pick(np.asarray(values)), column.type) for column in columns]
        rows = zip(_indices(labels), *table, strict=True)
        return (("", *(column.name for column in columns)), *rows)
    texts = _texts(values, type)
    if not (type.is_real or type.family is Family.COMPLEX):
        return tuple(zip(_indices(labels), texts, strict=True))
    if len(labels) == 1:
        width = _VALUES_PER_LINE
        starts = [f"[{index}]" for index in labels[0][::width]]
    else:
        width, starts = len(labels[-1]), list(_indices(labels[:-1]))
    texts += [""] * (-len(texts) % width if len(starts) > 1 else 0)
    return tuple(
        (start, *texts[row * width : (row + 1) * width]) for row, start in enumerate(starts)
    )


def _texts(values: NDArray[Any], type: DataType) -> list[str]:
    flat = values.reshape(-1, *type.shape)
    texts = []
    for start in range(0, len(flat), 10_000):
        progress.advance(0)
        texts += cells.texts(flat[start : start + 10_000], type)
    return texts


def _indices(labels: list[range]) -> Iterator[str]:
    return map(cell_name, product(*labels))
