"""The script beside a set of parts, run by a Python that has nothing installed."""

import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

import h5studio
from tests.samples import DEMO, PROJECT
from tests.systems import not_on_windows

FOLDER = PROJECT / "tests/formats/models/huggingface"


def restore(script):
    command = [sys.executable, "-I", "-S", script.name]
    return subprocess.run(command, cwd=script.parent, capture_output=True, text=True)


def names(folder):
    return sorted(file.name for file in folder.iterdir())


@pytest.fixture
def parts(tmp_path):
    return h5studio.split(DEMO / "shared_fold0.h5", parts=3, out_dir=tmp_path, with_script=True)


def test_it_restores_the_file_whatever_the_parts_are_called(parts, tmp_path):
    parts[0].rename(tmp_path / "zz (1).bin")
    shutil.copy(parts[1], tmp_path / "a copy.h5")
    h5studio.split(DEMO / "shared_fold1.h5", parts=2, out_dir=tmp_path)
    before = names(tmp_path)
    assert restore(parts[-1]).returncode == 0
    assert (tmp_path / "shared_fold0.h5").read_bytes() == (DEMO / "shared_fold0.h5").read_bytes()
    assert names(tmp_path) == sorted([*before, "shared_fold0.h5"])
    assert "already here" in restore(parts[-1]).stdout


@not_on_windows("Windows allows no such name")
def test_a_name_stays_data_and_frames_span_parts(tmp_path):
    file = tmp_path / 'é """+exit(7)+\'\\\n$(x).bin'
    file.write_bytes(np.random.default_rng(0).bytes(2_500_000) + bytes(2_000_000))
    *_, script = h5studio.split(file, max_size="400kB", out_dir=tmp_path / "p", with_script=True)
    assert "exit(7)" not in script.read_text()
    assert restore(script).returncode == 0
    assert (script.parent / file.name).read_bytes() == file.read_bytes()


@pytest.mark.parametrize("fault", ["missing", "flipped", "cut", "taken"])
def test_it_says_what_is_wrong_and_writes_nothing(parts, tmp_path, fault):
    raw, expected = bytearray(parts[1].read_bytes()), "Part 2 of 3 .*is damaged"
    raw[len(raw) // 2] ^= 1
    if fault == "missing":
        parts[1].unlink()
        expected = "Part 2 of 3 is missing"
    elif fault == "taken":
        (tmp_path / "shared_fold0.h5").write_bytes(b"precious")
        expected = "'shared_fold0.h5' already exists"
    else:
        parts[1].write_bytes(raw if fault == "flipped" else raw[:1000])
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    done = restore(parts[-1])
    assert done.returncode == 1 and re.match(expected, done.stderr)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_a_folder_comes_back_as_a_folder(tmp_path):
    *_, script = h5studio.split(FOLDER, parts=2, out_dir=tmp_path, with_script=True)
    assert restore(script).returncode == 0
    restored = {file.name: file.read_bytes() for file in (tmp_path / FOLDER.name).iterdir()}
    assert restored == {file.name: file.read_bytes() for file in FOLDER.iterdir()}


@pytest.mark.parametrize("is_folder_given", [True, False])
def test_merge_passes_over_the_script(parts, tmp_path, is_folder_given):
    out = h5studio.merge(tmp_path if is_folder_given else parts, tmp_path / "out/back.h5")
    assert out.read_bytes() == (DEMO / "shared_fold0.h5").read_bytes()


def test_the_script_of_an_earlier_split_goes_with_its_parts(parts, tmp_path):
    again = h5studio.split(DEMO / "shared_fold0.h5", parts=2, out_dir=tmp_path, force=True)
    assert sorted(tmp_path.iterdir()) == again
