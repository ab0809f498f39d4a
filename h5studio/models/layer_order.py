"""Which layer of one model stands where a layer of another does, when their names differ."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from difflib import SequenceMatcher

from h5studio.core import paths
from h5studio.core.errors import RefusedError
from h5studio.core.text import natural_key
from h5studio.models import Layer, Layout, Model
from h5studio.models.keras.roles import stem
from h5studio.models.records import portable

Pairs = list[tuple[Layer, Layer]]
Key = Callable[[Layer], Hashable]


def corresponding(first: Model, second: Model, *, with_changed: bool = False) -> Pairs:
    """Pairs of layers with weights. Refuses where the files leave the order open.

    `with_changed` also pairs layers of other shapes that lie between the same neighbours.
    """
    ours, theirs = _weighted(first), _weighted(second)
    if not (_records_order(first, ours) and _records_order(second, theirs)):
        return _by_shapes(first, second)
    if len(ours) != len(theirs):
        return _aligned(ours, theirs, with_changed)
    blocks = _blocks(ours), _blocks(theirs)
    is_settled = first.config is not None and second.config is not None
    if is_settled or [*map(len, blocks[0])] != [*map(len, blocks[1])]:
        return list(zip(ours, theirs, strict=True))
    # Freezing a layer moves it to the end of its nested model in the list of weights.
    return [
        pair
        for a, b in zip(*blocks, strict=True)
        for pair in _by_counters(a, b) or zip(a, b, strict=True)
    ]


def _weighted(model: Model) -> list[Layer]:
    return [layer for layer in model.layers if layer.weights]


def _records_order(model: Model, layers: Iterable[Layer]) -> bool:
    """Keras 3 stores the sublayers of a custom layer by attribute, and configures none of them."""
    is_complete = model.layout is not Layout.V3 or all(layer.config for layer in layers)
    return model.order_known and is_complete


def _shapes(layer: Layer) -> Hashable:
    return tuple(sorted(weight.shape for weight in layer.weights))


def _own_stem(layer: Layer) -> str:
    return stem(paths.name(layer.name))


def _grouped(layers: Iterable[Layer], key: Key) -> dict[Hashable, list[Layer]]:
    groups: dict[Hashable, list[Layer]] = {}
    for layer in layers:
        groups.setdefault(key(layer), []).append(layer)
    return groups


def _blocks(layers: Iterable[Layer]) -> list[list[Layer]]:
    """The layers, with those of one nested model together."""
    return list(_grouped(layers, lambda layer: layer.name.partition("/")[0]).values())


def _by_counters(ours: Sequence[Layer], theirs: Sequence[Layer]) -> Pairs:
    """The counters in automatic names drift, but keep their order. Empty if names do not help."""

    def kind(layer: Layer) -> str:
        return f"{_own_stem(layer)} {_shapes(layer)}"

    def rank(layer: Layer) -> tuple[str, tuple[str, str]]:
        return kind(layer), natural_key(paths.name(layer.name))

    a, b = sorted(ours, key=rank), sorted(theirs, key=rank)
    is_clear = all(len({*map(rank, layers)}) == len(layers) for layers in (a, b))
    return list(zip(a, b, strict=True)) if is_clear and [*map(kind, a)] == [*map(kind, b)] else []


def _by_shapes(first: Model, second: Model) -> Pairs:
    """Sort layers into ever finer kinds, until the order within each kind is known."""

    def match(a: list[Layer], b: list[Layer], keys: Sequence[Key]) -> Pairs:
        ours, theirs = _in_order(first, a), _in_order(second, b)
        if ours and theirs:
            return list(zip(ours, theirs, strict=False))
        if pairs := _by_counters(a, b):
            return pairs
        for place, key in enumerate(keys):
            left, right = _grouped(a, key), _grouped(b, key)
            if {k: len(v) for k, v in left.items()} == {k: len(v) for k, v in right.items()}:
                return [pair for k in left for pair in match(left[k], right[k], keys[place + 1 :])]
        model, layers = (second, b) if ours else (first, a)
        raise RefusedError(
            "the file does not record the order of this layer among others of the same shapes, "
            "so the pairing is ambiguous",
            file=model.file,
            path=layers[0].weights[0].path,
            advice="Save all the files in one format",
        )

    left, right = _grouped(_weighted(first), _shapes), _grouped(_weighted(second), _shapes)
    keys: list[Key] = [lambda layer: "/" in layer.name, _own_stem, lambda layer: layer.class_name]
    return [pair for k in left if k in right for pair in match(left[k], right[k], keys)]


def _in_order(model: Model, layers: list[Layer]) -> list[Layer]:
    """Layers of equal shapes in the model's order, or nothing if the file does not give it."""
    if len(layers) == 1 or (model.config is not None and _records_order(model, layers)):
        return layers
    if model.layout is not Layout.V3:
        return [layer for block in _blocks(layers) for layer in _thawed(block)]
    # Keras 3 counts the layers of each class in the order of their list.
    kinds = {tuple(map(stem, paths.parts(portable(layer.path)))) for layer in layers}
    is_listed = len(kinds) == 1 and portable(layers[0].path).startswith("/layers/")
    return sorted(layers, key=lambda layer: natural_key(layer.path)) if is_listed else []


def _thawed(block: list[Layer]) -> list[Layer]:
    if len({*map(_own_stem, block)}) > 1:
        return block
    return sorted(block, key=lambda layer: natural_key(paths.name(layer.name)))


def _aligned(ours: list[Layer], theirs: list[Layer], with_changed: bool) -> Pairs:
    matcher = SequenceMatcher(None, [*map(_shapes, ours)], [*map(_shapes, theirs)], autojunk=False)
    return [
        pair
        for tag, start, stop, other_start, other_stop in matcher.get_opcodes()
        if tag == "equal" or with_changed
        for pair in zip(ours[start:stop], theirs[other_start:other_stop], strict=False)
    ]
