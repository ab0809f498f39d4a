import h5py
import numpy as np
import pytest

from h5studio.core import regions
from h5studio.core.errors import RefusedError
from h5studio.core.output_values import Alterations
from h5studio.formats.detect import open_source
from h5studio.hdf5.clone.altered import check_clone, write_clone
from tests.formats.model_samples import KEPT

SHARDS = KEPT / "variants/mlp_sharded.weights.json"


def test_values_are_replaced_in_every_shard(tmp_path):
    with open_source(SHARDS) as source:
        new = {node.path: source.read(node.path) + 1 for node in source.walk() if node.is_dataset}
        assert len(source.originals()) > 1

        def blocks(wanted):
            return ((path, regions.whole(new[path].shape), np.array(new[path])) for path in wanted)

        write_clone(source, tmp_path / "a.h5", Alterations(replaced=[*new], blocks=blocks))
    with h5py.File(tmp_path / "a.h5") as h5:
        assert all(np.array_equal(h5[path], values) for path, values in new.items())


def test_a_path_that_no_shard_holds_is_refused():
    with open_source(SHARDS) as source, pytest.raises(RefusedError, match="/absent"):
        check_clone(source, ["/absent"])
