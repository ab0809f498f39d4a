"""Where the rows of a dataset lie, and how many of them hold data."""

from dataclasses import dataclass

from h5studio.core import regions
from h5studio.core.errors import RefusedError
from h5studio.core.records import Shape
from h5studio.core.regions import Region
from h5studio.core.text import counted

MaxShape = tuple[int | None, ...]

SPARE_ROOM = "spare room, not data"
MOST_SIBLINGS = 300  # a larger group is a collection, not the columns of one table


@dataclass(frozen=True, slots=True)
class Filled:
    """The first `count` rows along `axis` hold data; the rest of `shape` is spare room."""

    shape: Shape
    axis: int
    count: int
    attribute: str  # the name of the one that holds the count
    warning: str = ""
    follows: str = ""  # the dataset that carries the attribute, where this one does not

    @property
    def spare(self) -> int:
        return self.shape[self.axis] - self.count

    @property
    def region(self) -> Region:
        whole = regions.whole(self.shape)
        return (*whole[: self.axis], range(self.count), *whole[self.axis + 1 :])

    def is_exceeded_by(self, region: Region) -> bool:
        return bool(region[self.axis]) and region[self.axis][-1] >= self.count

    @property
    def note(self) -> str:
        """What to say beside values or statistics. Empty when every row is filled."""
        if not self.spare:
            return ""
        whose = f"the {self.attribute} of {self.follows}" if self.follows else self.attribute
        return (
            f"{self.spare:,} of {counted(self.shape[self.axis], 'row')} along axis {self.axis} "
            f"{'lies' if self.spare == 1 else 'lie'} past {whose} ({self.count:,}): "
            f"{SPARE_ROOM}."
        )


def growable_axes(shape: Shape, maxshape: MaxShape | None) -> list[int]:
    limits = enumerate(zip(shape, maxshape or shape, strict=True))
    return [axis for axis, (size, limit) in limits if limit is None or limit > size]


def axis_within(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise RefusedError(
            f"it has no axis {axis}",
            advice=f"Choose from 0 to {rank - 1}. In Python, each dataset can have its own: "
            'axis={"embeds": 1, "labels": 0}',
        )
    return axis % rank
