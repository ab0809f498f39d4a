import operator
from fractions import Fraction

import h5py
import numpy as np
import pytest

import h5studio
from h5studio.analysis.rows.filtering import Filter

SIGNS = {"==": operator.eq, "!=": operator.ne, "<": operator.lt, ">=": operator.ge}
WIDE = {
    "i8": np.array([2**53, 2**53 + 1, 2**63 - 1, -(2**63), -1, 3], "i8"),
    "u8": np.array([2**53 + 1, 2**53, 2**63, 2**64 - 1, 0, 3], "u8"),
    "f8": np.array([2**53, 2**53, 2**63, 2**64, -1.5, 3], "f8"),
    "f4": np.array([2**24, 2**53, 2**63, -(2**63), 2.5, 3], ">f4"),
    "u1": np.array([0, 255, 2, 3, 4, 3], "u1"),
}


@pytest.fixture
def passing(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update(WIDE)
        file["label"] = np.arange(6)[:, None]
        file["weight"] = np.array([0.1, 0.5, np.nan, 0.9, np.inf, 0.2], "f4")
        file["deep/city"] = ["Oslo", "Tromsø", "", "a'b", "Oslo", "and"]
        file["odd name"] = np.arange(12).reshape(6, 2)
        file["table"] = np.array([(n, [n, -n]) for n in range(6)], [("id", "i2"), ("xy", "f8", 2)])
        file["kind"] = np.array([0, 1] * 3, h5py.enum_dtype({"cat": 0, "dog": 1}))
        images = np.zeros((6, 2, 3), "f2")
        images[1, 1, 2], images[5, 0, 0] = np.nan, -np.inf
        file["images"] = images
        file["ok"] = np.arange(6) > 3
    with h5studio.open(tmp_path / "a.h5") as source:
        yield lambda text: np.flatnonzero(Filter(source, text).passes(range(6))).tolist()


def test_conditions(passing):
    for text, rows in {
        "label != 3 and weight > 0.4": [1, 4],
        "label = 0 or label == 1 AND weight > 0.4": [0, 1],
        "not (label < 2 or ok)": [2, 3],
        "1 < /label <= 3": [2, 3],
        "label not in [0, 1, 2.5,]": [2, 3, 4, 5],
        f"label in {tuple(range(4, 40))}": [4, 5],
        "weight == 0.1": [0],
        "weight >= 0.50000001 and weight < inf": [3],
        "weight is nan": [2],
        "images is finite and weight is finite and label is finite": [0, 3],
        "images is not finite": [1, 5],
        "images[0, 0] is not finite or images[0, 0] > 0": [5],
        "table.xy is finite and id > 4": [5],
        "weight != NaN & label < 4": [0, 1, 3],
        "city in ('Tromsø', \"a'b\", 'and')": [1, 3, 5],
        "deep/city == “Oslo”": [0, 4],
        "`odd name`[-1] == 5": [2],
        "table.xy[1] < -3 and id != 5": [4],
        "kind == 'dog' and ok == true": [5],
        "label < 1e999999999 and weight < 1e999": [0, 1, 3, 5],
    }.items():
        assert passing(text) == rows, text


def test_numbers_compare_exactly(passing):
    sides = {name: [*map(Fraction, values.tolist())] for name, values in WIDE.items()}
    for number in (2**24 + 1, 2**53 + 1, 2**63, 2**64, -1, 256, "2.5", "-1.5"):
        sides[str(number)] = [Fraction(number)] * 6
    for name in WIDE:
        for other, numbers in sides.items():
            for sign, compare in SIGNS.items():
                right = np.flatnonzero([*map(compare, sides[name], numbers)]).tolist()
                assert passing(f"{name} {sign} {other}") == right, (name, sign, other)


def test_refusals(passing):
    for text, words in {
        "": "at its end",
        "__import__('os').getcwd()": "where it has",
        "label + 1 > 2": "where it has: \\+ 1",
        "lable > 1": "Choose from .*label",
        "city == Oslo": "quotes",
        "city > 3": "quotes",
        "label == 'a'": "holds numbers",
        "kind == 'cow'": "cat and dog",
        "`odd name` > 1": r"`odd name`\[0\]",
        "table > 1": "table.id",
        "table is finite": "table.id",
        "city is finite": "only numbers",
        "images is not nan": "images is finite",
        "not np.isnan(images)": "x is finite",
        "(" * 60 + "ok" + ")" * 60: "nested",
        "ok or " * 20_000 + "ok": "longer",
    }.items():
        with pytest.raises(h5studio.Error, match=words):
            passing(text)
