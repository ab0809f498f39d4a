"""No output replaces a file that an input needs."""

import h5py
import numpy as np
import pytest

from h5studio.core.errors import WriteError
from h5studio.edits.save import save_as
from h5studio.files.stamps import Stamp
from h5studio.hdf5.reading.named_files import protect_named_files
from tests.models.model_files import write_plain
from tests.systems import needs_symlinks


def linked(file, folder):
    file["g/far"] = h5py.ExternalLink("target.h5", "/x")


def linked_twice(file, folder):
    with h5py.File(folder / "between.h5", "w") as between:
        between["back"] = h5py.ExternalLink("main.h5", "/")
        between["x"] = h5py.ExternalLink("target.h5", "/x")
    file["far"] = h5py.ExternalLink("between.h5", "/x")


def virtual(file, folder):
    layout = h5py.VirtualLayout((3,), "f8")
    layout[:] = h5py.VirtualSource("target.h5", "x", (3,))
    file.create_virtual_dataset("far", layout)


def stored_outside(file, folder):
    file.create_dataset("far", (3,), "u1", external=[("target.h5", 0, 3)])


def main_file(folder, name_it):
    write_plain(folder / "target.h5", {"x": np.arange(3.0)})
    with h5py.File(folder / "main.h5", "w") as file:
        file["own"] = np.arange(10.0)
        name_it(file, folder)
    return folder / "main.h5"


@needs_symlinks
@pytest.mark.parametrize("name_it", [linked, linked_twice, virtual, stored_outside])
def test_every_way_of_naming_a_file_protects_it_and_no_other(tmp_path, name_it):
    inputs = [Stamp.of(main_file(tmp_path, name_it))]
    (tmp_path / "alias.h5").symlink_to("target.h5")
    for name in ("target.h5", "alias.h5"):
        with pytest.raises(WriteError, match=r"would replace a file that \w+\.h5 needs for /"):
            protect_named_files([tmp_path / name], inputs)
    protect_named_files([write_plain(tmp_path / "other.h5", {})], inputs)


def test_every_file_of_a_numbered_series_is_protected(tmp_path):
    series = [write_plain(tmp_path / f"s{n}.h5", {"x": np.arange(3.0)}) for n in range(3)]
    space = h5py.h5s.create_simple((0,), (h5py.h5s.UNLIMITED,))
    space.select_hyperslab((0,), (h5py.h5s.UNLIMITED,), (3,), (3,))
    creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    creation.set_virtual(space, b"s%b.h5", b"x", h5py.h5s.create_simple((3,)))
    with h5py.File(tmp_path / "main.h5", "w") as file:
        h5py.h5d.create(file.id, b"all", h5py.h5t.IEEE_F64LE, space, dcpl=creation)
    with pytest.raises(WriteError, match="needs for /all"):
        protect_named_files([series[2]], [Stamp.of(tmp_path / "main.h5")])


@pytest.mark.parametrize(
    "command",
    [
        "repack main.h5 --compression gzip",
        "extract main.h5 /own",
        "convert main.h5",
        "merge main.h5 second.h5",
        "average main.h5 main.h5",
        "fuel main.h5 --split train=0:5",
    ],
)
def test_force_leaves_a_linked_file_alone(cli, tmp_path, command):
    main_file(tmp_path, linked)
    write_plain(tmp_path / "second.h5", {"more": np.ones(2)})
    before = (tmp_path / "target.h5").read_bytes()
    done = cli(*command.split(), "-o", "target.h5", "--force", cwd=tmp_path)
    assert (done.returncode, "main.h5 needs for /g/far" in done.stderr) == (2, True), done.stderr
    assert (tmp_path / "target.h5").read_bytes() == before


def test_save_as_leaves_a_linked_file_alone(tmp_path):
    with pytest.raises(WriteError, match="needs for /g/far"):
        save_as(main_file(tmp_path, linked), [], tmp_path / "target.h5", force=True)
