"""What a row of the tree says, and which icon it has."""

from h5studio.core.records import Family, Kind, Node
from h5studio.core.sizes import format_size
from h5studio.core.text import counted, printable, shape_text
from h5studio.gui.subject import OpenFile
from h5studio.gui.tree.items import Item

COLUMNS = ("Name", "Shape", "Type", "Size")
NAME, SHAPE, TYPE, SIZE = range(4)
ARROW = " → "
_BY_RANK = ("scalar", "vector", "matrix", "tensor")
_BY_FAMILY = {Family.TEXT: "text", Family.COMPOUND: "table", Family.REFERENCE: "link"}


def text(item: Item, column: int, owner: OpenFile) -> str:
    node = item.node
    if column == NAME:
        return printable(_name(item), limit=400)
    if item.span is not None:
        return ""
    if item.parent is None:
        return format_size(owner.info.size) if column == SIZE and owner.is_readable else ""
    if node is None:
        return ""
    if column == SHAPE:
        if node.is_dataset:
            return shape_text(node.shape).replace(" ", "")
        return _few_words(node.children) if node.children else ""
    if column == TYPE:
        if node.link:
            return "broken" if node.problem else "link"
        return printable(node.dtype or node.class_name.rpartition(".")[2], limit=80)
    return format_size(node.size) if node.is_dataset else ""


def asides(item: Item, owner: OpenFile) -> list[str]:
    """What the row of a file or layer says after its name if there is room, the fullest first."""
    if item.parent is None:
        return [text(item, SIZE, owner)]
    if not (item.entry and item.is_outlined):
        return []
    kind = printable(item.entry.class_name, limit=40)
    size = format_size(item.entry.nbytes) if item.entry.nbytes else ""
    return [f"{kind}   {size}".strip(), size]


def _few_words(count: int) -> str:
    """A long count would take the names' room. The tooltip has it in full."""
    if count < 10_000:
        return counted(count, "item")
    return f"{count // 1000}k items" if count < 10**6 else f"{count // 10**5 / 10:g}M items"


def _name(item: Item) -> str:
    if item.remark:
        return item.remark
    if item.span is not None and item.names:
        return f"{item.names[item.span[0]]} … {item.names[item.span[-1]]}"
    if item.parent is None:
        return item.file.name
    arrow = ARROW + _target(item.node) if item.node and item.node.link else ""
    return item.label + arrow


def _target(node: Node) -> str:
    assert node.link is not None
    return f"{node.link.file}:{node.link.target}" if node.link.file else node.link.target


def icon(item: Item, owner: OpenFile) -> tuple[str, str]:
    """The icon's name and colour."""
    node = item.node
    if not item.is_object:
        return ("note" if item.remark else "range"), "muted"
    if item.entry and item.is_outlined and item.parent:
        return (
            ("layers", "text" if item.entry.parameters else "faint")
            if item.entry.layer
            else ("group", "muted")
        )
    if node is None:
        return "scalar", "faint"
    if node.problem:
        return ("broken", "error") if node.link else ("warning", "warning")
    if item.parent is None:
        return ("part" if owner.info.is_part else "file"), "text"
    if node.link:
        return ("external" if node.link.file else "link"), "good"
    if node.kind is not Kind.DATASET:
        return ("datatype" if node.kind is Kind.DATATYPE else "group"), "muted"
    by_rank = _BY_RANK[min(len(node.shape or ()), 3)]
    return _BY_FAMILY.get(node.type.family, by_rank) if node.type else by_rank, "accent"


def summary(node: Node) -> str:
    """`3 × 3 × 1 × 12 · float32 · 432 B`."""
    words = [f"{node.link.kind} link to {_target(node)}"] if node.link else []
    if node.is_dataset:
        words += [shape_text(node.shape), node.dtype or "", format_size(node.size)]
    elif node.is_group and not node.problem:
        words += [node.class_name, counted(node.children, "item")]
    elif node.kind is Kind.DATATYPE:
        words.append(f"named type {node.dtype or ''}")
    return " · ".join(filter(None, words))


def tip(item: Item, owner: OpenFile) -> str:
    if not item.is_object:
        return _name(item)
    lines = [item.path * item.is_stored] if item.parent else [str(item.file), owner.info.title]
    if item.entry and (item.is_outlined or item.entry.layer):
        lines = [item.entry.name, *lines, item.entry.summary]
    if item.node and not item.is_outlined:
        lines += [summary(item.node), item.node.problem]
    if item.path in owner.marks:
        lines.append("Has unsaved changes")
    return "\n".join(filter(None, lines))
