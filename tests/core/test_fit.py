"""The rule itself, and then the same answers on every way into a file."""

import contextlib
import io
import struct

import h5py
import numpy as np
import pytest

import h5studio
from h5studio.cli.main import run
from h5studio.core.errors import RefusedError
from h5studio.core.fit import MisfitError, fit
from h5studio.edits import requests, table
from h5studio.edits.forms import Cells
from h5studio.edits.save import save
from h5studio.files.stamps import Stamp
from h5studio.hdf5.reading.types import describe

ASCII, UTF8 = h5py.string_dtype("ascii"), h5py.string_dtype("utf-8", 8)
ACCEPTED = [
    (0.1, "f2", struct.unpack("e", struct.pack("e", 0.1))[0]),
    (1e-45, "f4", 2.0**-149),
    (65519.0, "f2", 65504),
    (255, "u1", 255),
    (-128, "i1", -128),
    (3.0, ">i4", 3),
    (2**64 - 1, "u8", 2**64 - 1),
    (2**53 + 1, "i8", 2**53 + 1),
    ("café", UTF8, b"caf\xc3\xa9"),
]
LOSSES = [
    (1e-60, "f4", 0),
    (-1e-9, "f2", 0),
    (1.75, "i4", 2),
    (2**24 + 1, "f4", 2**24),
    ("café", "S8", b"caf\xc3\xa9"),
    ("café", ASCII, b"caf\xc3\xa9"),
]
NEVER = [
    (65520.0, "f2"),
    (1e39, "f4"),
    (256, "u1"),
    (-1, "u8"),
    (2**63, "i8"),
    (2.0**63, "i8"),
    (float("nan"), "i4"),
    (2, "?"),
    ("ééééé", UTF8),
]


def type_of(dtype):
    return describe(h5py.h5t.py_create(np.dtype(dtype), logical=True))


def forms(value):
    return [[value], np.array([value]), [str(value)]]


@pytest.mark.parametrize(("value", "dtype", "stored"), ACCEPTED)
def test_what_fits(value, dtype, stored):
    for given in forms(value):
        assert fit(given, type_of(dtype)).tolist() == [stored]


@pytest.mark.parametrize(("value", "dtype", "stored"), LOSSES)
def test_a_loss_must_be_asked_for(value, dtype, stored):
    for given in forms(value):
        with pytest.raises(MisfitError) as refusal:
            fit(given, type_of(dtype))
        assert refusal.value.is_loss
        assert fit(given, type_of(dtype), lossy=True).tolist() == [stored]


@pytest.mark.parametrize(("value", "dtype"), [*NEVER, (1 + 2j, "f8"), ("1,234", "f8")])
def test_what_never_fits(value, dtype):
    for given in forms(value):
        with pytest.raises(MisfitError) as refusal:
            fit(given, type_of(dtype), lossy=True)
        assert not refusal.value.is_loss


def command(*words):
    with contextlib.redirect_stderr(io.StringIO()) as errors:
        status = run([*map(str, words)])
    if status:
        raise RefusedError(" ".join(errors.getvalue().split()))


def set_values(file, value):
    with h5studio.edit(file) as editor:
        editor.set_values("/x", 1, value)


def set_attribute(file, value):
    with h5studio.edit(file) as editor:
        editor.set_attr("/", "x", value)


def create_dataset(file, value):
    with h5py.File(file) as old:
        dtype = old["x"].dtype
    with h5studio.edit(file) as editor:
        editor.delete("/x")
        editor.create_dataset("/x", [value], dtype=dtype)


def in_window(file, make, *typed):
    with h5studio.open(file) as source:
        step = make(source, *typed)
    save(file, [step], Stamp.of(file))


def type_in_cell(file, value):
    in_window(file, table.fill, "/x", Cells((range(1, 2),), 0), str(value))


def paste(file, value):
    in_window(file, table.paste, "/x", Cells((range(1),), 0), f"{value}\n{value}\n")


def type_in_attribute(file, value):
    with h5studio.open(file) as source:
        form = requests.attribute_form(source, "/", "x")
    in_window(file, requests.submit_attribute, "/", form, "x", str(value), None)


def appender(file, value):
    with h5studio.Appender(file, "/x") as rows:
        rows.append(value)


def append_csv(file, value):
    file.with_name("rows.csv").write_text(f"x\n{value}\n", "utf-8")
    command("append", file, "/x", file.with_name("rows.csv"))


def append_npy(file, value):
    np.save(file.with_name("rows.npy"), [value])
    command("append", file, "/x", file.with_name("rows.npy"))


WAYS = [
    set_values, set_attribute, create_dataset, type_in_cell, paste, type_in_attribute,
    appender, append_csv, append_npy,
]  # fmt: skip


def make(file, dtype):
    with h5py.File(file, "w") as new:
        blank = new.create_dataset("x", (2,), dtype, maxshape=(None,))[0]
        new.attrs.create("x", blank, dtype=dtype)
    return file


@pytest.mark.parametrize("way", WAYS)
def test_every_way_in_gives_the_same_answer(tmp_path, way):
    for value, dtype, stored in ACCEPTED:
        way(file := make(tmp_path / "a.h5", dtype), value)
        with h5py.File(file) as saved:
            found = saved.attrs["x"] if "attribute" in way.__name__ else saved["x"][-1]
        assert found == stored, (value, dtype)
    for value, dtype, *_ in LOSSES + NEVER:
        before = make(file, dtype).read_bytes()
        with pytest.raises(RefusedError, match=r"not fit|too small|rounded|ASCII|whole|none|long"):
            way(file, value)
        assert file.read_bytes() == before, (value, dtype)


def holding(file, values):
    with h5py.File(file, "w") as new:
        new["x"] = values
    return file


def test_concatenation_widens_or_refuses(tmp_path):
    narrow = holding(tmp_path / "a.h5", np.ones(1, "f4"))
    wide = holding(tmp_path / "b.h5", [1e-60, 1e300])
    command("merge", narrow, wide, "--concat", "-o", tmp_path / "out.h5")
    with h5py.File(tmp_path / "out.h5") as out:
        assert out["x"][()].tolist() == [1, 1e-60, 1e300]
    holding(wide, [2**53 + 1])
    with pytest.raises(RefusedError, match="without loss"):
        h5studio.merge([narrow, wide], tmp_path / "no.h5", concat=True)
