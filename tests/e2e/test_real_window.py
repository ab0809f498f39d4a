import shutil
import subprocess
import sys
import time
from pathlib import Path

import h5py
import numpy as np
import psutil
import pytest

import h5studio
from tests.e2e.desktop import H5STUDIO, eventually
from tests.samples import DEMO


@pytest.fixture
def original(tmp_path):
    with h5py.File(tmp_path / "model.h5", "w") as file:
        file["kernel"] = np.random.default_rng(0).normal(size=(300, 100))
    return tmp_path / "model.h5"


def quit_cleanly(desktop, program, window):
    children = program.children(recursive=True)
    eventually(lambda: desktop.press(window, "ctrl+q") or program.poll() is not None)
    assert program.returncode == 0
    assert not [child for child in children if child.is_running()]
    assert "Traceback" not in desktop.log.read_text()


def test_parts_dragged_in_are_merged(desktop, original, tmp_path):
    parts = h5studio.split(original, max_size="64KiB", out_dir=tmp_path / "my parts")
    program = desktop.start(*H5STUDIO)
    window = desktop.window("^H5 Studio$")
    desktop.start(sys.executable, Path(__file__).with_name("file_manager.py"), *reversed(parts))
    desktop.window("File manager")
    desktop.drag((1530, 70), (700, 400))
    wizard = desktop.window("^Merge")
    merged = tmp_path / "my parts" / "model.h5"
    eventually(lambda: merged.exists() or desktop.press(wizard, "Return"))
    assert merged.read_bytes() == original.read_bytes()
    assert "CopyAction" in desktop.log.read_text()
    eventually(lambda: desktop.press(wizard, "Return") or "model.h5" in desktop.title(window))
    time.sleep(2)
    assert "libhdf5" not in Path(f"/proc/{program.pid}/maps").read_text()
    quit_cleanly(desktop, program, window)


@pytest.mark.parametrize("opener", [("xdg-open",), ("gio", "open")])
def test_double_click_opens_the_file_and_a_second_joins_the_window(desktop, tmp_path, opener):
    if not all(map(shutil.which, (opener[0], "update-mime-database", "update-desktop-database"))):
        pytest.skip(f"needs {opener[0]} and the desktop's database tools")
    first, second = tmp_path / "first fold.h5", tmp_path / "模型 №2 'b'.h5"
    shutil.copy(DEMO / "shared_fold0.h5", first)
    shutil.copy(DEMO / "shapes.h5", second)
    desktop.run(*H5STUDIO, "register")
    desktop.start(*opener, first)
    window = desktop.window("first fold.h5")
    desktop.run(*opener, second)
    eventually(lambda: desktop.title(window) == f"{second.name} – H5 Studio")
    assert desktop.windows("H5 Studio$") == [window]


def test_new_window_opts_out_and_a_killed_window_blocks_nothing(desktop, original):
    first = desktop.start(*H5STUDIO, original)
    desktop.window("model.h5")
    desktop.start(*H5STUDIO, "--new-window", DEMO / "shapes.h5")
    desktop.window("shapes.h5")
    assert len(desktop.windows("H5 Studio$")) == 2
    children = first.children()
    first.kill()
    first.wait()
    eventually(lambda: all(map(has_ended, children)))
    program = desktop.start(*H5STUDIO, DEMO / "shared_fold0.h5")
    quit_cleanly(desktop, program, desktop.window("shared_fold0.h5"))


def test_parts_launched_one_process_each_lead_to_one_merge(desktop, original, tmp_path):
    for part in h5studio.split(original, parts=3, out_dir=tmp_path / "parts"):
        desktop.start(*H5STUDIO, part)
    desktop.window("^Merge")
    assert len(desktop.windows("H5 Studio$")) == len(desktop.windows("^Merge")) == 1


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_no_qt_class_is_left_for_the_importing_thread_to_build():
    code = """if True:
        import importlib, sys
        from h5studio.gui.shell import startup
        def built():
            modules = {name: module for name, module in sys.modules.items() if "6.Qt" in name}
            return {(name, member) for name, module in modules.items() for member in vars(module)}
        lazy = built()
        list(startup.build_qt_classes())
        before = built()
        for name in (*startup._FOR_VIEWS, *startup._FOR_LATER):
            importlib.import_module(f"h5studio.gui.{name}")
        assert lazy < before and built() == before, built() - before
    """
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
