"""Damaged files of our own making: the commands end soon, with a message and no traceback."""

import json
import random

import h5py
import numpy as np
import pytest

from tests.systems import needs_watchdog

LIMIT_SECONDS = 20


def sound_file(path, libver):
    with h5py.File(path, "w", libver=libver) as file:
        for number in range(12):
            group = file.create_group(f"layer{number}")
            group.attrs["name"] = f"layer {number}"
            group["bias"] = np.arange(20.0)
            options = {"chunks": (10, 10), "compression": ("gzip", "lzf")[number % 2]}
            group.create_dataset("kernel", data=np.arange(400).reshape(20, 20) % 7, **options)
        file["text"] = np.array(["one", "two"], h5py.string_dtype())
        file.create_dataset("ragged", (2,), h5py.vlen_dtype("i4"))[0] = [1, 2, 3]
    return bytearray(path.read_bytes())


def damage(content, seed):
    chance = random.Random(seed)
    at = chance.randrange(100, len(content) - 512)
    match seed % 4:
        case 0:
            content[at : at + 512] = bytes(512)
        case 1:
            content[at : at + 256] = chance.randbytes(256)
        case 2:
            for _ in range(30):
                content[chance.randrange(100, len(content))] ^= 1 << chance.randrange(8)
        case 3:
            del content[at:]
    return content


def check_commands(cli, tmp_path, seed):
    path = tmp_path / "a.h5"
    path.write_bytes(damage(sound_file(path, ("earliest", "latest")[seed // 4 % 2]), seed))
    for args in (["ls"], ["stats"], ["show", "/text"]):
        done = cli(args[0], path, *args[1:], "--json", timeout=LIMIT_SECONDS)
        assert done.returncode in (0, 2) and "unexpected" not in done.stderr.lower()
        assert done.returncode == 0 or f"error: {path}" in done.stderr
        assert isinstance(json.loads(done.stdout or "{}"), dict)


@pytest.mark.parametrize("seed", [0, 2, 5, 7])
def test_seeded_damage(cli, tmp_path, seed):
    check_commands(cli, tmp_path, seed)


@needs_watchdog
@pytest.mark.optin
@pytest.mark.parametrize("seed", range(8, 48))
def test_more_seeded_damage(cli, tmp_path, seed):
    check_commands(cli, tmp_path, seed)


def test_one_bad_object_does_not_hide_the_rest(cli, tmp_path):
    path = tmp_path / "a.h5"
    content = sound_file(path, "latest")
    with h5py.File(path) as file:
        address = h5py.h5o.get_info(file["layer3/bias"].id).addr
    content[address : address + 16] = bytes(16)
    path.write_bytes(content)
    done = cli("ls", path, "--json")
    objects = json.loads(done.stdout)["objects"]
    assert [each["path"] for each in objects if "problem" in each] == ["/layer3/bias"]
    assert (len(objects), done.returncode) == (38, 2)
    assert "1 object cannot be read: /layer3/bias" in done.stderr


@needs_watchdog
def test_a_hang_in_hdf5_costs_only_that_dataset(cli, tmp_path):
    path = tmp_path / "a.h5"
    content = sound_file(path, "earliest")
    # HDF5 never gets past an object of size zero in a global heap.
    heap = content.index(b"GCOL")
    content[heap + 16 : heap + 48] = bytes(32)
    path.write_bytes(content)
    done = cli("stats", path, "--json", timeout=3 * LIMIT_SECONDS)
    report = json.loads(done.stdout)
    assert len({each["path"] for each in report["datasets"]}) == len(report["datasets"]) == 24
    assert done.returncode == 2 and "cannot be read: /ragged" in done.stderr
