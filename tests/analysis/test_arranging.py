import h5py
import numpy as np
import pandas as pd
import pytest

import h5studio
from h5studio.analysis.previews.cells import Rectangle, copy_text
from h5studio.analysis.previews.folds import Fold, smoothest, typed_fold
from h5studio.analysis.rows import filtering, sorting
from h5studio.analysis.rows.arranging import Arrangement, arrange
from h5studio.analysis.rows.pairs import plottable_names, read_points
from h5studio.conventions.decoded import decoded
from h5studio.core.errors import RefusedError
from h5studio.core.slicing import Slicing


def write(folder, **datasets):
    with h5py.File(folder / "a.h5", "w") as h5:
        h5.update(datasets)
    return folder / "a.h5"


def arranged(file, path, shown=(0,), **wanted):
    (scratch := file.with_name("order")).write_bytes(b"")
    with h5studio.open(file) as source:
        view = decoded(source)
        slicing = Slicing.of(view.node(path).shape, shown)
        order = arrange(view, path, Arrangement(slicing, **wanted), scratch)
    return order.rows(range(order.count)).tolist(), order


@pytest.mark.parametrize("is_descending", [False, True])
@pytest.mark.parametrize("kind", [">f4", "f2", "u8", "i1", "bool", "S3", "text"])
def test_a_sort_of_many_runs_is_stable_with_missing_values_last(
    tmp_path, monkeypatch, kind, is_descending
):
    monkeypatch.setattr(sorting, "RUN_BYTES", 5000)
    monkeypatch.setattr(filtering, "_MOST_ROWS_AT_ONCE", 170)
    pool = {"u8": [2**64 - 1, 2**64 - 2, 0, 5], "i1": [-128, 127, 0], "bool": [True, False]}
    pool |= dict.fromkeys([">f4", "f2"], (np.nan, -0.0, 0.0, np.inf, -np.inf, 1.5, -2))
    pool |= dict.fromkeys(["S3", "text"], (b"", b"a", b"ab", b"B", "é".encode()))
    dtype = h5py.string_dtype() if kind == "text" else kind
    random = np.random.default_rng(0)
    values, keep = random.choice(np.array(pool[kind], dtype), 3000), random.random(3000) < 0.8
    file = write(tmp_path, v=values.astype(dtype), keep=keep)
    plain, rows = values.tolist(), np.flatnonzero(keep).tolist()
    last = [row for row in rows if plain[row] != plain[row] or plain[row] == b""]
    first = sorted(sorted({*rows} - {*last}), key=plain.__getitem__, reverse=is_descending)
    found, _ = arranged(file, "/v", condition="keep", column=0, is_descending=is_descending)
    assert found == first + last


def test_a_frame_sorts_and_filters_as_in_pandas(tmp_path):
    random = np.random.default_rng(1)
    frame = pd.DataFrame({"city": pd.Categorical(random.choice(["Oslo", "Lyon", None], 200))})
    frame["t"] = np.where(random.random(200) < 0.1, np.nan, random.integers(0, 9, 200))
    frame["day"] = pd.to_datetime(random.integers(0, 900, 200), unit="D").where(frame.t != 3)
    frame["cluster"] = pd.Categorical(random.choice([-3, -20, 2, 10, 100], 200))
    frame["wait"] = pd.to_timedelta(random.integers(-30, 30, 200) * 20, unit="h")
    frame.to_hdf(file := tmp_path / "f.h5", key="df", format="table")
    with h5studio.open(file) as source:
        names = [name for name, _ in decoded(source).node("/df").type.fields]
    for name in frame:
        wanted = frame[frame.t != 5].sort_values(name, kind="stable", ascending=False).index
        rows, _ = arranged(
            file, "/df", condition="t != 5", column=names.index(name), is_descending=True
        )
        assert rows == wanted.tolist()


def test_a_transposed_table_is_sorted_and_copied_along_its_own_rows(tmp_path):
    file = write(tmp_path, m=np.array([[3, 1, 2, 0], [10, 11, 12, 13]]))
    rows, order = arranged(file, "/m", (1, 0), column=0, condition="value[1] < 13")
    area = Rectangle(Slicing.of((2, 4), (1, 0)), range(3), range(2), order)
    with h5studio.open(file) as source:
        assert (rows, copy_text(source, "/m", area)) == ([1, 2, 0], "1\t11\n2\t12\n3\t10\n")


@pytest.mark.parametrize("text", ["1", "dog", "label == 1", " 1, 9 "])
@pytest.mark.parametrize("labels", [[0, 1, 2, 1], np.array([[0], [1], [2], [1]], "f4")])
def test_a_bare_label_is_a_condition(tmp_path, text, labels):
    file = write(tmp_path, x=np.zeros((4, 3)), y=labels, class_names=["cat", "dog", "eel"])
    rows, order = arranged(file, "/x", (0, 1), condition=text, labels="/y")
    assert rows == [1, 3]
    assert order.condition.startswith("/y ")


@pytest.mark.parametrize(
    ("labels", "text"), [(np.eye(3)[[0, 1, 2, 1]], "1"), (["a", "b c", "d", "b c"], "b c")]
)
def test_one_hot_and_text_labels(tmp_path, labels, text):
    file = write(tmp_path, x=np.zeros((4, 3)), y=labels)
    assert arranged(file, "/x", (0, 1), condition=text, labels="/y")[0] == [1, 3]


def test_what_cannot_be_arranged_is_refused(tmp_path):
    file = write(tmp_path, z=np.ones(4, complex), short=[1, 2])
    with pytest.raises(RefusedError, match="no order"):
        arranged(file, "/z", column=0)
    with pytest.raises(RefusedError, match="2 rows"):
        arranged(file, "/z", condition="short > 0")


@pytest.mark.parametrize(
    "fold", [Fold(28, 28), Fold(32, 32, 3), Fold(32, 32, 3, True), Fold(24, 40)]
)
def test_the_shape_of_flat_pictures_is_guessed_and_can_be_typed(fold):
    y, x = np.mgrid[: fold.height, : fold.width]
    phases = np.random.default_rng(0).random((9, fold.channels, 1, 1)) * 6
    pictures = np.sin(x / 5 + phases) + np.cos(y / 5 + 2 * phases)
    rows = (pictures if fold.are_channels_first else np.moveaxis(pictures, 1, 3)).reshape(9, -1)
    assert smoothest(rows) == fold == typed_fold(str(fold), rows.shape[1])
    assert np.array_equal(fold.pictures(rows), np.moveaxis(pictures, 1, 3).squeeze())


def test_pairs_are_sampled_evenly_and_keep_their_rows(tmp_path):
    table = np.arange(150_000.0).reshape(-1, 3)
    table[3, 2] = np.nan
    file = write(tmp_path, m=table, **{"the w": -np.arange(50_000), "short": [1]})
    with h5studio.open(file) as source:
        assert plottable_names(source, "/m") == (["m[0]", "m[1]", "m[2]"], ["`the w`"])
        points = read_points(source, "/m", "m[2]", "the w")
        with pytest.raises(RefusedError, match="short has 1"):
            read_points(source, "/m", "m[0]", "short")
    assert points.read == range(0, 50_000, 3)
    assert points.rows.tolist() == [row for row in points.read if row != 3]
    assert np.array_equal(points.x, table[points.rows, 2])
    assert np.array_equal(points.y, -points.rows)
