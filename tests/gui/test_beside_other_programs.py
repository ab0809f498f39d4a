"""The window on a file that other programs also use, which Windows makes hard."""

import h5py
import numpy as np
import pytest

from h5studio.files import rawfile
from h5studio.gui.wizards.average import AverageWizard
from h5studio.gui.wizards.merge import MergeWizard
from h5studio.gui.wizards.split import SplitWizard
from tests.cli.test_shells import require_mean, two_folds
from tests.gui.driving import finish, select, wait_for, wait_until_let_go
from tests.gui.editing.test_editing import do, labels, submit


def test_a_model_is_edited_saved_split_merged_and_averaged(window, tmp_path):
    folds = two_folds(tmp_path, "折 & é")
    model, workspace = folds[0], window.workspace
    with h5py.File(model) as h5:
        path = h5.visititems(lambda name, item: name if getattr(item, "ndim", 0) == 2 else None)
        before = h5[path][()]
    select(workspace, model, f"/{path}")
    do(window, "scale")
    submit(window, Factor="2")
    do(window, "save")
    wait_for(lambda: not labels(window, model))
    with h5py.File(model) as h5:
        assert np.array_equal(h5[path], before * 2)

    (split := SplitWizard(workspace, [model])).show()
    split.by_count.click()
    split.count.setValue(3)
    (merge := MergeWizard(workspace, list(finish(split).outputs))).show()
    assert finish(merge).outputs[0].read_bytes() == model.read_bytes()
    (average := AverageWizard(workspace, folds)).show()
    require_mean(finish(average).outputs[0], folds)


@pytest.mark.parametrize("fate", ["rename", "delete", "replace"])
def test_another_program_may_do_as_it_likes_with_a_viewed_file(
    bare_window, tmp_path, monkeypatch, fate
):
    monkeypatch.setattr(rawfile, "OPEN_FILES_ARE_PINNED", True)
    file, other = tmp_path / "a.h5", tmp_path / "b.h5"
    for each in (file, other):
        with h5py.File(each, "w") as h5:
            h5[each.stem] = [1.0]
    select(bare_window.workspace, file, "/a")
    wait_until_let_go(bare_window.workspace)
    if fate == "replace":
        other.replace(file)
        do(bare_window, "reload")
        select(bare_window.workspace, file, "/b")
    elif fate == "rename":
        file.rename(tmp_path / "c.h5")
    else:
        file.unlink()
    assert file.exists() == (fate == "replace")
