"""Reading numbers by the block must give what reading them cell by cell gives, refusals too."""

import numpy as np
import pytest

from h5studio import Error
from h5studio.core import regions
from h5studio.formats.delimited import plain_numbers, text_file
from h5studio.formats.delimited.options import CsvOptions
from h5studio.formats.delimited.table import read_table

ODD = [
    *("007", "-0", "+5", "1.234", '"1,5"', "1e5", "1e-400", "1e999", "1e-60", "nan", "na", "", "e"),
    *("16777217", "16777217.0", "9007199254740993", "1.00000000000000000001", "300", "-1", "5-"),
    *("1 234", " 4 ", "true", "0." + "0" * 350 + "1", "1\n", "1\n\n2", ".5", "5.", "1e+30"),
]
TYPES = [None, None, "f4", "f2", "u1", "i8", "?", [("a", "i4"), ("b", "f4"), ("c", "f8")]]


def outcome(file, options):
    try:
        table = read_table(file, options)
        values = table.read(regions.whole(table.shape))
    except Error as error:
        return str(error)
    return values.dtype, repr(values.tolist()), table.notes, table.warnings


@pytest.mark.parametrize("seed", range(4))
def test_both_ways_agree(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(text_file, "_NUMBER_CHARACTERS", 40)
    monkeypatch.setattr(text_file, "_FIRST_CHARACTERS", 40)
    random, file, taken = np.random.default_rng(seed), tmp_path / "a.csv", []
    spelling_of = plain_numbers.spelling_of
    monkeypatch.setattr(
        "h5studio.formats.delimited.survey.spelling_of",
        lambda *given: taken.append(1) or spelling_of(*given),
    )
    for trial in range(150):
        delimiter, ending = (
            random.choice([",", ";", "\t", " "]),
            random.choice(["\n", "\r\n", "\r"]),
        )
        styles = random.choice(
            ["{:.0f}", "{:.0f}", "{:.2f}", "{:.3f}", "{:.3e}"], random.choice([1, 3, 3])
        )
        rows = [[style.format(random.uniform(1, 99)) for style in styles] for _ in range(30)]
        rows[random.integers(10, 30)][random.integers(len(styles))] = random.choice(ODD)
        header = [[*"abc"[: len(styles)]], [*"012"[: len(styles)]], None][random.integers(3)]
        rows = [header, *rows[:20], *[header] * (trial % 2), *rows[20:]] if header else rows
        file.write_bytes("".join(delimiter.join(row) + ending for row in rows).encode())
        options = CsvOptions(dtype=TYPES[random.integers(len(TYPES))], header=int(bool(header)))
        quick = outcome(file, options)
        with monkeypatch.context() as patch:
            patch.setattr("h5studio.formats.delimited.survey.spelling_of", lambda *_: None)
            assert quick == outcome(file, options), (trial, file.read_bytes(), options)
            # With other blocks, another of several bad cells may be the one that is named.
            patch.setattr(plain_numbers, "parsed", lambda *_: None)
            slow = outcome(file, options)
            assert quick == slow or type(quick) is type(slow) is str
    assert len(taken) > 300


@pytest.mark.parametrize("style", ["{!r}", "{:.18e}", "{:.30g}", "{:g}"])
def test_every_bit_is_what_python_reads(style):
    values = np.random.default_rng(0).integers(0, 1 << 64, 6000, np.uint64).view(float)
    cells = [style.format(value) for value in values[np.isfinite(values)].tolist()]
    cells += ["9007199254740993", "18446744073709551617", "2.4703282292062328e-324", "-0.0", "0"]
    for last in ("1", "-0"):
        found = plain_numbers.parsed(",".join([*cells, last]) + "\r\n", ",")
        assert found.tobytes() == np.array([*map(float, [*cells, last])]).tobytes()


@pytest.mark.parametrize("text", ["1,2\n3\n4,5,6\n", "1,\r2\n", "1\n\n2\n", "\n", "1,2,\n"])
def test_uneven_lines_are_not_taken_as_a_block(text):
    assert plain_numbers.parsed(text, ",") is None
