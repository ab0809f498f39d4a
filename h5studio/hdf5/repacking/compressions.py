"""The filters behind each compression's name."""

from typing import Any

import hdf5plugin
import numpy as np

from h5studio.hdf5.repacking.options import Compression


def filters_for(compression: Compression, dtype: np.dtype[Any]) -> dict[str, Any]:
    """Keywords for h5py's `create_dataset`.

    Variable-length values lie outside the chunks, where no filter reaches them.
    """
    if compression.name == "none" or dtype.hasobject:
        return {}
    # Putting like bytes together helps with any number that has several.
    shuffle = dtype.base.itemsize > 1 and dtype.base.kind != "S"
    match compression.name:
        case "lzf":
            return {"compression": "lzf", "shuffle": shuffle}
        case "gzip":
            level = compression.level or 4
            return {"compression": "gzip", "compression_opts": level, "shuffle": shuffle}
        case "lz4":
            return {**hdf5plugin.LZ4(), "shuffle": shuffle}
        case "zstd":
            return {**hdf5plugin.Zstd(compression.level or 3), "shuffle": shuffle}
    return dict(hdf5plugin.Blosc("lz4", 5, hdf5plugin.Blosc.SHUFFLE))
