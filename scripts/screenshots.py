"""Write docs/images/ from the real window on the demo files."""

import os
import runpy
import shutil
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
from PySide6.QtWidgets import QApplication

from h5studio.files import demo
from h5studio.gui import theme
from h5studio.gui.compare.window import CompareWindow
from h5studio.gui.shell.window import MainWindow
from h5studio.gui.wizards.average import AverageWizard

PROJECT = Path(__file__).resolve().parents[1]
IMAGES = PROJECT / "docs" / "images"


def capture(window, widget, name):
    """Save a widget's picture once nothing has been asked of the files for a second."""
    widget.show()
    quiet_since = time.monotonic()
    while time.monotonic() - quiet_since < 1:
        QApplication.processEvents()
        time.sleep(0.01)
        if not window.workspace.backend.is_idle:
            quiet_since = time.monotonic()
    widget.grab().save(str(IMAGES / f"{name}.png"))


def take_graph(window, folder):
    write_residual = runpy.run_path(str(PROJECT / "benchmarks" / "residual.py"))["write_residual"]
    model = write_residual(folder / "resnet.h5", 9, width=64)
    window.resize(1280, 860)
    window.open_files([model])
    capture(window, window, "graph")
    window.workspace.go_to_layer(model, "block1_conv_a")
    capture(window, window, "graph")
    window.workspace.close(model)
    window.resize(1280, 720)


def take_timeline(window, model):
    """A run made up from a demo model: its weights drift, and from epoch 9 the steps explode."""
    run, rng = model.with_name("checkpoints"), np.random.default_rng(0)
    run.mkdir()
    for epoch in range(1, 15):
        model = shutil.copyfile(model, run / f"epoch{epoch:02}.h5")
        step = 0.05 / epoch if epoch < 9 else 0.5 * (epoch - 8)
        with h5py.File(model, "r+") as file:
            names = []
            file.visit(names.append)
            for kernel in (file[name] for name in names if name.endswith("kernel:0")):
                kernel[...] += rng.normal(0, step, kernel.shape)
    window.open_files([run])
    capture(window, window, "timeline")
    window.pane.view.go_button.click()
    capture(window, window, "timeline")
    window.workspace.close(run)


def take_all(folder):
    files = demo.working_copies(folder)
    window = MainWindow()
    window.resize(1280, 720)
    window.complete()
    take_graph(window, folder)
    take_timeline(window, files[0])
    workspace = window.workspace
    window.open_files([*files[:3], files[-1]])
    capture(window, window, "overview")
    workspace.go_to(files[0], "/conv2d_3/conv2d_3/kernel:0")
    capture(window, window, "filters")
    for widget, size, name in (
        (CompareWindow(workspace, files[:2]), (1200, 680), "compare"),
        (
            AverageWizard(workspace, [folder / name for name in demo.INDEPENDENT_FOLDS]),
            (800, 680),
            "average",
        ),
    ):
        widget.resize(*size)
        capture(window, widget, name)
        widget.close()
    theme.apply("dark")
    window.tree.collapseAll()
    workspace.go_to(files[-1], "/images")
    capture(window, window, "gallery")
    window.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="") as scratch:
        os.environ["XDG_CONFIG_HOME"] = scratch
        app = QApplication(["h5studio", "-platform", "offscreen", "-style", "fusion"])
        theme.apply("light")
        take_all(Path(scratch, "models"))
