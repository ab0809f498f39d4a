import os
import subprocess
import sys
import threading
import time

import numpy as np
import psutil
import pytest

from h5studio import NotFoundError
from h5studio.core.errors import CrashError, UnexpectedError
from h5studio.files import processes
from h5studio.files.stamps import Stamp
from h5studio.workers import watchdog
from h5studio.workers.calls import call
from h5studio.workers.process import ChildProcess
from h5studio.workers.reader import Question, Reader
from h5studio.workers.worker import Cancelled, Observer, Worker
from tests.samples import PROJECT
from tests.systems import needs_watchdog, not_on_windows, not_under_wine
from tests.workers import work


@pytest.fixture
def worker():
    with Worker() as worker:
        yield worker


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(watchdog, "SPINNING_SECONDS", 1.0)
    monkeypatch.setattr(watchdog, "SLEEPING_SECONDS", 2.0)


def test_results_and_errors_come_back_from_one_other_process(worker):
    pid = worker.run(call(work.chatter))
    assert pid != os.getpid()
    assert np.array_equal(worker.run(call(np.arange, 10**6)), np.arange(10**6))
    with pytest.raises(NotFoundError, match=r"absent\.h5"):
        worker.run(call(Stamp.of, "absent.h5"))
    with pytest.raises(UnexpectedError) as fault:
        worker.run(call(int, "x"))
    assert "ValueError" in fault.value.details
    assert worker.run(call(os.getpid)) == pid


def test_the_process_that_is_watched_is_the_one_that_works(worker):
    """On Windows, the python.exe of a virtual environment only starts another."""
    assert worker.run(call(os.getppid)) == os.getpid()
    assert worker.run(call(eval, "__import__('sys').prefix")) == sys.prefix


def test_a_child_can_be_ended_while_it_starts():
    for pause in range(0, 40, 2):
        child = ChildProcess("command")
        time.sleep(pause / 1000)
        assert child.finish()[0] != 0


def test_cancel_removes_temporary_files_and_new_folders(worker, tmp_path):
    observer = Observer(status=lambda status: status.done and worker.cancel())
    with pytest.raises(Cancelled):
        worker.run(call(work.write_forever, tmp_path / "new" / "out.h5"), observer)
    assert list(tmp_path.iterdir()) == []


def test_cancel_comes_too_late_once_the_result_is_being_put_in_place(worker, tmp_path):
    answers = []
    observer = Observer(partial=lambda _: answers.append(worker.cancel()))
    assert worker.run(call(work.commit_slowly, tmp_path / "out"), observer) == "done"
    assert answers == [False]


def test_a_killed_child_leaves_nothing_and_the_file_is_not_blamed(worker, tmp_path):
    pid = worker.run(call(os.getpid))
    observer = Observer(status=lambda _: psutil.pid_exists(pid) and psutil.Process(pid).kill())
    with pytest.raises(CrashError, match="the system ended"):
        worker.run(call(work.write_forever, tmp_path / "out.h5"), observer, survive=True)
    assert list(tmp_path.iterdir()) == []


def test_a_crash_names_the_object(worker):
    with pytest.raises(CrashError, match=r"data\.h5: /b: HDF5 crashed"):
        worker.run(call(work.read_each, ["/a", "/b"], crash_on="/b"))


@needs_watchdog
def test_only_the_objects_that_crash_or_hang_are_lost(worker, impatient):
    reading = call(work.read_each, ["/a", "/b", "/c", "/d"], crash_on="/b", hang_on="/c")
    a, b, c, d = worker.run(reading, survive=True)
    assert (a, d) == ("/a", "/d")
    assert "crashed" in b and "stopped responding" in c


uncounted = not_under_wine("Wine counts no process's reads")


@pytest.mark.parametrize(
    "slow", [pytest.param(work.read_a_cold_disk, marks=uncounted), work.compute]
)
def test_slow_work_is_no_hang(worker, impatient, slow):
    assert worker.run(call(slow, 3.5)) == "done"


def test_the_child_dies_with_its_parent_even_while_it_hangs():
    parent_code = (
        "from h5studio.workers.worker import Worker; from h5studio.workers.calls import call\n"
        "from tests.workers import work\n"
        "worker = Worker(); print(worker.run(call(work.chatter)), flush=True)\n"
        "worker.run(call(sum, range(10**15)))"
    )
    # Not through the launcher of a virtual environment, whose own job object would end the child.
    environment = dict(os.environ)
    command = [processes.python_to_start(environment), "-c", parent_code]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=PROJECT, env=environment) as parent:
        child = psutil.Process(int(parent.stdout.readline()))
        time.sleep(0.2)
        parent.kill()
    deadline = time.monotonic() + 30
    while is_alive(child):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@not_on_windows("imitates another Unix")
def test_it_works_without_the_calls_that_only_linux_has(monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    monkeypatch.setattr(sys, "platform", "freebsd")
    with Worker() as worker, pytest.raises(CrashError, match="/b"):
        worker.run(call(work.read_each, ["/a", "/b"], crash_on="/b"))


def test_the_heartbeat_ends_an_orphan_where_the_kernel_does_not():
    orphan = (
        "from h5studio.workers import child, shared_status\n"
        "child._keep_beating(shared_status.SharedStatus.create(), parent=-1)"
    )
    done = subprocess.run([sys.executable, "-c", orphan], capture_output=True, timeout=60)
    assert (done.returncode, done.stderr) == (1, b"")


def test_the_reader_skips_stale_questions_and_stops_the_one_in_hand(tmp_path):
    reader, answers, finished = Reader(), [], threading.Event()

    def question(asked, observer=None):
        return Question(asked, observer or Observer(), lambda *answer: answers.append(answer))

    endless = question(
        call(work.write_forever, tmp_path / "x"), Observer(status=lambda _: reader.drop(endless))
    )
    stale = question(call(os.abort))
    reader.drop(stale)
    for asked in (endless, stale, question(call(abs, -3))):
        reader.ask(asked)
    reader.ask(Question(call(abs, 0), Observer(), lambda *_: finished.set()))
    assert finished.wait(60)
    reader.close()
    assert [type(error) for _, error in answers[:2]] == [Cancelled, Cancelled]
    assert answers[2] == (3, None)
