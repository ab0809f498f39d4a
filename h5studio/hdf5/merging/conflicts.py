"""Where files that are merged disagree. The window imports these."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path


class OnConflict(StrEnum):
    ERROR = "error"
    FIRST = "first"
    LAST = "last"
    GROUP = "group"


@dataclass(frozen=True, slots=True)
class Conflict:
    path: str
    what: str
    files: tuple[Path, ...]
