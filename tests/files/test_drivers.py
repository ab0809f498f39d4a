import re

import h5py
import numpy as np
import pytest

import h5studio


@pytest.mark.parametrize("libver", ["earliest", "latest"])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("run%d.h5", {"driver": "family", "memb_size": 4096}),
        ("v2_%05d.hdf5", {"driver": "family", "memb_size": 1024}),
        ("pair", {"driver": "split"}),
    ],
)
def test_each_member_names_its_driver_and_a_call_that_opens_it(tmp_path, libver, name, options):
    with h5py.File(tmp_path / name, "w", libver=libver, **options) as file:
        file["values"] = np.arange(1000.0)
    members = sorted(tmp_path.iterdir())
    words = "".join(f", {key}={value!r}" for key, value in options.items()).replace("'", '"')
    call = re.escape(f'h5py.File("{name}"{words})')
    for member in members:
        with pytest.raises(h5studio.ReadError, match=call):
            h5studio.open(member)
    with pytest.raises(h5studio.ReadError, match=call):
        h5studio.merge(members, tmp_path / "whole.h5")
    assert sorted(tmp_path.iterdir()) == members
