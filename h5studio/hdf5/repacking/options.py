"""What a repack can be asked to change."""

import re
from dataclasses import dataclass
from typing import Self

from h5studio.core.errors import RefusedError
from h5studio.core.records import Shape
from h5studio.core.text import listed

COMPRESSIONS = ("none", "lzf", "gzip", "lz4", "zstd", "blosc")
FLOATS = ("float16", "float32", "float64")

_LEVELS = {"gzip": range(1, 10), "zstd": range(1, 23)}


@dataclass(frozen=True, slots=True)
class Compression:
    name: str
    level: int | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read `lzf`, `gzip` or `gzip:6`."""
        match = re.fullmatch(r"(lz4|[a-z]+)(?:[ :=-]*([0-9]{1,3}))?", str(text).strip().lower())
        if not match or match[1] not in COMPRESSIONS:
            raise RefusedError(
                f'"{text}" is not a compression',
                advice=f"Choose from {listed(COMPRESSIONS, most=9)}, or give a level: gzip:6",
            )
        levels = _LEVELS.get(match[1], range(0))
        if match[2] and int(match[2]) not in levels:
            raise RefusedError(
                f"{match[1]} has no level {match[2]}",
                advice=f"Choose from 1 to {levels[-1]}" if levels else "Leave the level out",
            )
        return cls(match[1], int(match[2]) if match[2] else None)

    @property
    def needs_plugin(self) -> bool:
        return self.name in ("lz4", "zstd", "blosc")

    def __str__(self) -> str:
        return self.name if self.level is None else f"{self.name}:{self.level}"


@dataclass(frozen=True, slots=True)
class Options:
    """None keeps what each dataset has."""

    chunks: str | Shape | None = None  # "rows", "auto" or a shape
    compression: Compression | None = None
    floats: str | None = None
    growable: bool | None = None
    axis: int | None = None  # that holds the rows; by default the growable one, or else 0
    only: tuple[str, ...] = ()  # datasets, or groups of them, to change; by default all


def parse_chunks(text: str) -> str | Shape:
    """Read `rows`, `auto`, `1,512,768`, `(500,)` or `500 x 28 x 28`."""
    word = text.strip().lower()
    if word in ("rows", "auto"):
        return word
    edges = [edge for edge in re.split(r"[\s,;x×*]+", word.strip("()[]")) if edge]
    if not edges or not all(re.fullmatch(r"[1-9][0-9_]{0,18}(?<!_)", edge) for edge in edges):
        raise RefusedError(
            f'"{text}" is not a chunk shape',
            advice="Give rows, auto, or a length above zero for each axis, such as 1,512,768",
        )
    return tuple(int(edge.replace("_", "")) for edge in edges)
