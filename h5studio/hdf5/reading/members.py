"""The names in a group: quickly for a huge group, and as many as are left of a damaged one."""

import itertools

from h5py import h5, h5p

from h5studio.core import progress
from h5studio.core.text import decode
from h5studio.hdf5.reading.files import HDF5_ERRORS, OpenFile
from h5studio.hdf5.reading.links import Place
from h5studio.hdf5.reading.symbol_tables import SymbolTable

_MOST_LINKS_IN_HEADER = 65535
_CROWD = 300_000
_SPARE_CACHE, _LARGEST_CACHE = 2 << 20, 128 << 20


def count(group: Place) -> int:
    known = group.file.member_counts
    if group.address in known:
        return known[group.address]
    table = SymbolTable.of(group)
    if table and (many := table.count_if_many()) is not None:
        known[group.address] = many
        group.file.heap_sizes[group.address] = table.heap_bytes() or 0
        if max(known.values()) >= _CROWD:
            _fit_cache(group.file)
        return many
    try:
        return int(group.id.get_num_objs())
    except HDF5_ERRORS:
        if (salvaged := _salvage(group)) is None:
            raise
        return len(salvaged)


def _fit_cache(file: OpenFile) -> None:
    """HDF5's cache must hold each heap of names. Headers would fill the rest, at 7x their size."""
    config = file.h5.id.get_mdc_config()
    size = min(sum(file.heap_sizes.values()) + _SPARE_CACHE, _LARGEST_CACHE)
    config.set_initial_size = True
    config.min_size = config.initial_size = config.max_size = size
    file.h5.id.set_mdc_config(config)


def names(group: Place, limit: int | None) -> list[str]:
    found: list[str] = []
    numbers = itertools.count(1)

    def note(name: bytes) -> bool:
        if _is_name(name):
            found.append(decode(name))
        if not (number := next(numbers)) % 4096:
            progress.advance(0)
        return number == limit

    try:
        if limit != 0:
            group.id.links.iterate(note, **_quickest_order(group))
    except HDF5_ERRORS:
        if (salvaged := _salvage(group)) is None:
            raise
        return [decode(name) for name in salvaged[:limit]]
    return found


def tracks_order(group: Place) -> bool:
    return bool(_order_flags(group) & h5p.CRT_ORDER_TRACKED)


def _order_flags(group: Place) -> int:
    return int(group.id.get_create_plist().get_link_creation_order())


def _quickest_order(group: Place) -> dict[str, int]:
    """Any order but the stored one makes HDF5 load and sort every link first."""
    flags = _order_flags(group)
    if not flags & h5p.CRT_ORDER_TRACKED:
        return {"order": h5.ITER_NATIVE}
    # The index of creation order is stored ascending, but a small group has none.
    has_index = flags & h5p.CRT_ORDER_INDEXED and count(group) > _MOST_LINKS_IN_HEADER
    return {"idx_type": h5.INDEX_CRT_ORDER, "order": h5.ITER_NATIVE if has_index else h5.ITER_INC}


def _is_name(name: bytes) -> bool:
    """A damaged name could lead a walk back to its own parent, or elsewhere."""
    return name not in (b"", b".") and b"/" not in name


def _salvage(group: Place) -> list[bytes] | None:
    """All names, among them those of lost members, which then say so when they are opened."""
    table = SymbolTable.of(group)
    kept, any_lost = [], False
    for name in filter(_is_name, (table and table.names_in_heap()) or ()):
        progress.advance(0)
        try:
            if not group.id.links.exists(name):
                continue
        except HDF5_ERRORS:
            any_lost = True
        kept.append(name)
    # If no name leads to the damage, whatever was lost there would vanish unremarked.
    return kept if any_lost else None
