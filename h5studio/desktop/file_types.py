"""The kinds of file that H5 Studio offers to open."""

import os
import sys
from dataclasses import dataclass

from h5studio.formats.table import FORMATS, UNTELLING_ENDINGS


@dataclass(frozen=True)
class FileType:
    title: str
    extensions: tuple[str, ...]
    mime_type: str  # empty where Linux has none that leaves out what we cannot open
    is_ours: bool = False  # opened by double-click; otherwise only offered under "Open with"


# The shared MIME database's x-hdf takes in HDF4 as well. The `file` command says x-hdf5.
HDF5_TYPE = FileType("HDF5 file", ("h5", "hdf5"), "application/x-hdf5", True)
_NAMED_TYPES = (
    HDF5_TYPE,
    FileType("Keras model", ("keras",), "application/x-keras-model", True),
    FileType("safetensors weights", ("safetensors",), "application/x-safetensors", True),
    FileType("HDF file", ("hdf",), ""),
    FileType("HDF-EOS5 data", ("he5",), "application/x-hdf-eos5"),
    FileType("netCDF data", ("nc",), "application/x-netcdf"),
    FileType("NeXus data", ("nxs",), "application/x-nexus"),
    FileType("AnnData matrix", ("h5ad",), "application/x-anndata"),
    FileType("MATLAB data", ("mat",), "application/x-matlab-data"),
)


def _other_types() -> list[FileType]:
    """The rest of the table of formats. A shared ending goes to the later, commoner format."""
    taken = {f".{end}" for kind in _NAMED_TYPES for end in kind.extensions} | {*UNTELLING_ENDINGS}
    kinds: list[FileType] = []
    for row in reversed(FORMATS):
        if ends := tuple(end[1:] for end in row.endings if end not in taken):
            kinds.insert(0, FileType(row.title, ends, f"application/x-{row.key}"))
        taken.update(row.endings)
    return kinds


FILE_TYPES = (*_NAMED_TYPES, *_other_types())


def launch_command() -> list[str]:
    """What starts this copy of the program, with no console window on Windows."""
    folder, name = os.path.split(sys.executable)
    is_frozen = getattr(sys, "frozen", False)
    windowed = os.path.join(folder, "H5 Studio.exe" if is_frozen else "pythonw.exe")
    program = windowed if name.endswith(".exe") and os.path.exists(windowed) else sys.executable
    return [program] if is_frozen else [program, "-P", "-m", "h5studio"]
