"""What a file and its axes are called."""

import h5py
import hdf5storage
import numpy as np
import pytest

import h5studio
from h5studio.analysis.describe import describe
from h5studio.analysis.listing import open_summary
from tests.samples import DEMO, PROJECT

FILES = PROJECT / "tests" / "conventions"


def title(file):
    with h5studio.open(file) as source:
        return open_summary(source)[0].title


@pytest.mark.parametrize(
    ("file", "kind"),
    [
        ("cf/packed.nc", "netCDF-4"),
        ("files/anndata_cells/a.h5ad", "AnnData"),
        ("files/pandas_frames/fixed_a.h5", "pandas"),
    ],
)
def test_a_file_is_called_after_its_library(file, kind):
    assert title(FILES / file) == f"{kind} (HDF5)"


def test_a_part_says_that_it_is_one(tmp_path):
    parts = h5studio.split(DEMO / "shared_fold0.h5", out_dir=tmp_path, parts=2)
    assert title(parts[0]) == "Part of a split file (HDF5)"


def test_a_file_of_matlab(tmp_path):
    hdf5storage.savemat(str(tmp_path / "a.mat"), {"x": np.eye(2)}, format="7.3")
    assert title(tmp_path / "a.mat") == "MATLAB 7.3 (HDF5)"


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"NX_class": "NXroot"}, "NeXus (HDF5)"),
        ({"PYTABLES_FORMAT_VERSION": "2.1"}, "PyTables (HDF5)"),
        ({"default": "x"}, "HDF5"),
        ({"Conventions": "CF-1.8"}, "HDF5"),
    ],
)
def test_a_hint_of_a_convention_gives_no_name(tmp_path, attributes, expected):
    with h5py.File(tmp_path / "a.h5", "w") as out:
        out["x"] = [1]
        out.attrs.update(attributes)
    assert title(tmp_path / "a.h5") == expected


@pytest.mark.parametrize(
    ("name", "value", "labels"),
    [
        ("DimensionNames", np.bytes_("time,lon,lat"), ["time", "lon", "lat"]),
        ("_ARRAY_DIMENSIONS", ["day of year", "y", "x"], ["day of year", "y", "x"]),
        ("axes", "zyx", ["z", "y", "x"]),
        ("axes", "angle:.:x", ["angle", "", "x"]),
        ("axes", "all", ["", "", ""]),
        ("dims", [2, 3, 4], ["", "", ""]),
        ("dims", ["y", "x"], ["", "", ""]),
        ("dims", h5py.Empty("f4"), ["", "", ""]),
    ],
)
def test_an_attribute_names_the_axes(tmp_path, name, value, labels):
    with h5py.File(tmp_path / "a.h5", "w") as out:
        out.create_dataset("x", (2, 3, 4), "f4").attrs[name] = value
    with h5studio.open(tmp_path / "a.h5") as source:
        assert [axis.label for axis in describe(source, "/x").axes] == labels
