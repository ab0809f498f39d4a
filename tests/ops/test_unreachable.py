"""Values that lie in another file, and cannot be had from it, never pass for data."""

import shutil

import h5py
import numpy as np
import pytest
from h5py import h5d, h5p, h5s, h5t

import h5studio
from h5studio.analysis.checking import check
from h5studio.hdf5.repacking.options import Options
from h5studio.ops import convert, export, extract, fuel, merge, repack
from h5studio.ops.merging.records import Case, Choices

VALUES = np.arange(1.0, 11)


def put(file, values, name="x"):
    with h5py.File(file, "w") as f:
        f[name] = values


def external(folder, file="b.h5", values=VALUES):
    (folder / "far.bin").write_bytes(values.tobytes())
    with h5py.File(folder / file, "w") as f:
        f.create_dataset("x", values.shape, "f8", external=[("far.bin", 0, values.nbytes)])


def virtual(folder, *, sliced=False):
    layout = h5py.VirtualLayout((10,), "f8")
    for name, rows in ("near.h5", np.s_[:5]), ("far.h5", np.s_[5:]):
        put(folder / name, VALUES[rows])
        source = h5py.VirtualSource(name, "x", (5,))
        layout[rows] = source[0:5] if sliced else source
    with h5py.File(folder / "b.h5", "w") as f:
        f.create_virtual_dataset("x", layout)


def endless(folder, sources):
    """Sources take turns, each given as (name, start, stride, block)."""
    creation, limit = h5p.create(h5p.DATASET_CREATE), (h5s.UNLIMITED,)
    for name, start, stride, block in sources:
        there, taken = h5s.create_simple((10,), limit), h5s.create_simple((5,), limit)
        there.select_hyperslab((start,), limit, (stride,), (block,))
        if b"%b" not in name:
            taken.select_hyperslab((0,), limit)
        creation.set_virtual(there, name, b"x", taken)
    with h5py.File(folder / "b.h5", "w") as f:
        h5d.create(f.id, b"x", h5t.IEEE_F64LE, h5s.create_simple((10,), limit), creation)


def gone(folder):
    virtual(folder)
    (folder / "far.h5").unlink()


def renamed(folder):
    virtual(folder)
    put(folder / "far.h5", VALUES[5:], "y")


def too_small(folder):
    virtual(folder)
    put(folder / "far.h5", VALUES[:3])


def too_small_for_a_slice(folder):
    virtual(folder, sliced=True)
    put(folder / "far.h5", VALUES[:3])


def lagging(folder):
    put(folder / "near.h5", VALUES[1::2])
    put(folder / "far.h5", VALUES[:6:2])
    endless(folder, [(b"far.h5", 0, 2, 1), (b"near.h5", 1, 2, 1)])


def hole_in_a_series(folder):
    for name in "far0", "near0", "near1":
        put(folder / f"{name}.h5", VALUES[:5])
    endless(folder, [(b"far%b.h5", 0, 10, 5), (b"near%b.h5", 5, 10, 5)])


def short_file(folder):
    external(folder)
    (folder / "far.bin").write_bytes(VALUES[:7].tobytes())


def no_file(folder):
    external(folder)
    (folder / "far.bin").unlink()


def short_file_of_a_source(folder):
    virtual(folder)
    external(folder, "far.h5", VALUES[5:])
    (folder / "far.bin").write_bytes(b"short")


def read(file, _):
    with h5studio.open(file) as source:
        return source.read("/x")


USES = {
    "read": read,
    "batches": lambda b, _: list(h5studio.Batches(b, ["x"], batch_size=4)),
    "concat": lambda b, out: h5studio.merge([b.with_name("a.h5"), b], out, concat=True),
    "fuel": lambda b, out: fuel.run(fuel.plan([b, b.with_name("a.h5")], [], out=out)),
    "export": lambda b, out: export.run(export.plan(b, "/x", out.with_suffix(".npy"))),
    "convert": lambda b, out: convert.run(convert.plan(b, out.with_suffix(".safetensors"))),
}
FAULTS = [gone, renamed, too_small, too_small_for_a_slice, lagging, hole_in_a_series]
FAULTS += [short_file, no_file, short_file_of_a_source]


@pytest.mark.filterwarnings("ignore::h5studio.ResultWarning")
@pytest.mark.parametrize("fault", FAULTS)
def test_every_use_refuses_and_names_the_file(tmp_path, fault):
    fault(tmp_path)
    b, out = tmp_path / "b.h5", tmp_path / "out.h5"
    with h5py.File(b) as f:
        put(tmp_path / "a.h5", np.ones(f["x"].shape))
    before = set(tmp_path.iterdir())
    for use in [*USES.values(), lambda b, out: h5studio.average([b.with_name("a.h5"), b], out)]:
        with pytest.raises(h5studio.Error, match=r"far\d?\.(h5|bin)"):
            use(b, out)
        assert set(tmp_path.iterdir()) == before


def test_rows_before_a_lagging_source_ends_can_be_read(tmp_path):
    lagging(tmp_path)
    with h5studio.open(tmp_path / "b.h5") as source:
        assert source.read("/x", np.s_[:6]).tolist() == VALUES[:6].tolist()


@pytest.mark.parametrize("make", [virtual, external])
@pytest.mark.parametrize("other", [np.ones(2, "f4"), -VALUES])
@pytest.mark.parametrize("order", [1, -1])
def test_values_that_are_there_are_joined_from_any_working_folder(tmp_path, make, other, order):
    make(tmp_path)
    put(tmp_path / "a.h5", other)
    files = [tmp_path / "b.h5", tmp_path / "a.h5"][::order]
    with h5py.File(h5studio.merge(files, tmp_path / "out.h5", concat=True)) as f:
        assert f["x"][()].tolist() == np.concatenate([VALUES, other][::order]).tolist()


@pytest.mark.filterwarnings("ignore::h5studio.ResultWarning")
@pytest.mark.parametrize("make", [virtual, external])
def test_values_that_are_there_serve_every_use(tmp_path, make):
    make(tmp_path)
    a, b = tmp_path / "a.h5", tmp_path / "b.h5"
    put(a, 3 * VALUES)
    results = {name: use(b, tmp_path / f"{name}.h5") for name, use in USES.items()}
    assert results["read"].tolist() == np.load(tmp_path / "export.npy").tolist() == [*VALUES]
    assert sorted(np.concatenate([x for (x,) in results["batches"]])) == [*VALUES]
    assert read(tmp_path / "fuel.h5", None).tolist() == [*VALUES, *3 * VALUES]
    for at, folds in enumerate([[a, b], [b, a]]):
        mean = h5studio.average(folds, tmp_path / f"mean{at}.h5")
        assert read(mean, None).tolist() == [*2 * VALUES]


def test_a_source_that_goes_after_the_plan_is_noticed(tmp_path):
    virtual(tmp_path)
    put(tmp_path / "a.h5", VALUES)
    files = [tmp_path / "a.h5", tmp_path / "b.h5"]
    plan = merge.plan(files, tmp_path / "out.h5", Choices(Case.CONCAT))
    (tmp_path / "far.h5").unlink()
    with pytest.raises(h5studio.ReadError, match=r"far\.h5 is missing"):
        merge.run(plan)


def test_a_copy_keeps_the_mapping_and_says_what_is_missing(tmp_path):
    gone(tmp_path)
    outcome = repack.run(repack.plan(tmp_path / "b.h5", tmp_path / "out.h5", Options()))
    assert outcome.report.notes == ("/x: takes values from far.h5, which is missing.",)
    with pytest.raises(h5studio.ReadError, match=r"far\.h5"):
        read(tmp_path / "out.h5", None)


COPIES = {
    "repack": lambda b, out: repack.run(repack.plan(b, out, Options())),
    "extract": lambda b, out: extract.run(extract.plan(b, ["/x"], out)),
    "convert": lambda b, out: convert.run(convert.plan(b, out)),
    "union": lambda b, out: merge.run(
        merge.plan([b, b.with_name("a.h5")], out, Choices(Case.UNION))
    ),
}


@pytest.mark.parametrize("copy", COPIES)
@pytest.mark.parametrize(
    ("fault", "note"),
    [
        (gone, "far.h5, which is missing"),
        (hole_in_a_series, "far1.h5, which is missing"),
        (renamed, "far.h5:x, which is missing"),
        (too_small, "far.h5:x, which is too small, at 3"),
        (too_small_for_a_slice, "far.h5:x, which is too small, at 3"),
    ],
)
def test_a_copy_says_which_source_does_not_give_its_values(tmp_path, copy, fault, note):
    fault(tmp_path)
    put(tmp_path / "a.h5", VALUES, "y")
    outcome = COPIES[copy](tmp_path / "b.h5", tmp_path / "out.h5")
    notes = [text for text in outcome.report.notes if "takes values" in text]
    assert notes == [f"/x: takes values from {note}."]


def test_a_copy_of_sound_sources_has_no_note(tmp_path):
    virtual(tmp_path)
    assert COPIES["repack"](tmp_path / "b.h5", tmp_path / "out.h5").report.notes == ()


@pytest.mark.parametrize("fault", [short_file, no_file, gone])
def test_check_counts_the_dataset_that_it_cannot_read(tmp_path, fault):
    fault(tmp_path)
    with h5studio.open(tmp_path / "b.h5") as source:
        assert check(source).headline == "1 fault in 1 dataset (0 values)"


def test_a_copy_never_takes_a_namesake_for_its_source(tmp_path):
    virtual(tmp_path)
    (other := tmp_path / "other").mkdir()
    shutil.copy(tmp_path / "near.h5", other)
    put(other / "far.h5", -VALUES[5:])
    with pytest.raises(h5studio.RefusedError, match=r"needs far\.h5, and another file"):
        repack.run(repack.plan(tmp_path / "b.h5", other / "out.h5", Options()))


def test_a_copy_takes_a_repacked_source_with_the_same_values(tmp_path):
    virtual(tmp_path)
    (other := tmp_path / "other").mkdir()
    for name in "near.h5", "far.h5", "b.h5":
        outcome = repack.run(repack.plan(tmp_path / name, other / name, Options(chunks="rows")))
    assert outcome.report.notes == ()
    assert (other / "far.h5").read_bytes() != (tmp_path / "far.h5").read_bytes()
    assert read(other / "b.h5", None).tolist() == [*VALUES]


def test_a_copy_says_that_external_storage_is_short(tmp_path):
    short_file(tmp_path)
    outcome = repack.run(repack.plan(tmp_path / "b.h5", tmp_path / "out.h5", Options()))
    assert outcome.report.notes == (
        "/x: takes values from far.bin, which is too short to hold them.",
    )


@pytest.mark.parametrize("fault", [gone, short_file])
def test_splits_keep_an_unreachable_dataset_and_warn(tmp_path, fault):
    fault(tmp_path)
    with h5py.File(tmp_path / "b.h5", "a") as f:
        f["label"] = np.arange(10)
    plan = fuel.plan([tmp_path / "b.h5"], ["train=0:5"])
    assert any(text.startswith("/x: ") and "far." in text for text in plan.report.warnings)
    fuel.run(plan)
    assert {share.path for share in fuel.existing(tmp_path / "b.h5")} == {"/x", "/label"}


def test_a_conflict_names_the_missing_source(tmp_path):
    gone(tmp_path)
    put(tmp_path / "a.h5", np.r_[VALUES[:5], np.zeros(5)])
    with pytest.raises(h5studio.RefusedError, match=r"far\.h5 is missing"):
        h5studio.merge([tmp_path / "a.h5", tmp_path / "b.h5"], tmp_path / "out.h5", case="union")
