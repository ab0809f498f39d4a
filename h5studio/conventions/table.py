"""The table of conventions, and the questions that are put to all that a file follows."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from h5studio.conventions import signs
from h5studio.conventions.convention import Convention, Facts
from h5studio.core.amendments import Amendments
from h5studio.core.errors import ReadError, RefusedError, blamed_on
from h5studio.core.records import Axis
from h5studio.core.rows import MaxShape
from h5studio.core.source import Source

if TYPE_CHECKING:
    from h5studio.conventions.convention import Recode, Rows
    from h5studio.core.row_sets import RowSet


class Row(NamedTuple):
    module: str  # imported only for a file that shows the sign
    name: str  # of its class
    sign: Callable[[signs.Glance], bool] = lambda _: True
    decodes: bool = False  # only these are loaded as a file is opened

    def load(self) -> type[Convention]:
        return cast(
            type[Convention], getattr(import_module(f"{__package__}.{self.module}"), self.name)
        )


# Where two answer, the earlier one counts.
CONVENTIONS = (
    Row("cf", "Cf", signs.cf, decodes=True),
    Row("matlab", "Matlab", signs.matlab, decodes=True),
    Row("nexus", "Nexus", signs.nexus, decodes=True),
    Row("missing_markers", "MissingMarkers"),
    Row("fuel", "Fuel", signs.fuel),
    Row("last_index", "LastIndex"),
    Row("pandas.convention", "Pandas", signs.pytables, decodes=True),
    Row("anndata.convention", "AnnData", signs.anndata, decodes=True),
    Row("episodes", "Episodes"),
    Row("row_counts", "RowCounts"),
    Row("scaled", "Scaled", signs.scaled, decodes=True),
)


def conventions_of(source: Source, *, answering: str = "") -> list[Convention]:
    """Those that a file follows; with `answering`, only those that have that method of their own.

    They always read the stored values.
    """
    from h5studio.conventions.decoded import stored

    found, glance = [], signs.Glance(stored(source))
    for row in CONVENTIONS:
        with suppress(ReadError):  # damage is reported by whatever needs the damaged object
            if (answering == "decode" and not row.decodes) or not row.sign(glance):
                continue
            kind = row.load()
            if answering and getattr(kind, answering) is getattr(Convention, answering):
                continue
            if (convention := kind(glance.source)).is_recognised():
                found.append(convention)
    return found


def facts(source: Source) -> dict[str, Facts]:
    """By heading."""
    return {each.title: found for each in conventions_of(source) if (found := each.facts())}


def labelled_axes(source: Source, path: str) -> tuple[Axis, ...]:
    from h5studio.conventions.decoded import Decoded

    axes = source.axes(path)
    for convention in reversed(conventions_of(source)):
        is_decoded = isinstance(source, Decoded)
        axes = (convention.label_decoded_axes if is_decoded else convention.label_axes)(path, axes)
    return axes


def row_axes(source: Source, axis: int | None = None) -> dict[str, int | None]:
    found = reversed(conventions_of(source, answering="row_axes"))
    return {path: at for each in found for path, at in each.row_axes(axis).items()}


def _firsts(sources: Sequence[Source], answering: str) -> list[Convention]:
    """Each convention that any of the files follows, as the first of them has it."""
    firsts: dict[type, Convention] = {}
    for source in sources:
        for each in conventions_of(source, answering=answering):
            firsts.setdefault(type(each), each)
    return list(firsts.values())


def joining(sources: Sequence[Source], axis: int | None) -> Amendments:
    return Amendments.of(each.joining(sources, axis) for each in _firsts(sources, "joining"))


def uniting(sources: Sequence[Source], roots: Sequence[str]) -> Amendments:
    return Amendments.of(each.uniting(sources, roots) for each in _firsts(sources, "uniting"))


def extracting(source: Source, chosen: Sequence[str]) -> Amendments:
    return Amendments.of(each.extracting(chosen) for each in conventions_of(source))


def on_opening(source: Source) -> tuple[str, str]:
    """What kind of file it is, and the path of its default plot. Either may be empty."""
    found, kind, plot = conventions_of(source, answering="decode"), "", ""
    with suppress(ReadError):
        kind = next(filter(None, (each.kind_of_file() for each in found)), "")
        plot = next(filter(None, (each.default_plot() for each in found)), "")
    return kind, plot


def selecting(source: Source, axes: Mapping[str, int], rows: Rows, count: int) -> Amendments:
    """A convention that must take part in joining rows cannot be silent about dropping them."""
    selects = conventions_of(source, answering="selecting")
    for each in conventions_of(source, answering="joining"):
        if type(each) not in map(type, selects):
            raise RefusedError(
                f"selecting rows would break its layout ({each.title or type(each).__name__})",
                file=source.file,
                advice="Select them with the library that wrote it",
            )
    return Amendments.of(each.selecting(axes, rows, count) for each in selects)


def splits(source: Source, path: str, length: int) -> Mapping[str, RowSet]:
    found = (each.splits(path, length) for each in conventions_of(source, answering="splits"))
    return next(filter(None, found), {})


def recode_rows(source: Source, path: str, origin: Source, origin_path: str) -> Recode | None:
    found = (each.recode_rows(path, origin, origin_path) for each in conventions_of(source))
    return next(filter(None, found), None)


def repacking(source: Source, retyped: Mapping[str, Any], compression: str) -> Amendments:
    return Amendments.of(each.repacking(retyped, compression) for each in conventions_of(source))


def needed_with(source: Source, chosen: Sequence[str]) -> dict[str, str]:
    found = (each.needed_with(chosen) for each in conventions_of(source))
    return {path: why for needed in found for path, why in needed.items()}


def check_concatenation(sources: Sequence[Source]) -> list[str]:
    """The warnings, each once."""
    warnings = (
        warning
        for source in sources
        for convention in conventions_of(source)
        for warning in convention.check_concatenation(sources)
    )
    return list(dict.fromkeys(warnings))


def check_growth(source: Source, limits: Mapping[str, MaxShape], axis: int | None) -> None:
    for convention in conventions_of(source):
        for path, maxshape in limits.items():
            with blamed_on(source.file, path):
                convention.check_growth(path, maxshape, axis)


def check_removal(source: Source, removed: Sequence[str]) -> list[str]:
    return [warning for each in conventions_of(source) for warning in each.check_removal(removed)]
