"""An NXdata group's signal, with the fields that run along its dimensions."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from h5studio.conventions.plain_attributes import items, one_text, texts, whole_number
from h5studio.core import paths, progress
from h5studio.core.errors import NotFoundError
from h5studio.core.records import Node
from h5studio.core.source import Source

MOST_MEMBERS = 1000
_PLOTTED = ("NXdata", "NXmonitor", "NXlog")
_ENTRIES = ("NXentry", "NXsubentry")
_USUAL = {"NXlog": ("value", "time")}  # a signal and an axis that need not be declared


@dataclass
class Plot:
    group: str
    signal: Node
    axes: dict[int, Node] = field(default_factory=dict)  # the default one of each dimension
    errors: Node | None = None
    # With the signal: each field, and the dimension of the signal for each of its own.
    members: list[tuple[Node, tuple[int, ...]]] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    def is_edges(self, node: Node, dimensions: tuple[int, ...], along: int) -> bool:
        """Whether it has the edges of bins, and so one value more than the signal."""
        own = (node.shape or ())[dimensions.index(along)]
        return own == (self.signal.shape or ())[along] + 1

    def add(self, node: Node, dimensions: tuple[int, ...]) -> bool:
        shape, own = self.signal.shape or (), node.shape or ()
        fits = len(own) == len(dimensions) and all(
            0 <= along < len(shape) and size - shape[along] in (0, 1)
            for size, along in zip(own, dimensions, strict=False)
        )
        if fits and all(node.path != known.path for known, _ in self.members):
            self.members.append((node, dimensions))
        return fits


def nx_class(source: Source, path: str) -> str:
    return one_text(source.attrs(path).get("NX_class"))


def names_in(value: Any) -> list[str]:
    """Older files list names in one text: `x:y`, `x,y` or `[x,y]`."""
    found = texts(value)
    return re.split(r"\s*[,:;]\s*|\]\[", found[0].strip("[]()")) if len(found) == 1 else found


def _integers(value: Any) -> tuple[int, ...]:
    words = [word for word in names_in(value) if word.isdecimal()]
    numbers = (whole_number(item) for item in items(value))
    return (*map(int, words), *(number for number in numbers if number is not None))


def _members(source: Source, group: str) -> dict[str, Node]:
    names = sorted(source.names(group, MOST_MEMBERS))
    return {name: source.node(paths.join(group, name)) for name in names}


def read_plot(source: Source, group: str) -> Plot | None:
    attrs = source.attrs(group)
    if (kind := one_text(attrs.get("NX_class"))) not in _PLOTTED:
        return None
    fields = {n: one for n, one in _members(source, group).items() if one.shape and not one.problem}
    own = {name: source.attrs(node.path) for name, node in fields.items()}
    marked = [name for name in fields if _integers(own[name].get("signal")) == (1,)]
    usual = _USUAL.get(kind, ("data",))
    guesses = [*marked, *([*fields] if len(fields) == 1 else usual[:1])]
    name = one_text(attrs.get("signal")) or guesses[0]
    if name not in fields:
        return None
    plot, every = Plot(group, fields[name]), tuple(range(len(fields[name].shape or ())))
    plot.add(plot.signal, every)
    listed = names_in(attrs.get("axes", own[name].get("axes"))) or usual[1:]
    for place, axis in enumerate(listed):
        dimensions = _integers(attrs.get(f"{axis}_indices")) or (place,)
        if axis in (".", ""):
            continue
        if axis not in fields:
            plot.problems.append(f"its axis {axis} is missing")
        elif not plot.add(fields[axis], dimensions) and not plot.add(fields[axis], (place,)):
            plot.problems.append(f"its axis {axis} has another length")
    for other in sorted(fields, key=lambda one: _integers(own[one].get("primary")) != (1,)):
        if dimensions := _integers(attrs.get(f"{other}_indices")):
            plot.add(fields[other], dimensions)
        elif number := _integers(own[other].get("axis")):
            from_first, from_last = (number[0] - 1,), (len(every) - number[0],)
            # Counted from 1. The standard begins at the last dimension, many files at the first.
            if not plot.add(fields[other], from_last):
                plot.add(fields[other], from_first)
    for node, dimensions in plot.members[1:]:
        if len(dimensions) == 1:
            plot.axes.setdefault(dimensions[0], node)
    for node, dimensions in list(plot.members):
        if (errors := fields.get(f"{node.name}_errors")) and errors.shape == node.shape:
            plot.add(errors, dimensions)
    for node in fields.values():  # auxiliary signals, weights, masks, and the errors of those
        if node.shape == plot.signal.shape:
            plot.add(node, every)
    for other in (f"{name}_errors", one_text(own[name].get("uncertainties")), "errors"):
        if other in fields and not plot.errors:
            if fields[other].shape == plot.signal.shape:
                plot.errors = fields[other]
            else:
                plot.problems.append(f"its errors in {other} have another shape")
    return plot


def all_plots(source: Source) -> Iterator[Plot]:
    for node in source.walk():
        progress.advance(0)
        is_group = node.is_group and not (node.link or node.problem or node.same_as)
        if is_group and (plot := read_plot(source, node.path)):
            yield plot


def default_plot(source: Source, group: str = paths.ROOT, depth: int = 5) -> Plot | None:
    """The one that `default` attributes lead to, or else the first."""
    if (plot := read_plot(source, group)) or not depth:
        return plot
    with suppress(NotFoundError):
        if name := one_text(source.attrs(group).get("default")):
            chosen = source.node(paths.normalize(name if "/" in name[:1] else f"{group}/{name}"))
            is_below = chosen.is_group and not chosen.problem and chosen.path != group
            if is_below and (plot := default_plot(source, chosen.path, depth - 1)):
                return plot
    groups = [
        one.path for one in _members(source, group).values() if one.is_group and not one.problem
    ]
    classes = {path: nx_class(source, path) for path in groups}
    wanted = (path for kind in (*_PLOTTED, *_ENTRIES) for path in groups if classes[path] == kind)
    return next(filter(None, (default_plot(source, path, depth - 1) for path in wanted)), None)
