"""Turning references into paths."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import xxhash
from h5py import h5g, h5l, h5o, h5r, h5s

from h5studio.core import paths, progress
from h5studio.core.records import Reference
from h5studio.core.text import counted, decode
from h5studio.hdf5.reading.files import HDF5_ERRORS, OpenFile
from h5studio.hdf5.reading.links import address_of, root_of


class References:
    """HDF5 searches the whole file for each name. Here one search serves all, and stops early."""

    def __init__(self, file: OpenFile) -> None:
        self._file = file
        self._paths: dict[int, str] = {}
        self._search = _addresses(file)

    def resolve(self, reference: Any) -> Reference:
        if not reference:
            return Reference(None)
        try:
            target = h5r.dereference(reference, self._file.h5.id)
            path = self.path_of(address_of(target))
            if path is not None and isinstance(reference, h5r.RegionReference):
                space = h5r.get_region(reference, target)
                text = _selection_text(space)
                return Reference(path, text) if text else _summed_up(path, space)
        except HDF5_ERRORS:
            path = None
        return Reference(path) if path else Reference(None, "broken")

    def path_of(self, address: int) -> str | None:
        while address not in self._paths:
            found = next(self._search, None)
            if found is None:
                return None
            self._paths[found[0]] = found[1]
            progress.advance(0)
        return self._paths[address]


def _addresses(file: OpenFile) -> Iterator[tuple[int, str]]:
    """Each object once, under its shallowest path."""
    root = root_of(file)
    seen = {root.address}
    yield root.address, paths.ROOT
    pending: deque[tuple[str, Any, bytes]] = deque([(paths.ROOT, root.id, b".")])
    while pending:
        path, parent, name = pending.popleft()
        group, links = _hard_links(parent, name)
        for child, address in links:
            if address not in seen:
                seen.add(address)
                pending.append((paths.join(path, decode(child)), group, child))
                yield address, pending[-1][0]


def _hard_links(parent: Any, name: bytes) -> tuple[Any, list[tuple[bytes, int]]]:
    group, links = None, []

    def note(child: bytes, info: Any) -> None:
        if info.type == h5l.TYPE_HARD:
            links.append((child, info.u))

    with suppress(*HDF5_ERRORS):  # a damaged group hides only what lies below it
        if h5g.get_objinfo(parent, name).type == h5g.GROUP:
            group = h5o.open(parent, name)
            group.links.iterate(note, info=True)
    return group, links


def _selection_text(space: Any) -> str:
    """A slice as it would be typed, where there is one."""
    kind, count = space.get_select_type(), space.get_select_npoints()
    if kind == h5s.SEL_ALL:
        return "..."
    if not count:
        return "nothing"
    if kind == h5s.SEL_POINTS:
        if count <= 8:
            points = space.get_select_elem_pointlist().tolist()
            return "points " + " ".join(f"({', '.join(map(str, point))})" for point in points)
    elif space.is_regular_hyperslab():
        slices = [_slice_text(*axis) for axis in zip(*space.get_regular_hyperslab(), strict=True)]
        if all(slices):
            return ", ".join(slices)
    return ""


def _summed_up(path: str, space: Any) -> Reference:
    is_points = space.get_select_type() == h5s.SEL_POINTS
    listed = space.get_select_elem_pointlist() if is_points else space.get_select_hyper_blocklist()
    bounds = zip(*space.get_select_bounds(), strict=True)
    box = ", ".join(f"{first}:{last + 1}" for first, last in bounds)
    text = f"{counted(space.get_select_npoints(), 'element')} within {box}"
    return Reference(path, text, xxhash.xxh3_64_intdigest(listed.tobytes()))


def _slice_text(start: int, stride: int, count: int, block: int) -> str:
    if count == 1 or stride == block:
        return f"{start}:{start + count * block}"
    return f"{start}:{start + (count - 1) * stride + 1}:{stride}" if block == 1 else ""
