import gc
import random
import signal
import subprocess
import sys
import time
import warnings

import h5py
import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import h5studio
from h5studio import Appender, RefusedError
from h5studio.files.rawfile import RawFile
from h5studio.hdf5.appending import row_writer
from h5studio.hdf5.transactions.file import GuardedFile
from tests.systems import needs_limits


@pytest.fixture
def file(tmp_path):
    return tmp_path / "data.h5"


def stored(file, path="x"):
    with h5py.File(file) as source:
        return source[path][()]


def make(file, *args, attrs=(), **options):
    with h5py.File(file, "a") as out:
        out.create_dataset("x", *args, **options).attrs.update(attrs)


@given(st.integers(0, 2), st.lists(st.integers(-2, 9), max_size=12), st.sampled_from([None, "lzf"]))
def test_any_mix_of_rows_flushes_and_reopenings(tmp_path_factory, axis, steps, compression):
    file = tmp_path_factory.mktemp("mix") / "a.h5"
    everything = np.moveaxis(np.arange(120 * 6, dtype="f4").reshape(120, 2, 3), 0, axis)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(row_writer, "_MOST_BUFFER_BYTES", 100)
        out = Appender(file, "a/b/x", axis=axis, compression=compression)
        out.append(everything.take([0, 1], axis))
        for step in steps:
            if step == -2:
                out.close()
                out = Appender(file, "a/b/x")
            elif step == -1:
                out.flush()
            elif step == 1:
                out.append(everything.take(out.rows, axis))
            else:
                out.append(everything.take(np.arange(out.rows, out.rows + step), axis))
        out.close()
    count = 2 + sum(step for step in steps if step > 0)
    assert np.array_equal(stored(file, "a/b/x"), everything.take(range(count), axis))


def test_a_new_dataset_is_growable_and_chunked_by_rows(tmp_path):
    file = tmp_path / "new folder" / "a.h5"
    with Appender(file, ["images", "label"], compression="gzip:2") as out:
        for number in range(3):
            out.append(np.full((28, 28), number, "u1"), number)
    with h5py.File(file) as source:
        images = source["images"]
        assert (images.shape, images.maxshape) == ((3, 28, 28), (None, 28, 28))
        assert (images.chunks, images.compression_opts) == ((256, 28, 28), 2)
        assert images[:, 0, 0].tolist() == source["label"][:].tolist() == [0, 1, 2]


def test_append_row_adds_the_axis(file):
    with Appender(file, ["x", "y"], axis={"x": 1}) as out:
        out.append_row(np.ones((4, 5)), [1, 2])
        with pytest.raises(RefusedError, match=r"Give \(4, 5\) for one row\."):
            out.append_row(np.ones((4, 1, 5)), [1, 2])
    assert (stored(file).shape, stored(file, "y").shape) == ((4, 1, 5), (1, 2))


@pytest.mark.parametrize("count", [np.int8(3), np.array([3], ">u4"), 3.0, "3"])
def test_last_index_is_honoured_kept_and_outgrown(file, count):
    make(file, data=np.ones((2, 8), "i4"), maxshape=(2, None), attrs={"last_index": count})
    with Appender(file, "x") as out:
        out.append([[5, 6], [7, 8]])
    assert stored(file).tolist() == [[1, 1, 1, 5, 6, 1, 1, 1], [1, 1, 1, 7, 8, 1, 1, 1]]
    with h5py.File(file) as source:
        kept = np.asarray(source["x"].attrs["last_index"])
    assert kept.item() == 5
    assert isinstance(count, str) or (kept.shape, kept.dtype) == (
        np.shape(count),
        np.asarray(count).dtype,
    )
    with Appender(file, "x") as out:
        out.append(np.full((2, 200), 9))
    with h5py.File(file) as source:
        assert source["x"].shape == (2, 205)
        assert np.asarray(source["x"].attrs["last_index"]).item() == 205


def test_a_contiguous_preallocated_dataset_fills_up_and_then_refuses(file):
    make(file, (3,), "i4", attrs={"last_index": 1})
    with Appender(file, "x") as out:
        out.append([4, 5])
        with pytest.raises(RefusedError, match=r"cannot grow past 3 rows.*--growable"):
            out.append(6)
    assert stored(file).tolist() == [0, 4, 5]


def test_an_overshooting_last_index_is_warned_of(file):
    make(file, (40,), "i4", chunks=(4,), attrs={"last_index": 9})
    with pytest.warns(h5studio.ResultWarning, match="3 chunks"):
        Appender(file, "x").close()


RECORD = np.dtype([("n", "u1"), ("name", h5py.string_dtype(length=3))])


@pytest.mark.parametrize(
    ("dtype", "rows", "expected"),
    [
        ("u1", np.array([0, 255]), [0, 255]),
        (">i8", [2.0, -3.0], [2, -3]),
        ("u8", np.array([2**64 - 1], "u8"), [2**64 - 1]),
        ("f2", [0.5, np.inf, 2048], [0.5, np.inf, 2048]),
        ("f8", np.array([2**53], "i8"), [2**53]),
        ("f4", np.array([1.5], ml_dtypes.bfloat16), [1.5]),
        ("f4", np.array([1, 2.5], object), [1, 2.5]),
        ("f4", [3 + 0j], [3]),
        ("c8", [1.5], [1.5]),
        ("?", [0, 1], [False, True]),
        (h5py.enum_dtype({"cat": 1, "dog": 4}, "i1"), [4], [4]),
        (h5py.string_dtype(length=3), ["é", b"abc"], ["é".encode(), b"abc"]),
        ("f4", [0.5, 0.1], [0.5, np.float32(0.1)]),
        (h5py.string_dtype(), np.array(["", "é"]), [b"", "é".encode()]),
        (RECORD, np.array([("é", 7)], [("name", "U9"), ("n", "i8")]), [(7, "é".encode())]),
        (RECORD, (7, "a"), [(7, b"a")]),
        (RECORD, [(7, "a"), (8.0, b"b")], [(7, b"a"), (8, b"b")]),
        (np.dtype(("i2", 2)), [[1, 2], [3, 4]], [[1, 2], [3, 4]]),
    ],
)
def test_values_that_fit_are_converted_exactly(file, dtype, rows, expected):
    make(file, (0,), dtype, maxshape=(None,))
    with Appender(file, "x") as out:
        out.append(rows)
    assert stored(file).tolist() == expected


@pytest.mark.parametrize(
    ("dtype", "rows", "message", "rounded"),
    [
        ("f4", [0.5, 1e-60], "1e-60 is too small.*lossy=True", [0.5, 0]),
        ("S3", ["é"], "not ASCII.*lossy=True", ["é".encode()]),
        ("f8", np.array([2**63 - 1]), "would be rounded", [2.0**63]),
        ("f8", np.array([2**53 + 1]), "would be rounded", [2.0**53]),
        ("i4", [2.6], "would be rounded", [3]),
        ("f2", [1e6], "does not fit float16", None),
        ("u1", [1, -1], "-1 does not fit uint8, which holds 0 to 255", None),
        ("i8", [2.0**63], "does not fit int64", None),
        ("i8", [2**70], "does not fit int64", None),
        ("i4", [np.nan], "nan is not a whole number", None),
        ("?", [2], "2 is none of true", None),
        ("f4", [1j], "is complex", None),
        ("f4", ["1"], '"1" is text', None),
        ("f4", [None], "None is not a number", None),
        ("f4", np.ma.masked_equal([1, 2], 2), "masked", None),
        ("f4", [[1], [2, 3]], "differ in length", None),
        ("f4", [[1, 2]], r"Give \(\) for one row, or \(N,\) for N rows", None),
        (h5py.enum_dtype({"cat": 1}, "i1"), np.int8([2]), r"none of cat \(1\)", None),
        ("S3", ["éé"], "takes 4 bytes", None),
        (h5py.string_dtype(), [b"a\0"], "zero byte", None),
        (RECORD, [1], "fields n and name", None),
        (RECORD, np.array([(256, "")], [("n", "i4"), ("name", "S1")]), "in the field n", None),
    ],
)
def test_a_loss_is_refused_and_only_rounding_can_be_asked_for(file, dtype, rows, message, rounded):
    make(file, (0,), dtype, maxshape=(None,))
    before = file.read_bytes()
    with Appender(file, "x", lossy=rounded is None) as out:
        with pytest.raises(RefusedError, match=message) as refusal:
            out.append(rows)
        assert (refusal.value.file, refusal.value.path) == (str(file), "/x")
    assert file.read_bytes() == before
    if rounded:
        with Appender(file, "x", lossy=True) as out:
            out.append(rows)
        assert stored(file).tolist() == rounded


def test_new_datasets_of_text_ragged_rows_records_and_bfloat16(file):
    ragged = np.array([np.uint8([1, 0]), np.uint8([2])], object)
    record = np.array([("é", 1), ("b", 2)], [("name", "U4"), ("n", "i2")])
    halves = np.array([1.5, -2], ml_dtypes.bfloat16)
    for more in (ragged, [b"\x07\x00", [8, 9]]):
        with Appender(file, ["text", "ragged", "record", "halves"]) as out:
            out.append(["a", "é"], more, record, halves)
    assert stored(file, "text").tolist() == [b"a", "é".encode()] * 2
    assert [row.tolist() for row in stored(file, "ragged")] == [[1, 0], [2], [7, 0], [8, 9]]
    assert stored(file, "record").tolist() == [("é".encode(), 1), (b"b", 2)] * 2
    assert stored(file, "halves").tobytes() == halves.tobytes() * 2
    with h5studio.open(file) as source:
        assert source.node("/halves").dtype == "bfloat16"


def test_a_refused_step_leaves_the_datasets_in_step(file):
    with Appender(file, ["x", "y"]) as out:
        out.append(np.ones((2, 3)), np.uint8([1, 2]))
        for labels, message in (
            ([1], "2 rows for /x and 1 row for /y"),
            ([1, 300], "300 does not fit"),
        ):
            with pytest.raises(RefusedError, match=message):
                out.append(np.ones((2, 3)), labels)
        with pytest.raises(RefusedError, match="one argument for each of /x, /y"):
            out.append(np.ones((2, 3)))
    assert len(stored(file)) == len(stored(file, "y")) == 2


@pytest.mark.parametrize(
    ("names", "options", "message"),
    [
        (["x", "new"], {}, "not in step: 2 rows for /x and 0 rows for /new"),
        (["x", "again"], {}, "named twice"),
        (["a", "a/b"], {}, "cannot be two datasets"),
        ("group", {}, "not a dataset"),
        ("x/below", {}, "/x is not a group"),
        ("scalar", {}, "no axis"),
        ("outside", {}, "external link"),
        ("broken/y", {}, "broken link"),
        ("virtual", {}, "virtual"),
        ("references", {}, "cannot be appended safely"),
        ("x", {"axis": 3}, "no axis 3"),
        ("x", {"compression": "zip"}, "not a compression"),
        ("marked", {"axis": 0}, "counts along axis 1"),
        ("both", {}, "can all grow"),
    ],
)
def test_what_cannot_take_rows_is_refused_on_opening(file, names, options, message):
    make(file, data=[1, 2], maxshape=(None,))
    with h5py.File(file, "r+") as out:
        out.create_group("group")
        out["scalar"], out["again"], out["broken"] = 1, out["x"], h5py.SoftLink("/nowhere")
        out["outside"] = h5py.ExternalLink("other.h5", "/x")
        out.create_virtual_dataset("virtual", h5py.VirtualLayout((2,), "i8"))
        out.create_dataset("references", (0,), h5py.ref_dtype, maxshape=(None,))
        for name, limits in (("marked", (2, None)), ("both", (None, None))):
            out.create_dataset(name, data=np.ones((2, 2)), maxshape=limits).attrs["last_index"] = 1
    before = file.read_bytes()
    with pytest.raises(RefusedError, match=message):
        Appender(file, names, **options)
    assert file.read_bytes() == before
    h5py.File(file, "r+").close()


def test_with_no_rows_no_file_is_made(file):
    Appender(file, "x").close()
    assert not list(file.parent.iterdir())


def test_an_exception_or_a_forgotten_close_loses_no_row(file):
    with pytest.raises(ZeroDivisionError), Appender(file, "x") as out:
        out.append([1])
        out.append(1 / 0)
    with pytest.raises(h5studio.WriteError, match="closed"):
        out.append([9])
    Appender(file, "x").append([2])
    gc.collect()
    code = "import sys, h5studio; out = h5studio.Appender(sys.argv[1], 'x'); out.append([3])"
    assert not subprocess.run([sys.executable, "-c", code, file], capture_output=True).stderr
    assert stored(file).tolist() == [1, 2, 3]


def test_ctrl_c_between_two_datasets_keeps_them_in_step(file, monkeypatch):
    real = row_writer.RowWriter.add

    def interrupted(lane, rows):
        if lane.target.path == "/y":
            raise KeyboardInterrupt
        real(lane, rows)

    with pytest.raises(KeyboardInterrupt), Appender(file, ["x", "y"]) as out:
        out.append([1], [1])
        monkeypatch.setattr(row_writer.RowWriter, "add", interrupted)
        out.append(np.arange(300_000), np.arange(300_000))
    assert stored(file).tolist() == stored(file, "y").tolist() == [1]


def test_a_second_writer_is_refused_while_readers_see_the_last_flush(file):
    with Appender(file, "x") as out:
        out.append(np.arange(5))
        out.flush()
        out.append(np.arange(300_000))
        with pytest.raises(h5studio.WriteError):
            Appender(file, "x")
        assert h5studio.Batches(file, "x")[-1].tolist() == [0, 1, 2, 3, 4]
    assert len(stored(file)) == 300_005


def test_files_that_track_free_space_are_reopened_at_each_flush(file):
    h5py.File(file, "w", fs_strategy="fsm", fs_persist=True).close()
    with Appender(file, "x") as out:
        for number in range(3):
            out.append(number)
            out.flush()
    assert stored(file).tolist() == [0, 1, 2]


@needs_limits
def test_a_full_disk_keeps_the_last_flush(file):
    code = """
import resource, sys, numpy as np, h5studio
resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, 2_000_000))
try:
    with h5studio.Appender(sys.argv[1], "x") as out:
        out.append(np.arange(10)); out.flush(); out.append(np.arange(10**6))
except h5studio.WriteError as error:
    print(error.advice)
"""
    done = subprocess.run([sys.executable, "-c", code, file], capture_output=True, text=True)
    assert done.stdout.startswith("Free some space"), done.stderr
    assert stored(file).tolist() == list(range(10))


WRITER = """
import sys, numpy as np, h5studio
with h5studio.Appender(sys.argv[1], ["images", "label"], compression="lzf") as out:
    while True:
        for _ in range(3):
            label = np.arange(out.rows, out.rows + 97)
            out.append(np.repeat(label, 1000).reshape(-1, 1000), label)
        out.flush()
        print(out.rows, flush=True)
"""


@pytest.mark.parametrize("trials", [3, pytest.param(40, marks=pytest.mark.optin)])
@pytest.mark.parametrize("is_preallocated", [False, True])
def test_after_kill_9_the_flushed_rows_are_there_and_none_is_torn(file, trials, is_preallocated):
    chance = random.Random(trials)
    for trial in range(trials):
        if trial % 4 == 0:
            file.unlink(missing_ok=True)
            with h5py.File(file, "w") as out:
                for name, row in (("images", (1000,)), ("label", ())) * is_preallocated:
                    made = out.create_dataset(
                        name, (2000, *row), "i8", maxshape=(None, *row), chunks=(64, *row)
                    )
                    made.attrs["last_index"] = 0
        with subprocess.Popen([sys.executable, "-c", WRITER, file], stdout=subprocess.PIPE) as job:
            first = job.stdout.readline()
            time.sleep(chance.uniform(0, 0.06))
            job.kill()
            flushed = int([first, *job.stdout.readlines()][-1])
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*interrupted.*")
            batches = h5studio.Batches(file, ["images", "label"], batch_size=10**6)
        images, label = batches[0]
        assert len(label) in (flushed, flushed + 291)
        assert np.array_equal(label, np.arange(len(label)))
        assert (images == label[:, None]).all()


@pytest.mark.parametrize("call", [(GuardedFile, "seek"), (RawFile, "write")])
@pytest.mark.parametrize("step", ["append", "flush", "close"])
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_a_signal_in_the_middle_of_a_write_loses_no_row(file, monkeypatch, call, step, name):
    number, real = getattr(signal, name), getattr(*call)

    def signalled(*args):
        monkeypatch.undo()
        signal.raise_signal(number)
        return real(*args)

    def leave(*_):
        sys.exit()

    before = signal.signal(number, leave)
    try:
        with pytest.raises(SystemExit), Appender(file, ["x", "y"], compression="lzf") as out:
            out.append([1, 2], [1, 2])
            monkeypatch.setattr(*call, signalled)
            getattr(out, step)(*[np.arange(300_000)] * 2 * (step == "append"))
        assert signal.getsignal(number) is leave
    finally:
        signal.signal(number, before)
    assert stored(file).tolist() == stored(file, "y").tolist() == [1, 2]


def test_large_integers_in_a_list_are_exact(file):
    hashes = [5, 2**63 + 1, 2**64 - 1]
    with Appender(file, "x") as out:
        out.append(hashes)
        out.append(np.array(hashes, object))
        with pytest.raises(RefusedError, match=f"holds {2**60 + 1} and"):
            out.append([2.0, 2**60 + 1])
    assert stored(file).tolist() == hashes * 2


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"scaleoffset": 1}, "compressed with loss"),
        ({"compression": 499, "allow_unknown_filter": True}, "499, which is not installed"),
    ],
)
def test_a_filter_that_would_harm_the_last_chunk_is_refused(file, options, reason):
    make(file, (3,), "f8", chunks=(8,), maxshape=(None,), **options)
    with pytest.raises(RefusedError, match=reason):
        Appender(file, "x", lossy=True)


def test_a_later_axis_that_has_reached_its_limit_must_be_named(file):
    make(file, data=np.ones((8, 4)), maxshape=(8, 5), attrs={"last_index": 4})
    with Appender(file, "x") as out:
        out.append(np.arange(8))
    before = file.read_bytes()
    for use in h5studio.Batches, Appender:  # along axis 0, appending would write over data
        with pytest.raises(RefusedError, match="Say which axis"):
            use(file, "x")
    assert file.read_bytes() == before
    assert h5studio.Batches(file, "x", axis=1)[0][4].tolist() == [*range(8)]


def test_a_full_later_axis_is_found_where_axis_0_is_too_short_for_the_count(file):
    make(file, data=np.ones((2, 4)), maxshape=(2, 5), attrs={"last_index": 4})
    with Appender(file, "x") as out:
        out.append([1, 2])
    assert h5studio.Batches(file, "x")[0].tolist() == [[1, 1]] * 4 + [[1, 2]]
