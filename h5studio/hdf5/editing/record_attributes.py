"""Writing an array of records as an attribute of the root."""

from typing import Any

import h5py
from numpy.typing import NDArray


def set_root_records(name: str, records: NDArray[Any], file: h5py.File, *_: object) -> None:
    """A field of objects is written as null references."""
    fields = records.dtype.names or ()
    references = [field for field in fields if records.dtype[field].hasobject]
    stored = records.astype(
        [(each, h5py.ref_dtype if each in references else records.dtype[each]) for each in fields]
    )
    for field in references:
        stored[field] = h5py.Reference()
    file.attrs[name] = stored
