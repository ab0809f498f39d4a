"""Tables that are kept once, counters and offsets."""

import h5py
import numpy as np
import pytest

import h5studio


@pytest.fixture
def joined(tmp_path):
    def join(shards, **options):
        files = [tmp_path / f"{number}.h5" for number in range(len(shards))]
        for name, shard in zip(files, shards, strict=True):
            with h5py.File(name, "w") as file:
                file.update(shard)
        out = h5studio.merge(files, tmp_path / "out.h5", concat=True, force=True, **options)
        with h5py.File(out) as file:
            return {name: dataset[()] for name, dataset in file.items()}

    return join


def test_only_tables_are_kept_once(joined):
    same = {
        "class_names": ["a", "b", "c"],
        "mean": np.eye(3),
        "palette": np.ones(5),
        "y": [0, 1, 2],
    }
    shards = [same | {"x": np.full((3, 3, 3), number)} for number in range(3)]
    lengths = {name: len(values) for name, values in joined(shards).items()}
    assert lengths == {"class_names": 3, "mean": 3, "palette": 5, "x": 9, "y": 9}
    assert len(joined(shards, join="palette")["palette"]) == 15


def test_counters_go_on(joined):
    shard = {
        "episode": np.array([0, 0, -1, 100], "i1"),
        "table": np.array([(n + 1, 7) for n in range(4)], [("id", "i4"), ("v", "i4")]),
    }
    found = joined([shard, shard], counter=["episode", "table.id"])
    assert found["episode"].tolist() == [0, 0, -1, 100, 101, 101, -1, 201]
    assert found["table"].tolist() == [(n + 1, 7) for n in range(8)]


@pytest.mark.parametrize("cut", [slice(None), slice(-1), slice(1, None)])
def test_offsets_follow_their_rows(joined, cut):
    lengths = [np.array([2, 0, 5]), np.array([4, 1]), np.array([3, 3, 1, 2])]
    shards = [
        {"at": np.r_[0, each.cumsum()][cut], "values": np.ones(each.sum()), "y": each}
        for each in lengths
    ]
    right = np.r_[0, np.concatenate(lengths).cumsum()][cut]
    for offset in ("at", "at=values"):
        assert np.array_equal(joined(shards, offset=offset)["at"], right)
    with pytest.raises(h5studio.RefusedError, match="but /y has"):
        joined(shards, offset="at=y")


def test_what_cannot_continue(joined):
    shards = [{"at": [0, n], "a": np.full(5, n / 2), "b": np.full(7, n)} for n in (1, 2)]
    with pytest.raises(h5studio.RefusedError, match="unclear whose rows"):
        joined(shards, offset="at")
    with pytest.raises(h5studio.RefusedError, match="only integers"):
        joined(shards, counter="a")
