"""MATLAB's values from the stored ones. It stores columns first, so HDF5 has the axes reversed."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from h5studio.conventions.decoded import Decoded
from h5studio.conventions.decoding import Decoding, MalformedError, Nested
from h5studio.conventions.matlab.variables import (
    NUMBER_CLASSES,
    SPARSE,
    Sort,
    class_of,
    field_names,
    sort_of,
)
from h5studio.conventions.plain_attributes import whole_number
from h5studio.conventions.sparse import Compressed
from h5studio.core import paths, progress, regions
from h5studio.core.errors import ReadError
from h5studio.core.numpy_types import TEXT, data_type
from h5studio.core.records import Family, Node
from h5studio.core.regions import Region
from h5studio.core.source import Source
from h5studio.core.text import decode, encode, shape_text

_MOST_AXES = 32
_MOST_LETTERS = 100_000_000
_MOST_LEVELS = 100
_MOST_SHOWN = 10_000  # letters of a text in a cell
_RUN = 1 << 18  # elements that are quick to read together
_DTYPES = {matlab: numpy for numpy, matlab in NUMBER_CLASSES.items()} | {"logical": "bool"}


def decoding_for(source: Source, node: Node) -> Decoding | None:
    made = _DECODINGS.get(sort_of(source, node))
    return made(source, node) if made else None


def _number_type(node: Node, name: str) -> np.dtype[Any]:
    type = node.type
    if type and [field for field, _ in type.fields] == ["real", "imag"]:
        return np.dtype(np.complex64 if name == "single" else np.complex128)
    if type is None or not (type.is_real or type.family is Family.COMPLEX):
        raise MalformedError(f"it is marked as MATLAB's {name}, but holds no numbers")
    return np.dtype(bool if name == "logical" else type.name)


def _numbers(stored: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    if not stored.dtype.names:
        return stored.astype(dtype, copy=False)
    values = np.empty(stored.shape, dtype)
    values.real, values.imag = stored["real"], stored["imag"]
    return values


class _Transposed(Decoding):
    def __init__(self, source: Source, node: Node, note: str) -> None:
        super().__init__(source, node, note)
        if node.shape is None or node.type is None:
            raise MalformedError("it has a MATLAB class, but no values")
        self.shape = node.shape[::-1]
        self.chunks = (source.chunks(node.path) or regions.block_shape(node.shape, 1, _RUN))[::-1]

    def read(self, region: Region) -> NDArray[Any]:
        return super().read(region[::-1]).T


class _Array(_Transposed):
    def __init__(self, source: Source, node: Node) -> None:
        name = class_of(source, node.path)
        super().__init__(source, node, f"A MATLAB {name} array, in MATLAB's order of axes.")
        self._dtype = _number_type(node, name)
        self.type = data_type(self._dtype)
        self.is_only_transposed = bool(node.type and node.type.is_real)

    def read(self, region: Region) -> NDArray[Any]:
        return _numbers(super().read(region), self._dtype)


class _Text(Decoding):
    """Each row of characters is one text, and a single row is a scalar."""

    no_figures = "it is MATLAB text"

    def __init__(self, source: Source, node: Node) -> None:
        super().__init__(source, node, "MATLAB text.")
        if len(node.shape or ()) < 2 or not node.type or node.type.family is not Family.INTEGER:
            raise MalformedError("it is marked as MATLAB text, but is no matrix of characters")
        rows, self._letters, *pages = (node.shape or ())[::-1]
        if self._letters > _MOST_LETTERS:
            raise MalformedError(f"its text is longer than {_MOST_LETTERS:,} characters")
        self.shape = () if rows == 1 and not pages else (rows, *pages)
        self.type = replace(TEXT, itemsize=max(1, self._letters * node.type.itemsize))

    def read(self, region: Region) -> NDArray[Any]:
        rows, *pages = region or (range(1),)
        codes = super().read((*pages[::-1], range(self._letters), rows)).T
        width = 4 if codes.itemsize > 2 else 2
        codes = np.moveaxis(codes, 1, -1).astype(f"<u{width}", order="C")
        values = np.empty(codes.shape[:-1], object)
        for place in np.ndindex(values.shape):
            values[place] = encode(codes[place].tobytes().decode(f"utf-{8 * width}-le", "replace"))
        return values.reshape(regions.shape_of(region))


class _Empty(Decoding):
    """Its size is stored in place of its values."""

    def __init__(self, source: Source, node: Node) -> None:
        name = class_of(source, node.path)
        is_size = node.type and node.type.family is Family.INTEGER and node.count <= _MOST_AXES
        size = tuple(np.ravel(source.read(node.path)).tolist()) if is_size else ()
        if not size or min(size) < 0 or (min(size) and (name != "struct" or max(size) > 1)):
            raise MalformedError("it is marked as empty, but does not hold an empty size")
        super().__init__(source, node, f"An empty MATLAB {name} array, {shape_text(size)}.")
        self.no_figures = "it is empty"
        self._dtype = np.dtype(_DTYPES.get(name, float if name == "canonical empty" else object))
        self.shape, self.type = size, data_type(self._dtype)
        if name == "char" and max(size[0], 1) == 1:
            self.shape = ()
        elif name == "char":
            self.shape = (size[0], *size[2:])
        elif min(size):
            self.shape, self.note = (0,), "A MATLAB struct without fields."

    def read(self, region: Region) -> NDArray[Any]:
        return np.full(regions.shape_of(region), b"" if self._dtype.hasobject else 0, self._dtype)


class _Sparse(Decoding):
    def __init__(self, source: Source, node: Node) -> None:
        super().__init__(source, node)
        names = "jc", "ir", "data"
        starts, places, data = (paths.join(node.path, name) for name in names)
        rows, name = whole_number(source.attrs(node.path)[SPARSE]), class_of(source, node.path)
        (ends,) = source.dataset(starts).shape or ()
        count = int(source.read(starts, -1))
        parts = [source.dataset(path) for path in (data, places) if count]
        if (
            rows is None
            or rows < 0
            or any(len(p.shape or ()) != 1 or p.count < count for p in parts)
        ):
            raise MalformedError("the parts of this sparse matrix do not fit together")
        self._dtype = _number_type(parts[0], name) if parts else np.dtype(_DTYPES[name])
        self.shape, self.type = (rows, ends - 1), data_type(self._dtype)
        self.chunks = regions.block_shape(self.shape[::-1], 1, _RUN)[::-1]
        self.note = f"A MATLAB sparse matrix. Of its values, {count:,} are stored; the rest are 0."
        self._matrix = Compressed(node.path, names, self.shape, True, count)

    def read(self, region: Region) -> NDArray[Any]:
        return self._matrix.dense(self.source, region, self._dtype, _numbers)


class _Cells(_Transposed, Nested):
    """Views show each element as a text. Python gets the values themselves."""

    no_figures = "it is a MATLAB cell array"

    def __init__(self, source: Source, node: Node) -> None:
        what = sort_of(source, node)
        note = f"A MATLAB {what}. Larger elements are named, with the place of their values."
        super().__init__(source, node, note)
        if not (node.type and node.type.family is Family.REFERENCE):
            raise MalformedError("it is marked as a MATLAB cell array, but holds no references")
        self.type, self.chunks = TEXT, None

    def references(self, region: Region) -> Any:
        return super().read(region)

    def read(self, region: Region) -> NDArray[Any]:
        found: NDArray[Any] = self.references(region)
        for place in np.ndindex(found.shape):
            progress.advance(0)
            found[place] = encode(_in_words(self.source, found.item(place).path))
        return found

    def nested(self, selection: Any) -> Any:
        return _Unpacking(self.source).cells(self, selection, ())


class _Struct(Nested):
    def __init__(self, source: Source, node: Node) -> None:
        super().__init__(source, node, "A MATLAB struct.")
        self.size: tuple[int, ...] = ()
        if sort_of(source, node) is Sort.STRUCT_ARRAY:
            fields = (paths.join(node.path, name) for name in source.names(node.path))
            shapes = {source.node(path).shape or () for path in fields}
            if len(shapes) > 1:
                raise MalformedError("the fields of this struct array differ in size")
            self.size = shapes.pop()[::-1]
            self.note = f"A MATLAB struct array, {shape_text(self.size)}."

    def nested(self, selection: Any) -> Any:
        return _Unpacking(self.source).struct(self, selection, ())


class _Object(Decoding):
    def __init__(self, source: Source, node: Node) -> None:
        name = class_of(source, node.path)
        note = f"A MATLAB {name} object. What is stored here is its handle, and not its value."
        super().__init__(source, node, note)
        self.no_figures = f"it is a MATLAB {name} object"


_DECODINGS: dict[Sort, Any] = {
    Sort.NUMBERS: _Array,
    Sort.LOGICAL: _Array,
    Sort.TEXT: _Text,
    Sort.EMPTY: _Empty,
    Sort.SPARSE: _Sparse,
    Sort.CELL: _Cells,
    Sort.FIELD: _Cells,
    Sort.STRUCT: _Struct,
    Sort.STRUCT_ARRAY: _Struct,
    Sort.OBJECT: _Object,
}


def _in_words(source: Source, path: str | None) -> str:
    if path is None:
        return "[]"
    try:
        found = decoding_for(source, source.node(path))
    except (MalformedError, ReadError):
        found = None
    if isinstance(found, _Text | _Empty) and found.shape == () and found.stored.count < _MOST_SHOWN:
        return decode(found.read(()).item())
    if isinstance(found, _Empty):
        return "[]"
    if isinstance(found, _Array) and found.stored.count == 1:
        return str(found.read(regions.whole(found.shape or ())).flat[0])
    size = found.size if isinstance(found, _Struct) else found and found.shape
    size = None if isinstance(found, _Object) else size
    words = [shape_text(size) if size else "", class_of(source, path) if found else "object"]
    return f"<{' '.join(filter(None, words))} at {path}>"


class _Unpacking:
    """Cells as arrays of objects, and structs as dicts. An object is named in a text."""

    def __init__(self, source: Source) -> None:
        self._source, self._view = source, Decoded(source)
        self._done: dict[str, Any] = {}

    def cells(self, cells: _Cells, selection: Any, above: tuple[str, ...]) -> Any:
        region, finish = regions.resolve(selection, cells.shape or ())
        found = cells.references(region)
        for place in np.ndindex(found.shape):
            found[place] = self._value(found[place].path, (*above, cells.stored.path))
        return found[finish]

    def struct(self, struct: _Struct, selection: Any, above: tuple[str, ...]) -> Any:
        path = struct.stored.path
        fields = {name: paths.join(path, name) for name in field_names(self._source, path)}
        region, finish = regions.resolve(selection, struct.size)
        if not struct.size:
            return {name: self._value(at, (*above, path)) for name, at in fields.items()}
        columns = {
            name: self.cells(
                _Cells(self._source, self._source.node(at)), regions.as_slices(region), above
            )
            for name, at in fields.items()
        }
        records = np.empty(regions.shape_of(region), object)
        for place in np.ndindex(records.shape):
            records[place] = {name: column[place] for name, column in columns.items()}
        return records[finish]

    def _value(self, path: str | None, above: tuple[str, ...]) -> Any:
        if path in above or len(above) > _MOST_LEVELS:
            problem = f"its cells contain themselves, or lie over {_MOST_LEVELS} deep"
            raise ReadError(problem, file=self._source.file, path=above[0], advice="Read it raw")
        if path is not None and path not in self._done:
            self._done[path] = self._unpacked(path, above)
        return None if path is None else self._done[path]

    def _unpacked(self, path: str, above: tuple[str, ...]) -> Any:
        try:
            found = decoding_for(self._source, self._source.node(path))
        except MalformedError:
            return self._source.read(path)
        if isinstance(found, _Cells):
            return self.cells(found, (), above)
        if isinstance(found, _Struct):
            return self.struct(found, (), above)
        if isinstance(found, _Object):
            return _in_words(self._source, path)
        return self._view.read_plainly(path, ())
