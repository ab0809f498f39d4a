import ctypes
import hashlib
import pickle
import re
import shutil
import subprocess
import sys
import tracemalloc
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import h5studio
from h5studio.core import progress
from h5studio.files.processes import library_behind
from h5studio.hdf5.parts import extents
from h5studio.ops import merge, split
from h5studio.workers.calls import call
from h5studio.workers.worker import Cancelled, Observer, Worker
from tests.ops.shown import check_shown
from tests.samples import DEMO, model_files, needs_shared, public_files
from tests.systems import WINDOWS, needs_limits, needs_watchdog

LIMIT = 64 << 10


def noise(*shape, dtype="f4"):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.random.default_rng(size).integers(0, 256, size, "u1").view(dtype).reshape(shape)


def make(file, fill, **options):
    with h5py.File(file, "w", **options) as h5:
        fill(h5)
    return file


def round_trip(file, folder, *, is_hdf5=True, **how):
    """Split and merge. Gives the parts' sizes, and the elements that they show of each dataset."""
    plan = split.plan(file, out_dir=folder / "parts", **how)
    parts = split.run(plan).outputs
    assert sorted((folder / "parts").iterdir()) == list(plan.outputs)
    sizes = [part.stat().st_size for part in parts]
    assert max(sizes) <= how.get("max_size", max(sizes))
    assert len(parts) == how.get("parts", len(parts))
    merged = h5studio.merge(parts[::-1], folder / "merged")
    assert merged.read_bytes() == Path(file).read_bytes()
    assert all(map(h5py.is_hdf5, parts))
    shown = check_shown(file, parts) if is_hdf5 else {}
    shutil.rmtree(folder / "parts")
    merged.unlink()
    return sizes, shown


@needs_shared
def test_every_sample_comes_back_identical(tmp_path, awkward):
    for file in [*public_files(), *model_files(), *awkward.iterdir()]:
        round_trip(file, tmp_path, is_hdf5=h5py.is_hdf5(file), max_size=LIMIT)


@needs_shared
def test_every_awkward_file_splits_by_count_and_at_a_small_limit(tmp_path, awkward):
    for file in awkward.iterdir():
        if file.name != "deep_and_wide.h5":
            round_trip(file, tmp_path, parts=3)
            round_trip(file, tmp_path, max_size=9000)


@st.composite
def datasets(draw):
    shape = tuple(draw(st.lists(st.integers(0, 45), max_size=3)))
    options = {}
    if shape and all(shape) and draw(st.booleans()):
        options["chunks"] = tuple(draw(st.integers(max(1, size // 6), size)) for size in shape)
        options["maxshape"] = tuple(draw(st.sampled_from([n, n + 20, None])) for n in shape)
        options["compression"] = draw(st.sampled_from([None, "gzip", "lzf"]))
        options["shuffle"] = draw(st.booleans())
    return shape, draw(st.sampled_from(["u1", ">i2", "f4", "f8"])), options, draw(st.booleans())


@given(
    st.lists(datasets(), max_size=5),
    st.sampled_from(["earliest", "latest"]),
    st.sampled_from([0, 512]),
    st.one_of(
        st.fixed_dictionaries({"max_size": st.integers(8000, 200_000)}),
        st.fixed_dictionaries({"parts": st.integers(1, 9)}),
    ),
)
def test_generated_files_come_back_identical(tmp_path_factory, specs, libver, user_block, how):
    def fill(h5):
        for number, (shape, dtype, options, is_sparse) in enumerate(specs):
            made = h5.create_dataset(
                f"g{number % 2}/d{number}", shape, dtype, fillvalue=7, **options
            )
            made.attrs["note"] = "é" * number
            if made.size and is_sparse and shape:
                made[..., -1] = noise(*shape[:-1], dtype=dtype)
            elif made.size:
                made[...] = noise(*shape, dtype=dtype)

    folder = tmp_path_factory.mktemp("generated")
    round_trip(make(folder / "a.h5", fill, libver=libver, userblock_size=user_block), folder, **how)


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((200_000,), {}),
        ((500, 400), {}),
        ((3, 70_000), {}),  # one row is larger than a part
        ((20, 9000), {}),  # one row is a little over half a part
        ((500, 400), {"chunks": (16, 64), "compression": "gzip"}),
        ((4, 50_000), {"chunks": (4, 1000)}),
        ((20_000, 10), {"chunks": (2, 10)}),  # an index of several levels
        ((500, 400), {"chunks": (32, 64), **hdf5plugin.Bitshuffle()}),
    ],
)
def test_a_large_tensor_is_shown_in_full_in_well_filled_parts(tmp_path, shape, options):
    file = make(tmp_path / "a.h5", lambda h5: h5.create_dataset("w", data=noise(*shape), **options))
    sizes, shown = round_trip(file, tmp_path, max_size=LIMIT)
    assert shown == {"/w": np.prod(shape)}
    assert np.mean(sizes[:-1]) > 0.75 * LIMIT
    sizes, shown = round_trip(file, tmp_path, parts=2)
    assert shown == {"/w": np.prod(shape)}
    assert max(sizes) < 1.15 * min(sizes)


@pytest.mark.parametrize("maxshape", [(6, None, 9), (6, 50, None), (20, None, 30)])
def test_chunks_that_hdf5_misreports_are_shown_in_their_true_places(tmp_path, maxshape):
    options = {"data": noise(6, 50, 9), "chunks": (2, 7, 4), "maxshape": maxshape}
    file = make(tmp_path / "a.h5", lambda h5: h5.create_dataset("w", **options), libver="latest")
    assert round_trip(file, tmp_path, max_size=12_000)[1] == {"/w": 6 * 50 * 9}


def test_edge_chunks_that_were_stored_unfiltered_are_shown_right(tmp_path):
    def fill(h5):
        properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        properties.set_chunk((16, 16))
        properties.set_shuffle()
        # h5py does not wrap this option.
        set_options = ctypes.CDLL(library_behind(h5py.h5p.__file__, "hdf5")).H5Pset_chunk_opts
        assert set_options(ctypes.c_int64(properties.id), 2) >= 0
        space = h5py.h5s.create_simple((40, 50))
        h5py.h5d.create(h5.id, b"w", h5py.h5t.IEEE_F32LE, space, properties)
        h5["w"][...] = noise(40, 50)

    file = make(tmp_path / "a.h5", fill, libver="latest")
    assert round_trip(file, tmp_path, max_size=LIMIT)[1] == {"/w": 2000}


def test_a_chunk_larger_than_a_part_is_kept_but_never_shown_as_fill(tmp_path):
    values = np.ones((9, 30_000), "f4")
    values[4] = noise(30_000)

    def fill(h5):
        h5.create_dataset("w", data=values, chunks=(1, 30_000), compression="gzip")

    assert round_trip(make(tmp_path / "a.h5", fill), tmp_path, max_size=LIMIT)[1] == {"/w": 240_000}


def test_values_that_hold_addresses_and_huge_attributes_are_kept_but_not_shown(tmp_path):
    def fill(h5):
        h5["plain"] = [1, 2]
        h5["text"] = ["a" * 100_000, "b"]
        h5["references"] = np.array([h5["plain"].ref], h5py.ref_dtype)
        h5["plain"].attrs["huge"] = noise(50_000)

    file = make(tmp_path / "a.h5", fill, libver="latest")
    assert round_trip(file, tmp_path, max_size=LIMIT)[1] == {"/plain": 2}
    assert "2 datasets will be kept but not shown" in split.plan(file, parts=2).report.notes[0]


def test_layers_stay_together_with_their_attributes(tmp_path):
    def fill(h5):
        h5.attrs["backend"] = "tensorflow"
        for number in range(8):
            layer = h5.create_group(f"dense_{number}")
            layer.update({"kernel": noise(5000), "bias": noise(1000 + number)})
            layer.attrs["weight_names"] = ["kernel", "", "bïas"]
            layer["bias"].attrs["scale"] = np.arange(3, dtype=">i2")

    layers = []
    for part in h5studio.split(make(tmp_path / "a.h5", fill), max_size=LIMIT):
        with h5py.File(part) as h5:
            assert h5.attrs["backend"] == "tensorflow"
            assert h5["_h5studio_part"].attrs["original_name"] == b"a.h5"
            for name in set(h5) - {"_h5studio_part"}:
                layers.append(name)
                assert sorted(h5[name]) == ["bias", "kernel"]
                assert h5[name].attrs["weight_names"].tolist() == ["kernel", "", "bïas"]
                assert h5[name]["bias"].attrs["scale"].tolist() == [0, 1, 2]
    assert sorted(layers) == [f"dense_{number}" for number in range(8)]


def test_names_and_labels(tmp_path):
    file = make(tmp_path / "m.weights.h5", lambda h5: h5.update(w=noise(100, 300)))
    parts = h5studio.split(file, parts=2)
    folder = tmp_path / "m.weights_parts"
    assert parts == [folder / "m.weights.part01of02.h5", folder / "m.weights.part02of02.h5"]
    with h5py.File(parts[0]) as h5:
        label = f"/w[0:{len(h5['w'])}, 0:300] of 100 × 300"
        assert h5["w"].attrs["h5studio_piece"].decode() == label


@pytest.mark.parametrize("count", [1, 2, 3, 7, 40])
def test_parts_by_count_are_balanced(tmp_path, count):
    def fill(h5):
        h5.update(big=noise(100_000), middle=noise(300, 100), small=noise(9))
        h5.create_dataset("chunky", data=noise(3, 40_000), chunks=(1, 40_000), compression="gzip")

    sizes, _ = round_trip(make(tmp_path / "a.h5", fill), tmp_path, parts=count)
    assert max(sizes) <= 1.16 * min(sizes)


def test_the_smallest_limit_is_named_and_works(tmp_path):
    file = DEMO / "shared_fold0.h5"
    with pytest.raises(h5studio.RefusedError) as refusal:
        split.plan(file, max_size=90, out_dir=tmp_path)
    smallest = int(re.search(r"smallest that works is (\d+)", str(refusal.value))[1])
    with pytest.raises(h5studio.RefusedError):
        split.plan(file, max_size=smallest - 1, out_dir=tmp_path)
    round_trip(file, tmp_path, max_size=smallest)


@pytest.mark.parametrize(
    "how",
    [{}, {"parts": 0}, {"parts": 2.5}, {"parts": 10**7}, {"parts": 2, "max_size": LIMIT}],
)
def test_impossible_requests_are_refused(tmp_path, how):
    with pytest.raises(h5studio.RefusedError):
        h5studio.split(DEMO / "shared_fold0.h5", out_dir=tmp_path, **how)
    assert not list(tmp_path.iterdir())


def test_any_other_file_splits(tmp_path):
    model = (DEMO / "shared_fold0.h5").read_bytes()
    mixed = b"text " * 300_000 + noise(600_000).tobytes()
    for content in (b"", b"x", mixed, model[:30_000], model[:40], model + b"tail"):
        (tmp_path / "a.bin").write_bytes(content)
        round_trip(tmp_path / "a.bin", tmp_path, is_hdf5=False, max_size=LIMIT)


def test_a_part_splits(tmp_path):
    file = make(tmp_path / "a.h5", lambda h5: h5.update(w=noise(100, 900)))
    part = h5studio.split(file, parts=2)[0]
    with h5py.File(part) as h5:
        size = h5["w"].size
    assert round_trip(part, tmp_path, max_size=LIMIT)[1] == {"/w": size}


@needs_watchdog
def test_a_file_on_which_hdf5_hangs_splits_as_bytes(tmp_path, cli):
    file = make(tmp_path / "a.h5", lambda h5: h5.create_dataset("w", data=[1]).attrs.update(a="b"))
    raw = bytearray(file.read_bytes())
    heap = raw.index(b"GCOL")
    raw[heap + 16 : heap + 64] = bytes(48)  # an object of no size is read again and again
    file.write_bytes(raw)
    done = cli("split", file, "--parts", 2)
    assert done.returncode == 0
    assert h5studio.merge(tmp_path / "a_parts", tmp_path / "b.h5").read_bytes() == raw


def test_tiny_datasets_in_crowds_stay_in_the_remainder(tmp_path):
    def fill(h5):
        for number in range(5500):
            h5py.h5o.copy(h5.id, b"one", h5.require_group("crowd").id, b"%d" % number)

    file = make(tmp_path / "a.h5", lambda h5: (h5.update({"one": 1, "z/w": noise(9000)}), fill(h5)))
    assert round_trip(file, tmp_path, max_size=LIMIT)[1] == {"/z/w": 9000}


def test_memory_is_bounded_in_size_and_in_chunks(tmp_path, monkeypatch):
    def fill(h5):
        h5["large"] = noise(8_000_000)
        h5.create_dataset("fine", data=noise(100_000), chunks=(1,))

    file = make(tmp_path / "a.h5", fill)
    monkeypatch.setattr(extents, "MOST_CHUNKS", 1000)
    tracemalloc.start()
    try:
        h5studio.merge(h5studio.split(file, parts=2), tmp_path / "b.h5")
        assert tracemalloc.get_traced_memory()[1] < 9 << 20
    finally:
        tracemalloc.stop()


def test_an_earlier_split_is_replaced_only_by_force_and_then_entirely(tmp_path):
    file = shutil.copy(DEMO / "shared_fold0.h5", tmp_path / "a.h5")
    folder = tmp_path / "out"
    old = h5studio.split(file, parts=3, out_dir=folder)
    bystander = folder / "a.part09of09.h5"
    bystander.write_text("not ours")
    for count in (3, 2):
        with pytest.raises(h5studio.OutputExistsError):
            h5studio.split(file, parts=count, out_dir=folder)
    assert all(part.exists() for part in old)
    new = h5studio.split(file, parts=2, out_dir=folder, force=True)
    assert sorted(folder.iterdir()) == [*new, bystander]


def test_splitting_twice_gives_the_same_parts(tmp_path):
    sets = [h5studio.split(DEMO / "shared_fold0.h5", parts=3, out_dir=tmp_path / n) for n in "ab"]
    assert [part.read_bytes() for part in sets[0]] == [part.read_bytes() for part in sets[1]]


def test_an_input_that_changes_is_noticed(tmp_path):
    file = make(tmp_path / "a.h5", lambda h5: h5.update(w=noise(50_000)))

    class Meddler(progress.Listener):
        def advance(self, amount):
            with open(file, "ab") as stream:
                stream.write(b"x")

    plan = split.plan(file, parts=2)
    with progress.listening(Meddler()), pytest.raises(h5studio.ReadError, match="changed"):
        split.run(plan)
    assert list(tmp_path.iterdir()) == [file]


@pytest.fixture(params=["split", "parts", "union"])
def job(request, tmp_path):
    """A command that writes into the empty folder `out`, with its plan and its runner."""
    file = make(tmp_path / "a.h5", lambda h5: h5.update(w=noise(3_000_000)))
    out = tmp_path / "out"
    out.mkdir()
    if request.param == "split":
        return (
            ["split", file, "--parts", 3, "-o", out],
            split.plan(file, parts=3, out_dir=out),
            split,
        )
    parts = h5studio.split(file, parts=3)
    if request.param == "union":
        parts = [file, make(tmp_path / "more.h5", lambda h5: h5.update(v=noise(9)))]
    return ["merge", *parts, "-o", out / "b.h5"], merge.plan(parts, out / "b.h5"), merge


def digests(plan):
    return [hashlib.md5(stamp.file.read_bytes()).digest() for stamp in plan.inputs]


@needs_limits
def test_a_failed_write_leaves_nothing(job, tmp_path, cli):
    import resource

    words, _, _ = job
    done = cli(*words, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10**6,) * 2))
    assert done.returncode == 2
    assert "could not be written" in done.stderr
    assert not list((tmp_path / "out").iterdir())


def test_cancel_leaves_nothing(job, tmp_path):
    _, plan, operation = job
    before = digests(plan)
    with Worker() as worker, pytest.raises(Cancelled):

        def cancel_once_written(status):
            if list((tmp_path / "out").iterdir()):
                worker.cancel()

        worker.run(call(operation.run, plan), Observer(status=cancel_once_written))
    assert not list((tmp_path / "out").iterdir())
    assert digests(plan) == before


KILLED = """
import os, pickle, sys
from h5studio.core import progress
class Killer(progress.Listener):
    done = 0
    def advance(self, amount):
        self.done += amount
        if self.done > 9_000_000:
            os.kill(os.getpid(), 9)
run, plan = pickle.load(sys.stdin.buffer)
with progress.listening(Killer()):
    run(plan)
"""


def test_a_kill_leaves_nothing_that_looks_finished_and_the_next_run_clears_up(job, tmp_path):
    _, plan, operation = job
    before, out = digests(plan), tmp_path / "out"
    done = subprocess.run([sys.executable, "-c", KILLED], input=pickle.dumps((operation.run, plan)))
    assert done.returncode == (9 if WINDOWS else -9)
    left = list(out.iterdir())
    assert left
    assert all(path.name.startswith(".") and path.suffix == ".partial" for path in left)
    assert digests(plan) == before
    outputs = operation.run(plan).outputs
    assert tuple(sorted(out.iterdir())) == outputs


def test_the_command(tmp_path, cli):
    file = shutil.copy(DEMO / "shared_fold0.h5", tmp_path / "a.h5")
    done = cli("split", file, "--max-size", "16 KiB", "--dry-run")
    assert list(tmp_path.iterdir()) == [file]
    count = int(re.search(r"into (\d+) parts", done.stdout)[1])
    assert cli("split", file, "--max-size", "16 KiB").returncode == 0
    parts = sorted((tmp_path / "a_parts").iterdir())
    assert len(parts) == count > 1
    assert cli("merge", parts[1]).returncode == 0
    assert (tmp_path / "a_parts" / "a.h5").read_bytes() == file.read_bytes()


@pytest.mark.parametrize(("values", "is_roomy"), [(8_500, True), (7_500, False)])
def test_the_plan_says_when_whole_tensors_leave_parts_half_empty(tmp_path, values, is_roomy):
    with h5py.File(tmp_path / "m.h5", "w") as h5:
        h5.update({f"t{number}": noise(values) for number in range(10)})
    plan = split.plan(tmp_path / "m.h5", max_size=LIMIT)
    assert len(plan.outputs) == (10 if is_roomy else 5)
    assert any("far from full" in note for note in plan.report.notes) == is_roomy
