import io
import shutil
import subprocess
import sys

import h5py
import hdf5plugin
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from h5studio.core import progress
from h5studio.core.errors import NotFoundError, ReadError, RefusedError
from h5studio.files.stamps import Stamp
from h5studio.hdf5.clone import (
    Clone,
    Rewrite,
    clone_file,
    contents,
    create_file,
    library,
    needed_by,
)
from h5studio.hdf5.reading.links import address_of
from tests.hdf5.checker import losses
from tests.samples import public_files
from tests.systems import needs_limits

TEXT = h5py.string_dtype()


@pytest.fixture(params=["in one call", "in blocks"])
def either_way(request, monkeypatch):
    if request.param == "in blocks":
        monkeypatch.setattr(contents, "WHOLE_COPY_BYTES", -1)


def cloned(original, folder, **options):
    clone_file(original, folder / "copy.h5", **options)
    return folder / "copy.h5"


def fill_rich(f):
    """Everything that HDF5's own copy loses, below /top."""
    top = f.create_group("top", track_order=True)
    top["z_type"] = np.dtype([("x", "f4"), ("y", ">i2")])
    top["z_type"].attrs["units"] = "mm"
    top.create_dataset("points", (2,), top["z_type"])[0] = (1, 2)
    image = top.create_dataset("image", data=np.arange(100.0).reshape(10, 10), compression="gzip")
    top["tied"], top["loop"] = image, top
    top["soft"], top["near"] = h5py.SoftLink("/top/image"), h5py.SoftLink("image")
    top["away"] = h5py.ExternalLink("absent.h5", "/x")
    top.create_dataset("time", data=np.arange(10.0)).make_scale("time")
    image.dims[0].attach_scale(top["time"])
    image.attrs["region"] = image.regionref[2:5, ::3]
    image.attrs["fixed"] = np.array([b"a", b"bc"])
    top.attrs["große"] = np.arange(20_000.0)
    row = np.dtype([("name", TEXT), ("objects", h5py.ref_dtype, (2,))])
    top.create_dataset("table", (3,), row, chunks=(1,))[1] = ("é", [image.ref, top.ref])
    top.create_dataset("ragged", (2,), h5py.vlen_dtype("i2"))[1] = [1, 2, 3]
    top.create_dataset("sparse", (10**6, 10**6), "f4", chunks=(8, 8), fillvalue=-1)[-1, -1] = 5
    top.create_dataset("shuffled", data=np.arange(999), **hdf5plugin.Bitshuffle())
    top[b"latin_\xe9"] = 1
    layout = h5py.VirtualLayout((2, 10), "f8")
    layout[0] = h5py.VirtualSource(".", "/top/time", (10,))
    top.create_virtual_dataset("virtual", layout, fillvalue=-1)
    h5py.h5o.set_comment(image.id, b"a comment")


@pytest.fixture
def rich(tmp_path):
    with h5py.File(tmp_path / "rich.h5", "w", userblock_size=512) as f:
        fill_rich(f)
    with open(tmp_path / "rich.h5", "r+b") as raw:
        raw.write(b"Someone's header")
    return tmp_path / "rich.h5"


def test_nothing_is_lost(rich, tmp_path, either_way):
    copy = cloned(rich, tmp_path)
    assert losses(rich, copy) == []
    with h5py.File(copy) as f:
        assert f["top/shuffled"][()].tolist() == list(range(999))
        assert f["top/image"].dims[0][0] == f["top/time"]


DAMAGE = {
    "value": lambda top: top["image"].__setitem__((0, 0), 9),
    "attributes": lambda top: top["image"].attrs.__delitem__("fixed"),
    "type": lambda top: top["image"].attrs.create("fixed", ["a", "bc"]),
    "region": lambda top: top["image"].attrs.modify("region", top["image"].regionref[:1]),
    "object pointed at": lambda top: top["table"].__setitem__(1, ("é", [top.ref, top.ref])),
    "written chunks": lambda top: top["sparse"].__setitem__((0, 0), -1),
    "members": lambda top: (top.move("soft", "s"), top.move("s", "soft")),
    "shared": lambda top: (top.__delitem__("tied"), top.copy("image", "tied")),
}


@pytest.mark.parametrize("word", DAMAGE)
def test_the_checker_notices(rich, tmp_path, word):
    with h5py.File(shutil.copy(rich, tmp_path / "damaged.h5"), "r+") as f:
        DAMAGE[word](f["top"])
    assert any(word in loss for loss in losses(rich, tmp_path / "damaged.h5"))


def test_awkward_files(awkward, tmp_path, either_way):
    files = sorted(awkward.glob("*.h5"))
    assert len(files) > 20
    assert [(f.name, loss) for f in files for loss in losses(f, cloned(f, tmp_path))] == []


@pytest.mark.parametrize(
    "file", [*filter(h5py.is_hdf5, public_files())], ids=lambda file: file.name
)
def test_public_files(file, tmp_path, either_way):
    if file.name == "var-length-strings-reused.hdf5":
        with h5py.File(file) as f, pytest.raises(OSError, match="global heap"):
            f["a0"][()]
        with pytest.raises(ReadError, match="/a0: HDF5 cannot copy"):
            cloned(file, tmp_path)
    else:
        assert losses(file, cloned(file, tmp_path)) == []


@given(st.data())
def test_any_chunked_dataset(tmp_path, either_way, data):
    shape = data.draw(st.lists(st.integers(1, 9), min_size=1, max_size=3))
    options = {
        "chunks": tuple(data.draw(st.integers(1, size)) for size in shape),
        "maxshape": [data.draw(st.sampled_from([size, size + 3, None])) for size in shape],
        "compression": data.draw(st.sampled_from([None, "gzip", "lzf"])),
        "fillvalue": 7,
    }
    written = tuple(slice(data.draw(st.integers(0, size - 1)), None) for size in shape)
    expected = np.full(shape, 7)
    expected[written] = np.arange(expected.size).reshape(shape)[written]
    with h5py.File(
        tmp_path / "a.h5", "w", libver=data.draw(st.sampled_from([None, "latest"]))
    ) as f:
        f.create_dataset("x", shape, "i4", **options)[written] = expected[written]
    with h5py.File(cloned(tmp_path / "a.h5", tmp_path)) as copy, h5py.File(tmp_path / "a.h5") as f:
        assert np.array_equal(copy["x"], expected)
        assert copy["x"].id.get_num_chunks() == f["x"].id.get_num_chunks()


def test_nesting_beyond_the_recursion_limit(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as f:
        f["d/" * 1100 + "leaf"] = 7
    with h5py.File(cloned(tmp_path / "a.h5", tmp_path)) as f:
        assert f["d/" * 1100 + "leaf"][()] == 7


def test_chunks_of_a_later_unlimited_axis(tmp_path, either_way):
    values = np.arange(24).reshape(4, 6)
    with h5py.File(tmp_path / "a.h5", "w", libver="latest") as f:
        f.create_dataset("x", data=values, chunks=(2, 2), maxshape=(4, None))
        f.create_dataset("y", (4, 6), "i8", chunks=(2, 2), maxshape=(4, None))[2:, :2] = 5
    with h5py.File(cloned(tmp_path / "a.h5", tmp_path)) as f:
        assert np.array_equal(f["x"], values)
        assert f["y"][2:, :2].sum() == f["y"][()].sum() == 20


def test_unknown_filter_and_external_storage(tmp_path, either_way):
    (tmp_path / "raw.bin").write_bytes(b"12345678")
    with h5py.File(tmp_path / "a.h5", "w") as f:
        x = f.create_dataset(
            "x", (8,), "i4", chunks=(4,), compression=499, allow_unknown_filter=True
        )
        x.id.write_direct_chunk((4,), b"opaque")
        f.create_dataset(
            "outside", (8,), "u1", external=[(tmp_path / "raw.bin", 0, 8)], fillvalue=3
        )
    assert losses(tmp_path / "a.h5", cloned(tmp_path / "a.h5", tmp_path)) == []
    assert (tmp_path / "raw.bin").read_bytes() == b"12345678"
    with pytest.raises(RefusedError, match=r"/x: .*filter 499 is not installed"):
        cloned(tmp_path / "a.h5", tmp_path, rewrite=lambda *_: Rewrite(filters={}))


def test_files_that_links_name_are_not_touched(tmp_path):
    other = tmp_path / "other.h5"
    with h5py.File(other, "w", libver="latest") as f:
        f["g/x"] = 1
    with h5py.File(tmp_path / "a.h5", "w") as f:
        f["away"], f["x"] = h5py.ExternalLink("other.h5", "/g"), 2
        f["soft"], f["through"] = h5py.SoftLink("/away"), h5py.SoftLink("away/x")
    before = Stamp.of(other)
    assert losses(tmp_path / "a.h5", cloned(tmp_path / "a.h5", tmp_path)) == []
    with h5py.File(tmp_path / "a.h5", "r+") as f, pytest.raises(RefusedError, match="another file"):
        Clone(f).copy(f, "/x", "/soft/y")
    assert before.is_current()


def test_a_fill_value_that_is_a_reference(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as f:
        f["padding"], f["z"] = np.zeros(500), 5
        address = np.array(address_of(f["z"].id), "u8")
        properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        library.set_fill_value(properties.id, h5py.h5t.STD_REF_OBJ.id, address.ctypes.data)
        f.create_dataset("cells", (2,), h5py.ref_dtype, dcpl=properties)
    with h5py.File(cloned(tmp_path / "a.h5", tmp_path, skip="/padding".__eq__)) as f:
        assert f[f["cells"][1]] == f["z"]


def test_under_another_path(rich, tmp_path):
    with h5py.File(rich) as source, create_file(tmp_path / "b.h5") as destination:
        clone = Clone(destination)
        clone.copy(source, "/top", "/one/two")
        assert clone.finish() == []
    assert losses(rich, tmp_path / "b.h5", root="/top", copy_root="/one/two") == []
    with h5py.File(tmp_path / "b.h5") as f:
        assert f["one/two/virtual"][:, 3].tolist() == [3, -1]


def test_into_a_file_object(rich, tmp_path):
    stream = io.BytesIO()
    with h5py.File(rich) as source, h5py.File(stream, "w") as destination:
        clone = Clone(destination)
        clone.copy(source, "/top")
        clone.finish()
    (tmp_path / "b.h5").write_bytes(stream.getvalue())
    assert losses(rich, tmp_path / "b.h5", root="/top") == []


def test_duplicating_within_a_file(rich, either_way):
    with h5py.File(rich, "r+") as f:
        f["top/root"] = f["/"]
        for path, to in (("/top/image", "/second"), ("/top", "/top/inner")):
            clone = Clone(f)
            clone.copy(f, path, to, skip=lambda path: path.endswith("/second"))
            clone.finish()
        time, inner = f["top/time"], f["top/inner"]
        assert h5py.h5ds.is_attached(f["second"].id, time.id, 0)
        assert len(time.attrs["REFERENCE_LIST"]) == 2
        assert len(f["second"].dims[0]) == 1
        assert f[f["second"].attrs["region"]] == f["second"]
        assert inner["image"].dims[0][0] == inner["time"] != time
        assert len(inner["time"].attrs["REFERENCE_LIST"]) == 1
        assert inner["root"] == f["/"] and inner["loop"] == inner and "inner" not in inner


def test_a_reference_to_what_is_left_out(rich, tmp_path):
    with pytest.raises(RefusedError, match=r"rich.h5: /top/image: it refers to /top/time"):
        cloned(rich, tmp_path, skip={"/top/time", "/top/virtual"}.__contains__)
    with h5py.File(rich) as source, create_file(tmp_path / "b.h5") as f:
        clone = Clone(f, lost_references="null")
        clone.copy(source, "/top/image")
        assert "/top/time, which is left out" in clone.finish()[0]
        assert len(f["top/image"].dims[0]) == 0
        assert "große" in f["top"].attrs


def test_a_scale_forgets_users_that_are_left_out(rich, tmp_path):
    with h5py.File(rich) as source, create_file(tmp_path / "b.h5") as f:
        clone = Clone(f)
        clone.copy(source, "/top/time")
        clone.finish()
        assert f["top/time"].is_scale and "REFERENCE_LIST" not in f["top/time"].attrs


def test_virtual_sources_and_link_targets_that_are_left_out(rich, tmp_path):
    with h5py.File(rich) as source, create_file(tmp_path / "b.h5") as f:
        clone = Clone(f)
        clone.copy(source, "/top/soft")
        assert clone.finish() == ["/top/soft: kept as a soft link, but its target is left out."]
        clone.copy(source, "/top/virtual")
        with pytest.raises(RefusedError, match="takes its values from /top/time"):
            clone.finish()
        with pytest.raises(NotFoundError, match="/top/absent"):
            clone.copy(source, "/top/absent")


def test_a_reference_to_a_deleted_object_becomes_null(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as f:
        f.attrs["old"] = f.create_dataset("gone", data=[1]).ref
        del f["gone"]
    with h5py.File(tmp_path / "a.h5") as source:
        assert "no longer exists" in clone_file(source.filename, tmp_path / "b.h5")[0]
    with h5py.File(tmp_path / "b.h5") as f:
        assert not f.attrs["old"]


def test_several_sources_share_a_scale(tmp_path):
    for name in "ab":
        with h5py.File(tmp_path / f"{name}.h5", "w") as f:
            f.create_dataset("g/time", data=[1, 2]).make_scale()
            f.create_dataset(f"g/{name}", data=[3, 4]).dims[0].attach_scale(f["g/time"])
            f["g"].attrs.update({"who": name, name: 1})
    with (
        h5py.File(tmp_path / "a.h5") as a,
        h5py.File(tmp_path / "b.h5") as b,
        create_file(tmp_path / "c.h5") as f,
    ):
        clone = Clone(f)
        clone.copy(a)
        clone.alias(b, "/g/time")
        clone.copy(b, skip="/g/time".__eq__)
        clone.finish()
        assert dict(f["g"].attrs) == {"who": "a", "a": 1, "b": 1}
        assert all(h5py.h5ds.is_attached(f["g"][name].id, f["g/time"].id, 0) for name in "ab")
        assert len(f["g/b"].dims[0]) == 1
        with pytest.raises(RefusedError, match="already has something else at /g/a"):
            Clone(f).copy(b, "/g/b", "/g/a")


def test_rewriting_keeps_all_but_the_storage(rich, tmp_path):
    def rewrite(path, dataset):
        if dataset.shape and not dataset.is_virtual:
            chunks = tuple(min(size, 3) for size in dataset.shape)
            return Rewrite(
                chunks=chunks, filters=None if "shuffled" in path else {"compression": 1}
            )
        return None

    copy = cloned(rich, tmp_path, rewrite=rewrite)
    assert losses(rich, copy, storage=False) == []
    with h5py.File(copy) as f:
        assert (f["top/time"].chunks, f["top/time"].compression) == ((3,), "gzip")
        assert f["top/sparse"].id.get_num_chunks() <= 16


def test_a_rewrite_does_not_go_through_a_lossy_filter(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as f:
        f.create_dataset("x", data=[0.5, 1.5], scaleoffset=1)
    change = Rewrite(fill=lambda new: new.write_direct(np.array([0.123, 1.0])))
    with h5py.File(tmp_path / "a.h5") as source:
        assert (
            "scale-offset"
            in clone_file(source.filename, tmp_path / "b.h5", rewrite=lambda *_: change)[0]
        )
    with h5py.File(tmp_path / "b.h5") as f:
        assert f["x"][0] == 0.123


@pytest.mark.parametrize("first_rows", [3, 4, 6])
@pytest.mark.parametrize("fill", [0, 9])
def test_copy_values_side_by_side(tmp_path, first_rows, fill):
    with h5py.File(tmp_path / "a.h5", "w") as f:
        options = {"dtype": "i4", "chunks": (2, 2), "compression": "gzip"}
        a = f.create_dataset("a", data=np.arange(18).reshape(6, 3), **options)
        b = f.create_dataset("b", (5, 3), fillvalue=fill, **options)
        b[4] = 1
        both = f.create_dataset("both", (first_rows + 5, 3), **options)
        Clone(both.file).copy_values(b, both, (first_rows, 0))
        Clone(both.file).copy_values(a, both, shape=(first_rows, 3))
        assert np.array_equal(both, np.vstack([a[:first_rows], b]))


def test_what_a_part_needs(rich):
    with h5py.File(rich) as f:
        assert needed_by(f, ["/top/table"]) == {
            "/top/image": "referred to by /top/table",
            "/top/time": "a dimension scale of /top/image",
        }
        assert list(needed_by(f, ["/top/points", "/top/virtual"])) == ["/top/z_type", "/top/time"]
        assert list(needed_by(f, ["/top/near"])) == ["/top/image", "/top/time"]
        assert needed_by(f, ["/top/time"]) == needed_by(f, ["/top"]) == {}


def test_a_large_dataset_reports_in_bounded_steps(tmp_path):
    steps = []

    class Counter(progress.Listener):
        def advance(self, amount):
            steps.append(amount)

    with h5py.File(tmp_path / "a.h5", "w") as f:
        f["x"] = np.ones((5, 1 << 22), "u1")
        f.create_dataset("y", data=f["x"], chunks=(1, 1 << 16))
    with progress.listening(Counter()):
        cloned(tmp_path / "a.h5", tmp_path)
    assert sum(steps) == 40 << 20 and max(steps) <= 4 << 20


FULL_DISK = """
import resource, sys, h5py
from pathlib import Path
from h5studio.core.errors import WriteError
from h5studio.files.output import Staging
from h5studio.hdf5.clone import clone_file, contents
source, out = h5py.File(sys.argv[1]), Path(sys.argv[2])
clone_file(source.filename, out)
size = out.stat().st_size
out.unlink()
for limit in [*range(0, size, size // 40), size - 1]:
    contents.WHOLE_COPY_BYTES = -contents.WHOLE_COPY_BYTES
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, -1))
    try:
        with Staging() as staging:
            clone_file(source.filename, staging.add(out))
    except WriteError:
        continue
    assert out.stat().st_size <= limit
    out.unlink()
"""


@needs_limits
def test_a_full_disk_is_an_error_and_no_crash(rich, tmp_path):
    command = [sys.executable, "-c", FULL_DISK, rich, tmp_path / "out.h5"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert list(tmp_path.iterdir()) == [rich]
