import errno
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from h5studio import OutputExistsError, ReadError, WriteError
from h5studio.files.output import Staging, check_outputs
from h5studio.files.stamps import Stamp
from tests.systems import needs_symlinks, only_on_windows


def test_outputs_appear_together_at_the_end(tmp_path):
    folder = tmp_path / "new" / "deeper"
    with Staging() as staging:
        for name in "ab":
            staging.add(folder / name).write_text(name)
        assert not (folder / "a").exists()
    assert {path.name: path.read_text() for path in folder.iterdir()} == {"a": "a", "b": "b"}


def test_a_failed_write_leaves_nothing_and_is_explained(tmp_path):
    with (
        pytest.raises(WriteError, match=r"out\.h5.*No space left.*Free some"),
        Staging() as staging,
    ):
        staging.add(tmp_path / "new" / "out.h5").write_text("half")
        raise OSError(errno.ENOSPC, "whatever")
    assert list(tmp_path.iterdir()) == []


@only_on_windows("only Windows has drives, and bars these characters")
def test_a_missing_drive_or_a_barred_character_is_refused_at_once(tmp_path):
    drive = next(f"{letter}:" for letter in "QRSTUVW" if not os.path.exists(f"{letter}:/"))
    with pytest.raises(WriteError, match=f"the drive {drive} cannot be reached"):
        check_outputs([Path(drive, "/new/out.h5")], [], force=False)
    for name, char in ("kernel:0.npy", ":"), ("why?/out.h5", r"\?"):
        with pytest.raises(WriteError, match=f"a name cannot hold {char}"):
            check_outputs([tmp_path / name], [], force=True)
    check_outputs([Path(rf"\\?\{tmp_path}\out.h5")], [], force=False)


def test_a_failed_rename_takes_back_the_earlier_ones(tmp_path, monkeypatch):
    replace = os.replace

    def fail_on_b(source, destination):
        if destination.name == "b":
            raise OSError(errno.EIO, "")
        replace(source, destination)

    monkeypatch.setattr(os, "replace", fail_on_b)
    with pytest.raises(WriteError), Staging() as staging:
        for name in "ab":
            staging.add(tmp_path / name).write_text(name)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.skipif(not hasattr(os, "posix_fadvise"), reason="nothing is synced ahead here")
def test_a_disk_error_met_while_syncing_ahead_is_not_lost(tmp_path, monkeypatch):
    has_failed = threading.Event()

    def fail(descriptor):
        has_failed.set()
        raise OSError(errno.EIO, "")

    monkeypatch.setattr(os, "fdatasync", fail)
    with pytest.raises(WriteError, match="Input/output"), Staging() as staging:
        staging.add(tmp_path / "out").write_bytes(os.urandom(5 << 20))
        assert has_failed.wait(30)
    assert list(tmp_path.iterdir()) == []


def test_an_input_that_changes_stops_the_job(tmp_path):
    source = tmp_path / "in"
    source.write_text("one")
    with pytest.raises(ReadError, match="changed"), Staging([Stamp.of(source)]) as staging:
        staging.add(tmp_path / "out").write_text("x")
        source.write_text("three")
    assert list(tmp_path.iterdir()) == [source]


def test_a_file_that_appears_meanwhile_is_not_replaced(tmp_path):
    with pytest.raises(OutputExistsError), Staging() as staging:
        staging.add(tmp_path / "out").write_text("ours")
        (tmp_path / "out").write_text("theirs")
    assert (tmp_path / "out").read_text() == "theirs"


@pytest.mark.parametrize("alias", [os.link, pytest.param(os.symlink, marks=needs_symlinks)])
def test_force_never_replaces_an_input_under_another_name(tmp_path, alias):
    (tmp_path / "in").write_text("x")
    alias(tmp_path / "in", tmp_path / "out")
    with pytest.raises(WriteError, match="replace an input"):
        check_outputs([tmp_path / "out"], [Stamp.of(tmp_path / "in")], force=True)


@needs_symlinks
def test_force_keeps_permissions_and_writes_through_a_link(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.write_text("old")
    real.chmod(0o640)
    link.symlink_to(real)
    with Staging(force=True) as staging:
        staging.add(link).write_text("new")
    assert (link.is_symlink(), real.read_text(), real.stat().st_mode & 0o777) == (
        True,
        "new",
        0o640,
    )


def test_too_little_space_is_refused_first(tmp_path):
    with pytest.raises(WriteError, match="is free"):
        check_outputs([tmp_path / "out"], [], force=False, needed_bytes=1 << 62)


def test_the_next_writer_clears_what_a_killed_one_left(tmp_path):
    killed = (
        "import os, pathlib; from h5studio.files.output import Staging\n"
        "Staging().add(pathlib.Path('out.h5')).write_text('half'); os._exit(9)"
    )
    subprocess.run([sys.executable, "-c", killed], cwd=tmp_path)
    assert [path.suffix for path in tmp_path.iterdir()] == [".partial"]
    with Staging() as alive, Staging() as staging:
        alive.add(tmp_path / "a").write_text("a")
        staging.add(tmp_path / "b").write_text("b")
    assert sorted(os.listdir(tmp_path)) == ["a", "b"]


def test_a_failed_rename_brings_back_the_whole_old_set(tmp_path, monkeypatch):
    replace = os.replace

    def fail_on_c(source, destination):
        if destination.name == "c":
            raise PermissionError(errno.EACCES, "")  # as when Windows finds it open elsewhere
        replace(source, destination)

    for name in "abcd":
        (tmp_path / name).write_text("old")
    monkeypatch.setattr(os, "replace", fail_on_c)
    with pytest.raises(WriteError), Staging(force=True, outdated=[tmp_path / "d"]) as staging:
        for name in "abc":
            staging.add(tmp_path / name).write_text("new")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == dict.fromkeys(
        "abcd", "old"
    )
