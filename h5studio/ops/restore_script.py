"""The script that goes with a set of parts, and merges them where H5 Studio is not installed."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

from h5studio.core import progress
from h5studio.files.location import FileSpan, is_file, read_head
from h5studio.files.resources import resource
from h5studio.files.spans import Span
from h5studio.hdf5.parts.header import read_part

_BYTES_A_PART = 72


def _template() -> str:
    return resource("restore.py").read_text(encoding="ascii")


def script_size(parts: int) -> int:
    return len(_template()) + (parts + 3) * _BYTES_A_PART


def is_script(file: Path) -> bool:
    if file.suffix != ".py" or not is_file(file):
        return False
    first_line = _template().partition("\n")[0].encode()
    return read_head(file, len(first_line)) == first_line


def write_script(file: Path, original: Span, parts: Sequence[Path], *, is_folder: bool) -> None:
    """It has checksums of its own, since Python's standard library lacks that of the parts."""
    spans, first = [FileSpan(part) for part in parts], read_part(parts[0])
    assert first is not None
    progress.begin("Taking checksums", original.size + sum(span.size for span in spans))
    described = {
        "identity": first.header.identity.hex(),
        "folder": is_folder,
        "original": _sha256(original),
        "parts": [_sha256(span) for span in spans],
    }
    file.write_bytes(_template().replace("SET_AS_JSON", json.dumps(described, indent=1)).encode())


def _sha256(span: Span) -> str:
    digest = hashlib.sha256()
    for block in span.blocks():
        digest.update(block)
        progress.advance(len(block))
    return digest.hexdigest()
