"""What would be left pointing at nothing."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from h5studio.core import paths, progress
from h5studio.core.errors import Error
from h5studio.core.records import Kind, Node, Reference
from h5studio.core.source import Block
from h5studio.edits.pending import Pending
from h5studio.hdf5.editing.limits import virtual_sources_within

MOST_NAMED = 8


@dataclass(frozen=True)
class _Pointer:
    holder: Hashable
    target: Hashable
    target_path: str
    attribute: str | None = None  # None for the values
    is_virtual: bool = False


def warnings(before: Pending, after: Pending) -> list[str]:
    """Of the links, references and virtual datasets that work before and not after."""
    progress.begin("Looking for links and references", unit="objects")
    pointers: dict[_Pointer, None] = {}
    broken: set[tuple[str, str]] = set()
    has_links = False
    for node in _nodes(before):
        has_links |= node.link is not None and node.link.kind == "soft" and not node.problem
        if node.link and node.problem:
            broken.add((node.name, node.link.target))
        elif node.link is None and not node.same_as:
            pointers.update(dict.fromkeys(_pointers(before, node)))
    if not (pointers or has_links):
        return []
    found = []
    alive: dict[Hashable, str] = {}
    for node in _nodes(after):
        if node.link is None:
            alive.setdefault(node.identity, node.path)
        elif node.problem and (node.name, node.link.target) not in broken:
            found.append(f"The link {node.path} will be broken: it leads to {node.link.target}.")
    for pointer in pointers:
        if pointer.holder in alive and (text := _loss(after, alive, pointer)):
            found.append(text)
    more = len(found) - MOST_NAMED
    return found if more <= 1 else [*found[:MOST_NAMED], f"There are {more:,} more like these."]


def _loss(after: Pending, alive: dict[Hashable, str], pointer: _Pointer) -> str:
    holder, target = alive[pointer.holder], pointer.target_path
    if pointer.is_virtual:
        is_found = _identity(after, target) is not None
        return "" if is_found else f"The virtual dataset {holder} will lose its source {target}."
    if pointer.target in alive:
        return ""
    if pointer.attribute is None:
        return f"References in {holder} to {target} will lead nowhere."
    if pointer.attribute in after.attrs(holder):
        return (
            f"The attribute {pointer.attribute} of {holder} refers to {target}, which will be gone."
        )
    return ""


def _nodes(source: Pending) -> Iterator[Node]:
    yield source.node(paths.ROOT)
    for node in source.walk():
        progress.advance()
        yield node


def _identity(source: Pending, path: str) -> Hashable:
    try:
        return source.item(path).node.identity
    except Error:
        return None


def _pointers(source: Pending, node: Node) -> Iterator[_Pointer]:
    def to(targets: set[str], **how: Any) -> Iterator[_Pointer]:
        for path in sorted(targets):
            if (identity := _identity(source, path)) is not None:
                yield _Pointer(node.identity, identity, path, **how)

    try:
        for item in source.attributes(node.path):
            if item.type.holds_references:
                yield from to(set(_targets(item.value)), attribute=item.name)
        if node.kind is not Kind.DATASET or node.type is None:
            return
        for piece in source.scan(node.path) if node.type.holds_references else ():
            progress.advance(0)
            if isinstance(piece, Block):
                yield from to(set(_targets(piece.values)))
        stored = source.item(node.path)
        if not stored.copied and not node.stored_bytes:
            yield from to(virtual_sources_within(stored.source, stored.path), is_virtual=True)
    except Error:
        return  # what cannot be read cannot be broken further


def _targets(value: Any) -> Iterator[str]:
    if isinstance(value, Reference):
        if value.path:
            yield value.path
    elif isinstance(value, np.ndarray | np.void) and value.dtype.hasobject:
        names = value.dtype.names
        for item in [value[name] for name in names] if names else value.flat:
            yield from _targets(item)
