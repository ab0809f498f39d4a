"""Finding the blocks of a graph, and those that repeat.

A block is a stretch of calls in their order, so folding it never makes the wiring circular.
"""

import re
from collections import Counter
from itertools import pairwise

from h5studio.analysis.diagrams.records import Part, Parts
from h5studio.core.text import counted

_FEW = 30  # layers that need no blocks
_ALL_OPEN = 60
_LEAST = 4  # layers in a named block
_LONGEST_PERIOD = 8
_NUMBERED = re.compile(r"[A-Za-z][_./]?[0-9]+[a-z]?(?=[_./][0-9_./]*[A-Za-z])")

Stretch = tuple[int, int, str]  # start, stop and name


def in_blocks(parts: Parts, members: list[int]) -> list[int]:
    if len(members) <= _FEW:
        return members
    stretches = _named([parts.all[member].label for member in members])
    if 2 * sum(stop - start for start, stop, _ in stretches) < len(members):
        stretches = _between_narrows(parts, members)
    blocks = _grouped(parts, members, stretches)
    return _grouped(parts, blocks, _runs(parts, blocks), are_runs=True)


def fold_repeats(parts: Parts) -> None:
    """In a large model, only the first of each build starts unfolded."""
    seen = set()
    is_large = len(parts.all) > _ALL_OPEN
    for number, part in enumerate(parts.all):
        if part.members and number:
            build = _build(parts, number)
            part.starts_folded = is_large and (part.starts_folded or build in seen)
            seen.add(build)


def _build(parts: Parts, number: int) -> tuple[str, ...]:
    return tuple(parts.all[leaf].kind for leaf in parts.leaves(number))


def _named(names: list[str]) -> list[Stretch]:
    """Layers whose names start alike up to a number: `conv2_block1`, `encoder/layer.3`."""
    starts = [[name[: found.end()] for found in _NUMBERED.finditer(name)] for name in names]
    sizes = Counter(start for each in starts for start in each)
    chosen = [next((x for x in reversed(each) if sizes[x] >= _LEAST), "") for each in starts]
    last = {name: place for place, name in enumerate(chosen)}
    found: list[Stretch] = []
    for place, name in enumerate(chosen):
        is_free = not found or place >= found[-1][1]
        if name and is_free and _LEAST <= last[name] + 1 - place <= 2 * sizes[name]:
            found.append((place, last[name] + 1, name))
    return found


def _between_narrows(parts: Parts, members: list[int]) -> list[Stretch]:
    """What lies between two layers through which everything passes."""
    places = {leaf: at for at, member in enumerate(members) for leaf in parts.leaves(member)}
    readers: list[list[int]] = [[] for _ in members]
    for source, target in parts.links:
        if source in places and target in places:
            readers[places[source]].append(places[target])
    narrows, reach = [], 0
    for place, fed in enumerate(readers):
        if reach <= place:
            narrows.append(place + 1)
        # A mask that goes to every block would leave no narrows.
        if len(fed) < 3 or max(fed) - place < len(members) / 2:
            reach = max([reach, *fed])
    return [(a, b, "") for a, b in pairwise(narrows) if 3 <= b - a < 0.9 * len(members)]


def _runs(parts: Parts, members: list[int]) -> list[Stretch]:
    """The repeats, two or more, that follow a block or a few layers. Named for their number."""
    builds = [_build(parts, member) for member in members]
    found: list[Stretch] = []
    start = 0
    while start < len(members):
        for period in range(1, _LONGEST_PERIOD + 1):
            unit, stop = builds[start : start + period], start + period
            while builds[stop : stop + period] == unit:
                stop += period
            repeats = (stop - start) // period - 1
            if repeats >= 2 and repeats * sum(map(len, unit)) >= 2 * _LEAST:
                found.append((start + period, stop, f"{repeats:,} repeats"))
                start = stop - 1
                break
        start += 1
    return found


def _grouped(
    parts: Parts, members: list[int], stretches: list[Stretch], *, are_runs: bool = False
) -> list[int]:
    grouped, done = [], 0
    for start, stop, name in stretches:
        inner = members[start:stop]
        first, last = parts.all[inner[0]], parts.all[inner[-1]]
        size = counted(sum(len(parts.leaves(member)) for member in inner), "layer")
        ends = f"{first.label.partition(' … ')[0]} … {last.label.rpartition(' … ')[2]}"
        if are_runs:
            part = Part(ends, kind=f"{name}, {size}", shape=last.shape, starts_folded=True)
        else:
            part = Part(name or ends, name, size, last.shape)
        grouped += [*members[done:start], parts.gather(parts.add(part), inner)]
        done = stop
    return grouped + members[done:]
