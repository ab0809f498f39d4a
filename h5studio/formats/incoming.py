"""Data that a person brings to import or append: CSV, or any format that can be opened."""

from pathlib import Path

from h5studio.core import paths
from h5studio.core.encodings import head_text
from h5studio.core.errors import ReadError, RefusedError, StrPath
from h5studio.core.records import Node
from h5studio.core.source import Source
from h5studio.files.location import is_file, read_head
from h5studio.files.unrecognised import HEAD_BYTES
from h5studio.formats.delimited.options import CsvOptions
from h5studio.formats.delimited.source import open_csv
from h5studio.formats.detect import format_of, open_source

_OTHER_TEXT = (
    "version https://git-lfs",
    "<!doctype",
    "<html",
    "<?xml",
    "{",
    '["',
    "[{",
    "[[",
    "%pdf",
)
_WORKBOOKS = (".xlsx", ".xls", ".xlsm", ".ods", ".numbers")


def is_csv(file: StrPath) -> bool:
    """Whether this is text in no other format that can be opened."""
    if not is_file(Path(file)):
        return False
    try:
        format_of(file)
    except ReadError:
        text = head_text(read_head(Path(file), HEAD_BYTES))
        is_binary = any(char < "\t" for char in text)
        return bool(text) and not is_binary and not text.lstrip().lower().startswith(_OTHER_TEXT)
    return False


def open_incoming(file: StrPath, csv: CsvOptions | None = None) -> Source:
    """A CSV file has one dataset, `/table`."""
    path = Path(file)
    if is_csv(path):
        return open_csv(path, csv or CsvOptions())
    try:
        return open_source(path)
    except ReadError:
        if path.is_file():
            head = read_head(path, HEAD_BYTES)
            is_zipped = head.startswith(b"PK") and b"[Content_Types]" in head
            if path.suffix.lower() in _WORKBOOKS or is_zipped or head.startswith(b"\xd0\xcf\x11"):
                problem = "this is a spreadsheet's workbook"
                raise ReadError(problem, file=path, advice="Save the sheet as CSV") from None
        raise


def choose_dataset(source: Source, path: str | None = None) -> Node:
    """The dataset at `path`, or else the only one there is."""
    if path is not None:
        return source.dataset(paths.normalize(path))
    found = []
    for node in source.walk():
        if node.is_dataset and not node.same_as:
            found.append(node.path)
        if len(found) > 1000:
            break
    if len(found) != 1:
        raise RefusedError(
            f"it holds several datasets: {', '.join(found[:8])}"
            if found
            else "it holds no dataset",
            file=source.file,
            advice="Say which one to take" if found else "Choose another file",
        )
    return source.dataset(found[0])
