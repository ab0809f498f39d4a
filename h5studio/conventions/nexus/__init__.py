"""NeXus: groups that name their class in `NX_class`, some of which describe a plot."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from h5studio.conventions import signs
from h5studio.conventions.convention import Convention, Facts
from h5studio.conventions.decoding import Decoding
from h5studio.conventions.nexus import corrections, editing, plots, writing
from h5studio.core import paths
from h5studio.core.records import Axis, Node
from h5studio.core.source import Source
from h5studio.core.text import listed

if TYPE_CHECKING:
    from h5studio.conventions.convention import Recode, Rows
    from h5studio.core.amendments import Amendments
    from h5studio.core.changes import Change


class Nexus(Convention):
    title = "NeXus"
    _last: tuple[str, plots.Plot | None] = "", None  # a walk asks about each member in turn

    def facts(self) -> Facts:
        if not (plot := plots.default_plot(self.source)):
            return ()
        axes = listed([node.name for _, node in sorted(plot.axes.items())])
        found = {"Default plot": plot.signal.path, "Against": axes}
        return tuple((label, text) for label, text in found.items() if text)

    def kind_of_file(self) -> str:
        return self.title * signs.names_nexus(signs.Glance(self.source))

    def default_plot(self) -> str:
        plot = plots.default_plot(self.source)
        return plot.signal.path if plot else ""

    def _plot_beside(self, path: str) -> plots.Plot | None:
        if self._last[0] != (group := paths.parent(path)):
            self._last = group, plots.read_plot(self.source, group)
        return self._last[1]

    def decode(self, node: Node) -> Decoding | None:
        plot = self._plot_beside(node.path) if node.shape else None
        how = corrections.correction(self.source, plot, node.path)
        found: Decoding | None = None
        if how != corrections.UNCORRECTED and corrections.is_real(node):
            found = corrections.Corrected(self.source, node, **how)
        if not plot or plot.signal.path != node.path or not (plot.problems or plot.errors):
            return found
        problems, errors = [*plot.problems], plot.errors.path if plot.errors else ""
        is_scaled = corrections.correcting_fields(self.source, plot, errors)
        if errors and how["scaling_factor"] != 1 and not is_scaled:
            problems, errors = [*problems, "its errors have no scaling factor of their own"], ""
        found = found or Decoding(self.source, node)
        note = f" Not all of this NeXus plot is shown: {listed(problems)}." if problems else ""
        found.note, found.errors = (found.note + note).strip(), errors
        return found

    def label_axes(self, path: str, axes: tuple[Axis, ...]) -> tuple[Axis, ...]:
        plot = self._plot_beside(path)
        own = next((own for node, own in plot.members if node.path == path), ()) if plot else ()
        if not plot or len(own) != len(axes) or any(path == one.path for one in plot.axes.values()):
            return axes
        return tuple(
            replace(axis, label=node.name, scales=(node.path,), has_edges=True)
            if (node := plot.axes.get(along))
            else axis
            for axis, along in zip(axes, own, strict=True)
        )

    def row_axes(self, axis: int | None) -> Mapping[str, int | None]:
        return writing.row_axes(self.source, axis)

    def joining(self, sources: Sequence[Source], axis: int | None) -> Amendments:
        return writing.joining(sources, axis)

    def uniting(self, sources: Sequence[Source], roots: Sequence[str]) -> Amendments:
        return writing.uniting(sources, roots)

    def selecting(self, axes: Mapping[str, int], rows: Rows, count: int) -> None:
        writing.require_in_step(self.source, axes, axes, "Choose a condition on the signal")

    def appending(self, path: str, axis: int, together: Sequence[str]) -> None:
        writing.require_in_step(self.source, {path: axis}, together, "Append to all at once")

    def recode_rows(self, path: str, origin: Source, origin_path: str) -> Recode | None:
        writing.require_same_meaning(self.source, path, origin, origin_path)
        return None

    def editing(self, changes: Sequence[Change], after: Source) -> Amendments:
        return editing.kept_true(changes, after)

    def needed_with(self, chosen: Sequence[str]) -> Mapping[str, str]:
        return {
            needed: f"in the plot of {plot.signal.name}"
            for path in chosen
            if (plot := self._plot_beside(path))
            for node, _ in plot.members
            for needed in (
                node.path,
                *corrections.correcting_fields(self.source, plot, node.path).values(),
            )
        }

    def extracting(self, chosen: Sequence[str]) -> Amendments:
        return editing.without_the_rest(self.source, chosen)
