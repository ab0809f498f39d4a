"""What a shell on Windows leaves to the program: wildcards, encodings, pipes and quoting."""

import json
import os
import shutil
import subprocess
import sys

import h5py
import numpy as np
import pytest

import h5studio
from h5studio.cli.group import program
from h5studio.cli.wildcards import expanded, with_files_expanded
from h5studio.files import session
from tests.samples import DEMO
from tests.systems import WINDOWS, only_on_windows


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(session, "SHELL_EXPANDS", False)
    monkeypatch.chdir(tmp_path)
    for name in ("b2.h5", "B1.h5", "[a].h5", "a.h5", ".b3.h5"):
        (tmp_path / name).touch()


def as_parsed(line):
    name, *args = line.split()
    return " ".join(with_files_expanded(program.get_command(None, name), args))


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("merge ??.h5 -o out*.h5", "B1.h5 b2.h5 -o out*.h5"),
        ("merge --force [a]*.h5 a*", "--force [a].h5 a.h5"),
        ("diff ??.h5", "B1.h5 b2.h5"),
        ("ls a* a*", "a.h5 a*"),
        ("ls -- a*", "-- a.h5"),
        ("ls https://example.org/a.h5?v=1", "https://example.org/a.h5?v=1"),
    ],
)
def test_only_names_of_files_are_expanded(folder, line, expected):
    assert as_parsed(line) == expected


def test_a_pattern_that_does_not_fit_is_named(folder):
    with pytest.raises(h5studio.NotFoundError, match=r"z\*: no file matches"):
        expanded("z*")
    with pytest.raises(h5studio.Error, match="2 files match"):
        as_parsed("ls ??.h5")


def test_split_merge_and_average_with_wildcards_and_any_letters(tmp_path, cli):
    (home := tmp_path / "модели & 模型").mkdir()
    folds = two_folds(home, "größe_折")

    def run(*words):
        if not WINDOWS:  # as the shell would
            words = [each for word in words for each in sorted(home.glob(word)) or [word]]
        done = cli(*words, cwd=home, env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)})
        assert done.returncode == 0, done.stderr
        return done.stdout

    run("split", "größe_折0.h5", "--parts", "3", "-o", "части")
    assert "合并.h5" in run("merge", "части/*.h5", "-o", "合并.h5")
    assert (home / "合并.h5").read_bytes() == folds[0].read_bytes()
    run("average", "größe_*.h5", "-o", "среднее.h5")
    require_mean(home / "среднее.h5", folds)


def two_folds(folder, stem):
    folds = [shutil.copy(DEMO / "shared_fold0.h5", folder / f"{stem}{n}.h5") for n in range(2)]
    with h5py.File(folds[1], "r+") as h5:
        for name in kernels_of(h5):
            h5[name][...] *= 1.25
    return folds


def kernels_of(h5):
    h5.visit((names := []).append)
    return [name for name in names if "kernel" in name and "optimizer" not in name]


def require_mean(mean, folds):
    with h5py.File(mean) as out, h5py.File(folds[0]) as a, h5py.File(folds[1]) as b:
        assert kernels_of(a)
        for name in kernels_of(a):
            np.testing.assert_allclose(out[name], (a[name][()] + b[name][()]) / 2, atol=1e-6)


@pytest.mark.parametrize("count", [1, 3000])
def test_a_closed_pipe_is_no_error(tmp_path, count):
    with h5py.File(tmp_path / "a.h5", "w") as h5:
        for number in range(count):
            h5[f"link{number}"] = h5py.SoftLink("/")
    command = [sys.executable, "-m", "h5studio", "ls", tmp_path / "a.h5"]
    buffered = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdout=pipe, stderr=pipe, env=buffered) as listing:
        listing.stdout.close()
        assert (listing.stderr.read(), listing.wait()) == (b"", 141)


QUOTED = {
    r"C:\data\größe.h5": r"C:\data\größe.h5",
    "R&D.h5": '"R&D.h5"',
    "a|b>c^d,(e)": '"a|b>c^d,(e)"',
    "my folder\\": '"my folder\\\\"',
    'say "a&b"': '"say ""a&b"""',
    "%PATH%": '""%"PATH"%""',
    "": '""',
}


def test_words_are_quoted_for_cmd():
    assert {word: session.quote_for_cmd(word) for word in QUOTED} == QUOTED
    assert "\n" not in session.quote_for_cmd("a\ndel b")


@only_on_windows("needs cmd")
def test_cmd_hands_on_each_word_as_it_was():
    echo = "import json, sys; print(json.dumps(sys.argv[1:]))"
    line = session.shell_line([sys.executable, "-c", echo, *QUOTED])
    assert json.loads(subprocess.check_output(line, shell=True)) == list(QUOTED)
