"""Keeping true the attributes by which one NeXus object names another."""

from collections.abc import Sequence
from typing import Any

from h5studio.conventions.nexus.plots import MOST_MEMBERS, names_in, read_plot
from h5studio.conventions.plain_attributes import one_text, texts
from h5studio.core import paths
from h5studio.core.amendments import Amendments
from h5studio.core.changes import Change, Delete, Move, SetAttribute, moved
from h5studio.core.errors import NotFoundError, RefusedError
from h5studio.core.source import Source
from h5studio.core.text import listed

_OF_GROUPS = ("signal", "axes", "auxiliary_signals", "default")
_OF_FIELDS = ("axes", "uncertainties")
_PATHS = ("target", "depends_on")  # the first is the one true name of a linked object


def kept_true(changes: Sequence[Change], after: Source) -> Amendments:
    result = Amendments()
    removals = [change for change in changes if isinstance(change, Move | Delete)]
    for at, change in enumerate(removals):
        group = _finally(paths.parent(change.path), removals[at + 1 :])
        is_renamed = isinstance(change, Move) and paths.parent(change.to) == paths.parent(
            change.path
        )
        new = paths.name(change.to) if isinstance(change, Move) and is_renamed else ""
        if _exists(after, group) and not _exists(after, paths.join(group, paths.name(change.path))):
            _rename(after, group, paths.name(change.path), new, result)
    for node in after.walk() if removals else ():
        attrs = {} if node.link or node.problem else after.attrs(node.path)
        for name in _PATHS:
            old = one_text(attrs.get(name))
            if old.startswith("/") and not _exists(after, old):
                if _exists(after, path := _finally(old, removals)):
                    result.attributes[node.path, name] = path
                elif name == "target":
                    result.attributes[node.path, name] = None
    for edit in changes:
        if isinstance(edit, SetAttribute) and edit.name == "axes" and not removals:
            plot = read_plot(after, edit.path) if _exists(after, edit.path) else None
            if plot and plot.problems:
                result.warnings.append(f"The plot of {plot.group}: {listed(plot.problems)}.")
    return result


def _finally(path: str, changes: Sequence[Move | Delete]) -> str:
    for change in changes:
        path = moved(path, change.path, change.to) if isinstance(change, Move) else path
    return path


def _exists(source: Source, path: str) -> bool:
    try:
        source.node(paths.normalize(path), follow=False)
    except NotFoundError:
        return False
    return True


def _rename(after: Source, group: str, old: str, new: str, result: Amendments) -> None:
    """Without a `new` name, the member has left the group."""
    members = [paths.join(group, name) for name in after.names(group, MOST_MEMBERS)]
    fields = [path for path in members if after.node(path).shape and not after.node(path).problem]
    for holder in (group, *fields):
        attrs = after.attrs(holder) | {
            n: v for (p, n), v in result.attributes.items() if p == holder
        }
        for name in _OF_GROUPS if holder == group else _OF_FIELDS:
            if old not in (names := names_in(attrs.get(name))):
                continue
            if not new and name not in ("default", "uncertainties"):
                raise RefusedError(
                    f"the attribute {name} of {holder} names it, so the NeXus plot needs it",
                    file=after.file,
                    path=paths.join(group, old),
                    advice="Change that attribute first",
                )
            renamed = [new if each == old else each for each in names]
            result.attributes[holder, name] = _spelled_like(attrs[name], renamed) if new else None
        if holder == group and (indices := attrs.get(f"{old}_indices")) is not None:
            result.attributes[group, f"{old}_indices"] = None
            if new:
                result.attributes[group, f"{new}_indices"] = indices
    if new and paths.join(group, f"{old}_errors") in fields:
        result.attributes[paths.join(group, new), "uncertainties"] = f"{old}_errors"


def _spelled_like(stored: Any, names: list[str]) -> Any:
    return ":".join(names) if len(texts(stored)) == 1 else names


def without_the_rest(source: Source, chosen: Sequence[str]) -> Amendments:
    """Attributes that name what is not extracted are left out."""

    def is_kept(path: str) -> bool:
        return any(paths.is_within(path, top) or paths.is_within(top, path) for top in chosen)

    result = Amendments()
    for node in (source.node(paths.ROOT), *source.walk()):
        if node.link or node.problem or not is_kept(node.path):
            continue
        attrs = source.attrs(node.path)
        named = {"target": one_text(attrs.get("target")) or node.path}
        if name := one_text(attrs.get("default")):
            named["default"] = paths.join(node.path, name)
        result.attributes |= {
            (node.path, n): None for n, path in named.items() if not is_kept(path)
        }
    return result
