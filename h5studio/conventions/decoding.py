"""What one stored object means, as values that can be read by region."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from h5studio.core.errors import RefusedError
from h5studio.core.records import Attribute, DataType, Node, Shape
from h5studio.core.regions import Region
from h5studio.core.source import Source

if TYPE_CHECKING:
    from numpy.typing import NDArray


class MalformedError(RefusedError):
    """An object breaks its convention, so its stored values are shown, with this as the note."""


class Decoding:
    """As it stands it changes nothing, and serves to say something about an object.

    A subclass sets `shape` and `type`, and overrides `read`. A group that is given a type becomes
    a dataset. Making one must be cheap: it happens for each object that a walk meets.
    """

    units = ""
    chunks: Shape | None = None  # blocks of this shape are quick to read
    errors = ""  # the path of the uncertainty of each value
    is_only_transposed = False  # so its values can be edited, with the axes reversed
    nan_is_missing = False
    marks_gaps = False  # the file has a marker for missing values, which become NaN
    no_figures = ""  # why statistics would mislead, as in "it is a dimension, without values"

    def __init__(self, source: Source, node: Node, note: str = "") -> None:
        self.source, self.stored = source, node
        self.note = note  # what was done, in a sentence
        self.shape: Shape | None = node.shape
        self.type: DataType | None = node.type

    @property
    def changes_values(self) -> bool:
        return type(self).read is not Decoding.read

    def read(self, region: Region) -> NDArray[Any]:
        """As `Source.read_region`, in memory that does not outgrow the region. Text is bytes."""
        return self.source.read_region(self.stored.path, region)

    def attribute(self, stored: Attribute) -> Attribute:
        """One of the object's attributes, as its library reads it."""
        return stored

    def dates(self, values: NDArray[Any]) -> list[str] | None:
        """For numbers that count time, the date of each decoded value, flat."""
        return None


class Nested(Decoding):
    """Its elements are arrays and records in their turn, which only Python can take whole."""

    def nested(self, selection: Any) -> Any:
        raise NotImplementedError


class Elementwise(Decoding):
    """Each value is decoded by itself, so it keeps its place and can be edited."""

    def read(self, region: Region) -> NDArray[Any]:
        return self.decode(super().read(region))

    def decode(self, stored: NDArray[Any]) -> NDArray[Any]:
        raise NotImplementedError

    def decode_present(self, stored: NDArray[Any]) -> NDArray[Any]:
        """The same for values of which none is missing, which may be quicker."""
        return self.decode(stored)

    def __getstate__(self) -> dict[str, Any]:
        """It goes to a cluster's workers without its file, which they open themselves."""
        return vars(self) | {"source": None}

    def missing(self, stored: NDArray[Any]) -> NDArray[Any] | None:
        """Which of the stored values stand for no value. None if none can."""
        return None

    def encode(self, values: NDArray[Any]) -> NDArray[Any]:
        """The stored form of values of `type`. Raises `RefusedError` for one that has none."""
        raise RefusedError(
            "its decoded values cannot be changed", advice="Change the stored values instead"
        )
