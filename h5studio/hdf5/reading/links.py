"""Finding the object at a path.

Links are followed here and not by HDF5, which would block on an external link to a pipe, keep no
bound on open files, and under the file-object driver lead back into the same file.
"""

import os
from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

from h5py import h5d, h5g, h5l, h5o

from h5studio.core import paths
from h5studio.core.errors import NotFoundError, ReadError
from h5studio.core.records import Link
from h5studio.core.text import decode, encode
from h5studio.files.location import is_file
from h5studio.files.urls import Url
from h5studio.hdf5.reading.files import OpenFile

MAX_LINKS_IN_A_ROW = 64
MAX_OPEN_FILES = 8
_MAX_OPEN_GROUPS = 256


@dataclass(frozen=True, slots=True)
class Place:
    """An open object."""

    file: OpenFile
    id: Any
    address: int

    @property
    def is_group(self) -> bool:
        return isinstance(self.id, h5g.GroupID)


@dataclass(slots=True)
class _Trip:
    may_leave_file: bool = True
    links: int = 0


class BrokenLinkError(ReadError):
    """A link exists, and what it names does not."""


class NotFollowedError(Exception):
    """The way leads into another file, which was not to be opened."""


def address_of(object_id: Any) -> int:
    """Where an object's header lies: its identity in the file, and what a reference holds."""
    # `h5o.get_info` would walk a dataset's whole chunk index to measure it.
    low, high = h5g.get_objinfo(object_id).objno
    return int(low | high << 32)


def root_of(file: OpenFile) -> Place:
    root = h5o.open(file.h5.id, b"/")
    return Place(file, root, address_of(root))


def locate_file(name: str, beside: OpenFile, variable: str) -> Path | None:
    """The regular file that another one names, looked for where HDF5 would look."""
    bare = PureWindowsPath(name).name
    if beside.is_remote:
        is_rooted = PureWindowsPath(name).anchor or "://" in name
        return next(filter(is_file, [beside.folder / (bare if is_rooted else name)]), None)
    relative = bare if os.path.isabs(name) else name
    prefixes = os.environ.get(variable, "").replace("${ORIGIN}", str(beside.folder))
    folders = [*filter(None, prefixes.split(os.pathsep)), str(beside.folder), os.curdir]
    folders.append(os.path.dirname(os.path.realpath(beside.folder / beside.path.name)))
    candidates = [name] * os.path.isabs(name) + [os.path.join(f, relative) for f in folders]
    return next((Path(path) for path in candidates if os.path.isfile(path)), None)


def _real(path: Path) -> Path:
    return path if isinstance(path, Url) else Path(os.path.realpath(path))


class Resolver:
    """Remembers recent groups, so that a step costs the same at any depth."""

    def __init__(self, file: OpenFile) -> None:
        self._main = file
        self._main_name = _real(file.path)
        self._root = root_of(file)
        self._groups: OrderedDict[str, Place] = OrderedDict()
        self._others: OrderedDict[Path, OpenFile] = OrderedDict()

    @property
    def others(self) -> list[OpenFile]:
        """The files that links have led to, and that are still open."""
        return list(self._others.values())

    def identity(self, place: Place) -> Hashable:
        if place.file is self._main:
            return place.address
        return str(place.file.path), place.address

    def link(self, path: str) -> Link | None:
        """The link that `path` is, or None for a hard link."""
        if path == paths.ROOT:
            return None
        group, name = self._group(paths.parent(path)), paths.name(path)
        return _describe(group, name, _look_up(group, name))

    def open(self, path: str, *, follow: bool = True, access: Any = None) -> Place:
        """`access` is a property list with which to open the dataset at `path`."""
        if path == paths.ROOT:
            return self._root
        if path in self._groups:
            return self._groups[path]
        group = self._group(paths.parent(path))
        trip = _Trip(follow)
        place = self._step(group, paths.name(path), trip, access)
        if not trip.links:
            self._remember(path, place)
        return place

    def open_in(self, file: OpenFile, path: str) -> Place:
        return self._descend(root_of(file), path, _Trip())

    def other_file(self, path: Path) -> OpenFile:
        name = _real(path)
        if name == self._main_name:
            return self._main
        if name not in self._others:
            self._others[name] = OpenFile(name)
        self._others.move_to_end(name)
        if len(self._others) > MAX_OPEN_FILES:
            # It closes with its last reference, which a scan in progress may still hold.
            _, oldest = self._others.popitem(last=False)
            for stale in [key for key, group in self._groups.items() if group.file is oldest]:
                del self._groups[stale]
        return self._others[name]

    def close(self) -> None:
        self._groups.clear()
        while self._others:
            self._others.popitem()[1].close()

    def _group(self, path: str) -> Place:
        missing = []
        while path != paths.ROOT and path not in self._groups:
            missing.append(path)
            path = paths.parent(path)
        group = self._groups.get(path, self._root)
        if path in self._groups:
            self._groups.move_to_end(path)
        for path in reversed(missing):
            group = self._step(group, paths.name(path), _Trip())
            self._remember(path, group)
        return group

    def _remember(self, path: str, place: Place) -> None:
        if place.is_group:
            self._groups[path] = place
        if len(self._groups) > _MAX_OPEN_GROUPS:
            self._groups.popitem(last=False)

    def _step(self, group: Place, name: str, trip: _Trip, access: Any = None) -> Place:
        info = _look_up(group, name)
        link = _describe(group, name, info)
        if link is None and access is not None:
            return Place(group.file, h5d.open(group.id, encode(name), access), info.u)
        if link is None:
            return Place(group.file, h5o.open(group.id, encode(name)), info.u)
        if link.kind == "user-defined":
            raise BrokenLinkError(
                "this link is of a user-defined class",
                advice="Only the program that wrote it can follow it",
            )
        trip.links += 1
        if trip.links > MAX_LINKS_IN_A_ROW:
            raise BrokenLinkError(
                f"the link is broken: it leads round in a circle, or through more than "
                f"{MAX_LINKS_IN_A_ROW} links",
                advice="Point it at an object",
            )
        if link.file:
            group = root_of(self._linked_file(link, group.file, trip.may_leave_file))
        elif link.target.startswith("/"):
            group = root_of(group.file)
        try:
            return self._descend(group, link.target, trip, access)
        except NotFoundError:
            raise BrokenLinkError(
                f"the link is broken: {link.file or 'this file'} has no {link.target}",
                advice="Restore that object, or delete the link",
            ) from None

    def _descend(self, place: Place, path: str, trip: _Trip, access: Any = None) -> Place:
        names = [name for name in paths.parts(path) if name != "."]
        for count, name in enumerate(names, 1):
            place = self._step(place, name, trip, access if count == len(names) else None)
        return place

    def _linked_file(self, link: Link, beside: OpenFile, follow: bool) -> OpenFile:
        if not follow:
            raise NotFollowedError
        found = locate_file(link.file, beside, "HDF5_EXT_PREFIX")
        if found is None:
            raise BrokenLinkError(
                f"the link is broken: the file {link.file} is missing",
                advice=f"Put it beside {beside.path.name}",
            )
        try:
            return self.other_file(found)
        except ReadError as error:
            raise BrokenLinkError(
                f"the link leads to {link.file}, and {error.problem}", advice=error.advice
            ) from None


def _look_up(group: Place, name: str) -> Any:
    """To HDF5 a dot means the group itself, and a null ends the name."""
    if group.is_group and name != "." and "\0" not in name:
        links = group.id.links
        if links.exists(encode(name)):
            return links.get_info(encode(name))
    raise NotFoundError("there is no such object", advice="Check the path")


def _describe(group: Place, name: str, info: Any) -> Link | None:
    if info.type == h5l.TYPE_HARD:
        return None
    if info.type == h5l.TYPE_SOFT:
        return Link("soft", decode(group.id.links.get_val(encode(name))))
    if info.type == h5l.TYPE_EXTERNAL:
        file, target = group.id.links.get_val(encode(name))
        return Link("external", decode(target), decode(file))
    return Link("user-defined", "")
