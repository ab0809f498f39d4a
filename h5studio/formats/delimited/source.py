"""A CSV file as a source with one dataset."""

from pathlib import Path

import numpy as np

from h5studio.core.attribute_names import COLUMNS
from h5studio.core.numpy_types import data_type
from h5studio.core.records import FileInfo, Trait
from h5studio.core.text import encode
from h5studio.formats.delimited.options import DECIMALS, DELIMITERS, CsvOptions
from h5studio.formats.delimited.table import Table, read_table
from h5studio.formats.tensor_tree import Tensor, TensorSource, array_attribute


def open_csv(file: Path, options: CsvOptions) -> TensorSource:
    table = read_table(file, options)
    names = np.array([encode(name) for name in table.names], object)
    attributes = (array_attribute(COLUMNS, names),) if table.text.layout.header else ()
    tensor = Tensor("table", table.shape, data_type(table.dtype), table.read, attributes=attributes)
    size = table.text.stamp.size
    info = FileInfo(
        file,
        "csv",
        "CSV",
        size,
        (file,),
        table.notes,
        table.warnings,
        facts(table),
        traits=Trait.TABLE,
    )
    return TensorSource(info, [tensor])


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
