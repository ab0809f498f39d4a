import h5py
import numpy as np
import pytest
from PySide6.QtCore import QLocale

from tests.gui.editing.test_editing import answer, labels, table_of, type_in


@pytest.fixture
def path(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["x"] = np.zeros((2, 2))
    yield tmp_path / "a.h5"
    QLocale.setDefault(QLocale.system())


@pytest.mark.parametrize(("locale", "text"), [("en_US", "1,234"), ("de_DE", "1.234")])
def test_a_number_with_two_readings_is_asked_about_each_time(window, path, locale, text):
    QLocale.setDefault(QLocale(locale))
    table = table_of(window, path, "/x")
    for column, number in enumerate(["1234", "1.234"]):
        type_in(window, table, (0, column), text)
        assert f"Which number is {text}?" in answer(window, number)
    assert labels(window, path) == ["Set /x[0, 0] to 1234.0", "Set /x[0, 1] to 1.234"]
