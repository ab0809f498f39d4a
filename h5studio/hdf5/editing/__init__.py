"""Writing pending edits into an HDF5 file."""
