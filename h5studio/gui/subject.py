"""An open file, and the object in it that the views and panels show."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Concatenate, ParamSpec

from h5studio.core.outline import Entry, is_stored
from h5studio.core.records import Document, FileInfo, Node, Trait
from h5studio.files.stamps import Stamp
from h5studio.workers.calls import Call, Result, call, opened

if TYPE_CHECKING:
    from h5studio.analysis.describe import Description
    from h5studio.core.source import Source

UNREADABLE = "unreadable"
WAYS_OUT = (
    "The views show what is there now, with your unsaved edits on top. Save As writes the file "
    "as it was when you edited it, Reload takes the edits over to the new contents, and Revert "
    "drops them."
)

Place = tuple[Path, str]  # a stored path, or the key of a layer that no one object stands for
Rest = ParamSpec("Rest")


@dataclass(frozen=True)
class OpenFile:
    document: Document
    info: FileInfo  # its format is UNREADABLE if it could not be opened; `root.problem` says why
    root: Node
    stamps: tuple[Stamp, ...] = ()  # the state on disk when it was last loaded
    marks: frozenset[str] = frozenset()  # paths that have unsaved changes

    @property
    def is_readable(self) -> bool:
        return self.info.format != UNREADABLE

    def has_outdated_edits(self) -> bool:
        """Whether unsaved edits were made on other contents than are on disk now."""
        return bool(self.document.changes) and not (self.stamps and self.stamps[0].is_current())

    @property
    def read_only(self) -> str:
        """Why the file cannot be edited and what to do instead, or nothing if it can."""
        if checkpoint := self.document.checkpoint:
            return f"It shows one checkpoint of a run. Open {checkpoint.name} itself to edit it."
        return self.info.read_only if self.is_readable else "This file could not be opened."

    @property
    def is_writable_hdf5(self) -> bool:
        """Whether it can be appended to, repacked and compacted."""
        return not self.read_only and Trait.NATIVE in self.info.traits


@dataclass(frozen=True)
class Subject:
    owner: OpenFile
    description: Description
    entry: Entry | None = None  # in the outline of a model
    holds: tuple[str, ...] = ()  # the stored paths that a layer or block without a group gathers

    @property
    def is_stored(self) -> bool:
        """If not, `path` is a key of the outline, which a `Source` does not know."""
        return is_stored(self.path)

    @property
    def layer(self) -> str:
        """`Layer.name` of the layer that this is, or whose weight this is."""
        return self.entry.layer if self.entry else self.description.layer

    @property
    def is_layer(self) -> bool:
        return bool(self.layer) and self.node.is_group

    @property
    def sort(self) -> str:
        """An `anatomy.Sort`: of this layer or attention block, or of this weight's layer."""
        return self.description.sort or (self.entry.sort if self.entry else "")

    @property
    def node(self) -> Node:
        return self.description.node

    @property
    def path(self) -> str:
        return self.node.path

    @property
    def file(self) -> Path:
        return self.owner.document.file

    @property
    def place(self) -> Place:
        """The same for a subject that is shown again after an edit or a reload."""
        return self.file, self.path

    @property
    def source(self) -> Source:
        """For passing to a function in a `call`. It is no `Source` in this process."""
        return opened(self.owner.document)

    def call(
        self,
        function: Callable[Concatenate[Source, str, Rest], Result],
        /,
        *args: Rest.args,
        **kwargs: Rest.kwargs,
    ) -> Call[Result]:
        """A question for a lane, about this object."""
        source = opened(self.owner.document, decode=self.description.in_decoded_view)
        return call(function, source, self.path, *args, **kwargs)


def is_same_place(one: Subject | None, other: Subject | None) -> bool:
    return one is not None and other is not None and one.place == other.place
