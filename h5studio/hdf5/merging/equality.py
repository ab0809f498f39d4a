"""Whether two files hold the same thing, exactly: NaN equals NaN, and 0.0 differs from -0.0."""

import filecmp
from typing import Any

import numpy as np

from h5studio.core import progress
from h5studio.core.errors import CrashError, ReadError
from h5studio.core.records import Attribute, DataType, Family, Kind, Node
from h5studio.core.source import Fill, Source
from h5studio.core.text import shape_text


def difference(source: Source, node: Node, other: Source, twin: Node) -> str:
    """How two objects differ, attributes aside; empty if they do not. Any two groups agree."""
    if node.kind is not twin.kind:
        return f"a {node.kind} and a {twin.kind}"
    if node.link and twin.link:
        ends = {(link.kind, link.file, link.target) for link in (node.link, twin.link)}
        return "links to different targets" if len(ends) > 1 else ""
    if node.shape != twin.shape:
        return f"shapes {shape_text(node.shape)} and {shape_text(twin.shape)}"
    if node.type and twin.type and _meaning(node.type) != _meaning(twin.type):
        return "different types" if node.dtype == twin.dtype else f"{node.dtype} and {twin.dtype}"
    if node.kind is not Kind.DATASET:
        return ""
    try:
        return "" if _same_dataset(source, node.path, other, twin.path) else "different values"
    except CrashError:
        raise
    except ReadError as error:
        why = error.explanation.partition(". ")[0].removesuffix(".")
        return "" if are_copies(source, other) else f"values that cannot be compared: {why}"


def difference_below(source: Source, other: Source, path: str, *, only_shared: bool) -> str:
    """The first difference in or below an object that both have, attributes included."""
    ours, theirs = ({node.path: node for node in each.walk(path)} for each in (source, other))
    if not only_shared and ours.keys() != theirs.keys():
        return "different members"
    shared = sorted((each for each in ours if each in theirs), key=lambda each: each.count("/"))
    for place in dict.fromkeys([path, *shared]):
        node, twin = source.node(place, follow=False), other.node(place, follow=False)
        if how := difference(source, node, other, twin):
            return how if place == path else f"{how} in {place}"
        twins = {} if node.link else {item.name: item for item in other.attributes(place)}
        for item in source.attributes(place) if twins else ():
            if item.name in twins and not same_attribute(item, twins[item.name]):
                return f"attribute {item.name} of {place} differs"
    return ""


def are_copies(source: Source, other: Source) -> bool:
    return filecmp.cmp(source.file, other.file, shallow=False)


def _meaning(type: DataType) -> Any:
    fields = [(name, _meaning(field)) for name, field in type.fields]
    base = type.base and _meaning(type.base)
    return type.family, type.itemsize, type.name, sorted(type.enum), fields, base, type.shape


def _same_dataset(source: Source, path: str, other: Source, other_path: str) -> bool:
    """Unwritten parts are never read, so each side's written parts are compared in turn."""
    fills = []
    for one, here, two, there in (
        (source, path, other, other_path),
        (other, other_path, source, path),
    ):
        for block in one.scan(here):
            if isinstance(block, Fill):
                fills.append(np.asarray(block.value))
                continue
            for part in two.fitting(there, [block.region]):
                ours = block.values if part == block.region else one.read_region(here, part)
                if not same_values(ours, two.read_region(there, part)):
                    return False
                progress.advance(ours.nbytes)
        if not fills:
            return True
    return all(same_values(fill, fills[0]) for fill in fills)


def same_attribute(one: Attribute, other: Attribute) -> bool:
    """Text is the same whatever its width, as scripts change that in copying it."""
    if one.problem or other.problem or one.shape != other.shape:
        return False
    if one.type.family is Family.TEXT is other.type.family:
        return bool(np.asarray(one.value).tolist() == np.asarray(other.value).tolist())
    return _meaning(one.type) == _meaning(other.type) and same_values(one.value, other.value)


def same_values(first: Any, second: Any) -> bool:
    one, other = np.asarray(first), np.asarray(second)
    if one.shape != other.shape or one.dtype.names != other.dtype.names:
        return False
    if one.dtype.names:
        return all(same_values(one[name], other[name]) for name in one.dtype.names)
    if one.dtype.hasobject or other.dtype.hasobject:
        return all(
            same_values(a, b) if isinstance(a, np.ndarray | np.void) else a == b
            for a, b in zip(one.flat, other.flat, strict=True)
        )
    if one.dtype.kind == "S":
        return bool((one == other).all())
    return one.tobytes() == other.astype(one.dtype, copy=False).tobytes()
