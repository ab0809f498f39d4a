"""Appending to random files, against a NumPy model."""

import h5py
import numpy as np
import pytest

from h5studio import Appender, RefusedError
from h5studio.hdf5.appending import row_writer
from h5studio.ops import append
from tests import random_files as rf


def started(file, rng):
    columns = rf.random_columns(rng, count=3)
    rows, spare = int(rng.integers(1, 30)), rf.pick(rng, [0, 0, 3, 50])
    model = rf.write(file, columns, rng, rows=rows, spare=spare, growable=True, links=True)
    return columns, model, rows


def put(model, path, start, values):
    old = model[path]
    new = np.concatenate([old[:start], values, old[start + len(values) :]])
    model.update({name: new for name, held in model.items() if held is old})


def assert_ends(file, model, columns, end):
    rf.assert_holds(file, model)
    with h5py.File(file) as result:
        for dataset in (result[column.path] for column in columns):
            assert dataset.attrs.get("last_index", len(dataset)) == end
        assert result[result.attrs["first"]] == result[columns[0].path]


@pytest.mark.filterwarnings("ignore:.*nothing was written to")
@pytest.mark.parametrize("seed", rf.seeds(20))
def test_appender(seed, tmp_path, monkeypatch):
    rng, file = np.random.default_rng(seed), tmp_path / "a.h5"
    monkeypatch.setattr(row_writer, "_MOST_BUFFER_BYTES", rf.pick(rng, [1, 500, 1 << 20]))
    monkeypatch.setattr(row_writer, "_OBJECT_ROWS", rf.pick(rng, [2, 256]))
    columns, model, end = started(file, rng)
    for _ in range(2):
        with Appender(file, [column.path for column in columns], axis=0) as out:
            for count in rng.choice([0, 1, 1, 2, 7, 20], 3):
                blocks = [rf.random_values(rng, c.dtype, (count, *c.row_shape)) for c in columns]
                if count > 1:
                    with pytest.raises(RefusedError):
                        out.append(*blocks[:-1], blocks[-1][1:])
                out.append(*blocks)
                for column, block in zip(columns, blocks, strict=True):
                    put(model, column.path, end, block)
                end += count
                if rng.random() < 0.3:
                    out.flush()
        assert_ends(file, model, columns, end)


@pytest.mark.parametrize("seed", rf.seeds(20))
def test_command(seed, tmp_path):
    rng, file = np.random.default_rng(seed), tmp_path / "a.h5"
    columns, model, end = started(file, rng)
    shards = [tmp_path / "1.h5", tmp_path / "2.h5"]
    for shard in shards:
        rows, spare = int(rng.integers(1, 30)), rf.pick(rng, [0, 4])
        more = rf.write(shard, columns, rng, rows=rows, spare=spare)
        for column in columns:
            put(model, column.path, end, more[column.path][:rows])
        end += rows
    axis = {column.path: 0 for column in columns}
    append.run(append.plan(file, {column.path: shards for column in columns}, axis=axis))
    assert_ends(file, model, columns, end)
