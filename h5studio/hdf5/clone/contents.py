"""Copying one object: its attributes, its type and its values. `tree` decides which and where."""

from collections.abc import Callable
from typing import Any, NamedTuple

import h5py
import numpy as np
from h5py import h5a, h5d, h5f, h5g, h5i, h5o, h5p, h5t

from h5studio.core import progress
from h5studio.core.errors import RefusedError
from h5studio.core.records import Shape
from h5studio.core.text import decode, printable
from h5studio.hdf5.clone import datasets, library, objects, references
from h5studio.hdf5.clone.datasets import Rewrite
from h5studio.hdf5.clone.elements import attribute_values, element_of
from h5studio.hdf5.clone.objects import NewName
from h5studio.hdf5.clone.references import Origin, Translator
from h5studio.hdf5.clone.rows import copy_rows
from h5studio.hdf5.clone.value_copy import Transfer, fill_bytes
from h5studio.hdf5.reading.links import address_of

# HDF5 copies a dataset quickest by itself, but in one call that reports no progress.
WHOLE_COPY_BYTES = 16 << 20
_REFERENCES_ELSEWHERE = "its references lie outside the dataset, where they cannot be updated"


class _Postponed(NamedTuple):
    """An attribute, or a dataset's values, with references to objects not yet copied."""

    origin: Origin
    path: str
    source: int
    target: int
    attribute: bytes | None = None
    offset: Shape | None = None
    shape: Shape | None = None


class Contents:
    """Makes the objects of one destination file."""

    def __init__(self, file_id: Any) -> None:
        self._file_id = file_id
        self._oldest_format = (
            file_id.get_access_plist().get_libver_bounds()[0] == h5f.LIBVER_EARLIEST
        )
        self._postponed: list[_Postponed] = []
        self._waiting_room: Any = None  # a nameless group for objects that are copied early
        self.notes: dict[str, dict[str, None]] = {}  # the paths that each is about

    def note(self, path: str, *texts: str) -> None:
        for text in texts:
            self.notes.setdefault(text, {})[path] = None

    def group(self, source: Any, to: NewName) -> Any:
        return to.new_group(self._settings(source, h5p.create(h5p.GROUP_CREATE)))

    def _settings(self, source: Any, properties: Any) -> Any:
        return objects.carry_settings(source, properties, oldest_format=self._oldest_format)

    def dataset(
        self, origin: Origin, path: str, source: Any, to: NewName, move: Callable[[bytes], bytes]
    ) -> Any:
        type_id, properties = source.get_type(), source.get_create_plist()
        element = element_of(type_id)
        is_virtual = properties.get_layout() == h5d.VIRTUAL
        is_elsewhere = datasets.is_elsewhere(properties)
        stored = 0 if is_elsewhere else source.get_storage_size()
        if element.references and is_elsewhere:
            raise _unkept(_REFERENCES_ELSEWHERE)
        if (
            element.is_plain
            and stored <= WHOLE_COPY_BYTES
            and not (is_virtual or type_id.committed())
            and not datasets.may_be_cached(origin.file_id, properties)
        ):
            copied = datasets.copy_whole(source, to)
            progress.advance(stored)
            return copied
        properties = datasets.remapped(source, move) if is_virtual else properties
        self._move_fill(origin, path, source, properties)
        stored_type = self._type(origin, path, type_id)
        twin = datasets.create_twin(
            source, stored_type, to.group, self._settings(source, properties)
        )
        if twin is None:
            twin = datasets.copy_whole(source, to, ties_type=type_id.committed())
            if not element.references:
                progress.advance(stored)
                return twin
        else:
            to.link(twin)
        if stored:
            self.values(origin, path, source, twin)
        return twin

    def changed_dataset(
        self, origin: Origin, path: str, source: Any, to: NewName, change: Rewrite
    ) -> Any:
        type_id = self._type(origin, path, source.get_type())
        properties = self._settings(source, h5p.create(h5p.DATASET_CREATE))
        datasets.carry_fill(source.get_create_plist(), properties, source.get_type())
        self._move_fill(origin, path, source, properties)
        made, lossy = datasets.create_changed(source, type_id, to.group, change, properties)
        to.link(made)
        for filter_name in lossy:
            self.note(path, f"stored without the {filter_name} filter, which would alter values")
        if change.fill:
            change.fill(h5py.Dataset(made))
        else:
            both = tuple(map(min, source.shape, made.shape)) if made.shape else None
            self.values(origin, path, source, made, shape=both)
        return made

    def values(
        self,
        origin: Origin,
        path: str,
        source: Any,
        target: Any,
        offset: Shape | None = None,
        shape: Shape | None = None,
    ) -> None:
        if element_of(source.get_type()).references:
            if datasets.is_elsewhere(source.get_create_plist()):
                raise _unkept(_REFERENCES_ELSEWHERE)
            ends = address_of(source), address_of(target)
            self._postponed.append(_Postponed(origin, path, *ends, None, offset, shape))
        elif origin.kept and (kept := origin.kept.get(address_of(source))):
            copy_rows(source, target, kept)
        else:
            Transfer(source, target, offset, shape).run()

    def _type(self, origin: Origin, path: str, type_id: Any) -> Any:
        """The type to create with: the copy of a named type, so that its users stay tied to it."""
        if not type_id.committed():
            return type_id
        address = address_of(type_id)
        return library.open_at(self._file_id, self._copy_early(origin, path, address))

    def _move_fill(self, origin: Origin, path: str, source: Any, properties: Any) -> None:
        """A fill value cannot change later, so what it refers to (as in MATLAB) is copied now."""
        type_id = source.get_type().copy()
        element = element_of(type_id)
        if not element.references or element.has_pointers:
            return
        value = np.frombuffer(fill_bytes(source.get_create_plist(), type_id), np.uint8).copy()[None]
        if targets := references.targets(origin.file_id, element, value):
            for address in targets:
                self._copy_early(origin, path, address)
            Translator(origin, self._file_id, refuse=True).translate(element, value)
            library.set_fill_value(properties.id, type_id.id, value.ctypes.data)

    def _copy_early(self, origin: Origin, path: str, address: int) -> int:
        """Copy an object that is needed before its own name comes up in the order of links."""
        if address in origin.copies or origin.is_destination:
            return origin.copies.get(address, address)
        original = library.open_at(origin.file_id, address)
        is_dataset = isinstance(original, h5d.DatasetID)
        if isinstance(original, h5g.GroupID) or (
            is_dataset and element_of(original.get_type()).references
        ):
            raise _unkept("its fill value refers to an object that cannot be copied ahead of it")
        if self._waiting_room is None:
            self._waiting_room = h5g.create(self._file_id, None)
        name = b"%d" % self._waiting_room.get_num_objs()
        copy = datasets.copy_whole(original, NewName(self._waiting_room, name))
        origin.copies[address] = address_of(copy)
        self.attributes(origin, path, original, copy)
        return origin.copies[address]

    def attributes(
        self,
        origin: Origin,
        path: str,
        source: Any,
        target: Any,
        keep: Callable[[str], bool] | None = None,
    ) -> None:
        """Copy the attributes that `target` lacks, and the comment."""
        is_bare = not h5a.get_num_attrs(target)
        for name, encoding in objects.attribute_names(source):
            if (is_bare or not h5a.exists(target, name)) and (not keep or keep(decode(name))):
                self._attribute(origin, path, source, target, name, encoding)
        comment = library.comment_of(source)
        if comment and not library.comment_of(target):
            h5o.set_comment(target, comment)

    def _attribute(
        self, origin: Origin, path: str, source: Any, target: Any, name: bytes, encoding: int
    ) -> None:
        original = h5a.open(source, name)
        with attribute_values(original) as (type_id, element, values):
            stored_type, space = self._type(origin, path, type_id), original.get_space()
            copy = _create_attribute(target, name, encoding, stored_type, space)
            if len(values) and element.references:
                ends = address_of(source), address_of(target)
                self._postponed.append(_Postponed(origin, path, *ends, name))
            elif len(values):
                library.write_attribute(copy.id, type_id.id, values.ctypes.data)
        progress.advance(0)

    def finish(self, *, refuse_lost: bool) -> None:
        """Write everything that holds references."""
        scales: list[tuple[_Postponed, int, int]] = []
        translators: dict[int, Translator] = {}
        for job in self._postponed:
            origin = job.origin
            if id(origin) not in translators:
                translators[id(origin)] = Translator(origin, self._file_id, refuse=refuse_lost)
            translator = translators[id(origin)]
            with objects.blaming(origin.name, job.path):
                source = library.open_at(origin.file_id, job.source)
                target = library.open_at(self._file_id, job.target)
                if job.attribute is None and job.source in origin.kept:
                    copy_rows(source, target, origin.kept[job.source], translator.translate)
                elif job.attribute is None:
                    Transfer(source, target, job.offset, job.shape).run(translator.translate)
                else:
                    named = translator.write_attribute(source, target, job.attribute)
                    scales += [(job, axis, address) for axis, address in named]
            self.note(job.path, *translator.notes)
            translator.notes.clear()
        self._attach(scales)
        self._postponed.clear()
        self._waiting_room = None

    def _attach(self, scales: list[tuple[_Postponed, int, int]]) -> None:
        made_here: dict[int, set[int]] = {}
        for job, axis, scale in scales:
            origin = job.origin
            if id(origin) not in made_here:
                fresh = origin.copies.keys() - origin.stand_ins
                made_here[id(origin)] = {origin.copies[address] for address in fresh}
            if not {job.target, scale} <= made_here[id(origin)]:
                with objects.blaming(origin.name, job.path):
                    dataset = library.open_at(self._file_id, job.target)
                    references.attach(dataset, axis, library.open_at(self._file_id, scale))


def _create_attribute(target: Any, name: bytes, encoding: int, type_id: Any, space: Any) -> Any:
    # h5py has no attribute creation list; HDF5 reads the name's encoding from a link's as well.
    naming = 0 if encoding == h5t.CSET_ASCII else objects.link_properties(encoding).id
    try:
        made = library.create_attribute(target.id, name, type_id.id, space.id, naming, 0)
    except library.FAILURES as error:
        if objects.is_failed_write(error) or "too large" not in str(error):
            raise
        raise RefusedError(
            f'the attribute "{printable(decode(name), limit=100)}" is over 64 KB, and the object '
            "that should take it is in HDF5's oldest format, which has no room for that",
            advice="Copy the object that has the attribute into a group of its own",
        ) from None
    return h5i.wrap_identifier(made)


def _unkept(problem: str) -> RefusedError:
    return RefusedError(problem, advice="Leave this object out, or copy the file as a whole")
