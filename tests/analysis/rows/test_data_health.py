import h5py
import numpy as np
import pytest

import h5studio
from h5studio.analysis.checking import check
from h5studio.ops import fuel


def checked(file, splits=(), **datasets):
    with h5py.File(file, "w") as out:
        out.update(datasets)
    if splits:
        fuel.run(fuel.plan([file], splits))
    with h5studio.open(file) as source:
        health = check(source)
    return health, {(each.kind, each.path): each for each in health.findings}


def test_a_sound_set_has_only_its_balance(tmp_path):
    health, found = checked(tmp_path / "a.h5", x=np.eye(8), y=[0, 1, 1, 1] * 2)
    assert not found
    assert health.tables[0].rows == (("0", "2 (25.0%)"), ("1", "6 (75.0%)"))


@pytest.mark.parametrize("seed", range(3))
def test_duplicates_and_leaks_are_counted_exactly(tmp_path, seed):
    x = np.random.default_rng(seed).integers(0, 3, (100, 5))
    train, test = [*map(tuple, x[:70])], [*map(tuple, x[70:])]
    health, found = checked(tmp_path / "a.h5", x_train=x[:70], x_test=x[70:].astype(">i8"))
    leaked = sum(row in train for row in test)
    assert found["leaked-rows", "/x_test"].count == leaked
    assert found["duplicate-rows", "/x_train"].count == 70 - len(set(train))
    assert not health.faults
    _, found = checked(tmp_path / "b.h5", ["train=0:70", "test=70:100"], x=x)
    assert found["leaked-rows", "/x"].count == leaked
    _, found = checked(tmp_path / "c.h5", x=x[::-1], split=["test"] * 30 + ["train"] * 70)
    assert found["leaked-rows", "/x"].count == leaked


def test_unwritten_rows_are_not_read(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("images", (10**8, 1000), "u1", chunks=(10, 1000))[0] = 1
    with h5studio.open(tmp_path / "a.h5") as source:
        assert "never written" in check(source).notes[0]


def test_odd_rows_and_classes(tmp_path):
    x = np.random.default_rng(0).random((30, 4, 4))
    x[[3, 9]], x[5, 0, 0], x[7, 1] = [[[0]], [[1]]], np.nan, np.inf
    _, found = checked(
        tmp_path / "a.h5", x_train=x, y_train=[0] * 28 + [1, 2], x_test=x[:4] + 2, y_test=[0, 1] * 2
    )
    assert (
        found["constant-rows", "/x_train"].message
        == "2 rows hold one value throughout (row 3; row 9)"
    )
    assert found["non-finite-rows", "/x_train"].position == (5, 0, 0)
    assert found["imbalance", "/y_train"].message.startswith("Class 0 has 28 rows")
    assert found["absent-class", "/y_test"].message.endswith("class 2")
