"""What parts, and the folder for them, are called."""

import re
from pathlib import Path

from h5studio.core.text import encode

PART_ENDING = re.compile(r"\.part[0-9]+of[0-9]+\.h5$")
_LONGEST_STEM = 200  # bytes; most file systems allow 255 for the whole name


def part_stem(original_name: str) -> str:
    """Other endings stay, so that the parts of `a.keras` and `a.h5` can share a folder."""
    stem = re.sub(r"(?<=.)\.(h5|hdf5)$", "", original_name, flags=re.IGNORECASE)
    while len(encode(stem)) > _LONGEST_STEM:
        stem = stem[:-1]
    return stem


def part_name(original_name: str, index: int, count: int) -> str:
    width = max(2, len(str(count)))
    return f"{part_stem(original_name)}.part{index:0{width}}of{count:0{width}}.h5"


def script_name(original_name: str) -> str:
    """Its start keeps it from standing in for a module that it imports."""
    return f"restore_{part_stem(original_name)}.py"


def default_folder(file: Path, contents: str = "parts") -> Path:
    return file.parent / f"{part_stem(file.name)}_{contents}"


def base_name(claimed: str) -> str:
    """A name read from a part, as a plain file name on any system."""
    name = re.sub(r'[\x00-\x1f<>:"|?*]', "_", re.split(r"[/\\]", claimed)[-1]).strip(". ")
    return name or "merged.h5"
