"""The two faults that a hand-written merge leaves in a Keras file."""

from collections.abc import Callable
from dataclasses import dataclass

from h5studio.core import paths
from h5studio.core.source import Source
from h5studio.models.keras.legacy import (
    OPTIMIZER_ROOT,
    OWN_WEIGHTS,
    WHOLE_MODEL_ROOT,
    find_node,
    names_at,
)

# Above this many links a group is data, not a list of layers.
MAX_LAYERS = 50_000
_MAX_LEVELS = 32


@dataclass(frozen=True, slots=True)
class Damage:
    root: str = paths.ROOT  # where the layer groups are now
    doubled: tuple[str, ...] = ()  # groups `/a` whose content lies in `/a/a`, or deeper still
    contents: tuple[str, ...] = ()  # where it lies, for each of them
    lost_layer_names: bool = False
    layer_groups: tuple[str, ...] = ()  # in natural order, which is not the model's

    def __bool__(self) -> bool:
        return bool(self.doubled or self.lost_layer_names)


def find_damage(source: Source) -> Damage:
    """Keras's own `/dense/dense/kernel:0` is no doubling: there `/dense` has `weight_names`."""

    def lists(listing: str) -> Callable[[str], bool]:
        return lambda path: names_at(source, path, listing) is not None

    found: dict[str, str | None] = {}
    root = paths.ROOT
    whole = find_node(source, WHOLE_MODEL_ROOT)
    if whole and whole.is_group and not lists("layer_names")(root):
        chain = _chain(source, WHOLE_MODEL_ROOT)
        root = found[WHOLE_MODEL_ROOT] = next(filter(lists("layer_names"), chain), chain[-1])
        if find_node(source, OPTIMIZER_ROOT):
            chain = _chain(source, OPTIMIZER_ROOT)
            found[OPTIMIZER_ROOT] = next(filter(lists("weight_names"), chain), None)
    groups = []
    for name in source.ordered_names(root) if source.node(root).children <= MAX_LAYERS else ():
        path = paths.join(root, name)
        found[path] = next(filter(lists("weight_names"), _chain(source, path)), None)
        if found[path] and name != OWN_WEIGHTS and path != OPTIMIZER_ROOT:
            groups.append(name)
    if not groups:
        found = _buried_variables(source)
    buried = {outer: inner for outer, inner in found.items() if inner and inner != outer}
    lost = bool(groups) and not lists("layer_names")(root)
    return Damage(root, tuple(buried), tuple(buried.values()), lost, tuple(groups))


def _chain(source: Source, path: str) -> list[str]:
    """`/a`, `/a/a` and so on, for as long as each holds nothing but a group of its own name."""
    chain = [path]
    outer = find_node(source, path)
    while outer and outer.is_group and outer.children == 1 and len(chain) <= _MAX_LEVELS:
        outer = find_node(source, paths.join(chain[-1], paths.name(path)))
        if outer and outer.is_group:
            chain.append(outer.path)
    return chain


def _buried_variables(source: Source) -> dict[str, str | None]:
    """In the Keras 3 layout every top group has gained the same number of levels."""
    levels = len(_chain(source, "/vars")) - 1
    if not levels:
        *above, layers = _chain(source, "/layers")
        names = source.names(layers, 8) if above else ()
        levels = len(above) if any(find_node(source, f"{layers}/{n}/vars") for n in names) else 0
    tops = source.names(paths.ROOT, MAX_LAYERS) if levels else ()
    chains = (_chain(source, paths.join(paths.ROOT, name)) for name in sorted(tops))
    return {chain[0]: chain[min(levels, len(chain) - 1)] for chain in chains}
