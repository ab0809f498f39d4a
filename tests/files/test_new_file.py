import os

import pytest

from h5studio.files import new_file

BLOCKS = [(offset, bytes([offset // 1000 + 1]) * 1000) for offset in (2000, 3000, 0, 4000, 1000)]


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(new_file, "_BATCH_BYTES", 2000)


def write(file):
    with new_file.CheckedWriter(file) as out:
        for offset, block in BLOCKS:
            out.write(block, offset)
    out.verify()


def test_blocks_in_any_order_are_read_back(tmp_path):
    write(tmp_path / "new")
    assert (tmp_path / "new").read_bytes() == b"".join(block for _, block in sorted(BLOCKS))


@pytest.mark.parametrize("harmed", range(0, 5000, 1000))
def test_a_wrong_byte_in_any_batch_is_noticed(tmp_path, monkeypatch, harmed):
    def faulty(self, block, offset, write=new_file.BlockWriter.write):
        write(self, block[:-1] + b"\0" if offset == harmed else block, offset)

    monkeypatch.setattr(new_file.BlockWriter, "write", faulty)
    with pytest.raises(OSError, match="other bytes"):
        write(tmp_path / "new")


@pytest.mark.skipif(not hasattr(os, "posix_fadvise"), reason="only there does a thread sync")
def test_a_disk_error_met_by_the_thread_is_not_lost(tmp_path, monkeypatch):
    def failing(_):
        raise OSError("Input/output error")

    monkeypatch.setattr(os, "fdatasync", failing)
    with pytest.raises(OSError, match="Input/output"):
        write(tmp_path / "new")
