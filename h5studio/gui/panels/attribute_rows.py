"""The rows of the attribute panel: one for each attribute, and one for each of its references."""

from collections.abc import Iterator
from dataclasses import dataclass

from h5studio.analysis.previews.texts import AttributeLine
from h5studio.gui.widgets.records_table import Column


@dataclass(frozen=True, slots=True)
class Row:
    line: AttributeLine
    target: str = ""
    is_extra: bool = False  # it only lists a reference of the attribute above

    def value(self) -> str:
        return f"→ {self.target}" if self.is_extra else self.line.summary

    def color(self) -> str:
        return "error" if self.line.is_unreadable else "accent" if self.target else "text"

    def explain(self) -> str:
        follow = f"\nDouble-click to go to {self.target}" if self.target else ""
        return f"{self.line.name}  ({self.line.kind})\n{self.line.summary}{follow}"


COLUMNS = (
    Column[Row]("Name", lambda row: "" if row.is_extra else row.line.name, color=lambda _: "muted"),
    Column("Value", Row.value, color=Row.color),
)


def rows_of(lines: list[AttributeLine], wanted: str) -> Iterator[Row]:
    """Of the attributes whose name or value holds `wanted`."""
    for line in lines:
        if wanted and wanted.casefold() not in f"{line.name}\n{line.summary}".casefold():
            continue
        if len(line.targets) == 1:
            yield Row(line, line.targets[0])
        else:
            yield from (Row(line), *(Row(line, target, True) for target in line.targets))
