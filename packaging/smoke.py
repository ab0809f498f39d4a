"""Try a built program: `python packaging/smoke.py PROGRAM`. It gets no Python to lean on."""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np

DEMO = Path(__file__).resolve().parents[1] / "resources" / "demo"
KEPT = ("DISPLAY", "XAUTHORITY", "QT_QPA_PLATFORM", "SYSTEMROOT", "TEMP", "USERPROFILE")


def environment(home: Path) -> dict[str, str]:
    kept = {name: os.environ[name] for name in KEPT if name in os.environ}
    return kept | {"PATH": str(home / "nothing"), "HOME": str(home), "XDG_CONFIG_HOME": str(home)}


def try_commands(program: Path, home: Path) -> None:
    def run(*words: object) -> str:
        command = [str(word) for word in (program, *words)]
        return subprocess.check_output(command, env=environment(home), cwd=home, text=True)

    values = np.random.default_rng(0).normal(size=(300, 300)).astype("f4")
    with h5py.File(home / "data.h5", "w") as file:
        file.create_dataset("values", data=values, **hdf5plugin.Zstd())
        file.create_dataset("zipped", data=values, chunks=values.shape, compression="gzip")
    figures = json.loads(run("stats", "data.h5", "--json"))["datasets"]
    assert [each["max"] for each in figures] == [values.max()] * 2, figures
    handler = partial(SimpleHTTPRequestHandler, directory=home)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        run("diff", f"http://127.0.0.1:{server.server_port}/data.h5", "data.h5")
        server.shutdown()
    run("split", "data.h5", "--max-size", "64KiB", "-o", "parts")
    run("merge", *(home / "parts").iterdir(), "-o", "merged.h5")
    assert (home / "merged.h5").read_bytes() == (home / "data.h5").read_bytes()
    for fold in (1, 2):
        with h5py.File(home / f"fold{fold}.h5", "w") as file:
            file["kernel"] = values * fold
    run("average", "fold1.h5", "fold2.h5", "-o", "mean.h5")
    with h5py.File(home / "mean.h5") as file:
        assert np.array_equal(file["kernel"], (values.astype("f8") * 1.5).astype("f4"))
    run("average", *DEMO.glob("independent*.h5"), "--align", "-o", "aligned.h5")
    run("convert", "mean.h5", "-o", "mean.safetensors")
    run("diff", "mean.h5", "mean.safetensors")


def try_window(program: Path, home: Path) -> None:
    """A file enters the list of recent files once the reader process has opened it."""
    settings, file = home / "h5studio" / "settings.json", DEMO / "shared_fold0.h5"
    command = [str(program), "--new-window", str(file)]
    with subprocess.Popen(command, env=environment(home), stderr=subprocess.PIPE) as window:
        deadline = time.monotonic() + 60
        while not settings.exists() and window.poll() is None and time.monotonic() < deadline:
            time.sleep(0.2)
        time.sleep(5)  # for the views to load
        is_running = window.poll() is None
        window.terminate()
        complaints = window.communicate()[1].decode(errors="replace")
    assert is_running and "Traceback" not in complaints, complaints
    assert json.loads(settings.read_text())["recent"] == [str(file)]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        try_commands(Path(sys.argv[1]).absolute(), Path(folder))
        try_window(Path(sys.argv[1]).absolute(), Path(folder))
    print("It opens a file and a URL, splits, merges and averages.")
