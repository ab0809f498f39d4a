"""AnnData: matrices of observations by variables, with a table about each axis."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from h5studio.conventions import frames
from h5studio.conventions.convention import Convention
from h5studio.conventions.decoding import Decoding
from h5studio.conventions.signs import SPARSE_ENCODINGS, encoding_of
from h5studio.core import paths
from h5studio.core.amendments import AfterAppend, Amendments, Written
from h5studio.core.errors import NotFoundError, RefusedError, blamed_on
from h5studio.core.records import Axis, Node
from h5studio.core.source import Source

if TYPE_CHECKING:
    from h5studio.conventions.convention import Rows
    from h5studio.core.changes import Change

IN_ANNDATA = "Make this change with anndata"
SPARSE = SPARSE_ENCODINGS
SLOTS = ("X", "layers", "obs", "obsm", "obsp", "raw", "uns", "var", "varm", "varp")
_BY_OBSERVATION = ("/X", "/layers", "/obs", "/obsm", "/obsp", "/raw")
_BY_VARIABLE = ("/X", "/layers", "/var", "/varm", "/varp")
_CONCATENATE = "Concatenate the files: h5studio merge FILE MORE --concat -o OUT"


class AnnData(Convention):
    def kind_of_file(self) -> str:
        return "MuData" if encoding_of(self.source, paths.ROOT) == "MuData" else "AnnData"

    def decode(self, node: Node) -> Decoding | None:
        from h5studio.conventions.anndata import elements

        encoding = encoding_of(self.source, node.path) if node.is_group else ""
        if encoding in SPARSE:
            return elements.Sparse(self.source, node)
        if encoding == "dataframe":
            return elements.decoded_frame(self.source, node)
        return elements.LoneColumn(self.source, node) if is_composite(encoding) else None

    def label_decoded_axes(self, path: str, axes: tuple[Axis, ...]) -> tuple[Axis, ...]:
        names = axis_names(path)
        if len(names) > len(axes) or any(axis.label or axis.scales for axis in axes):
            return axes
        return (*(Axis(paths.name(name)) for name in names), *axes[len(names) :])

    def uniting(self, sources: Sequence[Source], roots: Sequence[str]) -> Amendments | None:
        elements = (node.path for node in self.source.walk() if node.is_group and not node.link)
        found = {path: () for path in elements if is_composite(encoding_of(self.source, path))}
        wholes = {"/obs": _BY_OBSERVATION, "/var": _BY_VARIABLE, "/raw": ()}
        return None if roots else Amendments(wholes={**found, **wholes})

    def row_axes(self, axis: int | None) -> Mapping[str, int | None]:
        source, found = self.source, dict[str, int | None]()
        for node in source.walk():
            if node.is_dataset and paths.parts(node.path)[0] in SLOTS:
                element = outermost(source, node.path)
                has_rows = axis_names(element)[:1] == ("/obs",) and bool(node.shape)
                is_other = element.startswith("/obsp/") or encoding_of(source, element) in SPARSE
                names = paths.parts(node.path.removeprefix(element))
                is_label = any(
                    name == "categories"
                    and encoding_of(source, paths.parent(part)) == "categorical"
                    for name, part in zip(names[::-1], paths.lineage(node.path), strict=False)
                )
                found[node.path] = 0 if has_rows and not (is_other or is_label) else None
        return found

    def joining(self, sources: Sequence[Source], axis: int | None) -> Amendments | None:
        from h5studio.conventions.anndata.joining import IN_ANNDATA, Joining

        if axis not in (None, 0):
            raise RefusedError(
                "AnnData files are joined by their observations",
                file=self.source.file,
                advice="Leave out the axis, or use anndata.concat(axis='var')",
            )
        for source in sources:
            _require_current(source)
        with frames.refusing_malformed(self.source, "", IN_ANNDATA):
            return Joining(sources).result

    def selecting(self, axes: Mapping[str, int], rows: Rows, count: int) -> Amendments | None:
        from h5studio.conventions.anndata.elements import Matrix
        from h5studio.conventions.anndata.matrices import Piece, dense_blocks, sparse_datasets

        source, known, result = self.source, self.row_axes(None), Amendments()
        if known.keys().isdisjoint(axes):
            return None
        _require_current(source)
        for path, axis in known.items():
            if axes.get(path) != axis:
                raise RefusedError(
                    "only the observations of an AnnData file can be selected, all in step",
                    file=source.file,
                    path=path,
                    advice="Select by a column of /obs",
                )
        chosen = np.concatenate([np.zeros(0, int), *rows()])
        for path in _matrices(source):
            with frames.refusing_malformed(source, path, IN_ANNDATA):
                is_pairwise, encoding = path.startswith("/obsp/"), encoding_of(source, path)
                if not (is_pairwise or encoding in SPARSE):
                    continue
                matrix = Matrix.at(source, path)
                piece = Piece(0, matrix, chosen, chosen if is_pairwise else None)
                if encoding not in SPARSE:
                    blocks = partial(dense_blocks, [piece])
                    result.datasets[path] = Written(piece.shape, None, blocks, "selected")
                    continue
                found = sparse_datasets(
                    [source], [piece], matrix.dtype, matrix.by_columns, "selected"
                )
                result.datasets |= {paths.join(path, name): each for name, each in found.items()}
                result.attributes[path, "shape"] = np.array(piece.shape, np.int64)
        return result

    def appending(self, path: str, axis: int, together: Sequence[str]) -> AfterAppend | None:
        is_free = path.startswith("/uns/") and outermost(self.source, path) == path
        if paths.parts(path)[0] in SLOTS and not is_free:
            raise RefusedError("one part of an AnnData file cannot grow alone", advice=_CONCATENATE)
        return None

    def check_new_dataset(self, path: str) -> None:
        if not (path.startswith("/uns/") and outermost(self.source, path) == path):
            raise RefusedError(
                "anndata could not read the file with a dataset of any length here",
                advice="Give it a path in /uns",
            )

    def editing(self, changes: Sequence[Change], after: Source) -> Amendments | None:
        from h5studio.conventions.anndata.editing import amendments

        return amendments(changes, after)

    def repacking(self, retyped: Mapping[str, Any], compression: str) -> Amendments | None:
        source = self.source
        for path, dtype in retyped.items():
            with blamed_on(source.file, path):
                is_sparse = encoding_of(source, paths.parent(path)) in SPARSE
                if dtype.name not in ("float32", "float64", *["float16"] * (not is_sparse)):
                    what = f"{dtype.name}{' in a sparse matrix' * is_sparse}"
                    raise RefusedError(f"anndata cannot use {what}", advice="Choose float32")
                if encoding_of(source, paths.parent(path)) == "categorical":
                    labels = source.read(path)
                    if not np.array_equal(labels.astype(dtype), labels):
                        raise RefusedError("rounding would change categories", advice=IN_ANNDATA)
        if compression in ("", "none", "gzip", "lzf"):
            return None
        return Amendments(warnings=[f"anndata reads {compression} only after `import hdf5plugin`."])

    def needed_with(self, chosen: Sequence[str]) -> Mapping[str, str]:
        needed = {}
        for path in chosen:
            if (element := outermost(self.source, path)) != path:
                needed[element] = f"anndata cannot read {path} without the rest of it"
            raw = ("/raw/X", "/raw/var", "/obs") if path.startswith("/raw") else ()
            for other in (*axis_names(element), *raw):
                if self.source.has(other) and not paths.is_within(other, path):
                    needed.setdefault(other, "anndata takes the shape and the names from it")
        return needed


def is_composite(encoding: str) -> bool:
    """Whether such an element is a group whose members mean nothing alone."""
    return encoding in (*SPARSE, "dataframe", "categorical", "awkward-array") or (
        encoding.startswith("nullable-")
    )


def outermost(source: Source, path: str) -> str:
    """The element that an object is part of, or else the object."""
    above = reversed(paths.lineage(path)[1:])
    return next((each for each in above if is_composite(encoding_of(source, each))), path)


def children(source: Source, group: str) -> list[str]:
    with suppress(NotFoundError):
        if source.node(group).is_group:
            return [paths.join(group, name) for name in source.ordered_names(group)]
    return []


def axis_names(element: str) -> tuple[str, ...]:
    """The table that each leading axis of an element must match."""
    match paths.parts(element):
        case ["X"] | ["layers", _]:
            return "/obs", "/var"
        case ["raw", "X"]:
            return "/obs", "/raw/var"
        case ["obsp" | "varp" as slot, _]:
            return (f"/{slot[:3]}",) * 2
        case ["obs" | "var" as slot] | ["obsm" | "varm" as slot, _]:
            return (f"/{slot[:3]}",)
        case ["raw", "var"] | ["raw", "varm", _]:
            return ("/raw/var",)
    return ()


def _matrices(source: Source) -> Iterator[str]:
    """Those that have a row for each observation."""
    yield from (path for path in ("/X", "/raw/X") if source.has(path))
    for slot in ("/layers", "/obsm", "/obsp"):
        yield from children(source, slot)


def _require_current(source: Source) -> None:
    is_odd = any(encoding_of(source, path) == "awkward-array" for path in children(source, "/obsm"))
    if is_odd or encoding_of(source, paths.ROOT) != "anndata":
        raise RefusedError(
            "it holds an awkward array"
            if is_odd
            else "it is not as anndata 0.8 or later writes it",
            file=source.file,
            advice=IN_ANNDATA if is_odd else "Read it and write it again with anndata first",
        )
