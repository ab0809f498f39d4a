"""Which tensor of one model corresponds to which of another."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from h5studio.core import paths
from h5studio.core.errors import RefusedError
from h5studio.core.plans import Table
from h5studio.core.text import counted, listed, shape_text
from h5studio.models import Layer, Layout, Model, Weight, layer_order
from h5studio.models.keras.roles import roles_agree
from h5studio.models.keras.sharing import without_copies
from h5studio.models.records import portable

BY_PATH = "path"
BY_ORDER = "order"
Pair = tuple[Weight, Weight]
Row = tuple[Weight, ...]  # one weight of each model
_SAME_MODEL = "Give files that hold the same model"
# What DataParallel and torch.compile put before the names of a model, or of a part of it.
_OUTER_WRAPPERS = re.compile(r"(?<=/)(?:(?:module|_orig_mod)\.)+(?=.)")
_WRAPPERS = re.compile(r"(?<=[/.])(?:(?:module|_orig_mod)\.)+(?=.)")


@dataclass(frozen=True, slots=True)
class Pairing:
    method: str
    files: tuple[str, ...]
    rows: tuple[Row, ...]  # in the first model's order
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    def table(self) -> Table:
        rows = ((shape_text(row[0].shape), *(item.path for item in row)) for row in self.rows)
        return Table("Pairing", ("Shape", *self.files), tuple(rows))


@dataclass(frozen=True, slots=True)
class Matching:
    """As many pairs as two models allow. The two of a pair may differ in shape and type."""

    method: str
    pairs: tuple[Pair, ...]
    warnings: tuple[str, ...] = ()


def pair_strictly(models: Sequence[Model]) -> Pairing:
    """Pair every parameter across all the models, or refuse, naming a tensor that does not fit."""
    for model in models:
        if model.missing:
            raise RefusedError(
                "the file lists this weight but does not hold it",
                file=model.file,
                path=model.missing[0],
                advice="Save the model again, or leave this file out",
            )
    first = models[0]
    matchings = [_match_fully(first, other) for other in models[1:]]
    partners = [{a.path: b for a, b in matching.pairs} for matching in matchings]
    rows = tuple((item, *(found[item.path] for found in partners)) for item in first.weights)
    by_order = any(matching.method == BY_ORDER for matching in matchings)
    how = "by Keras's order, because their names differ" if by_order else "by path"
    return Pairing(
        BY_ORDER if by_order else BY_PATH,
        tuple(model.file.name for model in models),
        rows,
        (
            f"Paired {counted(len(rows), 'tensor')} {how}.",
            *dict.fromkeys(
                note
                for other, matching in zip(models[1:], matchings, strict=True)
                for note in ignored_prefixes(first, other, matching)
            ),
        ),
        tuple(warning for matching in matchings for warning in matching.warnings),
    )


def pair_leniently(first: Model, second: Model) -> Matching:
    """Pair what can be paired, by whichever of path and order explains more."""
    if first.layout is not second.layout:
        first, second = without_copies(first), without_copies(second)
    try:
        return _match_fully(first, second)
    except RefusedError:
        by_path = Matching(BY_PATH, tuple(_same_paths(first, second)))
    if not _can_drift(first, second):
        return by_path
    try:
        layers = layer_order.corresponding(first, second, with_changed=True)
    except RefusedError as error:
        return Matching(BY_PATH, by_path.pairs, (f"Weights were not paired by order. {error}",))
    pairs = _weights_of((a, b) for a, b in layers if _rank(a) == _rank(b))
    by_order = Matching(BY_ORDER, tuple((a, b) for a, b in pairs if roles_agree(a.role, b.role)))
    return max(by_path, by_order, key=_merit)


def unwrapped(model: Model, path: str, wrappers: re.Pattern[str] = _WRAPPERS) -> str:
    """A path within the group that holds the layers, without `module.` and `_orig_mod.`."""
    inner = path.removeprefix(model.root.rstrip("/")) if paths.is_within(path, model.root) else path
    return wrappers.sub("", inner)


def ignored_prefixes(first: Model, second: Model, matching: Matching) -> list[str]:
    """Notes on what was left out of the names in order to pair them."""
    if matching.method != BY_PATH:
        return []
    notes = []
    for side, (model, other) in enumerate(((first, second), (second, first))):
        found: dict[str, None] = {}
        for pair in matching.pairs:
            ours, theirs = pair[side].path, pair[1 - side].path
            if ours != theirs and model.layout is Layout.PLAIN and model.root != other.root:
                found[f"{model.root[1:]}/".lstrip("/")] = None
            if _WRAPPERS.findall(ours) != _WRAPPERS.findall(theirs):
                found |= dict.fromkeys(_WRAPPERS.findall(ours))
        if prefixes := [f'"{prefix}"' for prefix in found if prefix]:
            name = model.file.name
            notes.append(f"Ignored the prefix {listed(prefixes)} in the names of {name}.")
    return notes


def _rank(layer: Layer) -> int:
    return max(len(weight.shape) for weight in layer.weights)


def _merit(matching: Matching) -> tuple[int, int]:
    return sum(a.shape == b.shape for a, b in matching.pairs), len(matching.pairs)


def _match_fully(first: Model, second: Model) -> Matching:
    pairs = _same_paths(first, second)
    paths_agree = len(pairs) == len(first.weights) == len(second.weights)
    if paths_agree and not any(_misfit(a, b) for a, b in pairs):
        return Matching(BY_PATH, tuple(pairs), _reordered(first, second))
    if not _can_drift(first, second):
        _check(first, second, pairs)
        raise _unequal(first, second, pairs)
    return Matching(BY_ORDER, tuple(_by_order(first, second)))


def _group_order(model: Model) -> list[str]:
    groups = dict.fromkeys(layer.path for layer in model.layers if layer.weights)
    return [paths.name(path) for path in groups]


def _reordered(first: Model, second: Model) -> tuple[str, ...]:
    both_listed = first.lists_layers and second.lists_layers
    if not both_listed or _group_order(first) == _group_order(second):
        return ()
    return (
        f"{second.file.name} has the layers of {first.file.name} in another order. They were "
        "paired by name, whereas Keras loads them by position.",
    )


def _same_paths(first: Model, second: Model) -> list[Pair]:
    """Pairs of equal paths, whole or below the group that holds the layers."""

    def matched(key: Callable[[Model, Weight], str]) -> list[Pair]:
        found = {key(second, weight): weight for weight in second.weights}
        keys = ((item, key(first, item)) for item in first.weights)
        return [(item, found.pop(name)) for item, name in keys if name in found]

    def without(wrappers: re.Pattern[str]) -> list[Pair]:
        """Nothing, if it would give two weights of one model the same name."""
        for model in (first, second):
            if len({unwrapped(model, w.path, wrappers) for w in model.weights}) < len(
                model.weights
            ):
                return []
        return matched(lambda model, weight: unwrapped(model, weight.path, wrappers))

    def as_authored() -> list[Pair]:
        """An export and a checkpoint keep one variable in different places. All, or nothing."""
        if not first.layout is second.layout is Layout.TENSORFLOW:
            return []
        pairs = matched(lambda _, weight: f"{weight.layer}/{weight.role}")
        return pairs if len(pairs) == len(first.weights) == len(second.weights) else []

    exact = matched(lambda _, weight: weight.path)
    if len(exact) == min(len(first.weights), len(second.weights)):
        return exact
    return max(
        exact,
        matched(lambda _, weight: portable(weight.path)),
        matched(lambda model, weight: weight.path.removeprefix(model.root.rstrip("/"))),
        without(_OUTER_WRAPPERS),
        without(_WRAPPERS),
        as_authored(),
        key=len,
    )


def _can_drift(first: Model, second: Model) -> bool:
    """Whether different paths may still mean the same model."""
    if first.layout is second.layout is Layout.V3:
        return False
    if max(len(first.homes), len(second.homes)) > 1 and first.homes != second.homes:
        return False  # only their groups' names tell several models apart
    return all(model.order_known or model.layout is Layout.V3 for model in (first, second))


def _misfit(a: Weight, b: Weight) -> str:
    if a.shape != b.shape:
        return f"has the shape {shape_text(b.shape)}, not {shape_text(a.shape)}"
    if not roles_agree(a.role, b.role):
        return f'has the role "{b.role}", not "{a.role}"'
    if a.type.family is not b.type.family:
        return f"has the type {b.type.name}, not {a.type.name}"
    if a.quantized != b.quantized:
        return "is quantized, unlike" if b.quantized else "is not quantized, unlike"
    return ""


def _check(first: Model, second: Model, pairs: Iterable[Pair]) -> None:
    for a, b in pairs:
        if misfit := _misfit(a, b):
            joint = "" if misfit.endswith("unlike") else " like"
            raise RefusedError(
                f"this tensor {misfit}{joint} {a.path} in {first.file.name}",
                file=second.file,
                path=b.path,
                advice=_SAME_MODEL,
            )


def _unequal(first: Model, second: Model, pairs: Sequence[Pair]) -> RefusedError:
    sides = [
        (model, other, next((w for w in model.weights if w.path not in taken), None))
        for model, other, taken in (
            (first, second, {a.path for a, _ in pairs}),
            (second, first, {b.path for _, b in pairs}),
        )
    ]
    model, other, weight = next(side for side in sides if side[2])
    assert weight is not None
    unordered = [m for m in (first, second) if m.layout is Layout.LEGACY and not m.order_known]
    return RefusedError(
        f"this tensor ({shape_text(weight.shape)}) has no counterpart in {other.file.name}",
        file=model.file,
        path=weight.path,
        advice=f"{unordered[0].file.name} has lost the order of its layers; repair it with Merge"
        if unordered
        else _SAME_MODEL,
    )


def _weight_pairs(a: Layer, b: Layer) -> list[Pair]:
    """By role where both layers use the same ones, else by position."""
    by_role = {weight.role: weight for weight in b.weights}
    own = {weight.role for weight in a.weights}
    is_unique = len(by_role) == len(b.weights) and len(own) == len(a.weights)
    if is_unique and (own <= by_role.keys() or own >= by_role.keys()):
        return [(weight, by_role[weight.role]) for weight in a.weights if weight.role in by_role]
    return list(zip(a.weights, b.weights, strict=False))


def _by_order(first: Model, second: Model) -> list[Pair]:
    pairs = _weights_of(layer_order.corresponding(first, second))
    _check(first, second, pairs)
    if not len(pairs) == len(first.weights) == len(second.weights):
        raise _unequal(first, second, pairs)
    return pairs


def _weights_of(layers: Iterable[tuple[Layer, Layer]]) -> list[Pair]:
    return [pair for a, b in layers for pair in _weight_pairs(a, b)]
