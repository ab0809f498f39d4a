"""Finding the dataset that labels the rows of another."""

from h5studio.core import paths
from h5studio.core.errors import ReadError
from h5studio.core.records import Family, Node
from h5studio.core.source import Source
from h5studio.core.text import words_of

_NAMES_SEARCHED = 300
_FEW = 8
_LABEL_WORDS = frozenset({"label", "labels", "target", "targets", "class", "classes", "y"})
_CLASS_LISTS = ("class_names", "label_names", "classes", "list_classes", "categories")


def is_label_name(name: str) -> bool:
    return bool(words_of(name) & _LABEL_WORDS)


def find_labels(source: Source, node: Node) -> str:
    """The path of a dataset with one label for each row of `node`, or nothing.

    It lies beside `node`, or under the same name in a neighbouring group: `/labels/train`.
    """
    group = paths.parent(node.path)
    siblings = [name for name in source.names(group, _NAMES_SEARCHED) if name != node.name]
    named = [name for name in siblings if is_label_name(name)]
    named.sort(key=lambda name: (-len(words_of(name) & words_of(node.name)), len(name)))
    candidates = [paths.join(group, name) for name in named[:_FEW]]
    if group != paths.ROOT:
        above = paths.parent(group)
        cousins = filter(is_label_name, source.names(above, _NAMES_SEARCHED))
        candidates += [paths.join(paths.join(above, name), node.name) for name in cousins][:_FEW]
    for path in candidates:
        if path != node.path and _can_label(_peek(source, path), node, is_named_so=True):
            return path
    others = [paths.join(group, name) for name in siblings] if len(siblings) <= _FEW else []
    fitting = [path for path in others if _can_label(_peek(source, path), node, is_named_so=False)]
    scales = {scale for axis in source.axes(node.path) for scale in axis.scales} if fitting else ()
    return fitting[0] if len(fitting) == 1 and fitting[0] not in scales else ""


def find_class_names(source: Source, labels: str) -> str:
    """The path of a list of text beside the labels that names their numbers, or nothing."""
    for name in _CLASS_LISTS:
        node = _peek(source, paths.join(paths.parent(labels), name))
        if node and node.type and node.type.family is Family.TEXT and len(node.shape or ()) == 1:
            return node.path if node.path != labels else ""
    return ""


def _peek(source: Source, path: str) -> Node | None:
    try:
        node = source.node(path)
    except ReadError:
        return None
    return node if node.is_dataset and not node.problem else None


def _can_label(labels: Node | None, rows: Node, *, is_named_so: bool) -> bool:
    if not (labels and labels.type and labels.shape and rows.shape):
        return False
    if labels.shape[0] != rows.shape[0] or not labels.count:
        return False
    if is_named_so:
        is_simple = labels.type.is_real or labels.type.family is Family.TEXT
        return is_simple and len(labels.shape) <= 2 and labels.count <= labels.shape[0] * 30_000
    discrete = (Family.INTEGER, Family.ENUM, Family.BOOL, Family.TEXT)
    return labels.type.family in discrete and labels.shape[1:] in ((), (1,))
