"""What sort of MATLAB value an object is."""

import re
from enum import StrEnum
from typing import Any

from h5studio.conventions.plain_attributes import items, one_text, whole_number
from h5studio.conventions.signs import MATLAB_CLASS
from h5studio.core import paths
from h5studio.core.errors import NotFoundError
from h5studio.core.records import Node
from h5studio.core.source import Source
from h5studio.core.text import decode

CLASS, FIELDS, SPARSE = MATLAB_CLASS, "MATLAB_fields", "MATLAB_sparse"
CONTENTS = "/#refs#"  # what the elements of cells and of struct arrays refer to
OBJECTS = "/#subsystem#"  # the properties of all objects, in one undocumented table
NAME = re.compile("[A-Za-z][A-Za-z0-9_]*")
NUMBER_CLASSES = {"float64": "double", "float32": "single"} | {
    name: name for bits in (8, 16, 32, 64) for name in (f"int{bits}", f"uint{bits}")
}


class Sort(StrEnum):
    UNMARKED = "plain HDF5"
    NUMBERS = "array"
    LOGICAL = "logical array"
    TEXT = "text"
    EMPTY = "empty array"
    SPARSE = "sparse matrix"
    CELL = "cell array"
    FIELD = "field of a struct array"
    STRUCT = "struct"
    STRUCT_ARRAY = "struct array"
    OBJECT = "object"


_BY_CLASS = dict.fromkeys(NUMBER_CLASSES.values(), Sort.NUMBERS) | {
    "logical": Sort.LOGICAL,
    "char": Sort.TEXT,
    "cell": Sort.CELL,
}


def class_of(source: Source, path: str) -> str:
    return one_text(source.attrs(path).get(CLASS))


def sort_of(source: Source, node: Node) -> Sort:
    attrs = {} if node.problem else source.attrs(node.path)
    name = one_text(attrs.get(CLASS))
    if not name:
        return Sort.FIELD if node.type and node.type.holds_references else Sort.UNMARKED
    if "MATLAB_object_decode" in attrs or name not in (*_BY_CLASS, "struct", "canonical empty"):
        return Sort.OBJECT
    if not node.is_group:
        is_empty = whole_number(attrs.get("MATLAB_empty"))
        return Sort.EMPTY if is_empty else _BY_CLASS.get(name, Sort.UNMARKED)
    if SPARSE in attrs:
        return Sort.SPARSE
    firsts = (source.node(paths.join(node.path, each)) for each in source.names(node.path, 1))
    is_array = any(one.is_dataset and sort_of(source, one) is Sort.FIELD for one in firsts)
    return Sort.STRUCT_ARRAY if is_array else Sort.STRUCT


def sort_at(source: Source, path: str) -> Sort | None:
    """None where there is no such object."""
    try:
        return sort_of(source, source.node(path))
    except NotFoundError:
        return None


def is_internal(path: str) -> bool:
    return paths.is_within(path, CONTENTS) or paths.is_within(path, OBJECTS)


def field_names(source: Source, path: str) -> list[str]:
    """Those that the struct has, in MATLAB's order."""
    listed = [_spelled(name) for name in items(source.attrs(path).get(FIELDS))]
    present = dict.fromkeys(source.ordered_names(path))
    return [name for name in dict.fromkeys([*listed, *present]) if name in present]


def _spelled(letters: Any) -> str:
    return "".join(decode(one) for one in items(letters) if isinstance(one, bytes | str))
