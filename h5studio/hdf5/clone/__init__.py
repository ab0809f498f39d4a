"""The faithful clone: copy HDF5 objects and lose nothing, or refuse by name."""

from h5studio.hdf5.clone.datasets import Rewrite
from h5studio.hdf5.clone.files import clone_file, create_file
from h5studio.hdf5.clone.needs import needed_by
from h5studio.hdf5.clone.tree import Clone

__all__ = ["Clone", "Rewrite", "clone_file", "create_file", "needed_by"]
