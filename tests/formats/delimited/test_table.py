import contextlib
import csv
import io
import random

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from h5studio.core.errors import RefusedError
from h5studio.formats.delimited import text_file
from h5studio.formats.delimited.options import CsvOptions
from h5studio.formats.delimited.rows import Rows
from h5studio.formats.delimited.source import open_csv

NAN = float("nan")


@pytest.fixture
def opened(tmp_path):
    def open_text(text, /, **options):
        file = tmp_path / "data.csv"
        file.write_bytes(text if isinstance(text, bytes) else text.encode())
        return open_csv(file, CsvOptions(**options))

    return open_text


@pytest.fixture
def read(opened):
    return lambda text, /, **options: opened(text, **options).read("/table")


CLEAN = "name,count,score\nZoë,1200,0.5\nBo,-3,1234.25\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace("\n", "\r\n") + "\x1a",
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",,\n,,,,\n\n"),
        "," + CLEAN.replace("\n", "\n,"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        *(CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252")),
        "Results, by person\n\n" + CLEAN,
        "Results,,\nRun:,7,\n,,\n" + CLEAN,
        "# made by hand\n" + CLEAN.replace("Bo", "# a remark\nname,count,score\nBo"),
        "name;count;score\nZoë;1200;0,5\nBo;-3;1234,25\n",
        "sep=;\nname;count;score\nZoë;1.200;0,5\nBo;−3;1.234,25\n",
        "name;count;score\nZoë;1\u202f200;,5\nBo;(3);1\xa0234,25\n",
        "name;count;score\nZoë;1'200;0.5\nBo;-3;1'234.25\n",
        '"name","count","score"\n"Zoë","1,200","5E-01"\n"Bo","-3","1,234.25"\n',
        'name,count,score\nZoë,+1200,"0,5"\nBo,-3,"1234,25"\n',
    ],
)
def test_every_way_of_saving_gives_the_same_table(read, text):
    values = read(text)
    assert values.dtype == [("name", object), ("count", "i8"), ("score", "f8")]
    assert values.tolist() == [("Zoë".encode(), 1200, 0.5), (b"Bo", -3, 1234.25)]


@pytest.mark.parametrize(
    ("text", "values", "dtype"),
    [
        ("1,2\n3,4\n", [[1, 2], [3, 4]], "i8"),
        ("0,1,2\n3,4,5\n", [[0, 1, 2], [3, 4, 5]], "i8"),
        ("7", [7], "i8"),
        ("1,2,3", [[1, 2, 3]], "i8"),
        ("1;\n2;\n", [1, 2], "i8"),
        ("1.234\n2.345\n", [1.234, 2.345], "f8"),
        ("My data\nx\n1.5\n2\n\n\n", [1.5, 2], "f8"),
        ("1\r\r\n2\r\r\n3\r\r\n", [1, 2, 3], "i8"),
        ("x\n1,5\n2\n3,25\n", [1.5, 2, 3.25], "f8"),
        ("1,5;2,5\n3,5;4,5\n", [[1.5, 2.5], [3.5, 4.5]], "f8"),
        ("1,5\t2\n3,5\t4\n", [[1.5, 2], [3.5, 4]], "f8"),
        ("# a b\n 1.0e+00  2.0e+00\n 3.0e+00 -4.0e+00\n", [[1, 2], [3, -4]], "f8"),
        ("A title\n1,2\n3,4.5\n", [[1, 2], [3, 4.5]], "f8"),
        (",0,1\n0,5,6\n1,7,8\n", [[0, 5, 6], [1, 7, 8]], "i8"),
        ("a,b\n1,\nNA,-inf\n", [[1, NAN], [NAN, -np.inf]], "f8"),
        ("NA,NA\n1,2\n3,4\n", [[NAN, NAN], [1, 2], [3, 4]], "f8"),
        ("9223372036854775807\n-9223372036854775808\n", [2**63 - 1, -(2**63)], "i8"),
        ("18446744073709551615,1\n2,3\n", [[2**64 - 1, 1], [2, 3]], "u8"),
        ("1\n#N/A\n3\n", [1, NAN, 3], "f8"),
        ("#f00\n#0f0\n#f00\n", [b"#f00", b"#0f0", b"#f00"], "O"),
        ("ok\nTRUE\nfalse\n", [True, False], "?"),
        ("cat\ndog\ncat\n", [b"cat", b"dog", b"cat"], "O"),
        ('value\n" a "\n""\n\'=1+1\n"x ""y""\r\nz"\n', [b" a ", b"", b"=1+1", b'x "y"\r\nz'], "O"),
    ],
)
def test_plain_arrays(read, text, values, dtype):
    np.testing.assert_array_equal(read(text), np.array(values, dtype), strict=True)


def test_a_large_integer_beside_floats_stays_exact(read):
    assert read("id,x\n9007199254740993,0.5\n").tolist() == [(2**53 + 1, 0.5)]


@pytest.mark.parametrize(
    ("text", "words", "options", "values"),
    [
        ("a;b\n1,234;5\n", r'line 2: "1,234".*decimal=', {"decimal": ","}, [[1.234, 5]]),
        ("a;b\n1.234;5\n", r'line 2: "1.234".*decimal=', {"decimal": "comma"}, [[1234, 5]]),
        ("x\n1,5\n2,5\n", r'line 2: "1,5".*delimiter=', {"decimal": ","}, [1.5, 2.5]),
        ("1,05\n2,5\n", r'line 1: "1,05".*decimal=', {"delimiter": ","}, [[1, 5], [2, 5]]),
        ("a,b\ns,m\n1,2\n3,4\n", r"line 2: .*header_row=", {"header": 2}, [[1, 2], [3, 4]]),
        ("0,1\n0.5,1.5\n", r"line 1: .*header_row=", {"header": 1}, [[0.5, 1.5]]),
        (
            "a\n1\n2\nx7\n",
            r'line 4: "x7".*text_columns=..1..',
            {"text": ("a",)},
            [b"1", b"2", b"x7"],
        ),
        (
            "a,b\nx,1\nTotal,1\n",
            r'line 3: "Total".*text_columns=..1..',
            {"text": ("1",)},
            [(b"x", 1), (b"Total", 1)],
        ),
        ("a\n" + "9" * 20, r"line 2: .*text_columns=", {"text": ("1",)}, [b"9" * 20]),
        (
            "n,word\n1,Привет\n".encode("cp1251"),
            r"line 2: .*encoding=",
            {"encoding": "cp1251"},
            [(1, "Привет".encode())],
        ),
    ],
)
def test_what_is_ambiguous_names_the_option_that_settles_it(read, text, words, options, values):
    with pytest.raises(RefusedError, match=r"data\.csv: " + words):
        read(text)
    assert read(text, **options).tolist() == values


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a,b,c\n1,2,3\n4,5,6\n7,8\n", "line 4: .*2 cells, where the table has 3"),
        ("a,b\n1,2\n3,4\n5,6,7\n", "line 4: .*3 cells"),
        ('a,b\n1,x\n2,"y\n3,z\n', "line 3: .*never closed"),
        ('a,b\n0,w\n1,"x\n2,"y"\n', "line 3: .*runs into line 4"),
        ("a;b\n1.5;1\n2,5;2\n", 'line 3: "2,5" has another decimal mark'),
        ("a,b\n1,2\n3,4\nTotal,6\n", 'line 4: "Total" is not a number'),
        ("1,2,x3\n4,5,6\n7,8,9\n", 'line 1: "x3" is not a number'),
        ("a\n1.5\n1e999\n", "line 3: .*does not fit float64"),
        ("a\n0.5\n9007199254740993\n", "line 3: .*would become"),
        ("x\n1\n2\n\n4\n5\n", "line 4 is empty.*NA"),
        ("a,b\n", "no rows below the header"),
        ("\n\n", "no rows"),
    ],
)
def test_faults_name_their_line(read, text, words):
    with pytest.raises(RefusedError, match=words):
        read(text)


def test_guesses_are_never_silent(opened):
    assert "2 missing values" in opened("a,b\n1,\n,2\n").info().warnings[0]
    assert "Western European" in opened(CLEAN.encode("cp1252")).info().warnings[0]
    assert "taken as the header" in opened("label\ndog\n").info().warnings[0]
    assert "Leading zeros" in opened("zip\n02134\n").info().notes[0]
    assert '"Results"' in opened("Results\n" + CLEAN).info().notes[0]
    assert '"2,5" is read as two' in opened("1,5\n2,5\n").info().notes[0]
    assert "empty columns: 2" in opened("1,,2\n3,,4\n").info().notes[0]
    assert not opened(CLEAN).info().warnings


@pytest.mark.parametrize(
    ("cell", "dtype", "words"),
    [
        ("-1", "u1", "holds 0 to 255"),
        ("1.5", "i4", "not a whole number"),
        ("NA", "i4", "missing value"),
        ("1e6", "f2", "does not fit float16"),
        ("16777217", "f4", "would become 16777216"),
        ("2", "?", "none of true"),
        ("abcd", "S3", "4 bytes of 3"),
    ],
)
def test_a_wanted_type_refuses_what_it_cannot_hold_on_opening(opened, cell, dtype, words):
    with pytest.raises(RefusedError, match=f'line 3: "{cell}" .*{words}'):
        opened(f"x\n1\n{cell}\n", dtype=dtype)


def test_a_wanted_type(read):
    assert read("0.1\n3\n", dtype="f4").tobytes() == np.array([0.1, 3], "f4").tobytes()
    assert read("3.0\n1e2\n", dtype="u1").tolist() == [3, 100]
    wanted = np.dtype([("at", "f4", 2), ("kind", h5py.enum_dtype({"cat": 1, "dog": 2}, "i1"))])
    values = read("Kind,at[0],at[1]\ndog,1,2\n", dtype=wanted)
    assert (values["at"].tolist(), values["kind"].tolist()) == ([[1, 2]], [2])
    with pytest.raises(RefusedError, match="not the fields wanted"):
        read("kind,x,y\ndog,1,2\n", dtype=wanted)


def test_blocks_agree_with_the_whole_and_late_cells_count(opened, monkeypatch):
    monkeypatch.setattr(text_file, "_BLOCK_CELLS", 50)
    array = np.arange(3000.0).reshape(1000, 3)
    array[-1, -1] = 0.5
    text = "é;b;c\n" + "".join(
        ";".join(f"{x:g}".replace(".", ",") for x in row) + "\n" for row in array
    )
    source = opened(text.encode("utf-16"))
    assert np.array_equal(source.read("/table", np.s_[::-7, 1:]), array[::-7, 1:])
    assert np.array_equal(source.read("/table"), array)
    late = opened(("n,word\n" + "1,a\n" * 900 + "2,é\n").encode("cp1252"))
    assert late.read("/table", -1).tolist() == (2, "é".encode())


@given(st.lists(st.lists(st.text('ab ",;\n\r', max_size=5), min_size=1, max_size=4), max_size=4))
def test_rows_are_those_that_the_csv_module_wrote(rows):
    stream = io.StringIO(newline="")
    csv.writer(stream, quoting=csv.QUOTE_ALL).writerows(rows)
    stream.seek(0)
    assert [cells for _, cells in Rows(stream, ",")] == rows


def test_random_text_gives_a_table_or_a_refusal(read):
    rng, tables = random.Random(0), 0
    pieces = [*'0123,,;;\t  ."\n\n\n\r-e#é', "nan", "1,5", "sep=", "true", "word"]
    for _ in range(600):
        options = rng.choice(
            [{}, {}, {"header": 0}, {"header": 2}, {"dtype": "f2"}, {"delimiter": " "}]
        )
        with contextlib.suppress(RefusedError):
            tables += len(read("".join(rng.choices(pieces, k=rng.randrange(25))), **options)) > 0
    assert tables > 80


def test_dashes_under_the_header_are_not_taken_for_a_row_of_nan(opened, read):
    with pytest.raises(RefusedError, match=r'line 2: "-,-," may give units.*write NA'):
        opened("step,loss,name\n-,-,\n1,0.5,a\n")
    np.testing.assert_equal(read("a,b\nNA,NA\n1,2\n-,-\n"), [[NAN, NAN], [1, 2], [NAN, NAN]])
    np.testing.assert_equal(read("a,b\n-,3\n1,2\n"), [[NAN, 3], [1, 2]])
