"""What `ls`, `show` and `stats` get from their jobs. Importing this loads no NumPy."""

from dataclasses import dataclass

from h5studio.analysis.summing.records import Stats
from h5studio.core.records import Node
from h5studio.core.text import json_text

Rows = tuple[tuple[str, ...], ...]


@dataclass(slots=True)
class Delivered:
    """Counted by the caller, and sent anew to a job that restarts, which then skips that many."""

    count: int = 0


@dataclass(frozen=True, slots=True)
class Summary:
    """With neither `stats` nor a `problem`, the dataset holds no numbers."""

    node: Node
    column: str = ""
    stats: Stats | None = None
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    problem: str = ""
    is_damaged: bool = False
    no_figures: str = ""  # why its numbers are no values


@dataclass(frozen=True, slots=True)
class Section:
    title: str
    rows: Rows


@dataclass(frozen=True, slots=True)
class Shown:
    path: str
    sections: tuple[Section, ...]
    json: dict[str, object]
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    problem: str  # what kept its values from being read


def link_text(node: Node) -> str:
    if node.link is None:
        return ""
    target = ":".join(filter(None, [node.link.file, node.link.target]))
    return f"{node.link.kind} link" + f" to {target}" * bool(target)


def node_json(node: Node) -> dict[str, object]:
    entry: dict[str, object] = {
        "path": json_text(node.path),
        "kind": node.kind.value,
        "shape": node.shape,
        "dtype": node.dtype,
    }
    if link := node.link:
        file = json_text(link.file) or None
        entry["link"] = {"kind": link.kind, "target": json_text(link.target), "file": file}
    if node.same_as:
        entry["same_as"] = json_text(node.same_as)
    if node.problem:
        entry["problem"] = json_text(node.problem)
    return entry
