"""Each kind of write, in this process, with its plan pickled as it is for a job."""

import hashlib
import pickle
from contextlib import contextmanager

import pytest

import h5studio
from h5studio.ops import append as appending
from h5studio.ops import extract as extracting
from h5studio.ops import merge as merging
from h5studio.ops import repack as repacking


def carry_out(operation, plan):
    operation.run(pickle.loads(pickle.dumps(plan)))
    return plan.report


def concat(files, out, **options):
    return carry_out(merging, merging.plan_as_typed(files, out, concat=True, **options))


def append(file, path, *data):
    return carry_out(appending, appending.plan(file, {path: data}))


def repack(file, out, **options):
    return carry_out(repacking, repacking.plan_as_typed(file, out, compare=False, **options))


def extract(file, chosen, out):
    return carry_out(extracting, extracting.plan(file, chosen, out))


@contextmanager
def refused(folder, match):
    """The refusal leaves every file in the folder as it was, and adds none."""

    def state():
        return {file.name: hashlib.md5(file.read_bytes()).digest() for file in folder.iterdir()}

    before = state()
    with pytest.raises(h5studio.RefusedError, match=match) as caught:
        yield
    assert state() == before
    assert caught.value.advice
    assert not any(flag in str(caught.value) for flag in ("--growable", "--on-conflict"))
