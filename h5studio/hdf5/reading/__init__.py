"""Reading HDF5 files. `superblock` alone can be imported without loading HDF5."""
