"""Comparing the attributes of two objects."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from h5studio.analysis.diff.cells import unequal
from h5studio.analysis.diff.records import NOT_COMPARED, Difference, Tolerance
from h5studio.core import cells, progress
from h5studio.core.errors import ReadError
from h5studio.core.records import Attribute, DataType, Family
from h5studio.core.source import Source
from h5studio.core.text import printable, shape_text
from h5studio.models.keras.config import COUNTERS, text_of
from h5studio.models.keras.legacy import NAME_LIST


def type_change(a: DataType, b: DataType) -> str:
    ours, theirs = a.name, b.name
    if ours == theirs and a.detail != b.detail:
        ours, theirs = (f"{x.name} ({x.detail})" if x.detail else x.name for x in (a, b))
    return f"{ours} became {theirs}" if ours != theirs else f"The members of {ours} changed"


def attribute_differences(
    first: Source, second: Source, path: str, other_path: str, tolerance: Tolerance, drifts: bool
) -> Iterator[Difference]:
    """With `drifts`, the layers are known to have other names, which is then no difference."""
    other = other_path if other_path != path else ""
    try:
        ours, theirs = _attributes(first, path), _attributes(second, other_path)
    except ReadError as error:
        yield Difference(path, NOT_COMPARED, f"Its attributes cannot be read: {error}", other)
        return
    for name in {**ours, **theirs}:
        if drifts and NAME_LIST.fullmatch(name):
            continue
        a, b = ours.get(name), theirs.get(name)
        if a is None or b is None:
            kind, message = ("added", "was added") if a is None else ("removed", "was removed")
            yield Difference(
                path, f"attribute-{kind}", f'Attribute "{name}" {message}', other, name
            )
        elif a.problem or b.problem:
            message = f'Attribute "{name}" cannot be read: {a.problem or b.problem}'
            yield Difference(path, NOT_COMPARED, message, other, name)
        elif change := _change(a, b, tolerance, drifts and name == "model_config"):
            yield Difference(
                path, "attribute-changed", f'Attribute "{name}": {change}', other, name
            )


def _attributes(source: Source, path: str) -> dict[str, Attribute]:
    progress.working_on(source.file, path)
    return {attribute.name: attribute for attribute in source.attributes(path)}


def _change(a: Attribute, b: Attribute, tolerance: Tolerance, ignore_counters: bool) -> str:
    if a.shape != b.shape:
        return f"the shape {shape_text(a.shape)} became {shape_text(b.shape)}"
    if ignore_counters and a.type.family is b.type.family is Family.TEXT:
        ours, theirs = (COUNTERS.sub("", text_of(x.value) or "") for x in (a, b))
        return _text_change(ours, theirs) if ours != theirs else ""
    with np.errstate(all="ignore"):
        differs = a.shape is not None and unequal(_array(a.value), _array(b.value), 0, tolerance)
    if differs:
        return _text_change(*(cells.attribute_text(x, pretty=False) for x in (a, b)))
    return type_change(a.type, b.type) if a.type != b.type else ""


def _array(value: Any) -> Any:
    # NumPy's own text types would drop trailing zero bytes.
    return np.array(value, object) if isinstance(value, bytes | str) else np.asarray(value)


def _text_change(ours: str, theirs: str) -> str:
    """Both texts, from shortly before the place where they part."""
    if ours == theirs:
        return "its value changed"
    shared = next((n for n, (x, y) in enumerate(zip(ours, theirs, strict=False)) if x != y), None)
    start = max(0, (min(len(ours), len(theirs)) if shared is None else shared) - 24)
    ours, theirs = (
        "…" * bool(start) + printable(text[start:], limit=64) for text in (ours, theirs)
    )
    return f"{ours} became {theirs}"
