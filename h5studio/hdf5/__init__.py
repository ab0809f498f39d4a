"""All that uses the HDF5 library, or knows its format."""
