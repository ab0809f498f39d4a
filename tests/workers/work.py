"""Functions for child processes to run."""

import os
import signal
import sys
import time

from h5studio.core import progress
from h5studio.core.errors import CrashError
from h5studio.files.output import Staging


def write_forever(file):
    with Staging() as staging:
        staging.add(file).write_text("half")
        progress.begin("Writing", 1000)
        while True:
            progress.advance(1)
            time.sleep(0.01)


def commit_slowly(file):
    progress.committing()
    progress.partial("committed")
    time.sleep(0.3)
    file.write_text("whole")
    return "done"


def read_each(names, *, crash_on=None, hang_on=None):
    read = []
    for name in names:
        try:
            progress.working_on("data.h5", name)
        except CrashError as error:
            read.append(error.problem)
            continue
        if name == crash_on:
            os.abort()
        if name == hang_on:
            in_hdf5(lambda: sum(range(10**15)))
        read.append(name)
    return read


def in_hdf5(work):
    """Do something inside one h5py call, which holds h5py's lock throughout."""
    import h5py

    with h5py.File("memory", "w", driver="core", backing_store=False) as file:
        file["x"] = 1
        file.id.links.iterate(lambda name: work() and None)


def read_a_cold_disk(seconds):
    def trickle():
        with open(sys.executable, "rb", buffering=0) as stream:
            for _ in range(int(seconds * 10)):
                stream.read(1)
                time.sleep(0.1)

    in_hdf5(trickle)
    return "done"


def compute(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        pass
    return "done"


def chatter():
    os.write(1, b"a filter plug-in says hello")
    return os.getpid()


def filter_slowly(seconds):
    progress.filtering(100 << 20)
    in_hdf5(lambda: compute(seconds))
    return "done"


def be_signalled(number):
    progress.working_on("data.h5", "/a")
    in_hdf5(lambda: os.kill(os.getpid(), number))
    return "done"


def wait_for_the_network():
    progress.working_on("data.h5", "/a")
    in_hdf5(lambda: time.sleep(100))


def die_once(marker):
    if not marker.exists():
        marker.touch()
        be_signalled(signal.SIGKILL)
    return "done"
