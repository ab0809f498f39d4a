"""What a format must answer in order to be written."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from h5studio.core.errors import RefusedError
from h5studio.core.output_values import Alterations, OutputTensor
from h5studio.core.regions import Region
from h5studio.core.source import Source
from h5studio.formats.selected import Selected
from h5studio.formats.tensor_tree import MAX_NAME

ENUM_NAMES_LOST = "an enum keeps its numbers but not their names"
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Edits:
    """The editor's changes, by the paths in the file. `dropped` names every object that goes."""

    alterations: Alterations
    texts: Mapping[str, str] | None = None  # the root's attributes of text, if any have changed
    read: Callable[[str, Region], NDArray[Any]] | None = None  # the values as they are to be
    # In place of `alterations`, where the file holds HDF5: makes the changes in a private copy of
    # that, but for those to some attributes of the root. Gives the bytes freed, and notes.
    make_in: Callable[[Path, Collection[str]], tuple[int, Sequence[str]]] | None = None

    def name_for(self, path: str, stored: str) -> str | None:
        """A tensor's name in a flat list, or None if it is deleted."""
        if path in self.alterations.dropped:
            return None
        new = self.alterations.new_path(path)
        return stored if new == path else new[1:]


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

    def check_edits(self, source: Source, edits: Edits) -> dict[str, str]:
        """Refuse now what `save_edits` would. Gives warnings about new values, by their paths."""
        altered = edits.alterations
        below = (node.path for path in altered.renamed for node in source.walk(path))
        new = {altered.new_path(path) for path in (*altered.renamed, *below)}
        unfit = [path for path in new if len(path) > MAX_NAME or _SURROGATE.search(path)]
        if unfit or self.renamed(new):
            raise RefusedError("this format cannot hold that name", advice="Choose a plainer one")
        return {}

    def save_edits(self, source: Source, file: Path, edits: Edits) -> list[str]:
        """Given `Trait.REWRITTEN`: a copy in which all that was not edited is as it was."""
        return self.copy(source, file, edits.alterations)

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
