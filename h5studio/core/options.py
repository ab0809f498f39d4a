"""An option, and how it is spelled: as a flag, as a Python keyword or as a control's label.

Advice names an option as `f"replace it with {FORCE}"`, and so reads right wherever it is shown.
Here are the options that code below `ops/` advises; the others are in `ops/table.py`.
"""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

Interface = Literal["python", "command", "window"]
Kind = Literal["text", "integer", "flag", "input", "output", "folder", "dataset and input"]

_interface: Interface = "python"


def speak_for(interface: Interface) -> None:
    """A working process serves one interface, and says which before it imports any work."""
    global _interface
    _interface = interface


def way_to(*, window: str, command: str) -> str:
    """For advice that sends the person to another tool."""
    return window if _interface == "window" else command


class Option(NamedTuple):
    name: str  # the keyword of `plan`, and of the public function if there is one
    flags: str  # parted by spaces; an argument that goes by position has none
    label: str  # of its control, if the window has one
    help: str = ""
    kind: Kind = "text"
    metavar: str | None = None
    default: Any = None
    choices: Mapping[Any, str] | None = None  # each with its title in the window
    many: bool = False
    missing: str = ""  # if it is required, how a wizard asks for it
    hint: str = ""  # what its control shows while it is empty
    keyword: str | None = ""  # in Python, if not its name; None if only a command takes it

    @property
    def flag(self) -> str:
        return self.flags.partition(" ")[0].partition("/")[0]

    def __str__(self) -> str:
        return self.set_to(True if self.kind == "flag" else None)

    def set_to(self, value: object) -> str:
        """Such as `--method median`, `method="median"` or `"Method" set to Median`."""
        is_bare = value is None or value is True
        if _interface == "window" and self.label:
            title = self.title_of(value) if (self.choices and value) or not is_bare else ""
            return f'"{self.label}"' + f" set to {title}" * bool(title)
        if _interface == "python" and self.keyword is not None:
            spelled = f'"{value}"' if isinstance(value, str) or self.many else value
            spelled = "..." if value is None else spelled
            return f"{self.keyword or self.name}={f'[{spelled}]' if self.many else spelled}"
        return self.flag if is_bare else f"{self.flag} {value}"

    def title_of(self, value: object) -> str:
        return (self.choices or {}).get(value, str(value))

    def is_given(self, value: Any) -> bool:
        return value not in (None, (), [], self.default)

    def words(self, value: Any) -> list[str]:
        """What stands for this value in a command."""
        if self.kind == "flag":
            return [self.flags.split("/")[0 if value else 1]]
        if isinstance(value, tuple) and not self.many:
            value = ",".join(value)
        words = []
        for each in value if self.many else [value]:
            parts = each if self.kind == "dataset and input" else [each]
            words += [*filter(None, [self.flag]), *map(str, parts)]
        return words


def switch(name: str, flags: str, label: str, help: str) -> Option:
    return Option(name, flags, label, help, "flag", default=False)


FORCE = switch(
    "force", "--force", "Replace the existing output", "Replace the output if it exists."
)
SPARE_ROWS = switch(
    "spare_rows",
    "--spare-rows",
    "Include spare rows",
    "Take the rows past last_index for data too.",
)
RAW = switch("raw", "--raw", "Stored values", "Give the stored values, without decoding them.")
LOSSY = switch(
    "lossy",
    "--lossy",
    "Round values that do not fit exactly",
    "Round values that the dataset cannot hold exactly.",
)
LIKE = Option(
    "like",
    "--like",
    "Like",
    "For aligning: a model, or its config.json.",
    "input",
    "FILE",
    hint="A whole model or its config.json, if the folds hold only weights",
)
DATA = Option(
    "data", "--data", "Data", "The file of rows.", "input", "FILE", missing="Choose a data file."
)
INPUTS = Option(
    "inputs",
    "--inputs",
    "Inputs",
    "The dataset for the model's input. Repeat it for each input, in the model's order.",
    metavar="PATH",
    many=True,
    missing="Choose the dataset of inputs.",
)
LABELS = Option(
    "labels",
    "--labels",
    "Labels",
    "The dataset of labels.",
    metavar="PATH",
    missing="Choose the labels.",
)
LAYER = Option(
    "layer", "--layer", "Layer", "Take what this layer gives as the output.", metavar="NAME"
)
ONLY = Option(
    "only",
    "--only",
    "Change",
    "Change only this dataset or group. Repeatable.",
    metavar="PATH",
    many=True,
)


def _csv(name: str, flags: str, label: str, metavar: str, help: str, **more: Any) -> Option:
    return Option(name, flags, label, f"CSV: {help}.", metavar=metavar, **more)


CSV = DELIMITER, DECIMAL, ENCODING, HEADER_ROW, TEXT_COLUMN = (
    _csv("delimiter", "--delimiter", "Delimiter", "CHAR", "what parts cells, such as ; or tab"),
    _csv("decimal", "--decimal", "Decimal mark", "MARK", "the decimal mark, point or comma"),
    _csv("encoding", "--encoding", "Encoding", "NAME", "the encoding, such as cp1251"),
    _csv(
        "header",
        "--header-row",
        "Header line",
        "N",
        "the header's line; 0 for none",
        kind="integer",
        choices={0: "None"},
        keyword="header_row",
    ),
    _csv(
        "text",
        "--text-column",
        "Text columns",
        "COLUMN",
        "keep this column as text",
        many=True,
        keyword="text_columns",
    ),
)
