"""A row in the table of formats."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from h5studio.core.source import Source

HEAD_BYTES = 4096


@dataclass(frozen=True, slots=True)
class Format:
    """`matches` is cheap and is given the first `HEAD_BYTES` of the file.

    The head is empty where the path is a folder, or names no file as a checkpoint's prefix does.
    """

    key: str
    title: str
    matches: Callable[[Path, bytes], bool]
    open: Callable[[Path], Source]


def opener(module: str, name: str) -> Callable[[Path], Source]:
    """An `open` that imports its module on first use, so that recognising a file loads nothing."""

    def open_lazily(path: Path) -> Source:
        source: Source = getattr(importlib.import_module(module), name)(path)
        return source

    return open_lazily
