"""Writing arrays that come from no file, such as a model's outputs, as the name suggests."""

from collections.abc import Callable, Sequence
from pathlib import Path

from h5studio.core.output_values import OutputTensor
from h5studio.formats.npz import write_npz
from h5studio.formats.table import is_named_as_hdf5
from h5studio.hdf5.tensor_writer import write_hdf5

ENDINGS = ".npy, .npz or .h5"


def writer_of_several(file: Path) -> Callable[[Path, Sequence[OutputTensor]], object] | None:
    if is_named_as_hdf5(file.name):
        return write_hdf5
    return write_npz if file.suffix.lower() == ".npz" else None
