"""What a format must answer in order to be written."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

from h5studio.core.output_values import Alterations, OutputTensor
from h5studio.core.source import Source
from h5studio.formats.selected import Selected

ENUM_NAMES_LOST = "an enum keeps its numbers but not their names"


class Writer:
    """A file is written as an altered copy of a source where it can be, else as a list of tensors.

    A writer has the methods of one of those ways, or of both.
    """

    needs = ""  # what a source that it cannot copy lacks, if it writes no lists
    room = 1  # how many times the size of the result it needs on the disk
    is_tree = False  # it has groups, and attributes on any object
    naming_rule = 'In a name, whatever is not text, or would lead out of a folder, becomes "_".'

    def can_copy(self, source: Source) -> bool:
        return False

    def check_copy(self, source: Source, replaced: Sequence[str] = ()) -> None:
        """Refuse now what `copy` would."""

    def copy(self, source: Source, file: Path, alterations: Alterations) -> list[str]:
        """Gives notes on what was not kept."""
        raise NotImplementedError

    def outputs(self, source: Source, output: Path) -> tuple[Path, ...]:
        """The files that a copy is made of: several, if the format is a folder."""
        return (output,)

    def stage(
        self, source: Source, output: Path, add: Callable[[Path], Path], alterations: Alterations
    ) -> list[str]:
        """Copy, writing each of `outputs` to the temporary file that `add` gives for it."""
        return self.copy(source, add(output), alterations)

    def name_problem(self, name: str) -> str:
        """Why the format's own library would not load a file of this name, or nothing."""
        return ""

    def element(self, source: Source, selected: Selected) -> tuple[np.dtype[Any], list[str]]:
        """The type to store, and how that changes the values. Raises `UnfitError`."""
        raise NotImplementedError

    def renamed(self, held: Collection[str]) -> dict[str, str]:
        """New paths for those that it cannot hold, by `naming_rule`."""
        raise NotImplementedError

    def metadata(self, source: Source) -> dict[str, str]:
        """Those attributes of the root that have a place, although it is no tree."""
        return {}

    def write(self, source: Source, file: Path, tensors: Mapping[str, OutputTensor]) -> None:
        """The tensors come by their paths in the source, and are read in their order."""
        raise NotImplementedError


def safe_paths(
    held: Collection[str], unsafe: re.Pattern[str], reserved: str = ""
) -> dict[str, str]:
    taken, renamed = {*held, reserved}, {}
    for path in held:
        new = unsafe.sub("_", path)
        if new != path or path == reserved:
            while new in taken:
                new += "_"
            taken.add(new)
            renamed[path] = new
    return renamed


def write_values(stream: IO[bytes], tensor: OutputTensor, dtype: np.dtype[Any]) -> None:
    for block in tensor.flat_blocks(dtype):
        if block.nbytes:
            stream.write(block.view(np.uint8).data)
