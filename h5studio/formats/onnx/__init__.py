"""ONNX: a graph of operations in a protocol buffer, with its tensors inside it or beside it."""

from pathlib import Path
from typing import TYPE_CHECKING

from h5studio.core.source import Source
from h5studio.files.spans import DamageError
from h5studio.formats.protobuf import varint

if TYPE_CHECKING:
    from h5studio.formats.writing import Writer

_GRAPH_TAG, _VERSION_TAG = 0x3A, 0x28
# Of the producer, its version, the domain, the description, an operator set and metadata.
_OTHER_TAGS = (0x12, 0x1A, 0x22, 0x32, 0x42, 0x72)


def recognises(path: Path, head: bytes) -> bool:
    """A model starts with the version of the format, and a few texts lead up to its graph."""
    if len(head) < 4 or head[0] != 8 or not 1 < head[1] < 64:
        return False
    at = 2
    try:
        while at < len(head) and head[at] in (_VERSION_TAG, *_OTHER_TAGS):
            number, after = varint(head, at + 1)
            at = after + number * (head[at] != _VERSION_TAG)
    except DamageError:
        return False
    return head[at] == _GRAPH_TAG if at < len(head) else head[2] == 0x12 and head[3] < 0x80


def open_source(path: Path) -> Source:
    from h5studio.formats.onnx.source import OnnxSource

    return OnnxSource(path)


def writer() -> "Writer":
    from h5studio.formats.onnx.writing import OnnxWriter

    return OnnxWriter()
