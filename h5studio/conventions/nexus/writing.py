"""Keeping a signal, its axes and its errors in step when files are joined or rows change."""

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from functools import partial

from h5studio.conventions.nexus.corrections import UNCORRECTED, correction
from h5studio.conventions.nexus.plots import Plot, all_plots, nx_class, read_plot
from h5studio.conventions.plain_attributes import items, texts
from h5studio.core import paths, regions
from h5studio.core.amendments import Amendments, Written
from h5studio.core.errors import RefusedError
from h5studio.core.records import Kind, Node
from h5studio.core.source import Block, Source
from h5studio.core.text import listed

_MEANING = ("units", "start", "offset", "scaling_factor")
_OF_ONE_FILE = ("file_name", "file_time", "file_update_time")
_APART = "Keep each file under its own group instead"


def _along(plot: Plot, axis: int | None) -> int | None:
    rank = len(plot.signal.shape or ())
    return (axis or 0) % rank if -rank <= (axis or 0) < rank else None


def _roles(plots: Sequence[Plot], axis: int | None) -> Iterator[tuple[Node, int | None]]:
    """Each field of the plots, with the axis of its rows."""
    for plot in plots:
        along = _along(plot, axis)
        for node, own in plot.members:
            yield node, own.index(along) if along is not None and along in own else None


def row_axes(source: Source, axis: int | None) -> dict[str, int | None]:
    """Outside the plots, only a field with a value for each point of a scan has rows."""
    plots = list(all_plots(source))
    roles = {node.identity: role for node, role in _roles(plots, axis)}  # it has several names
    lengths = {(plot.signal.shape or ())[0] for plot in plots}
    found: dict[str, int | None] = {}
    for node in source.walk() if roles else ():
        if node.identity in roles:
            found[node.path] = roles[node.identity]
        elif node.shape and (axis or node.shape[0] not in lengths - {1}):
            found[node.path] = None
    return found


def _outline(plot: Plot) -> list[tuple[str, tuple[int, ...]]]:
    return [(plot.signal.name, ()), *sorted((node.name, along) for node, along in plot.members)]


def _same_plots(sources: Sequence[Source]) -> dict[str, list[tuple[Source, Plot]]]:
    found: dict[str, list[tuple[Source, Plot]]] = {}
    for source in sources:
        for plot in all_plots(source):
            found.setdefault(plot.group, []).append((source, plot))
            other, first = found[plot.group][0]
            if _outline(plot) != _outline(first):
                problem = f"this plot has another signal, axes or errors in {other.file.name}"
                raise RefusedError(problem, file=source.file, path=plot.group, advice=_APART)
            for node, _ in plot.members if other is not source else ():
                require_same_meaning(other, node.path, source, node.path)
    return found


def uniting(sources: Sequence[Source], roots: Sequence[str]) -> Amendments:
    result = Amendments(settled={(paths.ROOT, name) for name in _OF_ONE_FILE if not roots})
    if not roots:
        _same_plots(sources)
    for source, root in zip(sources, roots, strict=False):
        for node in source.walk():
            attrs = {} if node.link or node.problem else source.attrs(node.path)
            for target in texts(attrs.get("target"))[:1]:
                result.attributes[root + node.path, "target"] = root + target
    return result


def joining(sources: Sequence[Source], axis: int | None) -> Amendments:
    result = Amendments(settled={(paths.ROOT, name) for name in _OF_ONE_FILE})
    for node in sources[0].walk():
        if node.kind is Kind.GROUP and nx_class(sources[0], node.path) == "NXevent_data":
            problem = "events are indexed by pulse, so they cannot be joined as rows"
            raise RefusedError(problem, file=sources[0].file, path=node.path, advice=_APART)
    same = _same_plots(sources)
    for source in sources:
        _require_joinable(source, [*same.values()], axis)
    for held in same.values():
        (first, plot), along = held[0], _along(held[0][1], axis)
        for source, other in held if len(held) > 1 else ():
            if other.problems:
                problem = f"this plot cannot be kept in step: {listed(other.problems)}"
                raise RefusedError(problem, file=source.file, path=plot.group, advice=_APART)
        for node, dimensions in plot.members if len(held) > 1 else ():
            owners = [source for source, _ in held]
            if along is None or along not in dimensions:
                _require_equal(owners, node)
            elif any(one.is_edges(own.node(node.path), dimensions, along) for own, one in held):
                edges = _joined_edges(sources, held, node, along)
                for name in first.walk():
                    if name.identity == node.identity and not name.link:
                        result.datasets[name.path] = edges
    return result


def _require_joinable(
    source: Source, same: Sequence[Sequence[tuple[Source, Plot]]], axis: int | None
) -> None:
    seen: dict[Hashable, int | None] = {}
    for held in same:
        for node, role in _roles([plot for own, plot in held if own is source], axis):
            role = role if len(held) > 1 else None
            if seen.setdefault(node.identity, role) != role:
                problem = "it is in two plots, and only one of them would grow along it"
            elif role is not None and node.link and node.link.file:
                problem = f"its values are in {node.link.file}, so it cannot grow with its plot"
            else:
                continue
            raise RefusedError(problem, file=source.file, path=node.path, advice=_APART)


def _require_equal(sources: Sequence[Source], node: Node) -> None:
    import numpy as np

    for source in sources[1:]:
        blocks = regions.blocks(regions.whole(node.shape or ()), regions.OBJECT_BYTES)
        if source.node(node.path).shape != node.shape or not all(
            np.array_equal(source.read_region(node.path, b), sources[0].read_region(node.path, b))
            for b in blocks
        ):
            raise RefusedError(
                f"it differs in {sources[0].file.name}, so the signals do not share this axis",
                file=source.file,
                path=node.path,
                advice="Join along that axis, or keep each file under its own group",
            )


def _joined_edges(
    sources: Sequence[Source], held: Sequence[tuple[Source, Plot]], node: Node, along: int
) -> Written:
    """Where the bins of one file end, those of the next must begin. That edge is kept once."""
    last, length = None, 1
    for source, plot in held:
        bins, own = (plot.signal.shape or ())[along], source.node(node.path)
        is_alike = own.shape == (bins + 1,) and own.dtype == node.dtype
        if not is_alike or (last is not None and source.read(node.path, 0) != last):
            raise RefusedError(
                "these edges of bins do not continue those of the file before",
                file=source.file,
                path=node.path,
                advice=_APART,
            )
        last, length = source.read(node.path, -1), length + bins
    numbers = [sources.index(source) for source, _ in held]
    return Written((length,), None, partial(_edges, node.path, numbers), "edges of bins")


def _edges(path: str, numbers: Sequence[int], sources: Sequence[Source]) -> Iterator[Block]:
    start = 0
    for source in map(sources.__getitem__, numbers):
        count = source.node(path).count
        for (run,) in regions.blocks((range(count),), 8):
            placed = range(start + run.start, start + run.stop)
            yield Block((placed,), source.read_region(path, (run,)))
        start += count - 1


def require_in_step(
    source: Source, axes: Mapping[str, int], together: Collection[str], advice: str
) -> None:
    """Refuse to change the length of these axes, unless all along the same dimension follow."""
    changed = {source.node(path).identity: axis for path, axis in axes.items()}
    known = {node.identity for node in source.walk() if node.path in together} | changed.keys()
    for plot in all_plots(source):
        cut = {
            own[changed[node.identity]] for node, own in plot.members if node.identity in changed
        }
        for along in cut:
            beside = [(node, own) for node, own in plot.members if along in own]
            left = [
                node.path
                for node, own in beside
                if node.identity not in known
                or changed.get(node.identity, own.index(along)) != own.index(along)
            ]
            if edges := [node.path for node, own in beside if plot.is_edges(node, own, along)]:
                problem = f"{listed(edges)} holds the edges of its bins, which would no longer fit"
                advice = "Join files whose bins follow on, or change it with a NeXus program"
            elif left:
                problem = f"this NeXus plot would be out of step with {listed(left)}"
            else:
                continue
            raise RefusedError(problem, file=source.file, path=plot.group, advice=advice)


def _labelled(found: Mapping[str, float]) -> dict[str, float]:
    return {f"the {role} field": value for role, value in found.items()}


def require_same_meaning(source: Source, path: str, origin: Source, origin_path: str) -> None:
    ours, theirs = source.attrs(path), origin.attrs(origin_path)
    if plot := read_plot(origin, paths.parent(origin_path)):
        theirs = theirs | _labelled(correction(origin, plot, origin_path))
        own = read_plot(source, paths.parent(path))
        ours = ours | _labelled(correction(source, own, path))
    names = (*_MEANING, *_labelled(UNCORRECTED))
    for name in (name for name in names if name in ours and name in theirs):
        one, other = (texts(attrs[name]) or items(attrs[name]) for attrs in (ours, theirs))
        if one != other:
            raise RefusedError(
                f"it has {name} {listed([*map(str, other)])}, and {path} in {source.file.name} has "
                f"{listed([*map(str, one)])}",
                file=origin.file,
                path=origin_path,
                advice="Convert the values first",
            )
