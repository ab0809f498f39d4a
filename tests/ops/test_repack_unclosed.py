import shutil

import h5py
import numpy as np
import pytest

import h5studio
from h5studio.files import locks
from h5studio.files.rawfile import RawFile
from h5studio.hdf5.repacking.options import Compression, Options
from h5studio.ops import repack


@pytest.mark.parametrize("compression", [None, Compression("gzip")])
def test_the_file_of_a_killed_writer_gets_a_sound_copy(tmp_path, compression):
    log, loss = tmp_path / "lög.h5", 1 / np.arange(1, 50_001)
    with h5py.File(tmp_path / "live.h5", "w", libver="latest", userblock_size=512) as live:
        live.create_dataset("loss", data=loss, chunks=(500,))
        live["plain"], live["far"] = loss, h5py.ExternalLink("other.h5", "/x")
        live.flush()
        shutil.copy(live.filename, log)
    with log.open("r+b") as raw:
        raw.write(b"header")
    before = log.read_bytes()
    plan = repack.plan(log, tmp_path / "out.h5", Options(compression=compression))
    assert "did not close" in plan.report.warnings[0]
    repack.run(plan)
    with h5py.File(tmp_path / "out.h5", "r+") as out:
        assert (out["loss"][()] == loss).all() and (out["plain"][()] == loss).all()
        assert out.get("far", getlink=True).filename == "other.h5"
    assert (tmp_path / "out.h5").read_bytes().startswith(b"header")
    assert log.read_bytes() == before


def test_a_file_that_a_writer_holds_is_refused(tmp_path):
    with h5py.File(tmp_path / "live.h5", "w", libver="latest") as live:
        live.flush()
        log = shutil.copy(live.filename, tmp_path / "log.h5")
    with RawFile(log) as held, pytest.raises(h5studio.ReadError, match="Wait until"):
        locks._lock(held, exclusive=True)
        repack.plan(log, tmp_path / "out.h5", Options())
