import shutil

from safetensors.numpy import load_file

from h5studio.gui.wizards.convert import ConvertWizard
from tests.formats.model_samples import KEPT
from tests.gui.driving import drop, finish, planned, text_of


def test_from_a_drop_to_the_output(workspace, tmp_path):
    model = shutil.copy(KEPT / "mlp/shared_fold0.keras", tmp_path / "m.keras")
    wizard = ConvertWizard(workspace, [])
    wizard.show()
    assert planned(wizard) is None and "Choose the file" in text_of(wizard)
    drop(wizard, [model])
    assert planned(wizard).outputs == (tmp_path / "m.weights.h5",)
    wizard.format.setCurrentText("safetensors")
    wizard.format.activated.emit(1)
    wizard.drop_optimizer.click()
    assert finish(wizard).outputs == (tmp_path / "m.safetensors",)
    assert len(load_file(tmp_path / "m.safetensors")) == 6
    assert wizard.command_line.text().endswith("m.safetensors --drop-optimizer")


def test_the_format_follows_a_typed_name(workspace, tmp_path):
    wizard = ConvertWizard(workspace, [KEPT / "tf1/model.ckpt.index"])
    assert wizard.output.path().name == "model.ckpt.h5"
    wizard.output.edit.setText(str(tmp_path / "mine.npz"))
    assert wizard.format.currentText() == "npz"
    wizard.format.setCurrentText("HDF5")
    wizard.format.activated.emit(0)
    assert wizard.output.path() == tmp_path / "mine.h5"
