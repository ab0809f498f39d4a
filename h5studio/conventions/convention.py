"""What every convention answers. The defaults say that it has no say in the matter."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from h5studio.core.records import Axis, Node
from h5studio.core.rows import Filled, MaxShape
from h5studio.core.source import Source

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from h5studio.conventions.decoding import Decoding
    from h5studio.core.amendments import AfterAppend, Amendments
    from h5studio.core.changes import Change
    from h5studio.core.row_sets import RowSet

    Recode = Callable[[NDArray[Any]], NDArray[Any]]
    Rows = Callable[[], Iterable[NDArray[Any]]]  # their numbers, ascending, in blocks

# Datasets that are used in step, each with the axis of its rows where that is known.
Together = tuple[tuple[str, int | None], ...]
Facts = tuple[tuple[str, str], ...]


class Convention:
    """The meaning that one library or habit gives to one open file.

    It only reads. What a write must do to keep it true, it says in plain records; where nothing
    would, it raises `RefusedError` while the write is still a plan.
    """

    title = ""  # the heading of its `facts`

    def __init__(self, source: Source) -> None:
        self.source = source

    def is_recognised(self) -> bool:
        """A closer look than its row's sign. The other methods are asked only after a yes."""
        return True

    def facts(self) -> Facts:
        """What it says about the whole file, as labels and texts."""
        return ()

    def kind_of_file(self) -> str:
        """What its users call such a file. Only a convention that decodes is asked."""
        return ""

    def default_plot(self) -> str:
        """The path of the dataset that the file should open on."""
        return ""

    def decode(self, node: Node) -> Decoding | None:
        """What a dataset or a group means. Raises `MalformedError` to fall back, with a note."""
        return None

    def label_axes(self, path: str, axes: tuple[Axis, ...]) -> tuple[Axis, ...]:
        """The axes of a dataset, given those that the format itself records."""
        return axes

    def label_decoded_axes(self, path: str, axes: tuple[Axis, ...]) -> tuple[Axis, ...]:
        """The same in the decoded view, where it may have other axes."""
        return self.label_axes(path, axes)

    def row_axes(self, axis: int | None) -> Mapping[str, int | None]:
        """For joining and selecting: the axis of each dataset's rows, or None if it has no rows.

        `axis` is the user's word for it. A dataset that is left out is treated as any other.
        """
        return {}

    def filled(
        self, path: str, axis: int | None, default: int, together: Together
    ) -> Filled | None:
        """The rows in use. Concatenation and append keep the attribute that it names true.

        `axis` holds the rows where several axes could, and `default` where none can grow.
        """
        return None

    def check_concatenation(self, sources: Sequence[Source]) -> list[str]:
        """Warnings about joining the rows of `sources`, of which this file is one."""
        return []

    def joining(self, sources: Sequence[Source], axis: int | None) -> Amendments | None:
        """What concatenation must do. It is asked once, of the first file that follows it."""
        return None

    def uniting(self, sources: Sequence[Source], roots: Sequence[str]) -> Amendments | None:
        """The same for a merge of objects. `roots` are the files' groups, if they stay apart."""
        return None

    def selecting(self, axes: Mapping[str, int], rows: Rows, count: int) -> Amendments | None:
        """What must be done when these datasets keep only `count` of their rows."""
        return None

    def splits(self, path: str, length: int) -> Mapping[str, RowSet]:
        """The named sets, such as train and test, among the `length` rows of a dataset."""
        return {}

    def appending(self, path: str, axis: int, together: Sequence[str]) -> AfterAppend | None:
        """What must follow when a dataset grows, in step with all of `together`."""
        return None

    def fills_text(self, path: str) -> bool:
        """Whether new text may take up its whole size, leaving out the closing zero."""
        return False

    def recode_rows(self, path: str, origin: Source, origin_path: str) -> Recode | None:
        """What turns the stored values of a dataset elsewhere into rows to append to `path`."""
        return None

    def recode_array(self, path: str) -> Recode | None:
        """The same for bare arrays, which say nothing of how their values are stored."""
        return None

    def editing(self, changes: Sequence[Change], after: Source) -> Amendments | None:
        """Asked of each edit as it is made, and of all at the save. `after` has them in it."""
        return None

    def repacking(self, retyped: Mapping[str, Any], compression: str) -> Amendments | None:
        """What must be done when datasets get these NumPy types, or the file this compression."""
        return None

    def needed_with(self, chosen: Sequence[str]) -> Mapping[str, str]:
        """The objects that must go along when these are extracted, each with the reason."""
        return {}

    def extracting(self, chosen: Sequence[str]) -> Amendments | None:
        """What must be done in a new file that holds only these objects."""
        return None

    def check_new_dataset(self, path: str) -> None:
        """Refuse an append that would begin a dataset here."""

    def check_growth(self, path: str, maxshape: MaxShape, axis: int | None) -> None:
        """Refuse a repack that gives a dataset these limits. `axis` is the user's word for it."""

    def check_removal(self, removed: Sequence[str]) -> list[str]:
        """Warnings about an edit that deletes these objects, or moves them elsewhere."""
        return []
