import shutil
import subprocess
import sys

import h5py
import numpy as np
import pytest

import h5studio
from h5studio.hdf5.merging.conflicts import OnConflict
from h5studio.ops import merge
from h5studio.ops.merging.records import Case, Choices, Undecided
from tests.hdf5.checker import losses
from tests.samples import DEMO, needs_shared


def make(file, objects, **attrs):
    with h5py.File(file, "w") as h5:
        h5.update(objects)
        h5.attrs.update(attrs)
    return file


def test_top_level_groups_in_numbered_files_come_back_without_loss(tmp_path):
    model = DEMO / "shared_fold0.h5"
    with h5py.File(model) as source:
        names = list(source)
    files = [shutil.copyfile(model, tmp_path / f"piece_{at}.h5") for at in range(3)]
    for at, file in enumerate(files):
        with h5py.File(file, "r+") as h5:
            for name in set(names) - set(names[at::3]):
                del h5[name]
    plan = merge.plan(files, tmp_path / "out.h5")
    assert ("Case", "Files holding different objects") in plan.report.facts
    assert losses(model, merge.run(plan).outputs[0]) == []
    assert "probably missing" in merge.plan(files[:2]).report.warnings[0]


@needs_shared
def test_each_awkward_file_survives_a_union_with_its_copy_and_under_a_group(tmp_path, awkward):
    folder = shutil.copytree(awkward, tmp_path / "files")
    for file in sorted(folder.iterdir()):
        if file.name != "deep_and_wide.h5":
            files = [file, shutil.copy(file, folder / "twin.h5")]
            out = h5studio.merge(files, folder / "out.h5", force=True)
            assert losses(file, out) == [], file.name
            h5studio.merge(files, out, on_conflict="group", force=True)
            if file.name not in ("links_soft_external.h5", "link_cycles.h5", "virtual.h5"):
                assert losses(file, out, copy_root="/twin") == [], file.name
            files[1].unlink()


@pytest.fixture
def rivals(tmp_path):
    same = {"g/same": [np.nan, 1.0], "link": h5py.SoftLink("/x")}
    return [
        make(tmp_path / "a.h5", {"x": [0.0], "g/a": 1, "k": 1, **same}, note="a", v=1, one=1),
        make(tmp_path / "b.h5", {"x": [-0.0], "g/b": 2, "k/z": 1, **same}, note="b", v=1, two=2),
    ]


def test_conflicts_are_listed_and_nothing_is_written(rivals, tmp_path, cli):
    with pytest.raises(Undecided) as raised:
        merge.plan(rivals)
    assert [(one.path, one.what) for one in raised.value.findings.conflicts] == [
        ("/", "attribute note differs"),
        ("/k", "a dataset and a group"),
        ("/x", "different values"),
    ]
    done = cli("merge", *rivals, "-o", tmp_path / "out.h5")
    assert done.returncode == 2
    assert "/k" in done.stdout and "--on-conflict" in done.stderr
    assert sorted(tmp_path.iterdir()) == rivals


@pytest.mark.parametrize(("side", "note"), [("first", "a"), ("last", "b")])
def test_the_chosen_side_of_each_conflict_is_kept(rivals, tmp_path, side, note):
    with h5py.File(h5studio.merge(rivals, tmp_path / "out.h5", on_conflict=side)) as h5:
        assert dict(h5.attrs) == {"note": note, "v": 1, "one": 1, "two": 2}
        assert sorted(h5["g"]) == ["a", "b", "same"]
        assert np.signbit(h5["link"][0]) == isinstance(h5["k"], h5py.Group) == (side == "last")


def test_each_file_can_have_its_own_group(rivals, tmp_path):
    (tmp_path / "other").mkdir()
    files = [rivals[0], rivals[1].rename(tmp_path / "other" / "a.h5")]
    with h5py.File(h5studio.merge(files, tmp_path / "out.h5", on_conflict="group")) as h5:
        assert {name: h5[name].attrs["note"] for name in h5} == {"a": "a", "a_2": "b"}
        assert h5["a_2/link"] == h5["a_2/x"]


def test_references_and_scales_follow_a_duplicate_that_is_kept_once(tmp_path):
    files = [make(tmp_path / f"{name}.h5", {"time": [1, 2], name: [3, 4]}) for name in "ab"]
    for file in files:
        with h5py.File(file, "r+") as h5:
            h5["time"].make_scale()
            h5["time"].attrs[file.stem] = 1
            h5[file.stem].dims[0].attach_scale(h5["time"])
            h5[file.stem].attrs["clock"] = h5["time"].ref
    with h5py.File(h5studio.merge(files, tmp_path / "out.h5")) as h5:
        for name in "ab":
            assert h5[h5[name].attrs["clock"]] == h5["time"]
            assert h5py.h5ds.is_attached(h5[name].id, h5["time"].id, 0)
            assert name in h5["time"].attrs


def test_sparse_datasets_are_compared_in_both_directions(tmp_path):
    files = [tmp_path / "a.h5", tmp_path / "b.h5"]
    for count, file in enumerate(files, 1):
        with h5py.File(file, "w") as h5:
            huge = h5.create_dataset("huge", (10**6, 10**6), "f4", chunks=(32, 32))
            for row in range(count):
                huge[1000 * row, 0] = 1
    with pytest.raises(Undecided, match="different values"):
        merge.plan(files)


def test_user_blocks_are_kept_or_conflict(tmp_path):
    files = [make(tmp_path / "plain.h5", {"p": 1}), tmp_path / "a.h5", tmp_path / "b.h5"]
    for file in files[1:]:
        h5py.File(file, "w", userblock_size=512).close()
        with open(file, "r+b") as stream:
            stream.write(file.name.encode())
    assert h5studio.merge(files[:2], tmp_path / "out.h5").read_bytes().startswith(b"a.h5")
    with pytest.raises(Undecided, match="user block"):
        merge.plan(files)


def test_folds_are_pointed_to_average_and_shards_to_concat(tmp_path):
    folds = sorted(DEMO.glob("shared_fold*.h5"))
    with pytest.raises(Undecided, match="use Average"):
        merge.plan(folds, tmp_path / "out.h5")
    plan = merge.plan(folds, tmp_path / "out.h5", Choices(on_conflict=OnConflict.FIRST))
    assert "Average" in plan.report.warnings[-1]
    shards = [make(tmp_path / f"{rows}.h5", {"x": np.ones((rows, 3))}) for rows in (2, 3)]
    with pytest.raises(Undecided, match="concat=True") as raised:
        merge.plan(shards)
    assert raised.value.findings.case is Case.UNION


@pytest.mark.parametrize(
    "options",
    [{"case": "x"}, {"on_conflict": "x"}, {"case": "union", "concat": True}, {"axis": "x"}],
)
def test_unknown_options_are_refused(rivals, tmp_path, options):
    with pytest.raises(h5studio.RefusedError):
        h5studio.merge(rivals, tmp_path / "out.h5", **options)


def test_unusable_inputs_are_named(rivals, tmp_path):
    (tmp_path / "notes.txt").write_text("hello")
    (tmp_path / "cut.h5").write_bytes(rivals[0].read_bytes()[:-9])
    (tmp_path / "empty").mkdir()
    for name in ("notes.txt", "cut.h5", "absent.h5", "empty"):
        with pytest.raises(h5studio.Error, match=name):
            merge.plan([rivals[0], tmp_path / name])
    with pytest.raises(h5studio.RefusedError, match="needs no repair"):
        merge.plan(rivals[:1])


def test_a_caller_may_hold_a_filtered_dataset_that_it_has_read(tmp_path):
    # HDF5's own copy corrupts the heap here, so a failure must not take this process with it.
    script = """if True:
        import h5py, h5studio, numpy as np
        for name in "ab":
            with h5py.File(f"{name}.h5", "w") as h5:
                h5.create_dataset(name, data=np.arange(1e5), chunks=(1000,), scaleoffset=2)
        held = h5py.File("a.h5")["a"]
        values = held[()]
        for _ in range(4):
            h5studio.merge(["a.h5", "b.h5"], "out.h5", force=True)
        assert (h5py.File("out.h5")["a"][()] == values).all()
    """
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, timeout=60)
