import h5py
import numpy as np
import pytest
from PIL import Image
from PySide6.QtWidgets import QFileDialog, QMessageBox

import h5studio
from h5studio.core.errors import Error
from h5studio.edits import new_data
from h5studio.formats import image_folders
from h5studio.gui.editing.import_form import ImportDialog
from h5studio.gui.editing.picture_form import PictureDialog
from tests.gui.driving import drop, select, settle, shown, text_of, wait_for

PIXELS = np.random.default_rng(0).integers(0, 256, (3, 10, 12, 3), np.uint8)


def save(file, pixels, **options):
    file.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(file, **options)


@pytest.fixture
def pets(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    folder = tmp_path / "pets"
    for name, pixels in zip(("cat/2.png", "cat/10.PNG", "dog/é.bmp"), PIXELS, strict=True):
        save(folder / name, pixels)
    save(folder / "dog/large.png", np.full((30, 20), 77, np.uint8))
    (folder / "dog/cut.png").write_bytes((folder / "cat/2.png").read_bytes()[:200])
    for name in ("cat/text.jpg", "cat/._2.png"):
        (folder / name).write_text("no picture")
    return folder


def test_a_dropped_folder_arrays_and_a_table_make_a_new_file(window, pets, tmp_path):
    workspace, file = window.workspace, tmp_path / "pets.h5"
    drop(window, [pets])
    shown(window, QFileDialog).accept()
    form = shown(window, PictureDialog)
    wait_for(form.button.isEnabled)
    assert (form.sides.text(), "cat/text.jpg" in form.summary.text()) == ("10 × 12", True)
    form.button.click()
    question = shown(window, QMessageBox)
    assert all(name in text_of(question) for name in ("cut.png", "large.png"))
    next(button for button in question.buttons() if "anyway" in button.text()).click()
    wait_for(lambda: workspace.files[file].document.changes)
    for name in "ab":
        np.save(tmp_path / f"{name}.npy", np.arange(4) + ord(name))
    (tmp_path / "c.csv").write_text("u,v\n1,2\n3,4\n")
    drop(window, [tmp_path / name for name in ("a.npy", "b.npy", "c.csv")])
    form = shown(window, ImportDialog)
    settle(workspace)
    form.button.click()
    settle(workspace)
    window.bars.actions["save"].trigger()
    wait_for(lambda: not workspace.files[file].document.changes)
    with h5py.File(file, locking=False) as h5:
        assert np.array_equal(h5["images"], [*PIXELS[:2], np.full((10, 12, 3), 77), PIXELS[2]])
        assert h5["class_names"].asstr()[:][h5["labels"][:]].tolist() == ["cat"] * 2 + ["dog"] * 2
        assert h5["file_names"].asstr()[3] == "dog/é.bmp"
        assert (h5["original_sizes"][2].tolist(), len(h5["left_out"])) == ([30, 20], 2)
        assert (h5["b"][0], h5["c"][:, 1].tolist()) == (98, [2, 4])


def test_sets_become_groups_and_deep_pictures_keep_their_values(tmp_path):
    deep = np.array([[0, 65535], [300, 1]], np.uint16)
    for name in ("train/b/0.png", "train/a/0.png", "test/b/0.tif"):
        save(tmp_path / "in" / name, deep)
    new_data.write_empty(tmp_path / "a.h5", force=False)
    form = image_folders.Form(2, 2, image_folders.survey(tmp_path / "in").mode)
    with h5studio.open(tmp_path / "a.h5") as source:
        step = new_data.bring_pictures(source, "/x", tmp_path / "in", form, tmp_path / "s")
    assert not step.warnings
    with h5py.File(tmp_path / "s", locking=False) as h5:
        assert (h5["train/labels"][:].tolist(), h5["test/labels"][0]) == ([0, 1], 1)
        assert np.array_equal(h5["test/images"], [deep])
    with pytest.raises(Error, match="exists"):
        new_data.write_empty(tmp_path / "a.h5", force=False)


def test_a_photo_is_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    save(tmp_path / "a.jpg", PIXELS[0], exif=exif)
    assert image_folders.survey(tmp_path).sizes == [((12, 10), 1)]
    pixels, _ = image_folders.read_picture(tmp_path / "a.jpg", image_folders.Form(12, 10, "RGB"))
    with Image.open(tmp_path / "a.jpg") as stored:
        assert np.array_equal(pixels, np.rot90(np.asarray(stored), -1))


def test_a_run_with_plots_in_its_folder_is_no_folder_of_pictures(pets, tmp_path):
    save(tmp_path / "run/loss.png", PIXELS[0])
    for epoch in (1, 2):
        with h5py.File(tmp_path / f"run/model_epoch_{epoch}.h5", "w") as h5:
            h5["dense/kernel"] = np.ones((2, 2)) * epoch
    assert new_data.data_among([tmp_path / "run", pets]) == [pets]


def test_an_array_dropped_on_a_group_in_the_tree_goes_there(window, tmp_path):
    workspace, tree, file = window.workspace, window.tree, tmp_path / "a.h5"
    with h5py.File(file, "w") as h5:
        h5.create_group("g")
    np.save(tmp_path / "x.npy", [1, 2])
    select(workspace, file, "/g")
    settle(workspace)
    drop(tree.viewport(), [tmp_path / "x.npy"], tree.visualRect(tree.currentIndex()).center())
    shown(window, ImportDialog).button.click()
    wait_for(lambda: workspace.place == (file, "/g/x"))
    workspace.set_changes(file, ())
