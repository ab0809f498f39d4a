"""How each convention is told from a glance at a file, so that no other need be imported."""

import re
from collections.abc import Iterator
from functools import cached_property

from h5studio.core import paths
from h5studio.core.records import Trait
from h5studio.core.source import Source
from h5studio.core.text import decode

MATLAB_CLASS = "MATLAB_class"
FUEL_SPLIT = "split"
SPARSE_ENCODINGS = ("csr_matrix", "csc_matrix")
_ANNDATA_ROOTS = ("anndata", "MuData", "dict", "dataframe", *SPARSE_ENCODINGS)
_MOST_MEMBERS = 8


class Glance:
    """The names of the attributes at the top of a file, each read once."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self._members: dict[str, set[str]] = {}

    @cached_property
    def root(self) -> set[str]:
        return set(self.source.attribute_names(paths.ROOT))

    @cached_property
    def _firsts(self) -> list[str]:
        return self.source.names(paths.ROOT, _MOST_MEMBERS)

    def members(self, count: int = _MOST_MEMBERS) -> Iterator[set[str]]:
        """Those of each of the first few objects."""
        for name in self._firsts[:count]:
            if name not in self._members:
                node = self.source.node(paths.join(paths.ROOT, name), follow=False)
                is_own = not (node.link or node.problem)
                self._members[name] = set(self.source.attribute_names(node.path) if is_own else ())
            yield self._members[name]


def cf(glance: Glance) -> bool:
    if "Conventions" in glance.root:
        stated = str(glance.source.attrs(paths.ROOT)["Conventions"])
        if re.search(r"\bCF(?![A-Za-z])|COARDS", stated):
            return True
    return netcdf(glance)


def netcdf(glance: Glance) -> bool:
    if glance.root & {"_NCProperties", "_nc3_strict"}:
        return True
    # Before netCDF 4.4.1, only the dimensions tell.
    is_ordered = glance.source.keeps_order(paths.ROOT)
    return is_ordered and any("_Netcdf4Dimid" in names for names in glance.members(3))


def matlab(glance: Glance) -> bool:
    has_header = bool(glance.source.info().user_block)
    return has_header and any(MATLAB_CLASS in names for names in glance.members())


def nexus(glance: Glance) -> bool:
    return "default" in glance.root or names_nexus(glance)


def names_nexus(glance: Glance) -> bool:
    if glance.root & {"NX_class", "NeXus_version"}:
        return True
    return any("NX_class" in names for names in glance.members(4))


def fuel(glance: Glance) -> bool:
    return FUEL_SPLIT in glance.root


def pytables(glance: Glance) -> bool:
    if not glance.source.info().traits & (Trait.NATIVE | Trait.CLONEABLE):
        return False
    if "PYTABLES_FORMAT_VERSION" in glance.root:
        return True
    # Files that were merged, each under its own group, have lost the root's attributes.
    return any({"CLASS", "VERSION", "TITLE"} <= names for names in glance.members(2))


def anndata(glance: Glance) -> bool:
    source = glance.source
    return (
        ("encoding-type" in glance.root and encoding_of(source, paths.ROOT) in _ANNDATA_ROOTS)
        or encoding_of(source, "/obs") == "dataframe"
        or encoding_of(source, "/X") in SPARSE_ENCODINGS
        # As the tables were before anndata 0.7.
        or all(is_record_list(source, path) for path in ("/obs", "/var"))
    )


def is_record_list(source: Source, path: str) -> bool:
    return source.has(path) and source.node(path, follow=False).dtype == "compound"


def encoding_of(source: Source, path: str) -> str:
    """The kind of an AnnData element; `absent` where there is no such object."""
    if not source.has(path):
        return "absent"
    names = source.attribute_names(path)
    for name, ending in (("h5sparse_format", "_matrix"), ("encoding-type", "")):
        if name in names:
            value = source.attrs(path)[name]
            return (decode(value) if isinstance(value, bytes | str) else "") + ending
    return ""


def scaled(glance: Glance) -> bool:
    return type(glance.source).scaling is not Source.scaling
