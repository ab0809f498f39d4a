"""What a walk does for a million names, with its thresholds lowered to a few."""

import random

import h5py

import h5studio
from h5studio.core import first_paths, source
from h5studio.core.text import natural_key
from h5studio.hdf5.reading import members


def test_packed_names_sort_as_their_keys_do(monkeypatch):
    monkeypatch.setattr(source, "_NAMES_PER_REPORT", 7)
    rng = random.Random(0)
    letters = ["a", "A", "0", "1", "9", "\0", "\1", " ", "ß", "\udc80", "\uffff", "😀"]
    names = list({"".join(rng.choices(letters, k=rng.randint(1, 5))) for _ in range(3000)})
    assert list(source._in_natural_order(list(names))) == sorted(names, key=natural_key)


def test_objects_whose_hashes_collide_stay_apart(monkeypatch):
    monkeypatch.setattr(first_paths, "_KEPT_WHOLE", 0)
    assert hash(-1) == hash(-2)
    identities = {"/a/b": -1, "/c": -2, "/d": -1, "/e": -2}
    seen = first_paths.FirstPaths(identities.get)
    firsts = [seen.first(identity, path) for path, identity in identities.items()]
    assert firsts == ["/a/b", "/c", "/a/b", "/c"]


def test_a_walk_of_a_crowded_group_finds_second_names_and_cycles(tmp_path, monkeypatch):
    monkeypatch.setattr(first_paths, "_KEPT_WHOLE", 3)
    monkeypatch.setattr(source, "_NAMES_PER_REPORT", 100)
    monkeypatch.setattr(members, "_CROWD", 1000)
    with h5py.File(tmp_path / "crowd.h5", "w") as h5:
        h5.create_group("a/b/c")
        group = h5.create_group("crowd")
        group["n0"] = 1
        first = group["n0"].id
        for number in range(1, 5000):
            h5py.h5o.link(first, group.id, b"n%d" % number)
        group["self"] = group
    with h5studio.open(tmp_path / "crowd.h5") as opened:
        found = [(node.name, node.same_as) for node in opened.walk()][4:]
    others = [(f"n{number}", "/crowd/n0") for number in range(1, 5000)]
    assert found[1:] == [*others, ("self", "/crowd")]
    assert not found[0][1]
