"""Whatever stops a write, the folder is as it was or as it should be, and the error says which."""

import io
import itertools
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from h5studio import WriteError
from h5studio.core.errors import StoppedError, UnreportedError
from h5studio.workers import child
from h5studio.workers.calls import call
from h5studio.workers.worker import Cancelled, Observer, Worker
from tests.workers import writers

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="needs fork, signals and limits"),
    pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning"),
]

EVERY_CALL = ["mkdir", "write", "ftruncate", "fsync", "replace", "unlink", "begin", "committing"]


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("writers") / "inputs"
    writers.make_inputs(folder)
    return folder


@pytest.fixture(scope="module")
def worker():
    with Worker() as worker:
        yield worker


@pytest.fixture
def fresh(inputs, tmp_path):
    def copy(parent=tmp_path):
        folder = parent / "work"
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(inputs, folder, ignore=shutil.ignore_patterns("link"))
        os.link(folder / "linked.h5", folder / "link")
        return folder

    return copy


class Forked:
    """In place of `Popen`: a worker that need not import everything again for each trial."""

    def __init__(self, command, **_):
        requests, answers = os.pipe(), os.pipe()
        self.pid = os.fork()
        if not self.pid:
            try:
                os.dup2(requests[0], 0)
                os.dup2(answers[1], 1)
                child.serve(*command[command.index("--worker") + 1 :])
            finally:
                os._exit(1)
        os.close(requests[0])
        os.close(answers[1])
        self.stdin, self.stdout = io.FileIO(requests[1], "w"), io.FileIO(answers[0])
        process = psutil.Process(self.pid)
        self.kill, self.wait = process.kill, process.wait


def contents(folder):
    return {
        str(path.relative_to(folder)): path.is_file() and path.read_bytes()
        for path in folder.rglob("*")
    }


def changes(before, after):
    """Not the new bytes themselves, which can hold the time of day."""
    return {
        name: len(after[name] or b"") if name in after else None
        for name in before | after
        if before.get(name) != after.get(name)
    }


@pytest.mark.parametrize("name", writers.WRITERS)
def test_a_full_disk_changes_nothing(name, inputs, fresh, worker):
    before, folder = contents(inputs), fresh()
    worker.run(call(writers.write, name, folder))
    largest = max(filter(None, changes(before, contents(folder)).values()))
    for limit in (1000, largest - 1):
        with pytest.raises(WriteError, match=r"too large.*Free some space"):
            worker.run(call(writers.write_within, limit, name, fresh()))
        assert changes(before, contents(folder)) == {}


@pytest.mark.optin
@pytest.mark.parametrize("name", writers.WRITERS)
def test_a_disk_that_really_fills_changes_nothing(name, inputs, fresh, worker):
    if not (disk := os.environ.get("H5STUDIO_SMALL_DISK")):
        pytest.skip("H5STUDIO_SMALL_DISK is not set")
    assert shutil.disk_usage(disk).total <= 16 << 20, "this test fills the disk"
    before, folder = contents(inputs), fresh()
    worker.run(call(writers.write, name, folder))
    wanted = changes(before, contents(folder))
    for room in itertools.count(0, 8192):
        with tempfile.TemporaryDirectory(dir=disk) as parent:
            folder = fresh(Path(parent))
            Path(parent, "filler").write_bytes(bytes(shutil.disk_usage(disk).free - room))
            try:
                worker.run(call(writers.write_unwarned, name, folder))
            except WriteError as error:
                assert "Free some space" in str(error), room
                assert changes(before, contents(folder)) == {}, room
            else:
                assert room and changes(before, contents(folder)) == wanted
                break


@pytest.mark.parametrize(
    "name, calls",
    [
        *((name, ["replace"]) for name in ("split over a set", "split over another")),
        *((name, ["fsync"]) for name in ("append", "append new", "save", "compact")),
        *(pytest.param(name, EVERY_CALL, marks=pytest.mark.optin) for name in writers.WRITERS),
    ],
)
def test_a_killed_worker_says_what_happened(name, calls, inputs, fresh, worker, monkeypatch):
    before, folder = contents(inputs), fresh()
    worker.run(call(writers.write, name, folder))
    wanted, endings = changes(before, contents(folder)), []
    monkeypatch.setattr(subprocess, "Popen", Forked)
    for step in itertools.count(1):
        try:
            with Worker() as doomed:
                doomed.run(call(writers.write_until, step, name, fresh(), calls))
            break
        except (StoppedError, UnreportedError) as error:
            endings.append(type(error))
            assert "damaged" not in str(error)
        expected = wanted if endings[-1] is UnreportedError else {}
        assert changes(before, contents(folder)) == expected, step
    assert (endings[0], endings[-1]) == (StoppedError, UnreportedError)


@pytest.mark.optin
@pytest.mark.parametrize("name", writers.WRITERS)
def test_cancel_is_whole_or_too_late(name, inputs, fresh, worker, monkeypatch):
    before, folder = contents(inputs), fresh()
    worker.run(call(writers.write, name, folder))
    wanted, accepted = changes(before, contents(folder)), []
    monkeypatch.setattr(subprocess, "Popen", Forked)
    observer = Observer(partial=lambda _: accepted.append(doomed.cancel()))
    for step in itertools.count(1):
        writing = call(writers.write_until, step, name, fresh(), EVERY_CALL, writers.invite_cancel)
        try:
            with Worker() as doomed:
                doomed.run(writing, observer)
        except Cancelled:
            assert accepted[-1] and changes(before, contents(folder)) == {}, step
        else:
            assert not accepted[-1] and changes(before, contents(folder)) == wanted, step
        if len(accepted) < step:
            break
    assert accepted[0]


def test_a_cancelled_append_leaves_no_journal(inputs, fresh):
    folder = fresh()
    with Worker() as worker, pytest.raises(Cancelled):
        observer = Observer(partial=lambda _: worker.cancel())
        worker.run(call(writers.append_and_wait, folder / "a.h5"), observer)
    assert changes(contents(inputs), contents(folder)) == {}
