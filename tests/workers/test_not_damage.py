"""Slow work is left alone, and what ends a worker from outside is not held against the file."""

import contextlib
import queue
import signal
import sys
import types

import h5py
import numpy as np
import psutil
import pytest

import h5studio
from h5studio.core import progress
from h5studio.core.errors import StoppedError
from h5studio.hdf5.repacking.options import Compression, Options
from h5studio.ops import repack
from h5studio.workers import watchdog
from h5studio.workers.calls import call
from h5studio.workers.reader import Question, Reader
from h5studio.workers.worker import Observer, Worker
from tests.workers import work

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs its signals and states")


@pytest.mark.parametrize(
    "status, share, chunk_bytes, verdict, after",
    [
        (psutil.STATUS_RUNNING, 1, 0, "spinning", 5),
        (psutil.STATUS_RUNNING, 0.01, 0, "spinning", 500),
        (psutil.STATUS_SLEEPING, 0.025, 0, "spinning", 200),  # a filter's own threads work
        (psutil.STATUS_RUNNING, 1, 100_000_000, "spinning", 200),
        (psutil.STATUS_SLEEPING, 0, 0, "asleep", 120),
        (psutil.STATUS_STOPPED, 0, 0, None, 1000),
        (psutil.STATUS_DISK_SLEEP, 0, 0, None, 1000),
    ],
)
def test_how_long_silence_is_borne(monkeypatch, status, share, chunk_bytes, verdict, after):
    now = 0
    process = types.SimpleNamespace(
        status=lambda: status,
        cpu_times=lambda: (now * share, 0),
        memory_info=lambda: types.SimpleNamespace(rss=0),
    )
    monkeypatch.setattr(psutil, "Process", lambda _: process)
    monkeypatch.setattr(watchdog, "time", types.SimpleNamespace(monotonic=lambda: now))
    dog = watchdog.Watchdog(0, types.SimpleNamespace(beats=0, chunk_bytes=chunk_bytes))
    while not (found := dog.verdict()) and now < 1000:
        now += 1
    assert (found, now) == (verdict, pytest.approx(after, abs=2))


def test_a_slow_filter_is_given_time(monkeypatch):
    monkeypatch.setattr(watchdog, "SPINNING_SECONDS", 0.05)
    monkeypatch.setattr(watchdog, "_LOOK_EVERY", 0.1)
    with Worker() as worker:
        assert worker.run(call(work.filter_slowly, 1)) == "done"


def test_reading_and_writing_announce_their_chunks(tmp_path):
    @contextlib.contextmanager
    def announcing(size):
        sizes, listener = [], progress.Listener()
        listener.filtering = sizes.append
        with progress.listening(listener):
            yield
        assert size in sizes

    file = tmp_path / "a.h5"
    with h5py.File(file, "w") as h5:
        h5.create_dataset("x", data=np.ones(900), chunks=(300,), compression="lzf")
    with announcing(2400), h5studio.open(file) as source:
        source.read("/x")
    with announcing(2400), h5studio.edit(file) as editor:
        editor.set_values("/x", 0, 2)
    with announcing(7200):
        repack.run(repack.plan(file, tmp_path / "b.h5", Options((900,), Compression("gzip"))))


@pytest.mark.parametrize("name", ["SIGKILL", "SIGTERM", "SIGHUP", "SIGUSR1", "asleep"])
def test_the_file_is_not_blamed(name, monkeypatch):
    ending = call(work.be_signalled, getattr(signal, name, None))
    if name == "asleep":
        monkeypatch.setattr(watchdog, "SLEEPING_SECONDS", 1.0)
        ending = call(work.wait_for_the_network)
    with Worker() as worker, pytest.raises(StoppedError, match=r"data\.h5") as stopped:
        worker.run(ending, survive=True)
    assert "damaged" not in str(stopped.value) and not worker.blamed


def test_a_worker_that_cannot_start_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "gone"))
    with Worker() as worker, pytest.raises(StoppedError, match="could not be started"):
        worker.run(call(work.chatter), survive=True)


def test_the_reader_asks_again_when_it_was_killed(tmp_path):
    reader, answers = Reader(), queue.SimpleQueue()
    asked = call(work.die_once, tmp_path / "died")
    reader.ask(Question(asked, Observer(), lambda *answer: answers.put(answer)))
    with contextlib.closing(reader):
        assert answers.get(timeout=60) == ("done", None)
