"""What the editor's dialogs and table show and send back. These records cross processes."""

from dataclasses import dataclass

from h5studio.core.plans import Table
from h5studio.core.regions import Region

TEXT = "text"
TEXT_LIST = "list of texts"
NUMBER_TYPES = (
    *("float64", "float32", "float16"),
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (64, 32, 16, 8)),
    *("bool", "complex128", "complex64"),
)


@dataclass(frozen=True, slots=True)
class AttributeForm:
    name: str
    type: str = ""  # in words
    text: str = ""
    is_verbatim: bool = False  # the text is the value itself, with no quotes or brackets
    is_indented: bool = False  # JSON that is stored on one line
    problem: str = ""  # why the value cannot be edited


@dataclass(frozen=True, slots=True)
class ArrayPreview:
    summary: str
    table: Table
    arrays: tuple[str, ...] = ()  # paths to choose from, where there are several


@dataclass(frozen=True)
class Cells:
    """A rectangle of the table."""

    region: Region  # every axis of the dataset; those not shown have length 1
    row_axis: int | None = None
    column_axis: int | None = None  # None where the columns are fields, or there is only one
    columns: tuple[str, ...] = ()  # names of the chosen `core.cells` columns of a compound
