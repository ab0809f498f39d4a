"""What a `Source` says about a file and its objects. These records cross process boundaries."""

import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from enum import Flag, StrEnum, auto
from pathlib import Path
from typing import Any, Literal

from h5studio.core import paths
from h5studio.core.errors import RefusedError

Shape = tuple[int, ...]


class Kind(StrEnum):
    GROUP = "group"
    DATASET = "dataset"
    DATATYPE = "datatype"
    LINK = "link"


class Family(StrEnum):
    """What sort of value an element is."""

    FLOAT = "float"
    INTEGER = "integer"
    BOOL = "bool"
    ENUM = "enum"
    COMPLEX = "complex"
    TEXT = "text"
    COMPOUND = "compound"
    ARRAY = "array"
    RAGGED = "ragged"
    OPAQUE = "opaque"
    REFERENCE = "reference"


class Padding(StrEnum):
    """What follows a text that is shorter than its fixed size."""

    NULL_TERMINATED = "null-terminated"
    NULL_PADDED = "null-padded"
    SPACE_PADDED = "space-padded"


@dataclass(frozen=True, slots=True)
class DataType:
    name: str  # NumPy's where there is one, without byte order: `float32`, `bfloat16`
    family: Family
    itemsize: int
    detail: str = ""  # only for showing: the fields below in words, and what else is notable
    enum: tuple[tuple[str, int], ...] = ()
    fields: tuple[tuple[str, "DataType"], ...] = ()
    base: "DataType | None" = None  # the element of an array or ragged type
    shape: Shape = ()  # of an array type; `read` gives these as further axes
    byte_order: Literal["<", ">"] = "<"
    encoding: str = ""  # of text, where the file states one: ascii, utf-8 or utf-32
    padding: Padding | None = None
    is_variable: bool = False  # ragged, or text of any length
    has_odd_bits: bool = False  # a number whose stored bits are not those of NumPy's type
    packed_bits: float = 0  # of each value in the file, where it is widened as it is read
    is_marked: bool = False  # opaque bytes, which an attribute names as this type

    @property
    def is_real(self) -> bool:
        """Whether each element is one real number, which can be plotted and summarised."""
        return self.family in (Family.FLOAT, Family.INTEGER, Family.BOOL, Family.ENUM)

    @property
    def varies_in_size(self) -> bool:
        """Whether `itemsize` counts only a pointer to some of each element."""
        return any(part.is_variable for part in self.parts())

    @property
    def holds_references(self) -> bool:
        return any(part.family is Family.REFERENCE for part in self.parts())

    def size_of(self, count: int) -> int:
        """The bytes of so many values, to show. Packed ones take more once they are read."""
        return math.ceil(count * self.packed_bits / 8) or count * self.itemsize

    def without_closing_zeros(self) -> "DataType":
        """As a library reads it that lets text take up its whole size."""
        return replace(
            self,
            padding=Padding.NULL_PADDED
            if self.padding is Padding.NULL_TERMINATED
            else self.padding,
            fields=tuple((name, each.without_closing_zeros()) for name, each in self.fields),
            base=self.base and self.base.without_closing_zeros(),
        )

    def parts(self) -> Iterator["DataType"]:
        """Itself, and the types of its fields and elements at any depth."""
        yield self
        for inner in (*(member for _, member in self.fields), *filter(None, [self.base])):
            yield from inner.parts()


@dataclass(frozen=True, slots=True)
class Link:
    kind: str  # soft, external or user-defined
    target: str
    file: str = ""
    leads_to: Kind | None = None  # None where it is broken or has not been followed


@dataclass(frozen=True, slots=True)
class Node:
    """One name in a file.

    A soft or external link has the kind `link`; once followed it carries its target's shape,
    type and children. A dataset may have children too, as TensorFlow's `kernel/Adam` is.
    """

    path: str
    kind: Kind
    shape: Shape | None = None  # None for all but datasets, and for a null dataspace
    type: DataType | None = None
    children: int = 0
    stored_bytes: int | None = None  # None where it is costly to learn; see `Source.storage`
    link: Link | None = None
    identity: Hashable = None  # equal for hard links to one object
    same_as: str = ""  # set by `walk`: the path under which this object came first
    problem: str = ""  # why it cannot be opened or read, with the next step
    class_name: str = ""  # of a group that stands for a pickled object

    @property
    def name(self) -> str:
        return paths.name(self.path)

    @property
    def dtype(self) -> str | None:
        return self.type.name if self.type else None

    @property
    def is_dataset(self) -> bool:
        """True for a link that leads to a dataset, too."""
        return (self.link.leads_to if self.link else self.kind) is Kind.DATASET

    @property
    def is_group(self) -> bool:
        """True for a link that leads to a group, too."""
        return (self.link.leads_to if self.link else self.kind) is Kind.GROUP

    @property
    def is_damaged(self) -> bool:
        """It cannot be opened. A broken link, or a dataset that lacks its filter, is not this."""
        return bool(self.problem) and self.link is None and self.kind is not Kind.DATASET

    @property
    def is_undecodable(self) -> bool:
        """Sound, but of a type that is not read here, as a pickle is."""
        return bool(self.problem and self.type and self.type.family is Family.OPAQUE)

    @property
    def count(self) -> int:
        return 0 if self.shape is None else math.prod(self.shape)

    @property
    def size(self) -> int:
        return self.type.size_of(self.count) if self.type else 0

    @property
    def nbytes(self) -> int:
        return self.count * self.type.itemsize if self.type else 0


@dataclass(frozen=True, slots=True)
class Reference:
    """The value of an object or region reference. A null reference has no path."""

    path: str | None
    region: str = ""  # the selection, readably
    digest: int = field(default=0, repr=False)  # of a selection that `region` only sums up


@dataclass(frozen=True, slots=True)
class Attribute:
    name: str
    value: Any  # as `read` gives values; None where it is null or unreadable
    type: DataType
    shape: Shape | None
    problem: str = ""


@dataclass(frozen=True, slots=True)
class Axis:
    label: str = ""
    scales: tuple[str, ...] = ()  # paths of the attached dimension scales, or other coordinates
    units: str = ""  # of the coordinates, where they have no attribute `units`
    has_edges: bool = False  # a scale with one value too many holds the edges of bins


@dataclass(frozen=True, slots=True)
class Storage:
    """How a dataset lies on disk."""

    layout: str = "contiguous"  # or chunked, compact, virtual, external
    stored_bytes: int | None = None
    chunks: Shape | None = None
    maxshape: tuple[int | None, ...] | None = None
    filters: tuple[str, ...] = ()
    fill: Any = None
    chunks_written: int | None = None
    facts: tuple[tuple[str, str], ...] = ()  # whatever else there is to say, as label and text
    warnings: tuple[str, ...] = ()


class Trait(Flag):
    """What can be done with a file, and what it is sure to hold. Ask this, not for its format."""

    NONE = 0
    NATIVE = auto()  # the HDF5 library opens the file itself, and so can change it in place
    CLONEABLE = auto()  # its objects can be copied faithfully, from `Source.originals`
    PLACED = auto()  # `Source.placement` says where in the file its values lie
    ARCHIVE = auto()  # a whole model in one file, which its library knows only by the ending
    MODEL = auto()  # it holds a model, whatever its tensors are called
    NUMBERED = auto()  # its weights have numbers for names, as in Keras 3
    VARIABLES = auto()  # its tensors are the variables of a TensorFlow graph
    CONSTANTS = auto()  # its tensors are the constants of a graph, each named as its node
    OPERATIONS = auto()  # each operation of its graph is a layer; `Roles.records` has the settings
    ONNX_RUNTIME = auto()  # onnxruntime can run the file as it is
    UNTRAINED = auto()  # a graph whose trained weights are in another file
    TABLE = auto()  # text in rows and columns, whose types were worked out
    REWRITTEN = auto()  # it can be edited, and its format's writer saves that as a new file
    ANNOTATED = auto()  # its root takes attributes, if they are text


@dataclass(frozen=True, slots=True)
class Roles:
    """The parts of a checkpoint by their paths, where the format knows more than names tell."""

    model: str = paths.ROOT  # the group that holds all the weights
    optimizers: tuple[str, ...] = ()
    records: tuple[str, ...] = ()  # tensors that are no weights, such as a log of losses


@dataclass(frozen=True, slots=True)
class FileInfo:
    file: Path
    format: str  # the key in the table of formats, to show, and to tell whether two are alike
    title: str  # the same for people
    size: int
    files: tuple[Path, ...]  # every file on disk that this source is made of
    notes: tuple[str, ...] = ()  # what it holds and lacks
    warnings: tuple[str, ...] = ()
    facts: tuple[tuple[str, str], ...] = ()
    is_part: bool = False  # written by Split
    is_truncated: bool = False
    is_being_written: bool = False  # or its writer stopped without closing it
    user_block: int = 0  # how many bytes lie before the HDF5 content
    faults: tuple[str, ...] = ()  # those warnings that mean damage, though the values can be read
    traits: Trait = Trait.NONE
    unconverted: tuple[str, ...] = ()  # notes on what no other format has a place for
    expendable: tuple[str, ...] = ()  # the paths of its own bookkeeping, which nobody would miss
    roles: Roles = Roles()
    not_averageable: str = ""  # why a mean of such files would be wrong
    opens_on: str = ""  # the path of its default plot; only the window asks for it

    @property
    def read_only(self) -> str:
        """Why the file cannot be edited and what to do instead, or nothing if it can."""
        if "://" in str(self.file):
            return "A file at a URL is read-only. Download it to change it."
        if self.is_part:
            return "A part is read-only, because a change would break its set. Merge it first."
        if not self.traits & (Trait.NATIVE | Trait.REWRITTEN):
            return f"This format is read-only ({self.title}). Convert it to HDF5 or safetensors."
        return ""

    @property
    def cannot_add(self) -> str:
        """Why a file that can be edited takes no new objects, or nothing if it does."""
        if self.traits & (Trait.NATIVE | Trait.CLONEABLE):
            return ""
        return (
            f"In this format ({self.title}), tensors can be changed, renamed and deleted, but "
            "nothing can be added. Convert it to HDF5 first."
        )

    def require_whole(self) -> None:
        if self.is_part:
            advice = "Merge the parts first"
            raise RefusedError("this is one part of a split file", file=self.file, advice=advice)

    def require_whole_hdf5(self, problem: str) -> None:
        if self.is_part or Trait.NATIVE not in self.traits:
            advice = "Merge the parts first" if self.is_part else "Convert it to HDF5 first"
            raise RefusedError(problem, file=self.file, advice=advice)

    def takes_attributes(self, path: str) -> bool:
        return not self.cannot_add or (path == paths.ROOT and Trait.ANNOTATED in self.traits)


@dataclass(frozen=True, slots=True)
class Document:
    """A file as the window sees it: what is on disk, plus the changes not yet saved."""

    file: Path
    changes: tuple[Any, ...] = ()  # records from `edits.steps`, oldest first
    generation: int = 0  # goes up when the file on disk has changed, to make readers reopen it
    checkpoint: Path | None = None  # the one that is shown, where `file` is the folder of a run

    @property
    def on_disk(self) -> Path:
        return self.checkpoint or self.file
