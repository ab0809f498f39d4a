import numpy as np

from h5studio.gui.widgets.csv_options import CsvOptionsBox
from h5studio.ops.table import APPEND
from tests.gui.driving import text_of, wait_for


def test_an_ambiguous_file_is_settled_in_the_preview(workspace, qtbot, tmp_path):
    (tmp_path / "a.csv").write_text("Title\n<b>name;x\na;1,234\n")
    np.save(tmp_path / "a.npy", [1])
    box = CsvOptionsBox(workspace)
    qtbot.addWidget(box)
    box.set_file(tmp_path / "a.csv")
    wait_for(lambda: not box.is_busy)
    assert 'Line 3: "1,234" is ambiguous' in text_of(box) and "--" not in text_of(box)
    assert box.preview.rows[2] == ("3", "a;1,234")
    with qtbot.waitSignal(box.changed):
        box.decimal.setCurrentText("Comma")
    box.header.setValue(2)
    wait_for(lambda: not box.is_busy)
    assert (box.preview.columns, box.preview.rows) == (("<b>name", "x"), (("a", "1.234"),))
    assert box.delimiter.currentText() == "Auto: semicolon"
    assert APPEND.command(box.values())[1:] == ["--decimal", "comma", "--header-row", "2"]
    box.set_file(tmp_path / "a.npy")
    wait_for(lambda: not box.is_busy)
    assert box.isHidden()
