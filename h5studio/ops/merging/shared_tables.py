"""Datasets that every shard repeats, such as class names, and that are therefore kept once."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

from h5studio.analysis.labels import is_label_name
from h5studio.analysis.rows.purposes import POINTING, table_kind
from h5studio.conventions.rows_in_use import RowsInUse
from h5studio.core import paths, progress
from h5studio.core.errors import NotFoundError, RefusedError
from h5studio.core.records import Family, Kind, Node
from h5studio.core.source import Source
from h5studio.core.text import words_of
from h5studio.hdf5.merging import equality


def find_tables(
    in_use: Mapping[Source, RowsInUse],
    axis: int | None,
    told: Collection[str],
    joined: Collection[str],
) -> tuple[list[str], dict[str, str]]:
    """Their paths, and warnings by path. Conventions settle `told`, and the user `joined`."""
    sources, warnings = [*in_use], {}
    nodes = [n for n in sources[0].walk() if n.kind is Kind.DATASET and n.shape]
    same: dict[str, tuple[Node, set[int]]] = {}
    rows: list[list[set[int]]] = []  # the lengths, in each file, of the datasets that differ
    for node in nodes:
        progress.advance(0)
        twins = _twins(sources, node.path)
        lengths = [_lengths(in_use[source], twin, axis) for source, twin in twins.items()]
        if len(twins) < 2 or not all(lengths):
            continue
        if any(up in told for up in paths.lineage(node.path)):
            rows.append(lengths)
            continue
        is_same = len(twins) == len(sources) and node.path not in joined and node.count
        is_list = (
            node.type and node.type.family is Family.INTEGER and words_of(node.name) & POINTING
        )
        if (
            is_same
            and not is_list
            and _are_same(twins)
            and not in_use[sources[0]].remarks(node.path)[0]
        ):
            same[node.path] = node, lengths[0]
        elif table_kind(sources[0], node, nodes) and node.path not in joined:
            warnings[node.path] = (
                f"{node.path} differs between the files, and is joined. If it is "
                f"{table_kind(sources[0], node, nodes)}, the result no longer fits the rows."
            )
        else:
            rows.append(lengths)
    always = {length for each in rows for length in set.intersection(*each)}
    ever = {length for each in rows for length in set.union(*each)}
    return [
        path
        for path, (node, own) in same.items()
        if table_kind(sources[0], node, nodes)
        or (rows and own.isdisjoint(ever if is_label_name(node.name) else always))
    ], warnings


def _twins(sources: Sequence[Source], path: str) -> dict[Source, Node]:
    found = {}
    for source in sources:
        with suppress(NotFoundError):
            if (node := source.node(path, follow=False)).kind is Kind.DATASET and node.shape:
                found[source] = node
    return found


def _lengths(in_use: RowsInUse, node: Node, axis: int | None) -> set[int]:
    """The rows that it stores, and those in use. Empty where it will not be joined anyway."""
    shape = node.shape or ()
    with suppress(RefusedError, IndexError):
        filled = in_use.find(node.path, axis)
        return {filled.count, shape[filled.axis]} if filled else {shape[axis or 0]}
    return set()


def _are_same(twins: Mapping[Source, Node]) -> bool:
    (source, node), *others = twins.items()
    if node.problem or not node.type or node.type.holds_references:
        return False
    return not any(equality.difference(source, node, *other) for other in others)
