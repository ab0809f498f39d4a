"""The union and concatenation of HDF5 files."""
