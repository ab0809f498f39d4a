import h5py
import numpy as np
import pytest

from h5studio import RefusedError
from h5studio.conventions import last_index
from h5studio.conventions.rows_in_use import RowsInUse
from h5studio.formats.detect import open_source


@pytest.mark.parametrize(
    ("maxshape", "axis", "expected"),
    [(None, None, 0), ((9, 20), 1, 0), ((9, None), None, 1), ((9, 30), 0, 1), ((None, 30), 1, 1)],
)
def test_it_counts_along_the_growable_axis(maxshape, axis, expected):
    filled = last_index.interpret((9, 20), maxshape, 5, axis)
    assert (filled.axis, filled.count, len(filled.region[expected])) == (expected, 5, 5)


@pytest.mark.parametrize("value", [7, np.uint8(7), 7.0, np.array([7]), b"7", "7"])
def test_a_count_may_be_stored_in_any_type(value):
    assert last_index.interpret((9,), None, value).spare == 2


@pytest.mark.parametrize("value", [-1, 2.5, np.nan, True, b"seven", "²", [1, 2], None, 10])
def test_what_is_no_count_of_rows_is_refused(value):
    with pytest.raises(RefusedError, match="Set last_index to the number of rows"):
        last_index.interpret((9,), None, value)


def test_several_growable_axes_need_a_choice():
    with pytest.raises(RefusedError, match="axes 0 and 1 can all grow"):
        last_index.interpret((9, 9), (None, None), 5)


@pytest.mark.parametrize(
    ("count", "note", "warning"),
    [(52, "48 of 100 rows", ""), (65, "35 of 100 rows", "2 chunks"), (101, "", "only 100 rows")],
)
def test_remarks_on_a_loop_that_overshoots(tmp_path, count, note, warning):
    with h5py.File(tmp_path / "a.h5", "w") as out:
        embeds = out.create_dataset("e", (2, 100), "f2", maxshape=(2, None), chunks=(2, 8))
        embeds[:, :52] = 1
        embeds.attrs["last_index"] = count
    with open_source(tmp_path / "a.h5") as source:
        _, notes, warnings = RowsInUse(source).remarks("/e")
    assert [note in text for text in notes] == [True] * bool(note)
    assert [warning in text for text in warnings] == [True] * bool(warning)
