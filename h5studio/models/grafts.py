"""Which layers of one model can take their weights from which layers of another."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from h5studio.core.errors import RefusedError
from h5studio.core.records import Family
from h5studio.core.text import listed, shape_text
from h5studio.models.keras.roles import roles_agree
from h5studio.models.pairing import Pair, pair_leniently
from h5studio.models.records import Layer, Model

_WRAPPERS = re.compile(r"(?<![^/.])(?:(?:module|_orig_mod)\.)+(?=.)")
_NUMBERED = re.compile(r"(.*?)(?:_([0-9]{1,9}))?", re.DOTALL)
_DEEPEST_PREFIX = 4
_MOST_NAMESAKES = 64  # an ending that more layers share says nothing about a prefix


@dataclass(frozen=True, slots=True)
class Graft:
    """What becomes of one layer of the target."""

    layer: str
    donor: str | None = None
    pairs: tuple[Pair, ...] = ()  # the donor's weight, and the target's
    obstacle: str = ""  # why it is not copied


@dataclass(slots=True)
class Grafting:
    grafts: list[Graft] = field(default_factory=list)
    donors: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def grafting(
    source: Model, target: Model, by_hand: Sequence[tuple[str, str]], kept: Sequence[str]
) -> Grafting:
    """A name in `by_hand` (the source's, the target's) or `kept` is a layer or a block of them."""
    donors, takers = layers_with_weights(source), layers_with_weights(target)
    found = Grafting(donors=list(donors))
    chosen: dict[str, str] = {}
    for ours, theirs in by_hand:
        given, taking = _below(source, donors, ours), _below(target, takers, theirs)
        if given.keys().isdisjoint(taking):
            advice = "Pair a layer with a layer, or two blocks whose layers have the same names"
            raise RefusedError(f'"{ours}" has no layer like those of "{theirs}"', advice=advice)
        chosen |= {taking[rest]: given[rest] for rest in taking if rest in given}
    spared = {name for block in kept for name in _below(target, takers, block).values()}
    partners = _by_name(donors, takers, found) or _by_order(source, target, found)
    taken = set(chosen.values())
    partners = {name: donor for name, donor in partners.items() if donor not in taken} | chosen
    filled: dict[str, tuple[str, str]] = {}
    for name, layer in takers.items():
        if name in spared or name not in partners:
            why = "it is to be kept" if name in spared else f"{source.file.name} has no such layer"
            found.grafts.append(Graft(name, obstacle=why))
            continue
        pairs, obstacle = _weight_pairs(donors[partners[name]], layer)
        obstacle = obstacle or _claim(filled, name, pairs)
        found.grafts.append(Graft(name, partners[name], () if obstacle else pairs, obstacle))
    return found


def layers_with_weights(model: Model) -> dict[str, Layer]:
    """By name. A shared layer that is stored again counts once."""
    named: dict[str, Layer] = {}
    for layer in model.layers:
        if not all(weight.copy_of for weight in layer.weights):
            name = layer.name or "/"
            named[layer.path if name in named else name] = layer
    return named


def _below(model: Model, layers: Mapping[str, Layer], block: str) -> dict[str, str]:
    """The layers of that name or within it, by the rest of their names."""
    if block in layers:
        return {"": block}
    starts = (f"{block}/", f"{block}.")
    if within := {name[len(block) + 1 :]: name for name in layers if name.startswith(starts)}:
        return within
    raise RefusedError(
        f'it has no layer "{block}" with weights',
        file=model.file,
        advice=f"Choose one such as {listed(list(layers), most=4)}",
    )


def _by_name(
    donors: Mapping[str, Layer], takers: Mapping[str, Layer], found: Grafting
) -> dict[str, str]:
    """Each taker's donor. Keras's own numbering, and the place of a trunk, may differ."""
    starts = [next(filter(_is_numbered, x.values()), None) for x in (donors, takers)]
    renumber = len({layer.own_name for layer in starts if layer}) > 1
    ours, theirs = (_keys(layers, renumber) for layers in (donors, takers))
    pairs = {name: ours[key] for key, name in theirs.items() if key in ours}
    old, new, moved = _moved_trunk(list(ours), list(theirs))
    if len(moved) > len(pairs):
        pairs |= {theirs[new + rest]: ours[old + rest] for rest in moved}
        found.notes.append(f'Paired "{old}…" in the source with "{new}…" in the target.')
    if renumber and (
        drifted := [
            name
            for name, donor in pairs.items()
            if _is_numbered(takers[name]) and takers[name].own_name != donors[donor].own_name
        ]
    ):
        found.notes.append(
            "Keras numbered the layers of the two models differently, so those without names of "
            f"their own are paired in turn: {pairs[drifted[0]]} with {drifted[0]}, and so on."
        )
    wrapped = (set(_WRAPPERS.findall(a)) ^ set(_WRAPPERS.findall(b)) for a, b in pairs.items())
    if prefixes := sorted({f'"{prefix}"' for each in wrapped for prefix in each}):
        found.notes.append(f"Ignored the prefix {listed(prefixes)}.")
    return pairs


def _is_numbered(layer: Layer) -> bool:
    """Whether Keras named it: after its class, with a count of all such layers made so far."""
    stem = _stem_and_number(layer)[0].replace("_", "")
    return bool(stem) and stem == layer.class_name.lower()


def _stem_and_number(layer: Layer) -> tuple[str, int]:
    match = _NUMBERED.fullmatch(layer.name.rpartition("/")[2])
    assert match is not None
    return match[1], int(match[2] or 0)


def _keys(layers: Mapping[str, Layer], renumber: bool) -> dict[str, str]:
    """The names by what is compared of them."""
    keys = {name: _WRAPPERS.sub("", name) for name in layers}
    if len(set(keys.values())) < len(keys):
        keys = {name: name for name in layers}
    seen: Counter[str] = Counter()
    numbered = [name for name, layer in layers.items() if renumber and _is_numbered(layer)]
    for name in sorted(numbered, key=lambda name: _stem_and_number(layers[name])):
        stem = name[: name.rfind("/") + 1] + _stem_and_number(layers[name])[0]
        keys[name] = f"{stem}#{seen[stem]}"
        seen[stem] += 1
    return {key: name for name, key in keys.items()}


def _cuts(name: str) -> Iterator[tuple[str, str]]:
    ends = [0, *(match.end() for match in re.finditer("[/.]", name))]
    return ((name[:end], name[end:]) for end in ends[: _DEEPEST_PREFIX + 1])


def _moved_trunk(ours: Sequence[str], theirs: Sequence[str]) -> tuple[str, str, list[str]]:
    """The two prefixes below which most names agree, and those names; none if that is in doubt."""
    prefixes, shared = defaultdict(list), defaultdict(list)
    for prefix, rest in (cut for name in ours for cut in _cuts(name)):
        prefixes[rest].append(prefix)
    for prefix, rest in (cut for name in theirs for cut in _cuts(name)):
        if len(prefixes[rest]) <= _MOST_NAMESAKES:
            for old in prefixes[rest]:
                shared[old, prefix].append(rest)
    most = max(map(len, shared.values()), default=0)
    best = sorted(
        (key for key in shared if len(shared[key]) == most), key=lambda k: len(k[0] + k[1])
    )
    if most < 2:
        return "", "", []
    old, new = best[0]
    # Longer prefixes give the same pairs; any other is a second trunk.
    is_sure = all(a.startswith(old) and b == new + a[len(old) :] for a, b in best)
    is_trunk = not (old and new) or 2 * most >= min(len(ours), len(theirs))
    return old, new, shared[old, new] if is_sure and is_trunk else []


def _by_order(source: Model, target: Model, found: Grafting) -> dict[str, str]:
    owners = [
        {
            weight.path: name
            for name, layer in layers_with_weights(model).items()
            for weight in layer.weights
        }
        for model in (source, target)
    ]
    paired = ((a.path, b.path) for a, b in pair_leniently(source, target).pairs)
    pairs = {owners[1][b]: owners[0][a] for a, b in paired if a in owners[0] and b in owners[1]}
    if pairs:
        found.warnings.append("No names agree, so layers were paired by their order. Check them.")
    return pairs


def _weight_pairs(donor: Layer, taker: Layer) -> tuple[tuple[Pair, ...], str]:
    """All or none: a bias is of no use without its kernel."""
    if donor.kind and taker.kind and donor.kind != taker.kind:
        return (), f"it is a {taker.class_name}, and the source's is a {donor.class_name}"
    ours, theirs = ([w for w in layer.weights if not w.is_shadow] for layer in (donor, taker))
    if sorted(w.role for w in ours) == sorted(w.role for w in theirs):
        ours, theirs = (sorted(side, key=lambda weight: weight.role) for side in (ours, theirs))
    pairs = tuple(zip(ours, theirs, strict=False))
    if len(ours) != len(theirs) or not all(roles_agree(a.role, b.role) for a, b in pairs):
        has, gives = (listed([weight.role for weight in side]) for side in (theirs, ours))
        return (), f"it has {has}, and the source's has {gives}"
    for a, b in sorted(pairs, key=lambda pair: -pair[1].count):
        if a.shape != b.shape:
            return (
                (),
                f"its {b.role} is {shape_text(b.shape)}, and the source's {shape_text(a.shape)}",
            )
        is_cast = a.type.family is b.type.family is Family.FLOAT and not b.quantized
        if a.quantized != b.quantized or not (is_cast or a.type.name == b.type.name):
            has, gives = (f"{'quantised ' * w.quantized}{w.type.name}" for w in (b, a))
            return (), f"its {b.role} is {has}, and the source's {gives}"
    return pairs, ""


def _claim(filled: dict[str, tuple[str, str]], name: str, pairs: Sequence[Pair]) -> str:
    """Tied weights are one tensor, which cannot take two different ones."""
    wanted = {b.same_as or b.path: (a.counts_as or a.path, name) for a, b in pairs}
    for path, (origin, _) in wanted.items():
        if path in filled and filled[path][0] != origin:
            return f"it shares its weights with {filled[path][1]}, and takes those"
    filled |= {path: claim for path, claim in wanted.items() if path not in filled}
    return ""
