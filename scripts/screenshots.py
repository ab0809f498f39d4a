"""Write docs/images/ from the real window on the demo files."""

import os
import runpy
import tempfile
import time
from pathlib import Path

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
    window.details.parentWidget().hide()
    capture(window, window, "graph")
    window.workspace.close(model)
    window.details.parentWidget().show()
    window.resize(1280, 720)


def take_all(folder):
    files = demo.working_copies(folder)
    window = MainWindow()
    window.resize(1280, 720)
    window.complete()
    take_graph(window, folder)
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
