"""Checked edits of a dataset's values. Each function gives a step, or refuses with the reason."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.conventions.decoding import Elementwise
from h5studio.conventions.table import conventions_of
from h5studio.core import progress, recipes, regions
from h5studio.core.cells import cell_text
from h5studio.core.changes import Field, ReplaceNonFinite, Scale, SetValues, ValueChange
from h5studio.core.errors import RefusedError
from h5studio.core.fit import fit, misfit, number
from h5studio.core.plans import Sealed
from h5studio.core.records import DataType, Family, Shape
from h5studio.core.regions import Region
from h5studio.core.source import Block, Source
from h5studio.core.text import counted, decode, listed, printable
from h5studio.edits.origins import NewValues
from h5studio.edits.pending import Pending, proposing
from h5studio.edits.scanning import spelled_out
from h5studio.edits.steps import Step
from h5studio.hdf5.editing import limits
from h5studio.hdf5.editing.stored_values import StoredType

_NUMBERS = (Family.FLOAT, Family.INTEGER, Family.COMPLEX)
_WHOLE = Field()
_MOST_RECODED = 4_000_000


@dataclass(frozen=True)
class _AsRead:
    """What `StoredType` is to HDF5, for a format that stores values as NumPy has them."""

    described: DataType

    def member(self, names: tuple[str, ...]) -> "_AsRead":
        return _AsRead(next(t for leaf, t in recipes.leaves(self.described) if leaf.names == names))

    def kept(self, values: NDArray[Any]) -> NDArray[Any]:
        if self.described.encoding != "utf-32":
            return values
        room, texts = self.described.itemsize // 4, [decode(item) for item in values.flat]
        for text in texts:
            if len(text) > room:
                misfit(text, f"is too long: it has {len(text):,} characters of {room:,}")
        return np.array(texts, f"U{room}").reshape(values.shape)


@dataclass(frozen=True)
class ChosenValues:
    """The chosen values of a dataset that may be changed."""

    path: str
    stored: StoredType | _AsRead
    region: Region
    finish: tuple[int | slice, ...]  # as `regions.resolve` gives it
    is_whole: bool
    coding: Elementwise | None = None  # where values are given decoded
    is_transposed: bool = False  # they are given with the axes reversed, unlike `region`
    fills_text: bool = False

    def type_of(self, field: Field) -> DataType:
        type = (self.coding and self.coding.type) or self.stored.described
        type = type.without_closing_zeros() if self.fills_text else type
        axes: Shape = ()
        for name in field.names:
            members = dict((type.base if type.shape and type.base else type).fields)
            if name not in members:
                known = (
                    f"Choose from {listed(list(members), most=12)}" if members else "It has none"
                )
                raise RefusedError(f"there is no field {name}", advice=known)
            type, axes = members[name], (*axes, *type.shape)
        element = type.base if type.shape and type.base else type
        shape = (*axes, *type.shape)[len(field.index) :]
        return DataType(type.name, Family.ARRAY, 0, base=element, shape=shape) if shape else element

    def leaves(self, fields: Sequence[Field]) -> list[tuple[Field, DataType]]:
        return [
            (Field(leaf.names, field.index), type)
            for field in fields or [_WHOLE]
            for leaf, type in recipes.leaves(self.type_of(field), field.names)
        ]

    def step(self, label: str, changes: Sequence[ValueChange]) -> Step:
        size = regions.count_of(self.region) * self.stored.described.itemsize
        return Step(label, tuple(changes) if size else (), size * len(changes))

    @property
    def shown_region(self) -> Region:
        return self.region[::-1] if self.is_transposed else self.region

    def __str__(self) -> str:
        if self.is_whole:
            return self.path
        spans = (
            f"{axis[0]}"
            if len(axis) == 1
            else f"{axis.start}:{axis.stop}" + f":{axis.step}" * (axis.step > 1)
            for axis in self.shown_region
        )
        return f"{self.path}[{', '.join(spans)}]"


def target_of(pending: Pending, path: str, selection: Any) -> ChosenValues:
    node = pending.dataset(path)
    if node.shape is None:
        raise RefusedError("this dataset is null and has no room for values", advice="Replace it")
    way = pending.tree.own_way(path)
    assert node.type
    stored: StoredType | _AsRead
    if isinstance(way.item.source, NewValues):
        stored = way.item.source.type
    else:
        stored = limits.writable_type(way.item.source, way.item.path) or _AsRead(node.type)
    turn = -1 if is_transposed(pending, path) else 1
    region, finish = regions.resolve(selection, node.shape[::turn])
    region = region[::turn]
    is_whole = region == regions.whole(node.shape)
    fills_text, origin = False, way.item.source
    is_terminated = node.type != node.type.without_closing_zeros()
    if is_terminated and origin and not isinstance(origin, NewValues):
        followed = conventions_of(origin, answering="fills_text")
        fills_text = any(each.fills_text(way.item.path) for each in followed)
    return ChosenValues(
        way.path, stored, region, finish, is_whole, coding_of(pending, path), turn < 0, fills_text
    )


def is_transposed(pending: Pending, path: str) -> bool:
    found = pending.view.decoding(path) if pending.view else None
    return bool(found and found.is_only_transposed)


def coding_of(pending: Pending, path: str) -> Elementwise | None:
    """None where the values that are given are the ones to store."""
    found = pending.view.decoding(path) if pending.view else None
    if (
        found
        and found.changes_values
        and not (isinstance(found, Elementwise) or found.is_only_transposed)
    ):
        problem = "these values are put together from what is stored, and cannot be changed here"
        raise RefusedError(problem, advice="Switch to the stored values")
    return found if isinstance(found, Elementwise) else None


def _recoded(
    pending: Pending, target: ChosenValues, change: Callable[[NDArray[Any]], NDArray[Any]]
) -> list[ValueChange]:
    """Change the decoded values, and store those that differ."""
    assert target.coding
    if regions.count_of(target.region) > _MOST_RECODED:
        raise RefusedError(
            f"at most {_MOST_RECODED:,} decoded values can be changed at once",
            advice="Choose fewer, or switch to the stored values",
        )
    values = np.array(pending.read_region(target.path, target.region))
    old = target.coding.decode(values)
    new = np.asarray(change(old))
    differs = (new != old) & ~(np.isnan(new) & np.isnan(old))
    values[differs] = target.coding.encode(new[differs])
    type = target.stored.described
    return [SetValues(target.path, target.region, _WHOLE, type, Sealed(values))] * bool(
        differs.any()
    )


def set_values(
    source: Source,
    path: str,
    selection: Any,
    value: Any,
    field: Field = _WHOLE,
    *,
    lossy: bool = False,
) -> Step:
    """`value` is broadcast over the selection as in NumPy."""
    with proposing(source, path) as pending:
        target = target_of(pending, path, selection)
        type = target.type_of(field)
        values = given = _arranged(fit(value, type, lossy=lossy), target, type.shape)
        if target.coding:
            values = np.asarray(target.coding.encode(given))
            given, target = target.coding.decode(values), replace(target, coding=None)
        changes = [
            SetValues(
                target.path,
                target.region,
                leaf,
                leaf_type,
                Sealed(
                    target.stored.member(leaf.names).kept(
                        recipes.member(values, leaf.names[len(field.names) :])
                    )
                ),
            )
            for leaf, leaf_type in target.leaves([field])
        ]
    what = f"{'.'.join(field.names)} of {target}" if field.names else str(target)
    if values.size == 1 and type.family is not Family.COMPOUND and not type.shape:
        what += f" to {printable(cell_text(given.flat[0], type), limit=40)}"
    return target.step(f"Set {what}", changes)


def _arranged(values: NDArray[Any], target: ChosenValues, axes: Shape) -> NDArray[Any]:
    """With an axis for each of the region's, all ascending, and then the element's own."""
    sizes = zip(regions.shape_of(target.shown_region), target.finish, strict=True)
    wanted = (*(size for size, finish in sizes if isinstance(finish, slice)), *axes)
    given = values.shape
    while len(given) > len(wanted) and given[0] == 1:
        given = given[1:]
    padded = (1,) * (len(wanted) - len(given)) + given
    if len(given) > len(wanted) or any(
        a not in (1, b) for a, b in zip(padded, wanted, strict=True)
    ):
        raise RefusedError(
            f"the values have the shape {values.shape}, and the selection has {wanted}",
            advice="Give one value, or values of the selection's shape",
        )
    index = (finish if isinstance(finish, slice) else None for finish in target.finish)
    values = values.reshape(padded)[(*index, ...)]
    return values.T.copy() if target.is_transposed else values


def scale(
    source: Source,
    path: str,
    selection: Any,
    factor: Any,
    fields: Sequence[Field] = (),
    *,
    lossy: bool = False,
) -> Step:
    """Reads the selection once, to be sure that every product fits."""
    with proposing(source, path) as pending:
        target, exact = target_of(pending, path, selection), number(factor)
        if isinstance(factor, float):
            exact = number(repr(float(factor)))  # 0.1 means a tenth
        if not exact.is_finite() or abs(exact.adjusted()) > 300:
            raise RefusedError(f"{exact} is no factor", advice="Give one from 1e-300 to 1e300")
        leaves = _having(target, fields, _NUMBERS, "numbers")
        if target.coding:
            recoded = _recoded(pending, target, lambda old: old * float(exact))
            return target.step(f"Multiply {target} by {exact}", recoded)
        changes = [Scale(target.path, target.region, *leaf, exact, lossy) for leaf in leaves]
        _try_out(pending, target, changes)
    return target.step(f"Multiply {target} by {exact}", changes)


def replace_non_finite(
    source: Source,
    path: str,
    selection: Any,
    replacements: Sequence[Any],
    fields: Sequence[Field] = (),
) -> Step:
    """`replacements` are for NaN, +Inf and -Inf. None leaves those as they are."""
    with proposing(source, path) as pending:
        target = target_of(pending, path, selection)
        if target.coding:
            _having(target, fields, (Family.FLOAT,), "floats")
            pairs = zip(replacements, (np.nan, np.inf, -np.inf), strict=True)
            a, b, c = (old if value is None else float(number(value)) for value, old in pairs)
            recoded = _recoded(pending, target, lambda old: np.nan_to_num(old, True, a, b, c))
            return target.step(f"Replace the missing, NaN or Inf values in {target}", recoded)
        changes = []
        for field, type in _having(target, fields, (Family.FLOAT,), "floats"):
            kept = target.stored.member(field.names).kept
            new = [
                None if value is None else float(kept(fit(number(value), type)))
                for value in replacements
            ]
            changes.append(ReplaceNonFinite(target.path, target.region, field, type, *new))
        count = _try_out(pending, target, changes)
    label = f"Replace {counted(count, 'NaN or Inf value')} in {target}"
    return target.step(label, changes) if count else Step(f"{target} has nothing to replace", ())


def _having(
    target: ChosenValues, fields: Sequence[Field], families: Sequence[Family], what: str
) -> list[tuple[Field, DataType]]:
    if leaves := [leaf for leaf in target.leaves(fields) if leaf[1].family in families]:
        return leaves
    raise RefusedError(f"the chosen values are not {what}", advice=f"Choose {what}")


def _try_out(pending: Pending, target: ChosenValues, changes: Sequence[ValueChange]) -> int:
    """Apply the changes to each block in turn, and count the values that were replaced."""
    itemsize, mended = target.stored.described.itemsize, 0
    trials = [(recipes.Recipe(item), target.stored.member(item.field.names)) for item in changes]
    progress.begin("Checking the values", regions.count_of(target.region) * itemsize)
    for piece in pending.scan(target.path, target.region):
        place, values = spelled_out(piece, target.region, partial(pending.read_region, target.path))
        weight = 1 if isinstance(piece, Block) else piece.count
        for recipe, stored in trials:
            part = recipes.member(values, recipe.change.field.names)
            mended += weight * recipe.apply_to_field(part, place)
            stored.kept(part)
        progress.advance(regions.count_of(place) * weight * itemsize)
    return mended
