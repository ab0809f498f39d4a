"""Naming the members of a file that HDF5's family or split driver has spread over several."""

import re
from contextlib import suppress
from pathlib import Path

from h5studio.core.errors import ReadError
from h5studio.files.location import is_file, read_head

# The superblock is followed by the name of the driver that is needed, and by its settings.
# Since version 2, their length lies in between.
_MARK = re.compile(rb"\x89HDF\r\n\x1a\n.{40,400}?NCSA(fami|mult)(?:\x08\0)?(.{8,})", re.DOTALL)
_NUMBERED = re.compile(r"(.*?)([0-9]+)(\D*|\D*\.(?:h5|hdf5|he5|nc4))")
_LETTERED = re.compile(r"(.*)-([mrsbglo])\.h5")


def driver_refusal(path: Path) -> ReadError | None:
    """None for a file that is no such member."""
    name, firsts = path.name, [path.name]
    if numbered := _NUMBERED.fullmatch(name):
        firsts += [numbered[1] + zero + numbered[3] for zero in ("0" * len(numbered[2]), "0")]
    if lettered := _LETTERED.fullmatch(name):
        firsts += [f"{lettered[1]}-m.h5", f"{lettered[1]}-s.h5"]
    for first in firsts:
        with suppress(ReadError, OSError):
            head = read_head(path.with_name(first), 1024) if is_file(path.with_name(first)) else b""
            if mark := _MARK.match(head):
                driver, opening = _opening(first, mark[1], mark[2])
                return ReadError(
                    f"this is one member of a file written with HDF5's {driver} driver",
                    file=path,
                    advice=f"Open the whole with {opening}, and copy its objects to a single file",
                )
            if head.startswith(b"\x89HDF"):
                break
    return None


def _opening(first: str, driver: bytes, settings: bytes) -> tuple[str, str]:
    if driver == b"fami":
        pattern, size = "NAME%d.h5", int.from_bytes(settings[:8], "little")
        if found := _NUMBERED.fullmatch(first):
            width = f"0{len(found[2])}" * (len(found[2]) > 1)
            pattern = f"{found[1]}%{width}d{found[3]}"
        return "family", f'`h5py.File("{pattern}", driver="family", memb_size={size})`'
    if (letter := _LETTERED.fullmatch(first)) and letter[2] == "s":
        return "multi", "that driver"
    return "split", f'`h5py.File("{first.removesuffix("-m.h5")}", driver="split")`'
