"""Keeping a MATLAB file loadable when it is joined, merged, grown, repacked or extracted from."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from h5studio.conventions.matlab.variables import (
    CLASS,
    CONTENTS,
    NAME,
    NUMBER_CLASSES,
    OBJECTS,
    Sort,
    class_of,
    field_names,
    is_internal,
    sort_at,
    sort_of,
)
from h5studio.core import paths, progress
from h5studio.core.amendments import USER_BLOCK, Amendments
from h5studio.core.errors import RefusedError
from h5studio.core.records import Node
from h5studio.core.source import Source

if TYPE_CHECKING:
    from h5studio.conventions.convention import Recode

_PLAIN = (Sort.NUMBERS, Sort.LOGICAL, Sort.TEXT)
_RESIZABLE = (*_PLAIN, Sort.CELL, Sort.FIELD)
_STRUCTS = (Sort.STRUCT, Sort.STRUCT_ARRAY)
_IN_MATLAB = "Do this in MATLAB, or extract the other variables first"


def class_attribute(name: str) -> Any:
    """MATLAB reads it only as text of a fixed length."""
    import numpy as np

    return np.bytes_(name)


def _variables(source: Source) -> Iterator[tuple[Node, Sort]]:
    """With the fields of structs."""
    for name in source.ordered_names(paths.ROOT):
        if not is_internal(path := paths.join(paths.ROOT, name)):
            top = source.node(path)
            for node in (top, *(source.walk(path) if top.is_group else ())):
                progress.advance(0)
                yield node, sort_of(source, node)


def row_axes(source: Source, axis: int | None) -> dict[str, int | None]:
    found: dict[str, int | None] = {n.path: None for n in source.walk() if is_internal(n.path)}
    for node, sort in _variables(source):
        shape = node.shape or ()
        is_one_text = sort is Sort.TEXT and shape[-1:] == (1,)
        if is_one_text or sort not in _RESIZABLE:
            found[node.path] = None
        elif sort not in _PLAIN and -len(shape) <= (axis or 0) < len(shape):
            # References that read alike in two files are not the same values.
            found[node.path] = (axis or 0) % len(shape)
    return found


def joining(sources: Sequence[Source]) -> Amendments:
    seen: dict[str, tuple[str, Source]] = {}
    for source in sources:
        for node, sort in _variables(source):
            what = f"{class_of(source, node.path)} {sort}".strip()
            if sort in _STRUCTS:
                what = f"{sort} of {', '.join(sorted(field_names(source, node.path)))}"
            first, other = seen.setdefault(node.path, (what, source))
            if first != what:
                problem = f"this MATLAB {what} cannot be joined to the {first} in {other.file.name}"
            elif other is not source and sort in (Sort.SPARSE, Sort.OBJECT):
                problem = f"a MATLAB {sort} cannot be joined"
            else:
                continue
            raise RefusedError(problem, file=source.file, path=node.path, advice=_IN_MATLAB)
    result = _side_by_side(sources)
    result.notes.append("Axis 0 as stored is the last axis in MATLAB, and -1 is its rows.")
    return result


def uniting(sources: Sequence[Source], roots: Sequence[str]) -> Amendments:
    result = _side_by_side(sources)
    for source, root in zip(sources, roots, strict=False):
        if not NAME.fullmatch(paths.name(root)):
            problem = f"MATLAB cannot load a struct that is called {paths.name(root)}"
            advice = "Give the file a name of letters, digits and underscores"
            raise RefusedError(problem, file=source.file, advice=advice)
        result.attributes[root, CLASS] = class_attribute("struct")
    seen: dict[str, tuple[Sort, str, Source]] = {}
    for source in () if roots else sources:
        for path in (paths.join(paths.ROOT, name) for name in source.names(paths.ROOT)):
            if is_internal(path):
                continue
            own = sort_of(source, source.node(path)), class_of(source, path)
            *first, other = seen.setdefault(path, (*own, source))
            # One side of a plain array can be kept whole. Anything else would become a mixture.
            if other is not source and (own != tuple(first) or own[0] not in (*_PLAIN, Sort.EMPTY)):
                raise RefusedError(
                    f"{other.file.name} has a variable of this name too",
                    file=source.file,
                    path=path,
                    advice="Rename one of them, or keep each file under its own group",
                )
    return result


def _side_by_side(sources: Sequence[Source]) -> Amendments:
    """Each file names the contents of its cells a, b, c and so on, so these get new names."""
    result = Amendments(removed={CONTENTS}, settled={USER_BLOCK})
    with_objects = [at for at, source in enumerate(sources) if sort_at(source, OBJECTS)]
    if len(with_objects) > 1:
        raise RefusedError(
            "like another of the files it holds MATLAB objects, whose tables cannot be united",
            file=sources[with_objects[1]].file,
            advice=_IN_MATLAB,
        )
    result.moved = {(at, OBJECTS): OBJECTS for at in with_objects}
    taken: set[str] = set()
    for at, source in enumerate(sources):
        if not sort_at(source, CONTENTS):
            continue
        for name in source.names(CONTENTS):
            new = name
            while new in taken:
                new += f"_{at}"
            result.moved[at, paths.join(CONTENTS, name)] = paths.join(CONTENTS, new)
            taken.add(new)
    return result


def require_resizable(source: Source, path: str) -> None:
    sort = sort_of(source, source.node(path))
    if sort is Sort.UNMARKED and paths.parent(path) != paths.ROOT:
        sort = sort_of(source, source.node(paths.parent(path)))
    if is_internal(path) or sort in (Sort.EMPTY, Sort.SPARSE, Sort.OBJECT):
        what = "cell or object" if is_internal(path) else sort
        raise RefusedError(
            f"this describes a MATLAB {what}, which would not load with other rows",
            file=source.file,
            path=path,
            advice="Do this in MATLAB",
        )


def recode_rows(source: Source, path: str, origin: Source, origin_path: str) -> Recode | None:
    ours = sort_of(source, source.node(path))
    theirs = sort_of(origin, origin.node(origin_path))
    if theirs in (Sort.EMPTY, Sort.OBJECT) or {ours, theirs} == {Sort.TEXT, Sort.NUMBERS}:
        raise RefusedError(
            f"a MATLAB {theirs} cannot be appended to the {ours} {path}", advice="Choose other data"
        )
    return only_logical if ours is Sort.LOGICAL else None


def only_logical(values: Any) -> Any:
    if ((values != 0) & (values != 1)).any():
        raise RefusedError("a MATLAB logical array holds only 0 and 1", advice="Give those")
    return values


def repacking(source: Source, retyped: Mapping[str, Any], compression: str) -> Amendments:
    import numpy as np

    if compression not in ("", "none", "gzip"):
        problem = f"MATLAB does not read {compression} without a plug-in"
        raise RefusedError(problem, file=source.file, advice="Choose gzip")
    result = Amendments()
    for path, dtype in retyped.items():
        name, sort = NUMBER_CLASSES.get(np.dtype(dtype).name), sort_at(source, path)
        if name is None:
            problem, advice = f"MATLAB has no {np.dtype(dtype).name}", "Choose float32"
        elif sort is not Sort.NUMBERS or (is_internal(path) and sort_at(source, OBJECTS)):
            problem = "MATLAB needs the parts of sparse matrices and objects in their own type"
            advice = "Repack only the other variables"
        else:
            result.attributes[path, CLASS] = class_attribute(name)
            continue
        raise RefusedError(problem, file=source.file, path=path, advice=advice)
    return result


def needed_with(source: Source, chosen: Sequence[str]) -> dict[str, str]:
    needed = {}
    for path in chosen:
        for variable in paths.lineage(path)[-1:]:
            if variable != path and not is_internal(path):
                needed[variable] = "a MATLAB variable loads only whole"
            if sort_at(source, variable) not in _PLAIN and sort_at(source, OBJECTS):
                needed[OBJECTS] = "the properties of MATLAB objects"
    return needed
