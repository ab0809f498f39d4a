"""A dataset's filter pipeline, by name."""

import math
from dataclasses import dataclass
from typing import Any

from h5py import h5d, h5z

from h5studio.core import progress
from h5studio.core.text import decode

_NAMES = {
    1: "gzip",
    2: "shuffle",
    3: "fletcher32",
    4: "szip",
    5: "n-bit",
    6: "scale-offset",
    305: "LZO",
    307: "bzip2",
    32000: "lzf",
    32001: "blosc",
    32003: "Snappy",
    32004: "lz4",
    32008: "bitshuffle",
    32013: "zfp",
    32015: "zstd",
    32017: "sz",
    32019: "JPEG",
    32020: "VBZ",
    32024: "sz3",
    32026: "blosc2",
}


@dataclass(frozen=True, slots=True)
class Filter:
    code: int
    name: str
    options: tuple[int, ...]

    @property
    def is_available(self) -> bool:
        return bool(h5z.filter_avail(self.code))

    @property
    def label(self) -> str:
        if not self.is_available:
            return f"filter {self.code}" + f" ({self.name})" * bool(self.name)
        has_level = self.name in ("gzip", "zstd", "bzip2") and self.options
        return f"{self.name} {self.options[0]}" if has_level else self.name or f"filter {self.code}"


def pipeline(creation: Any) -> tuple[Filter, ...]:
    steps = (creation.get_filter(index) for index in range(creation.get_nfilters()))
    return tuple(
        Filter(code, _NAMES.get(code) or decode(name).partition(";")[0], tuple(options))
        for code, _, options, name in steps
    )


def announce_filtering(*datasets: Any) -> None:
    """Call it before values are read or written, or a slow filter may be taken for a hang."""
    for dataset in datasets:
        creation = dataset.get_create_plist()
        if creation.get_nfilters() and creation.get_layout() == h5d.CHUNKED:
            progress.filtering(math.prod(creation.get_chunk()) * dataset.get_type().get_size())


def missing_text(filters: tuple[Filter, ...]) -> str:
    """What to say if some of them are not installed, else nothing."""
    missing = " and ".join(step.label for step in filters if not step.is_available)
    return missing and (
        f"its values are encoded with {missing}, which is not installed. Install that HDF5 plug-in "
        "and set HDF5_PLUGIN_PATH to its folder."
    )
