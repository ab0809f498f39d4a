"""A CSV file as a source with one dataset."""

from pathlib import Path
from typing import Any

import numpy as np

from h5studio.core.attribute_names import COLUMNS
from h5studio.core.numpy_types import data_type
from h5studio.core.records import FileInfo, Trait
from h5studio.core.text import encode
from h5studio.formats.delimited.options import DECIMALS, DELIMITERS, CsvOptions
from h5studio.formats.delimited.table import Table, read_table
from h5studio.formats.tensor_tree import Tensor, TensorSource, array_attribute


def open_csv(file: Path, options: CsvOptions) -> "CsvSource":
    return CsvSource(file, read_table(file, options))


class CsvSource(TensorSource):
    """It holds no handle and can be pickled, so a plan hands on what it has learnt of the file."""

    def __init__(self, file: Path, table: Table) -> None:
        self._table = table
        names = np.array([encode(name) for name in table.names], object)
        attributes = (array_attribute(COLUMNS, names),) if table.text.layout.header else ()
        tensor = Tensor(
            "table", table.shape, data_type(table.dtype), table.read, attributes=attributes
        )
        size, remarks = table.text.stamp.size, (table.notes, table.warnings, facts(table))
        super().__init__(
            FileInfo(file, "csv", "CSV", size, (file,), *remarks, traits=Trait.TABLE), [tensor]
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return CsvSource, (self.file, self._table)


def facts(table: Table) -> tuple[tuple[str, str], ...]:
    """How the file was read."""
    layout = table.text.layout
    words = {mark: word for word, mark in (DELIMITERS | DECIMALS).items()}
    return (
        (
            "Delimiter",
            words.get(layout.delimiter, layout.delimiter) if len(table.names) > 1 else "none",
        ),
        ("Decimal mark", words[table.decimal]),
        ("Encoding", table.text.encoding),
        ("Header", f"line {layout.header_line}" if layout.header_line else "none"),
    )
