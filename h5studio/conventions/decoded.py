"""A file as its own library reads it: a `Source` laid over the stored one."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from h5studio.conventions.decoding import Decoding, Elementwise, MalformedError, Nested
from h5studio.conventions.table import conventions_of
from h5studio.core import paths, regions
from h5studio.core.errors import CrashError, Error
from h5studio.core.records import Attribute, Axis, Family, Kind, Node, Shape, Storage
from h5studio.core.regions import Region
from h5studio.core.source import Block, Fill, Source, SourceView
from h5studio.core.text import decode

if TYPE_CHECKING:
    from numpy.typing import NDArray

_MOST_KEPT = 256
# What odd attributes and layouts make NumPy and Python raise.
_MALFORMED = (Error, ArithmeticError, AttributeError, LookupError, TypeError, ValueError)


def decoded(source: Source) -> Source:
    """The source itself, where no convention decodes anything."""
    if isinstance(source, Decoded):
        return source
    view = Decoded(source)
    return view if view.conventions else source


def stored(source: Source) -> Source:
    return source.source if isinstance(source, Decoded) else source


def decoding_of(source: Source, path: str) -> Decoding | None:
    """How a source has decoded an object. None for a source of stored values."""
    return source.decoding(path) if isinstance(source, Decoded) else None


def notes_on(source: Source, path: str, advice: str = "") -> tuple[str, ...]:
    """What was done to an object's values. `advice` is added where they are not the stored ones."""
    found = decoding_of(source, path)
    if not (found and found.note):
        return ()
    return (f"{found.note} {advice}" if advice and found.changes_values else found.note,)


class Decoded(SourceView):
    """A decoded group is a dataset without members, though they can still be read by path."""

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.conventions = conventions_of(source, answering="decode")
        self._found: dict[str, Decoding | None] = {}

    def decoding(self, path: str, node: Node | None = None) -> Decoding | None:
        path = paths.normalize(path)
        if path not in self._found:
            if len(self._found) >= _MOST_KEPT:
                self._found.clear()
            self._found[path] = self._decoding(node or self.source.node(path))
        return self._found[path]

    def _decoding(self, node: Node) -> Decoding | None:
        try:
            found = (each.decode(node) for each in self.conventions if not node.is_damaged)
            return next(filter(None, found), None)
        except CrashError:
            raise
        except _MALFORMED as error:
            why = error.problem if isinstance(error, Error) else "its layout is not as expected"
            state = "Not decoded" if isinstance(error, MalformedError) else "It cannot be decoded"
            return Decoding(self.source, node, f"{state}: {why}. These are the stored values.")

    def _changing(self, path: str) -> Decoding | None:
        found = self.decoding(path)
        return found if found and found.changes_values else None

    def _reshaping(self, path: str) -> Decoding | None:
        found = self._changing(path)
        return None if isinstance(found, Elementwise) else found

    def node(self, path: str, *, follow: bool = True) -> Node:
        node = self.source.node(path, follow=follow)
        found = None if node.link and not node.link.leads_to else self.decoding(path, node)
        if not (found and found.changes_values):
            return node
        node = replace(node, shape=found.shape, type=found.type, children=0, problem="")
        if node.link:
            return replace(node, link=replace(node.link, leads_to=Kind.DATASET))
        return replace(node, kind=Kind.DATASET)

    def read_region(self, path: str, region: Region) -> NDArray[Any]:
        found = self._changing(path)
        return found.read(region) if found else self.source.read_region(path, region)

    def read_plainly(self, path: str, selection: Any) -> Any:
        import numpy as np

        if isinstance(whole := self.decoding(path), Nested):
            return whole.nested(selection)
        values, found = self.read(path, selection), self._changing(path)
        if values is None or not (found and found.type and found.type.family is Family.TEXT):
            return values
        return np.frompyfunc(decode, 1, 1)(values)

    def scan(
        self, path: str, region: Region | None = None, *, budget: int = regions.BLOCK_BYTES
    ) -> Iterator[Block | Fill]:
        import numpy as np

        found = self._changing(path)
        if found is None:
            yield from self.source.scan(path, region, budget=budget)
        elif not isinstance(found, Elementwise):
            yield from super().scan(path, region, budget=budget)
        else:
            for piece in self.source.scan(path, region, budget=budget):
                if isinstance(piece, Block):
                    yield Block(piece.region, found.decode(piece.values))
                else:
                    yield Fill(piece.count, found.decode(np.asarray(piece.value))[()])

    def axes(self, path: str) -> tuple[Axis, ...]:
        """Those of the format, where they still apply. `labelled_axes` has the conventions'."""
        return super().axes(path) if self._reshaping(path) else self.source.axes(path)

    def chunks(self, path: str) -> Shape | None:
        found = self._reshaping(path)
        return found.chunks if found else self.source.chunks(path)

    def storage(self, path: str) -> Storage:
        return Storage("decoded") if self._reshaping(path) else self.source.storage(path)

    def sizes(self, path: str, region: Region) -> NDArray[Any] | None:
        return None if self._reshaping(path) else self.source.sizes(path, region)

    def written_regions(self, path: str) -> Iterator[Region]:
        is_own = self._reshaping(path)
        return super().written_regions(path) if is_own else self.source.written_regions(path)

    def attributes(self, path: str) -> list[Attribute]:
        found, items = self.decoding(path), self.source.attributes(path)
        return [found.attribute(item) for item in items] if found else items

    def attribute_names(self, path: str) -> list[str]:
        return self.source.attribute_names(path)

    def keeps_order(self, path: str) -> bool:
        return self.source.keeps_order(path)

    def computation(self) -> Any:
        return self.source.computation()

    def verify(self) -> None:
        self.source.verify()
