import pytest

from h5studio.core.errors import RefusedError
from h5studio.formats.delimited.pasted import parse_pasted


@pytest.mark.parametrize(
    ("text", "cells"),
    [
        ("1\t2.5\r\n3\t4\r\n", [["1", "2.5"], ["3", "4"]]),
        ("1.234,5\t−2\n\t0,25\n", [["1234.5", "-2"], ["", "0.25"]]),
        ("1,5\n\n2\n", [["1.5"], [""], ["2"]]),
        ('"two\nlines"\t\'=A1\nb', [["two\nlines", "=A1"], ["b", ""]]),
        ('"open\tx', [['"open', "x"]]),
        ("18446744073709551615", [["18446744073709551615"]]),
    ],
)
def test_a_block_from_a_spreadsheet(text, cells):
    assert parse_pasted(text) == cells


def test_an_ambiguous_number_needs_the_usual_mark():
    with pytest.raises(RefusedError, match='"1,234" is ambiguous'):
        parse_pasted("1,234")
    assert parse_pasted("1,234", decimal=",") == [["1.234"]]
    assert parse_pasted("1,234\t0.5", decimal=",") == [["1234", "0.5"]]
    assert parse_pasted("1,234", numbers=False) == [["1,234"]]
