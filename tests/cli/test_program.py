import os
import re
import shutil
import signal
import subprocess
import sys

import h5py
import pytest
from click.testing import CliRunner

import h5studio
from h5studio.cli.commands import COMMANDS
from h5studio.cli.group import program
from tests.samples import DEMO, PROJECT
from tests.systems import WINDOWS, not_on_windows

NO_DISPLAY = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")


@pytest.fixture
def headless(monkeypatch):
    for name in NO_DISPLAY:
        monkeypatch.delenv(name, raising=False)


def test_version(cli):
    assert cli("--version").stdout == f"h5studio {h5studio.__version__}\n"


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help_with_an_example_and_is_in_the_manual(name):
    result = CliRunner().invoke(program, [name, "--help"])
    assert result.exit_code == 0
    assert re.search(rf"Examples?:.*h5studio {name}", result.output, re.DOTALL)
    assert f"h5studio {name}" in (PROJECT / "docs" / "commands.md").read_text()


def test_a_mistyped_command_is_not_taken_for_a_file(cli):
    done = cli("spilt", "model.h5", "--max-size", "1MB")
    assert done.returncode == 2
    assert 'Did you mean "split"?' in done.stderr


@not_on_windows("there is always a display")
def test_without_a_display_it_says_so(cli, headless):
    done = cli("model.h5")
    assert (done.returncode, "no display" in done.stderr) == (2, True)


def test_a_platform_that_qt_cannot_start_is_explained(cli, monkeypatch):
    monkeypatch.setenv("QT_QPA_PLATFORM", "no-such-platform")
    done = cli("model.h5")
    assert (done.returncode, "the window cannot start" in done.stderr) == (2, True)


def test_the_demo_runs_in_the_terminal_without_a_display(cli, headless, tmp_path):
    done = cli("demo", *["--terminal"] * WINDOWS, cwd=tmp_path)  # which always has one
    assert done.returncode == 0, done.stderr
    assert WINDOWS or "no display" in done.stdout
    for words in ("$ h5studio split", "identical", "$ h5studio average"):
        assert words in done.stdout
    assert list(tmp_path.iterdir()) == []


@not_on_windows("needs bash")
@pytest.mark.parametrize(
    ("line", "offered"), [("h5studio sp", "split"), ("h5studio split --max", "--max-size")]
)
def test_completion_in_a_real_bash(cli, line, offered):
    words = line.split()
    script = (
        f"{cli('completion', 'bash').stdout}\n"
        f"COMP_WORDS=({line}); COMP_CWORD={len(words) - 1}\n_h5studio_completion h5studio; "
        'echo "${COMPREPLY[@]}"'
    )
    path = os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]
    shown = subprocess.check_output(["bash", "-c", script], env=os.environ | {"PATH": path})
    assert shown.decode().split() == [offered]


def test_a_closed_pipe_ends_it_quietly(tmp_path):
    with h5py.File(tmp_path / "wide.h5", "w") as file:
        for number in range(1500):
            file[f"{'long name ' * 20}{number}"] = number
    command = [sys.executable, "-m", "h5studio", "ls", tmp_path / "wide.h5"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as listing:
        listing.stdout.readline()
        listing.stdout.close()
        assert listing.stderr.read() == b""


@not_on_windows("needs a pseudo-terminal")
def test_on_a_terminal_there_is_a_bar_and_ctrl_c_leaves_nothing(tmp_path):
    code = (
        "import pathlib, sys; from h5studio.cli import group, running\n"
        "from h5studio.workers.calls import call; from tests.workers import work\n"
        f"job = call(work.write_forever, pathlib.Path({str(tmp_path / 'out.h5')!r}))\n"
        "group.launch = lambda *_, **__: running.run(job)\n"
        "sys.exit(group.dispatch([]))"
    )
    screen, terminal = os.openpty()
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(
        [sys.executable, "-c", code], stderr=terminal, cwd=PROJECT, env=environment
    ) as command:
        os.close(terminal)
        shown = b""
        while b" left" not in shown:
            shown += os.read(screen, 4096)
        assert b"Writing" in shown and b"%" in shown
        command.send_signal(signal.SIGINT)
        while b"Cancelled" not in shown:
            shown += os.read(screen, 4096)
    os.close(screen)
    assert command.returncode == 130
    assert list(tmp_path.iterdir()) == []


def test_the_api_loads_no_qt_and_importing_it_loads_no_hdf5():
    code = (
        "import sys, h5studio; assert 'h5py' not in sys.modules\n"
        "[getattr(h5studio, name) for name in h5studio.__all__]\n"
        "assert not {'PySide6', 'pyqtgraph', 'torch', 'keras'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_python_example_in_the_manual_runs(tmp_path):
    for number in range(2):
        shutil.copy(DEMO / f"shared_fold{number}.h5", tmp_path / f"fold{number}.h5")
    code = re.search(r"```python\n(.*?)```", (PROJECT / "docs/commands.md").read_text(), re.DOTALL)
    shown = subprocess.check_output([sys.executable, "-c", code[1]], cwd=tmp_path, text=True)
    assert "/dense_3/dense_3/kernel:0 dataset (16, 16) float32" in shown
    assert shown.count("(32, 8)") == 3


def test_merging_parts_loads_no_numpy():
    code = "import sys, h5studio.ops.merge; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
