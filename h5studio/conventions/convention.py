"""What every convention answers. The defaults say that it has no say in the matter."""

from collections.abc import Sequence

from h5studio.core.records import Axis
from h5studio.core.rows import Filled, MaxShape
from h5studio.core.source import Source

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
        """A cheap look at the file. The other methods are asked only after a yes."""
        return True

    def facts(self) -> Facts:
        """What it says about the whole file, as labels and texts."""
        return ()

    def label_axes(self, path: str, axes: tuple[Axis, ...]) -> tuple[Axis, ...]:
        """The axes of a dataset, given those that the format itself records."""
        return axes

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

    def check_growth(self, path: str, maxshape: MaxShape, axis: int | None) -> None:
        """Refuse a repack that gives a dataset these limits. `axis` is the user's word for it."""

    def check_removal(self, removed: Sequence[str]) -> list[str]:
        """Warnings about an edit that deletes these objects, or moves them elsewhere."""
        return []
