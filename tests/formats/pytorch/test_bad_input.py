"""Damaged and crafted files give values or one of our errors, soon and in little memory."""

import contextlib
import io
import os
import pickle
import random
import struct
import subprocess
import sys
import tarfile
import time
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest

import h5studio
from h5studio.core.output_values import Alterations
from h5studio.formats.pytorch import pickles
from h5studio.formats.pytorch.pickles import Built, Name
from h5studio.formats.pytorch.writing import TorchWriter
from h5studio.ops import convert
from tests.formats.test_weights_fuzz import TRIALS, damaged
from tests.samples import PROJECT

STORAGE = object()
PARTS = (None, True, -1, 0, 3, 1 << 62, 1 << 70, 0.5, "", "a/b", b"\0", (), (1,), (0, 1 << 40), [])


def zipped(file, raw, like=None):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("a/data.pkl", raw)
        for name, content in (like or {"data/0": bytes(16)}).items():
            archive.writestr(f"a/{name}", content)
    return file


def crafted(file, root):
    reference = ("storage", Name("torch", "FloatStorage"), "0", "cpu", 4)
    return zipped(file, pickles.dumps(root, lambda _: reference))


def tensor(offset, shape, strides):
    return Built(Name("torch._utils", "_rebuild_tensor_v2"), (STORAGE, offset, shape, strides))


def tar_of_2017(file):
    """Two views of one storage, of which the second is a Parameter and goes through a window."""

    def dump(value):
        return pickles.dumps(value, lambda key: str(key.start))

    kind = Name("torch", "FloatStorage")
    parameter = Built(Name("torch.nn.parameter", "Parameter"), (range(8, 9),))
    values = struct.pack("<q6f", 6, *range(6))
    members = {
        "sys_info": dump(None),
        "pickle": dump(Built(pairs=[["weight", range(7, 8)], ["bias", parameter]])),
        "tensors": dump(2)
        + dump((7, 1, Name("torch", "FloatTensor")))
        + struct.pack("<6q", 2, 2, 3, 3, 1, 0)
        + dump((8, 2, Name("torch", "FloatTensor")))
        + struct.pack("<4q", 1, 2, 1, 1),
        "storages": dump(1) + dump((1, "cpu", kind)) + values + dump([(2, 1, 3, 3)]),
    }
    with tarfile.open(file, "w") as archive:
        for name, raw in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(raw)
            archive.addfile(entry, io.BytesIO(raw))
    return file


def test_the_tar_of_2017_is_read(tmp_path):
    with h5studio.open(tar_of_2017(tmp_path / "a.pth")) as source:
        assert source.read("/weight").tolist() == [[0, 1, 2], [3, 4, 5]]
        assert source.read("/bias").tolist() == [4, 5]


def test_nothing_in_a_pickle_is_imported_or_called(tmp_path):
    calls = [Built(Name("os", "mkdir"), (str(tmp_path / "ran"),)), Built(Name("this", "s"))]
    with h5studio.open(crafted(tmp_path / "a", [*calls, tensor(1, (3,), (1,))])) as source:
        assert source.node("/0").class_name == "os.mkdir" and source.read("/2").shape == (3,)
    assert not (tmp_path / "ran").exists() and "this" not in sys.modules


def test_an_object_that_holds_itself_ends(tmp_path):
    root = Built(pairs=[["w", tensor(0, (4,), (1,))]])
    root.pairs.append(["me", root])
    with h5studio.open(crafted(tmp_path / "a", root)) as source:
        assert source.attrs() == {"me": b"the same object as /"}


def test_odd_keys_and_texts_are_shown_and_converted(tmp_path):
    pairs = [[key, tensor(0, (n,), (1,))] for n, key in enumerate([1, "1", (1, 2), ""], 1)]
    file = crafted(tmp_path / "a", Built(pairs=[*pairs, ["texts", ["a\0b", "c"]]]))
    convert.run(convert.plan(file, tmp_path / "a.h5"))
    with h5studio.open(tmp_path / "a.h5") as source:
        assert {n.path: n.count for n in source.walk()} == {"/1": 1, "/1~2": 2, "/2": 3, "/_": 4}
        assert [bytes(text) for text in source.attrs()["texts"]] == [b"a\0b", b"c"]


def doubled(times, inner):
    for _ in range(times):
        inner = [inner, inner]
    return inner


@pytest.mark.parametrize(
    ("root", "cause"),
    [
        (doubled(60, Built()), "expands to"),
        ([[Built(), "x" * 100_000]] * 10_000, "expands to"),
        (tensor(0, (1 << 40,), (0,)), "size of its tensors"),
        (tensor(1, (4,), (1,)), "beyond its storage"),
        (tensor(3, (4,), (-1,)), "not counts"),
        (Built(pairs=[["x" * 5000, 1]]), "4,096 characters"),
        (b"]" * 200_000 + b"a" * 199_999 + b".", "100 levels"),
        (b")" + b"\x85" * 200_000 + b".", "100 levels"),
        (b"\x8e" + struct.pack("<Q", 1 << 50), "breaks off"),
    ],
    ids=range(9),
)
def test_a_crafted_file_is_refused_with_its_cause(tmp_path, root, cause):
    file = (zipped if isinstance(root, bytes) else crafted)(tmp_path / "a", root)
    with pytest.raises(h5studio.ReadError, match=cause):
        h5studio.open(file)


@pytest.mark.parametrize("name", ["types.pt", "types_legacy.pth"])
def test_a_file_cut_anywhere_is_refused(samples, tmp_path, name):
    raw = (samples / "pytorch" / name).read_bytes()
    for length in [*range(64, len(raw), 97), len(raw) - 1]:
        (tmp_path / name).write_bytes(raw[:length])
        with pytest.raises(h5studio.ReadError, match="cut short"):
            h5studio.open(tmp_path / name)


def test_a_missing_storage_is_named(tmp_path):
    raw = zipfile.ZipFile(crafted(tmp_path / "a", tensor(0, (4,), (1,)))).read("a/data.pkl")
    with pytest.raises(h5studio.ReadError, match="lacks data/0"):
        h5studio.open(zipped(tmp_path / "b", raw, {"version": "3"}))


def swapped_parts(raw, rng):
    """A pickle that is still sound, with other things in a few places of its objects."""
    root, objects = pickles.load(io.BytesIO(raw), lambda found: SimpleNamespace(found=found)), []
    pending = [root]
    while pending and len(objects) < 2000:
        value = pending.pop()
        if isinstance(value, Built):
            objects.append(value)
            pending += [value.args, value.state, value.pairs]
        elif isinstance(value, list | tuple):
            pending += value
    for target in rng.choices(objects, k=2):
        part = rng.choice([*PARTS, rng.choice(objects), rng.choice(objects).maker])
        if target.args and rng.random() < 0.6:
            at = rng.randrange(len(target.args))
            target.args = (*target.args[:at], part, *target.args[at + 1 :])
        elif target.pairs:
            rng.choice(target.pairs)[rng.randrange(2)] = part
        else:
            setattr(target, rng.choice(["state", "maker"]), part)
    with contextlib.suppress(RecursionError):
        return pickles.dumps(root, lambda held: held.found)
    return raw


def fuzz(files, folder, trials):
    """Gives how many were refused. The checksums are made right, so that the pickle is reached."""
    refused, file = 0, folder / "fuzzed"
    for original in files:
        raw, rng, rest = original.read_bytes(), random.Random(original.name), None
        if zipfile.is_zipfile(original):
            with zipfile.ZipFile(original) as archive:
                rest = {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}
            main = rest.pop("data.pkl")
        for trial in range(trials):
            if rest and trial % 4:
                zipped(file, (damaged if trial % 4 == 1 else swapped_parts)(main, rng), rest)
            else:
                file.write_bytes(damaged(raw, rng))
            began = time.process_time()
            try:
                read_and_copy(file, folder / "copy", is_plain=trial % 8 < 4)
            except h5studio.Error as error:
                assert error.file
                refused += 1
            assert time.process_time() - began < 10, (original.name, trial)
    return refused


def read_and_copy(file, output, is_plain):
    with h5studio.open(file) as source:
        source.attrs()
        for node in source.walk():
            pickle.dumps(source.attributes(node.path))
            if node.is_dataset and not node.problem:
                corner = source.read(node.path, (slice(5),) * len(node.shape) + (...,))
                assert np.shape(corner) == tuple(min(5, size) for size in node.shape)
        if TorchWriter().can_copy(source):
            TorchWriter().copy(source, output, Alterations(is_plain=is_plain))


CAPPED = """
import resource, sys
from pathlib import Path
from tests.formats.pytorch.test_bad_input import fuzz

resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
folder, trials, *files = sys.argv[1:]
print(fuzz(map(Path, files), Path(folder), int(trials)))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
def test_fuzzing_under_caps(kinds, tmp_path):
    files = [*kinds.glob("*pt"), tar_of_2017(tmp_path / "tar")]
    trials = TRIALS // 3
    refused = subprocess.check_output(
        [sys.executable, "-W", "error", "-c", CAPPED, tmp_path, str(trials), *files],
        cwd=PROJECT,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        timeout=60 + trials,
    )
    assert trials < int(refused) < trials * len(files)
