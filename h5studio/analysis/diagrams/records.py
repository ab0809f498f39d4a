"""What a diagram is made of."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

TOP = 0  # the part that holds all others
HEADING = 24  # the height of a frame's title

Point = tuple[float, float]


class Held(NamedTuple):
    path: str
    count_: int
    units: int  # of a kernel whose units are known, or else 0
    is_learned: bool  # no moving statistic


@dataclass(slots=True)
class Part:
    """One call of a layer, or a nested model or block with its `members`."""

    label: str
    name: str = ""  # `Layer.name`, or a block's name in the tree
    kind: str = ""  # its class, or what a block holds
    shape: str = ""
    weights: tuple[Held, ...] = ()  # its members' too, each once
    members: list[int] = field(default_factory=list)
    parent: int = TOP
    sharing: str = ""  # `shared 1/2`
    is_layer: bool = False
    starts_folded: bool = False

    @property
    def parameters(self) -> int:
        return sum(weight.count_ for weight in self.weights)

    @property
    def identity(self) -> object:
        """Equal for the uses of one layer, even in different nested models."""
        return self.weights or self.name, self.kind, self.label


@dataclass
class Parts:
    """A part is known by its place in `all`."""

    all: list[Part]
    links: list[tuple[int, int]] = field(default_factory=list)  # between parts without members
    is_wired: bool = False

    def add(self, part: Part) -> int:
        self.all.append(part)
        return len(self.all) - 1

    def gather(self, number: int, members: list[int]) -> int:
        part = self.all[number]
        part.members = members
        inner = [weight for member in members for weight in self.all[member].weights]
        part.weights = tuple(dict.fromkeys([*part.weights, *inner]))
        for member in members:
            self.all[member].parent = number
        return number

    def lineage(self, number: int) -> Iterator[int]:
        """The part, and then those around it."""
        while number != TOP:
            yield number
            number = self.all[number].parent

    def leaves(self, number: int) -> list[int]:
        members = self.all[number].members
        return [leaf for member in members for leaf in self.leaves(member)] if members else [number]


class Box(NamedTuple):
    part: int
    x: float
    y: float
    width: float
    height: float
    is_frame: bool = False  # unfolded, with its members inside


class Wire(NamedTuple):
    """It may end at a frame, where another takes it on."""

    points: tuple[Point, ...]
    ends: frozenset[int]  # the cards that it joins
    has_arrow: bool


@dataclass(frozen=True)
class Wishes:
    """What the user has asked to see."""

    folded: Mapping[int, bool] = field(default_factory=dict)
    root: int = TOP  # the part that fills a map
    room: Point = (640, 600)  # for a map


@dataclass(frozen=True)
class Diagram:
    parts: Parts
    boxes: list[Box]  # a frame comes before what is in it
    wires: list[Wire]
    width: float
    height: float
