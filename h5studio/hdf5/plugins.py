"""Importing this registers the compression filters that HDF5 lacks."""

import os

import hdf5plugin

# Importing netCDF4 points this at filters built for another HDF5, and hdf5plugin would keep those.
if "HDF5_PLUGIN_PATH" in os.environ:
    hdf5plugin.register(force=True)
