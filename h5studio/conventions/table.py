"""The table of conventions, and the questions that are put to all that a file follows."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib import import_module

from h5studio.conventions.convention import Convention, Facts
from h5studio.core.errors import ReadError, blamed_on
from h5studio.core.records import Axis
from h5studio.core.rows import MaxShape
from h5studio.core.source import Source

# Each module and its class, imported on first need. Where two answer, the earlier one counts.
CONVENTIONS = {
    "fuel": "Fuel",
    "last_index": "LastIndex",
}


def conventions_of(source: Source) -> list[Convention]:
    found = []
    for module, name in CONVENTIONS.items():
        convention = getattr(import_module(f"{__package__}.{module}"), name)(source)
        with suppress(ReadError):  # damage is reported by whatever needs the damaged object
            if convention.is_recognised():
                found.append(convention)
    return found


def facts(source: Source) -> dict[str, Facts]:
    """By heading."""
    return {each.title: found for each in conventions_of(source) if (found := each.facts())}


def labelled_axes(source: Source, path: str) -> tuple[Axis, ...]:
    axes = source.axes(path)
    for convention in reversed(conventions_of(source)):
        axes = convention.label_axes(path, axes)
    return axes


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
