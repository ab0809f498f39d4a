"""Naming a file that is in none of the formats we read."""

import re
from pathlib import Path

from h5studio.core.encodings import head_text
from h5studio.core.errors import ReadError
from h5studio.core.sizes import format_size
from h5studio.files.drivers import driver_refusal
from h5studio.files.location import FileSpan

HEAD_BYTES = 4096
UNREAD_ENDINGS = (".csv", ".zip")

_DOWNLOAD = "Download it again from the file's direct (raw) link"
_UNPACK = "Unpack it, then open what is inside"
_SUPPORTED = (
    "H5 Studio reads HDF5, Keras, TensorFlow, PyTorch, safetensors, ONNX, TFLite, GGUF and NumPy"
)
_JOIN = "Join all the pieces in order (with `cat`, or the program that cut them) and open that"

_MAGIC = (
    (rb"\x0e\x03\x13\x01", "an HDF4 file, not HDF5", "Convert it with h4toh5"),
    (
        rb"CDF[\x01\x02\x05]",
        "a classic netCDF file, not HDF5",
        "Convert it with `nccopy -k nc4`",
    ),
    (rb"MATLAB 5\.0", "a MATLAB file older than 7.3, not HDF5", "Save it again with -v7.3"),
    (
        rb"\x89HDF(\n\x1a\n|\r\r?\n\x1a\r\n)|(\xef\xbf\xbd|\xc2\x89)HDF",
        "an HDF5 file that was damaged by being copied as text",
        "Copy it again in binary mode; in Git, mark it `binary` in .gitattributes",
    ),
    (
        rb"\x80[\x02\x03][\]}(c)X]|\x80[\x04\x05][\x95\]}(]",
        "a Python pickle, not HDF5",
        "It is never loaded here, as that can run code in it. Save the arrays as HDF5 or .npz",
    ),
    (
        rb"PK\x03\x04.{26}[^/]+/(data/(weights|constants|sample_inputs)/|archive_format)",
        "a program from torch.export, which is not read here",
        "Save its state_dict with torch.save",
    ),
    (rb"\x1f\x8b\x08", "a gzip archive", _UNPACK),
    (rb"BZh[1-9]", "a bzip2 archive", _UNPACK),
    (rb"\xfd7zXZ\x00", "an xz archive", _UNPACK),
    (rb"\x28\xb5\x2f\xfd", "a Zstandard archive", _UNPACK),
    (rb"7z\xbc\xaf\x27\x1c", "a 7-Zip archive", _UNPACK),
    (rb"Rar!\x1a\x07", "a RAR archive", _UNPACK),
    (rb".{257}ustar", "a tar archive", _UNPACK),
    (rb"PAR1", "a Parquet file, not HDF5", _SUPPORTED),
    (rb"SQLite format 3\x00", "an SQLite database, not HDF5", _SUPPORTED),
    (rb"%PDF-", "a PDF document, not HDF5", _SUPPORTED),
    (rb"\x89PNG\r\n|\xff\xd8\xff", "a picture, not HDF5", _SUPPORTED),
    (
        rb"\x00\x05\x16\x07",
        "the metadata that macOS keeps beside a file",
        "Open the file whose name lacks the leading `._`",
    ),
)
_PIECE_NAME = re.compile(r"(\.(h5|hdf5?|keras)[._-]?(part[._-]?)?([a-z]{2}|\d+)|^x[a-z]{2})$", re.I)


def unrecognised(path: Path, head: bytes) -> ReadError:
    """The error for a file that starts with `head`, saying what it is as far as can be told."""
    what, advice = _identify(path, head)
    return driver_refusal(path) or ReadError(f"this is {what}", file=path, advice=advice)


def _identify(path: Path, head: bytes) -> tuple[str, str]:
    if not head:
        return "an empty file (0 bytes)", "Its download or save never finished; get it again"
    for pattern, what, advice in _MAGIC:
        if re.match(pattern, head, re.DOTALL):
            return what, advice
    if head.startswith(b"PK\x03\x04"):
        return _identify_zip(path)
    if _PIECE_NAME.search(path.name):
        return "not HDF5; by its name it is a byte piece of a larger file", _JOIN
    if not head.strip(b"\0"):
        return (
            "not HDF5: it starts with nothing but zero bytes",
            "Its download or save probably never finished; get it again",
        )
    text = _as_text(head)
    if text is not None:
        return _identify_text(text)
    return (
        "not an HDF5 file, nor in another format that H5 Studio reads",
        "Its start may be damaged, or it may be one piece of a file that was cut up",
    )


def _identify_zip(path: Path) -> tuple[str, str]:
    import zipfile  # every reader imports this module as it starts

    try:
        zipfile.ZipFile(FileSpan(path).stream()).close()
    except (OSError, ValueError, NotImplementedError, zipfile.BadZipFile):
        return "a zip archive that is truncated or damaged", "Download or copy it again"
    return "a zip archive", _UNPACK


def _as_text(head: bytes) -> str | None:
    text = head_text(head)
    return None if re.search("[\x00-\x08\x0e-\x1a]", text) else text.lstrip()


def _identify_text(text: str) -> tuple[str, str]:
    if text.startswith("version https://git-lfs"):
        size = re.search(r"^size (\d{1,18})\s*$", text, re.MULTILINE)
        real = f"the {format_size(int(size[1]))} file" if size else "the file"
        return f"a Git LFS pointer, not {real} that it stands for", "Run `git lfs pull` to fetch it"
    if re.match(r"(\.\./)*(\.git)?/annex/objects/", text):
        return "a git-annex pointer, not the file itself", "Run `git annex get` to fetch it"
    if text.startswith("<") and re.search(r"<(!doctype html|html|head|body)\b", text, re.I):
        return "a saved web page (HTML), not HDF5", _DOWNLOAD
    if text.startswith("<"):
        return "an XML document, not HDF5; perhaps a server's error message", _DOWNLOAD
    if text.startswith(("{", "[")):
        return "JSON text, not HDF5", "If it describes a model, open the weights file beside it"
    return "a text file, not HDF5", _SUPPORTED
