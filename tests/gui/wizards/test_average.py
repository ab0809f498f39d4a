import h5py
import numpy as np
import pytest
from PySide6.QtCore import QPointF
from PySide6.QtWidgets import QFileDialog, QPushButton

from h5studio.gui.wizards.average import AverageWizard
from h5studio.gui.wizards.likeness import LikenessPicture
from tests.gui.driving import drag, drop, finish, pick, planned, select, settle, shown, text_of
from tests.ops import folds
from tests.ops.folds import MLP
from tests.ops.test_average_data import X, saved
from tests.systems import MARKUP, shell_words

START = folds.random_weights(MLP, 0)


@pytest.fixture
def wizard(workspace):
    wizard = AverageWizard(workspace, [])
    wizard.show()
    return wizard


def test_from_drop_to_output(wizard, workspace, tmp_path, cli):
    every = [folds.near(START, seed) for seed in range(3)]
    files = [
        folds.save_legacy(tmp_path / f"{MARKUP}net_{n}.h5", MLP, weights, start=9 * n)
        for n, weights in enumerate(every)
    ]
    assert not planned(wizard) and "Drop two or more folds" in text_of(wizard)
    drop(wizard, files)
    wizard.folds.set_extra(0, "two")
    assert not planned(wizard) and '"two" is not a number' in text_of(wizard)
    wizard.folds.set_extra(0, "2,0")
    assert planned(wizard) and wizard.offer is None
    picture = shown(wizard, LikenessPicture)
    picture.grab()
    points = [QPointF(x, y) for x in range(0, picture.width(), 9) for y in range(0, 150, 9)]
    tips = "\n".join({picture.tip_at(point) for point in points})
    assert f"{MARKUP}net_0.h5 and {MARKUP}net_2.h5: 0.99" in tips
    assert "dense_2: the folds lie" in tips
    words = shell_words(wizard.command_line.text())[1:]
    (out,) = finish(wizard).outputs
    assert out == tmp_path / f"{MARKUP}net_mean.h5"
    expected = np.average(np.array([weights[0] for weights in every], "f8"), 0, [2, 1, 1])
    assert np.array_equal(folds.load_legacy(out, MLP)[0], expected.astype("f4"))
    written = out.read_bytes()
    assert cli(*words, "--force").returncode == 0 and out.read_bytes() == written
    wizard.open_button.click()
    settle(workspace)
    assert out in workspace.files


def test_the_warning_offers_to_align(wizard, tmp_path):
    every = [folds.random_weights(MLP, seed) for seed in range(2)]
    drop(wizard, [folds.save_v3(tmp_path / f"{n}.h5", MLP, w) for n, w in enumerate(every)])
    assert planned(wizard).outputs == (tmp_path / "mean.weights.h5",)
    assert "probably be useless" in text_of(wizard) and wizard.start_button.isEnabled()
    wizard.offer.click()
    assert not planned(wizard) and "does not say how its layers are connected" in text_of(wizard)
    assert wizard.like.isVisible()
    wizard.like.set_path(folds.save_keras(tmp_path / "model.keras", MLP, START))
    assert planned(wizard).details.is_aligned and "probably be useless" not in text_of(wizard)
    mean = folds.load_v3(finish(wizard).outputs[0], MLP)
    reordered_bias = 2 * mean[1] - every[0][1]
    assert np.sort(reordered_bias) == pytest.approx(np.sort(every[1][1]), abs=1e-6)
    assert reordered_bias != pytest.approx(every[1][1], abs=1e-6)


def test_only_bare_weights_are_asked_for_a_whole_model(wizard, tmp_path):
    every = [folds.random_weights(MLP, seed) for seed in range(2)]
    wizard.align.setChecked(True)
    drop(wizard, [folds.save_keras(tmp_path / f"{n}.keras", MLP, w) for n, w in enumerate(every)])
    assert planned(wizard).details.is_aligned and not wizard.like.isVisible()
    wizard.folds.set_files(
        [folds.save_v3(tmp_path / f"{n}.h5", MLP, w) for n, w in enumerate(every)]
    )
    assert not planned(wizard) and wizard.like.isVisible()


def test_method_and_layers(wizard, tmp_path):
    files = [folds.save_plain(tmp_path / f"{n}.h5", a=[n * 1.0], b=[n * 1.0]) for n in (1, 2, 9)]
    drop(wizard, files)
    wizard.folds.set_extra(1, "ignored by the median")
    wizard.method.setCurrentText("Median")
    wizard.layers.setText("b")
    with h5py.File(finish(wizard).outputs[0]) as f:
        assert (f["a"][0], f["b"][0]) == (1, 2)
    assert (tmp_path / "median.h5").exists()


def test_datasets_are_picked_and_the_last_page_has_the_scores(wizard, tmp_path):
    data = folds.save_plain(
        tmp_path / "rows.h5", a=X[:, :2], b=X, y=np.zeros(len(X), int), z="text"
    )
    drop(wizard, saved(tmp_path))
    wizard.align.setChecked(True)
    wizard.data.set_path(tmp_path / "absent.h5")
    assert not planned(wizard) and "absent.h5" in text_of(wizard)
    wizard.data.set_path(data)
    assert planned(wizard) and "--inputs /b --labels /y" in wizard.command_line.text()
    (choice,) = wizard.inputs_picker.choices
    assert len(choice.entries) == 3
    pick(choice, "/a")
    assert not planned(wizard) and "expects rows of 5, and got 2" in text_of(wizard)
    pick(choice, "/b")
    assert planned(wizard)
    (table,) = finish(wizard).report.tables
    assert [row[0] for row in table.rows][:4] == ["0.h5", "1.h5", "Plain mean", "Result"]
    assert "All of these rows were also used for the refit" in text_of(wizard)


def test_each_method_asks_for_what_it_needs(wizard, tmp_path):
    rows = ([0.0, 0], [4.0, 0], [0.0, 4])
    base, *files = [folds.save_plain(tmp_path / f"{n}.h5", w=w) for n, w in enumerate(rows)]
    drop(wizard, files)
    wizard.method.setCurrentText("Greedy soup")
    assert not planned(wizard) and "Choose data with labels" in text_of(wizard)
    wizard.method.setCurrentText("Slerp of two models")
    wizard.folds.set_extra(0, "3")
    assert planned(wizard)
    assert "--weights 3,1 --method slerp" in " ".join(shell_words(wizard.command_line.text()))
    wizard.align.setChecked(True)
    wizard.method.setCurrentText("TIES")
    assert not planned(wizard) and "Choose the base model" in text_of(wizard)
    assert "different tasks" in wizard.when.text()
    wizard.base.set_path(base)
    wizard.scale.setText("0.5")
    with h5py.File(finish(wizard).outputs[0]) as f:
        assert f["w"][()].tolist() == [2, 2]


def test_layers_are_picked_from_a_tree_or_dragged_in(wizard, tmp_path):
    names = ["top/a,b/kernel", "top/c[0]/kernel", "top/d/kernel", "e/kernel"]
    files = [tmp_path / f"{n}.h5" for n in (1, 3)]
    assert not wizard.pick_layers.isEnabled()
    for file in files:
        folds.save_plain(file, **{name: [[float(file.stem)]] for name in names})
    drop(wizard, files)
    for layer in ("top/a,b", "top/d", "top/c[0]", "top/d"):  # the second click takes it out
        pick(wizard.pick_layers, layer)
    drag(wizard, [(files[0], "/e"), (files[1], "/top/d")], wizard.layers)
    with h5py.File(finish(wizard).outputs[0]) as f:
        assert [f[name][0, 0] for name in names] == [2, 2, 1, 2]


@pytest.mark.parametrize("selected", ["rows.h5", "1.h5"])
def test_only_models_of_one_build_are_filled_in(window, tmp_path, selected):
    shapes = {"rows.h5": ("x", 2), "1.h5": ("a/kernel", 2), "wide.h5": ("a/kernel", 3)}
    for name, (path, width) in (shapes | {"2.h5": shapes["1.h5"]}).items():
        select(window.workspace, folds.save_plain(tmp_path / name, **{path: np.eye(width)}))
    select(window.workspace, tmp_path / selected)
    window.bars.actions["average"].trigger()
    wizard = shown(window, AverageWizard)
    assert planned(wizard) and [file.name for file in wizard.folds.files()] == ["1.h5", "2.h5"]


def test_a_file_of_data_is_not_filled_in(window, tmp_path):
    select(window.workspace, folds.save_plain(tmp_path / "rows.h5", x=np.eye(2)))
    window.bars.actions["average"].trigger()
    wizard = shown(window, AverageWizard)
    assert not planned(wizard) and "Drop two or more folds" in text_of(wizard)


def test_data_is_looked_for_beside_the_folds(wizard, tmp_path):
    drop(wizard, saved(tmp_path))
    wizard.data.findChild(QPushButton).click()
    dialog = shown(wizard, QFileDialog)
    assert tmp_path.samefile(dialog.directory().path())
    dialog.reject()
    wizard.data.edit.setText("rows.h5")
    assert wizard.data.path() == tmp_path / "rows.h5"
