"""Every object in the shared samples, against the contract and against h5py."""

import h5py
import numpy as np
import pytest

from h5studio.core.text import encode
from h5studio.formats.detect import open_source
from tests.formats.contract import check_contract
from tests.samples import needs_shared, public_files

UNREADABLE = {"var-length-strings-reused.hdf5": ["/a0"], "virtual.h5": ["/stacked"]}


def check(path):
    unreadable = UNREADABLE.get(path.name, ())
    with open_source(path) as source:
        check_contract(source, most_objects=40, unreadable=unreadable)
        plain = [
            node
            for node in source.walk()
            if node.is_dataset and 0 < node.count < 10**6 and not node.problem
            if node.type.is_real and "time" not in node.type.detail and node.path not in unreadable
        ]
        found = {node.path: source.read(node.path) for node in plain[:100]}
    with h5py.File(path) as file:
        for name, values in found.items():
            np.testing.assert_array_equal(values, file[encode(name)][()], strict=True)


@needs_shared
@pytest.mark.parametrize("path", public_files(), ids=lambda path: path.name)
def test_public_samples(path):
    check(path)


def test_awkward_files(awkward):
    files = sorted(awkward.glob("*.h5"))
    assert len(files) > 20
    for path in files:
        check(path)
