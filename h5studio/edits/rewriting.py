"""Edits of a file that its format's writer saves, by writing the whole of it anew."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from h5studio.core import changes as records
from h5studio.core import paths, regions
from h5studio.core.changes import AttributeChange, Change, Creation, Delete, Move, ValueChange
from h5studio.core.errors import RefusedError
from h5studio.core.output_values import Alterations, PlacedBlocks
from h5studio.core.records import Family, Trait
from h5studio.core.regions import Region
from h5studio.core.source import Source
from h5studio.core.text import decode, listed
from h5studio.edits.pending import Pending, as_pending
from h5studio.edits.steps import Review, Step, changes_of
from h5studio.formats.shard_index import indexes_naming
from h5studio.formats.table import FORMATS, Format
from h5studio.formats.writing import Edits, Writer


def row_of(source: Source) -> Format:
    key = source.info().format
    return next(row for row in FORMATS if row.key == key)


def checked(source: Source, make: Callable[[], Step | Review]) -> Step | Review:
    """What `make` gives, once the file's format is known to hold it."""
    pending, made = as_pending(source), make()
    if isinstance(made, Step):
        return held(pending, made)
    kept_true = made.with_keras_names
    return Review(held(pending, made.step), kept_true and held(pending, kept_true))


def held(before: Pending, step: Step) -> Step:
    """The step with the format's warnings. Refuses what the save would."""
    if not step.changes or Trait.REWRITTEN not in before.base.info().traits:
        return step
    first, writer = step.changes[0], row_of(before.base).module.writer()
    with before.naming(first.path):
        if all(isinstance(c, ValueChange) and c.path == first.path for c in step.changes):
            return replace(step, warnings=(*step.warnings, *_sharing(before, writer, first.path)))
        _require_room(before.base, step)
        after = before.fork()
        after.apply(step)
        writer.check_edits(before.base, edits_of(after))
    removals = [c for c in changes_of(before.steps) if isinstance(c, Move | Delete)]
    if not removals and isinstance(step.changes[-1], Move | Delete):
        stale = [
            f"{index.name} lists the tensors of this file, and will keep the old names."
            for index in indexes_naming(before.file)
        ]
        return replace(step, warnings=(*step.warnings, *stale))
    return step


def _sharing(before: Pending, writer: Writer, path: str) -> Iterator[str]:
    """Checks a tensor's first new values, and says what they do to other tensors."""
    item, base = before.item(path), before.base
    if item.edits or Trait.CLONEABLE in base.info().traits:
        return
    yield from writer.check_edits(base, Edits(Alterations(replaced=[item.path]))).values()
    identity = item.node.identity
    if identity and sum(base.node(at).identity == identity for at in _stored_paths(base)) > 1:
        tied = [node.path for node in before.walk() if node.identity == identity]
        if others := [at for at in tied if at != path]:
            yield f"{path} is tied to {listed(others)}. They stay tied, so all of them change."


def _require_room(base: Source, step: Step) -> None:
    info = base.info()
    is_move = any(isinstance(change, Move) for change in step.changes)
    for change in step.changes:
        if isinstance(change, records.NewLink) and change.link.kind != "hard":
            problem = "a model's weights cannot hold soft or external links"
            raise RefusedError(problem, advice="Copy the object instead")
        is_parent = is_move and isinstance(change, records.NewGroup)
        if isinstance(change, Creation) and not is_parent and info.cannot_add:
            raise RefusedError(info.cannot_add)
        if isinstance(change, AttributeChange):
            if not info.takes_attributes(change.path):
                problem = f"this format ({info.title}) has no attributes here that can be changed"
                raise RefusedError(problem, advice="Convert the file to HDF5 first")
            if info.cannot_add and isinstance(change, records.SetAttribute):
                _require_text(change)


def _require_text(change: records.SetAttribute) -> None:
    values = change.values.open()
    raw = values[()] if change.type.family is Family.TEXT and not values.shape else None
    if raw is None or raw.decode(errors="ignore").encode() != raw:
        raise RefusedError(
            f"the attribute {change.name} must be one text in this format",
            advice="Give it as text, such as a number in quotes",
        )


def edits_of(after: Pending) -> Edits:
    """The changes as a writer wants them: by the paths in the file, and without their history."""
    base, changes = after.base, changes_of(after.steps)
    texts = None
    if any(isinstance(c, AttributeChange) and c.path == paths.ROOT for c in changes):
        found = after.attrs().items()
        texts = {name: decode(value) for name, value in found if isinstance(value, bytes)}
    if Trait.CLONEABLE in base.info().traits:
        return Edits(Alterations(), texts)
    stored = _stored_paths(base)
    places = _places(stored, changes)
    changed = after.tree.changed_identities()

    def read(path: str, region: Region) -> NDArray[Any]:
        return after.read_region(places[path], region)

    def blocks(wanted: Sequence[str]) -> PlacedBlocks:
        for path in wanted:
            node = base.dataset(path)
            assert node.type
            for region in regions.blocks(regions.whole(node.shape or ()), node.type.itemsize):
                yield path, region, read(path, region)

    alterations = Alterations(
        frozenset(path for path in stored if path not in places),
        [path for path in places if (base.node(path).identity or path) in changed],
        blocks,
        renamed={path: to for path, to in places.items() if _is_renamed(path, to, places)},
    )
    return Edits(alterations, texts, read)


def _stored_paths(base: Source) -> list[str]:
    found = [paths.ROOT]
    for path in found:
        found += (paths.join(path, name) for name in base.names(path))
    return found[1:]


def _is_renamed(path: str, to: str, places: dict[str, str]) -> bool:
    """Whether it has not merely gone along with its group."""
    parent = paths.parent(path)
    above = paths.ROOT if parent == paths.ROOT else places.get(parent)
    return above is None or to != paths.join(above, paths.name(path))


def _places(stored: list[str], changes: Sequence[Change]) -> dict[str, str]:
    """Where each object that is left has got to."""
    origins = {path: path for path in stored}
    groups = {paths.parent(path) for path in stored}
    for change in changes:
        if not isinstance(change, Move | Delete):
            continue
        old = change.path
        inside = [at for at in origins if paths.is_within(at, old)] if old in groups else [old]
        for path in inside:
            origin = origins.pop(path, None)
            if origin and isinstance(change, Move):
                origins[to := records.moved(path, old, change.to)] = origin
                groups.update(paths.lineage(to)[1:])
    return {origin: path for path, origin in origins.items()}
