import pickle
import subprocess
import sys
import threading
import tracemalloc

import h5py
import numpy as np
import pytest

import h5studio
from h5studio import Batches
from h5studio.training import schedule

NAMES = ["images", "label"]
SHUFFLES = [False, True, "exact"]


@pytest.fixture(autouse=True)
def small_windows(monkeypatch):
    """Make a file of a thousand rows behave as one that is far larger than memory."""
    monkeypatch.setattr(schedule, "_WINDOW_ROWS", 200)


def labels(batches):
    seen = []
    for images, label in batches:
        assert (images == label[:, None, None]).all()
        seen += label.tolist()
    return seen


def set_splits(file, rows):
    """Write Fuel's attribute from its layout: rows of split, source, start, stop, index list."""
    layout = [("split", "S9"), ("source", "S9"), ("start", "i8"), ("stop", "i8")]
    layout += [("indices", h5py.ref_dtype), ("available", "?"), ("comment", "S1")]
    with h5py.File(file, "r+") as out:
        out.attrs["split"] = np.array(
            [(*row[:4], out[row[4]].ref if row[4] else h5py.Reference(), 1, ".") for row in rows],
            layout,
        )


@pytest.mark.parametrize("shuffle", SHUFFLES)
@pytest.mark.parametrize("chunk_rows", [None, 7, 500])
def test_each_row_comes_once_with_its_label(numbered, shuffle, chunk_rows):
    batches = Batches(numbered(1003, chunk_rows=chunk_rows), NAMES, batch_size=64, shuffle=shuffle)
    seen = labels(batches)
    assert sorted(seen) == list(range(1003))
    assert (seen == sorted(seen)) == (not shuffle)
    assert [len(label) for _, label in batches] == [64] * 15 + [43]
    assert len(batches) == 16


@pytest.mark.parametrize("shuffle", [True, "exact"])
def test_the_order_depends_on_seed_and_epoch_alone(numbered, shuffle):
    file = numbered(700, compression="lzf")
    batches = Batches(file, NAMES, shuffle=shuffle, seed=3)
    first, second = labels(batches), labels(batches)
    assert first != second
    assert batches.epoch == 2
    assert labels(Batches(file, NAMES, shuffle=shuffle, seed=4)) not in (first, second)
    for options in ({"memory": "20kB"}, {"batch_size": 33}, {"memory": "10GB"}):
        again = Batches(file, NAMES, shuffle=shuffle, seed=3, **options)
        again.set_epoch(1)
        assert labels(again[number] for number in range(len(again))) == second
        assert labels(pickle.loads(pickle.dumps(again))) == second


def test_every_batch_of_class_sorted_data_holds_every_class(numbered):
    batches = Batches(numbered(2000), "label", batch_size=100, shuffle=True)
    assert all(set(label // 400) == set(range(5)) for label in batches)


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_many_files_with_a_range_across_them(numbered, shuffle):
    sizes = [250, 3, 0, 401, 77]
    files = [
        numbered(size, first=sum(sizes[:n]), name=f"{n}.h5", chunk_rows=5 + n)
        for n, size in enumerate(sizes)
    ]
    assert sorted(labels(Batches(iter(files), NAMES, shuffle=shuffle))) == list(range(731))
    for rows in (range(13, 700), slice(13, -31), (13, 700)):
        seen = labels(Batches(files, NAMES, shuffle=shuffle, rows=rows))
        assert sorted(seen) == list(range(13, 700))


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_shards_do_not_overlap_and_have_one_length(numbered, shuffle):
    file = numbered(769)
    ranks = [Batches(file, NAMES, batch_size=64, shuffle=shuffle, shard=(r, 3)) for r in range(3)]
    assert sorted(row for rank in ranks for row in labels(rank)) == list(range(769))
    assert [len(list(rank)) for rank in ranks] == [len(rank) for rank in ranks] == [5, 5, 5]


def test_shards_that_cannot_be_even_say_so(numbered):
    with pytest.warns(h5studio.ResultWarning, match="drop_last"):
        Batches(numbered(5), NAMES, batch_size=1, shard=(0, 2))


def test_drop_last_drops_other_rows_in_each_epoch(numbered):
    batches = Batches(numbered(250), NAMES, batch_size=100, shuffle=True, drop_last=True)
    first, second = set(labels(batches)), set(labels(batches))
    assert len(first) == len(second) == 200
    assert first != second


def test_repeat_runs_through_the_epochs(numbered):
    file = numbered(30)
    stream = Batches(file, "label", batch_size=30, shuffle=True).repeat()
    looped = Batches(file, "label", batch_size=30, shuffle=True)
    for _ in range(3):
        assert next(stream).tolist() == next(iter(looped)).tolist()
    assert list(Batches(file, "label", rows=(5, 5)).repeat()) == []


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_named_splits_by_range_and_by_list(numbered, shuffle):
    file = numbered(9000, chunk_rows=100)
    listed = np.random.default_rng(0).permutation(9000)[:600]
    with h5py.File(file, "r+") as out:
        out["chosen"] = listed.astype("u2")
    rows = [("train", name, 100, 450, None) for name in NAMES]
    set_splits(file, rows + [("test", name, -1, -1, "chosen") for name in NAMES])
    train = Batches(file, NAMES, split="train", shuffle=shuffle)
    assert sorted(labels(train)) == list(range(100, 450))
    assert sorted(labels(Batches(file, NAMES, split="test", shuffle=shuffle))) == sorted(listed)
    assert labels(Batches(file, NAMES, split="test", rows=(5, 9))) == sorted(listed)[5:9]
    with pytest.raises(h5studio.NotFoundError, match="Choose from train and test"):
        Batches(file, NAMES, split="valid")
    with pytest.raises(h5studio.NotFoundError, match="covers /images and /label"):
        Batches(file, "chosen", split="train")


def test_each_dataset_of_a_split_has_its_own_rows(numbered):
    file = numbered(20)
    set_splits(file, [("a", "images", 0, 5, None), ("a", "label", 10, 15, None)])
    [(images, label)] = Batches(file, NAMES, split="a")
    assert (images[:, 0, 0].tolist(), label.tolist()) == ([0, 1, 2, 3, 4], [10, 11, 12, 13, 14])


def test_splits_that_do_not_fit_are_refused(numbered):
    file = numbered(20)
    with h5py.File(file, "r+") as out:
        out["beyond"], out["twice"] = [3, 20], [4, 2, 4]
    rows = [("a", "label", 0, 21, None), ("b", "label", 0, 0, "beyond")]
    set_splits(file, [*rows, ("c", "label", 0, 0, "twice")])
    with pytest.raises(h5studio.ReadError, match=r"0:21, and the dataset holds 20 rows"):
        Batches(file, "label", split="a")
    with pytest.raises(h5studio.ReadError, match="lists row 20"):
        Batches(file, "label", split="b")
    twice = Batches(file, "label", split="c")
    assert twice[0].tolist() == [2, 4]
    assert "more than once" in twice.notes[0]


@pytest.fixture
def preallocated(tmp_path):
    file = tmp_path / "embeds.h5"
    values = np.arange(3 * 10 * 2).reshape(3, 10, 2).astype(">f2")
    with h5py.File(file, "w") as out:
        embeds = out.create_dataset("e", (3, 40, 2), ">f2", maxshape=(3, None, 2), chunks=(3, 4, 2))
        embeds[:, :10] = values
        embeds.attrs["last_index"] = 10
        out["label"] = np.arange(40)
    return file, values


def test_rows_past_last_index_are_left_out_along_its_axis(preallocated):
    file, values = preallocated
    batches = Batches(file, ["e", "label"])
    [(embeds, label)] = batches
    assert np.array_equal(embeds, values.transpose(1, 0, 2))
    assert embeds.dtype.isnative
    assert embeds.flags.c_contiguous
    assert label.tolist() == list(range(10))
    assert "30 of 40 rows along axis 1 lie past last_index" in batches.notes[0]
    assert batches.notes[0] in repr(batches)
    assert np.array_equal(Batches(file, "e", axis=0)[0], values)


def test_spare_rows_are_given_on_request(preallocated):
    file, _ = preallocated
    [(embeds, label)] = batches = Batches(file, ["e", "label"], spare_rows=True)
    with h5py.File(file) as stored:
        assert np.array_equal(embeds, stored["e"][:].transpose(1, 0, 2))
    assert (label.tolist(), batches.notes) == (list(range(40)), ())


def test_a_wrong_last_index_is_warned_of_or_refused(preallocated):
    file, _ = preallocated
    with h5py.File(file, "r+") as out:
        out["e"].attrs["last_index"] = 17
    with pytest.warns(h5studio.ResultWarning, match="2 chunks that nothing was written to"):
        Batches(file, "e")
    with h5py.File(file, "r+") as out:
        out["e"].attrs["last_index"] = 41
    with pytest.raises(h5studio.RefusedError, match="only 40 rows"):
        Batches(file, "e")


def test_text_ragged_compound_and_array_types(tmp_path):
    file = tmp_path / "kinds.h5"
    with h5py.File(file, "w") as out:
        out["text"] = [f"é{n}" for n in range(300)]
        ragged = out.create_dataset("ragged", (300,), h5py.vlen_dtype("u2"))
        for n in range(300):
            ragged[n] = [n] * (n % 3 + 1)
        out["record"] = np.array([(n, n / 2) for n in range(300)], [("n", ">i4"), ("x", "f8")])
        out.create_dataset("pair", (300,), np.dtype(("i2", 2)))[:] = np.arange(600).reshape(-1, 2)
    seen = []
    for batch in Batches(file, ["text", "ragged", "record", "pair"], shuffle=True):
        for text, row, record, pair in zip(*batch, strict=True):
            n = int(record["n"])
            assert (text.decode(), row.tolist()) == (f"é{n}", [n] * (n % 3 + 1))
            assert pair.tolist() == [2 * n, 2 * n + 1]
            seen.append(n)
    assert sorted(seen) == list(range(300))


@pytest.mark.parametrize(
    "filters",
    [{"compression": "lzf"}, {"compression": "gzip", "shuffle": True, "fletcher32": True}],
)
def test_large_compressed_chunks_with_holes_noise_and_a_short_end(tmp_path, filters):
    file, chance = tmp_path / "large.h5", np.random.default_rng(0)
    values = np.repeat(np.arange(430), 1000).reshape(430, 1000).astype(">i2")
    values[40:60], values[100:120] = chance.integers(-30000, 30000, (20, 1000)), -1
    with h5py.File(file, "w") as out:
        x = out.create_dataset("x", (430, 1000), ">i2", chunks=(20, 1000), fillvalue=-1, **filters)
        x[:100], x[120:], out["n"] = values[:100], values[120:], np.arange(430)
    for shuffle in SHUFFLES:
        batches = Batches(file, ["x", "n"], shuffle=shuffle, rows=(3, 429))
        x, n = map(np.concatenate, zip(*batches, strict=True))
        assert len(set(n)) == 426
        assert np.array_equal(x, values[n])


@pytest.mark.parametrize("dtype", ["<f4", ">f4"])
def test_far_apart_rows_of_a_contiguous_dataset_behind_a_user_block(tmp_path, dtype):
    values = np.arange(600 * 600, dtype=dtype).reshape(600, 2, 300)
    with h5py.File(tmp_path / "a.h5", "w", userblock_size=1024) as out:
        out["n"], out["x"] = np.arange(600), values
    batches = Batches(tmp_path / "a.h5", ["x", "n"], shuffle="exact", memory="400kB")
    x, n = map(np.concatenate, zip(*batches, strict=True))
    assert len(set(n)) == 600
    assert np.array_equal(x, values[n])


def test_files_of_other_widths_are_widened_and_unlike_ones_refused(tmp_path):
    arrays = {"a": np.uint8([1]), "b": np.uint16([999]), "c": [0.5], "d": np.uint8([[1, 2]])}
    for name, values in arrays.items():
        with h5py.File(tmp_path / name, "w") as out:
            out["x"] = values
    assert Batches([tmp_path / "a", tmp_path / "b"], "x")[0].tolist() == [1, 999]
    for other in "cd":
        with pytest.raises(h5studio.RefusedError, match="rows are alike"):
            Batches([tmp_path / "a", tmp_path / other], "x")


@pytest.mark.parametrize(
    ("names", "options", "message"),
    [
        ([], {}, "does not name datasets"),
        ("missing", {}, "missing"),
        ("/", {}, "group"),
        ("one", {}, "no axis"),
        (["label", "short"], {}, "/label has 20 rows and /short has 3 rows"),
        ("label", {"batch_size": 0}, "1 or more"),
        ("label", {"batch_size": 2.5}, "whole number"),
        ("label", {"shuffle": "yes"}, "exact"),
        ("label", {"seed": None}, "whole number"),
        ("label", {"shard": (2, 2)}, "rank from 0"),
        ("label", {"shard": 1}, "rank from 0"),
        ("label", {"rows": (0, 21)}, "there are 20 rows"),
        ("label", {"rows": [1, 2, 3]}, "range or slice"),
        ("label", {"rows": slice(None, None, 2)}, "without a step"),
        ("label", {"axis": 1}, "no axis 1"),
        ("label", {"axis": {"lable": 0}}, "not among the datasets"),
        ("label", {"split": "train"}, "h5studio fuel"),
        ("label", {"memory": "plenty"}, "not a size"),
    ],
)
def test_bad_arguments_are_refused_at_once(numbered, names, options, message):
    file = numbered(20)
    with h5py.File(file, "r+") as out:
        out["one"], out["short"] = 1, [1, 2, 3]
    with pytest.raises(h5studio.Error, match=message):
        Batches(file, names, **options)


def test_a_damaged_chunk_is_reported_from_the_reading_thread(numbered):
    file = numbered(1000, compression="gzip")
    with h5py.File(file) as source:
        offset = source["images"].id.get_chunk_info(90).byte_offset
    with file.open("r+b") as raw:
        raw.seek(offset)
        raw.write(bytes(10))
    with pytest.raises(h5studio.ReadError, match="/images"):
        list(Batches(file, NAMES, memory="50kB"))


def test_a_dataset_that_shrank_is_reported(numbered):
    batches = Batches(numbered(50), NAMES)
    numbered(20)
    with pytest.raises(h5studio.ReadError, match="shrunk"):
        list(batches)


def test_leaving_a_loop_stops_its_thread_and_frees_the_file(numbered):
    file = numbered(2000)
    before = threading.active_count()
    for _ in Batches(file, NAMES, batch_size=8, shuffle=True):
        assert threading.active_count() == before + 1
        break
    assert threading.active_count() == before
    h5py.File(file, "r+").close()


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_reading_ahead_stays_within_the_budget(tmp_path, shuffle):
    file = tmp_path / "wide.h5"
    with h5py.File(file, "w") as out:
        out.create_dataset("x", (600, 20_000), "u1", chunks=(5, 20_000), fillvalue=1)
    batches = Batches(file, "x", batch_size=2, shuffle=shuffle, memory="2MB")
    tracemalloc.start()
    try:
        assert sum(len(x) for x in batches) == 600
        assert tracemalloc.get_traced_memory()[1] < 2_000_000
    finally:
        tracemalloc.stop()


def test_no_qt_or_framework_is_loaded_and_an_open_loop_lets_python_exit(numbered):
    code = (
        "import sys, h5studio; h5studio.Appender; "
        "loop = iter(h5studio.Batches(sys.argv[1], 'label', batch_size=1, memory='5kB')); "
        "print(next(loop), sorted({'PySide6', 'torch', 'keras'} & sys.modules.keys()))"
    )
    done = subprocess.run([sys.executable, "-c", code, numbered(900)], capture_output=True)
    assert (done.stdout.strip(), done.stderr) == (b"[0] []", b"")


@pytest.mark.parametrize("later", [np.full((4, 2), 0.5), np.zeros((4, 3), "i8")])
def test_rows_that_changed_their_type_or_shape_are_reported(tmp_path, later):
    with h5py.File(tmp_path / "a.h5", "w") as out:
        out["x"] = np.zeros((4, 2), "i8")
    batches = Batches(tmp_path / "a.h5", "x")
    with h5py.File(tmp_path / "a.h5", "w") as out:
        out["x"] = later
    with pytest.raises(h5studio.ReadError, match="rows have changed from 2 int64"):
        list(batches)
