"""The real window under Xvfb: launch, huge groups and datasets, pauses, and an hour in brief.

silx and hdf5view run beside it if the variable H5STUDIO_PEERS_PYTHON names an interpreter that
has them and PySide6.
"""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import time

import h5py
import numpy as np

from benchmarks.harness import ENVIRONMENT, MB, PROJECT, Bench, main

DEMO = PROJECT / "resources" / "demo"
PEERS = os.environ.get("H5STUDIO_PEERS_PYTHON")
WIDTH, HEIGHT = 1280, 720
BARE_WINDOW = """
from PySide6.QtWidgets import QApplication, QMainWindow
app = QApplication([]); window = QMainWindow(); window.resize(1280, 720); window.show(); app.exec()
"""
SILX_EXPANDS = """
import os, sys, time
from PySide6.QtWidgets import QApplication
from silx.gui.hdf5 import Hdf5TreeView
app = QApplication([]); tree = Hdf5TreeView(); tree.findHdf5TreeModel().appendFile(sys.argv[1])
model = tree.model(); tree.show(); tree.expand(model.index(0, 0)); app.processEvents()
group, began = model.index(0, 0, model.index(0, 0)), time.monotonic()
tree.expand(group); tree.viewport().repaint(); assert model.rowCount(group) > 1
print(time.monotonic() - began, flush=True); os._exit(0)
"""


class Screen:
    def __init__(self, bench: Bench, display: str) -> None:
        self.bench = bench
        self.pauses: dict[str, float] = {}
        home = str(bench.folder / "home")
        self.environment = ENVIRONMENT | {"DISPLAY": display, "QT_QPA_PLATFORM": "xcb"}
        self.environment |= {"XDG_CONFIG_HOME": home, "QT_API": "pyside6"}
        frame = np.memmap(bench.folder / "Xvfb_screen0", "u1", "r")
        self._green = frame[-WIDTH * HEIGHT * 4 :].reshape(HEIGHT, WIDTH, 4)[..., 1]

    def time_launch(self, *command, seconds=1.6) -> tuple[float, float]:
        """When the screen first shows the window, and when the top left holds the tree's rows."""
        while self._green[300, 300]:
            time.sleep(0.01)
        looks, began = [], time.monotonic()
        with subprocess.Popen(command, env=self.environment, stderr=subprocess.DEVNULL) as program:
            while (now := time.monotonic() - began) < seconds:
                ink = np.count_nonzero(self._green[130:260:2, 45:140] < 110)
                looks.append((now, self._green[300, 300] > 0, ink))
                time.sleep(0.004)
            program.kill()
        painted = next(now for now, is_lit, _ in looks if is_lit)
        final = looks[-1][2]
        return painted, next(
            now for now, lit, ink in looks if lit and final / 2 <= ink <= final * 2
        )

    def play(self, scenario, *args, **given) -> dict:
        command = [sys.executable, "-m", "benchmarks.probe", scenario, *map(str, args)]
        environment = self.environment | {"SCENARIO": json.dumps(given, default=str)}
        return json.loads(
            subprocess.check_output(command, env=environment, cwd=PROJECT, timeout=900)
        )

    def repeated(self, name, scenario, *args, **given) -> dict:
        """The median of each figure over several runs."""
        runs = [self.play(scenario, *args, **given) for _ in range(self.bench.repeat)]
        figures = {key: float(np.median([run[key] for run in runs])) for key in runs[0]}
        self.pauses[name] = figures["pause"]
        return figures


@contextlib.contextmanager
def virtual_display(folder):
    number, tell_number = os.pipe()
    command = ["Xvfb", "-displayfd", str(tell_number), "-screen", "0", f"{WIDTH}x{HEIGHT}x24"]
    command += ["-noreset", "-nocursor", "-fbdir", str(folder)]
    with subprocess.Popen([*command, "-nolisten", "tcp"], pass_fds=[tell_number]) as server:
        os.close(tell_number)
        try:
            with open(number) as answer:
                yield f":{int(answer.readline())}"
        finally:
            server.terminate()


def launch(bench: Bench, screen: Screen) -> None:
    file = DEMO / "shared_fold0.h5"
    programs = {
        "bare": (sys.executable, "-c", BARE_WINDOW),
        "ours": (os.path.join(os.path.dirname(sys.executable), "h5studio"), file),
    }
    if PEERS:
        programs["hdf5view"] = (PEERS, "-c", "import hdf5view.main as m; m.main()", "-f", file)
    runs = {name: [] for name in programs}
    for _ in range(3 * bench.repeat):
        for name, command in programs.items():
            runs[name].append(screen.time_launch(*command))
    times = {name: np.median(pairs, axis=0) for name, pairs in runs.items()}
    bare = times["bare"][0]
    bench.at_most("Launch to first paint", times["ours"][0], bare, 1.5, "a bare window")
    bench.at_most("Launch to a filled tree", times["ours"][1], bare, 1.8, "a bare window")
    if PEERS:
        bench.faster(
            "Launch to a filled tree", times["ours"][1], times["hdf5view"][1], 1, "hdf5view"
        )


def groups(bench: Bench, screen: Screen) -> None:
    silx = None
    for count in (int(100_000 * bench.scale), int(1_000_000 * bench.scale)):
        file = bench.folder / f"group{count}.h5"
        with h5py.File(file, "w") as h5:
            h5["other"] = 1  # a group that is alone would open by itself
            group, space = h5.create_group("group"), h5py.h5s.create_simple((4,))
            for number in range(count):
                h5py.h5d.create(group.id, b"item_%d" % number, h5py.h5t.IEEE_F32LE, space)
        if PEERS and silx is None:
            command = [PEERS, "-c", SILX_EXPANDS, file]
            silx = float(subprocess.check_output(command, env=screen.environment))
        work = f"First rows of a group of {count:,}"
        ours = screen.repeated(f"a group of {count:,}", "expand", file)
        if silx:
            bench.faster(work, ours["seconds"], silx, 200, "silx on the smaller")
        else:
            bench.note(work, f"{ours['seconds']:.3g} s; there is no silx to compare with")
        bench.note(f"All {count:,} names in natural order", f"{ours['ordered']:.3g} s")
        for module, function in (("listing", "full_listing"), ("usage", "usage")):
            setup = f"import h5studio; from h5studio.analysis.{module} import {function}"
            job = f"{function}(h5studio.open({str(file)!r}), '/group')"
            peak = bench.python(job, setup=setup, repeat=1).peak_bytes
            bench.memory(f"The {module} of a group of {count:,}", peak, 200)
        file.unlink()


def write_repeated(h5, name, chunk, repeats, **options) -> None:
    """Every chunk is really on disk; writing one again and again only saves the time to encode."""
    shape = (len(chunk) * repeats, *chunk.shape[1:])
    dataset = h5.create_dataset(name, shape, chunk.dtype, chunks=chunk.shape, **options)
    dataset[: len(chunk)] = chunk
    origin = (0,) * chunk.ndim
    mask, raw = dataset.id.read_direct_chunk(origin)
    for row in range(len(chunk), shape[0], len(chunk)):
        dataset.id.write_direct_chunk((row, *origin[1:]), raw, mask)


def clicks(bench: Bench, screen: Screen) -> None:
    rng, rows = np.random.default_rng(0), int(100_000_000 * bench.scale)
    with h5py.File(DEMO / "shapes.h5") as demo:
        # Thinned out, so that 100 million of them take a few gigabytes.
        images = demo["images"][:500] // 128 * 255 * (np.arange(500) % 8 == 0)[:, None, None]
    labels = rng.integers(10, size=500).astype("u1")
    tensor = rng.standard_normal((13, 8, 512, 768), "f4").astype("f2")
    cases = {
        f"{rows:,} lzf images": (images.astype("u1"), rows // 500, images.astype("u1"), "lzf"),
        f"{rows:,} labels": (labels, rows // 500, labels, "lzf"),
        "float16 in 82 MB chunks": (tensor, 2, tensor[:2, :2], None),
    }
    for name, (chunk, repeats, small, compression) in cases.items():
        file = bench.folder / "click.h5"
        with h5py.File(file, "w") as h5:
            write_repeated(h5, "large", chunk, repeats, compression=compression)
            for path in ("first", "small"):
                write_repeated(h5, path, small, 2, compression=compression)
        os.sync()
        run = screen.repeated(name, "click", file, file=file)
        bench.at_most(f"First picture of {name}", run["large"], run["small"], 3, "a small one")
        bench.memory(f"All processes, {name}", run["memory"], 400)
        file.unlink()


def troubles(bench: Bench, screen: Screen) -> None:
    folds = [bench.folder / f"fold{number}.h5" for number in range(2)]
    for number, fold in enumerate(folds):
        with h5py.File(fold, "w") as h5:
            for layer in range(int(32 * bench.scale)):
                h5[f"layer{layer}/kernel"] = np.full((2000, 2000), number + 1, "f4")
    screen.pauses["Split and Average"] = screen.play("jobs", *folds)["pause"]
    file = bench.folder / "damaged.h5"
    with h5py.File(file, "w") as h5:
        h5["text"], h5["sound"] = ["some", "words"], np.arange(100.0)
    content = bytearray(file.read_bytes())
    # HDF5 loops for ever on a heap object whose size is zero.
    heap = content.index(b"GCOL")
    content[heap + 16 : heap + 512] = bytes(496)
    file.write_bytes(content)
    run = screen.play("damaged", file, file=file)
    screen.pauses["a file that hangs HDF5" if run["blamed"] else "a damaged file"] = run["pause"]


def views(bench: Bench, screen: Screen) -> None:
    model = bench.folder / "embedding.h5"
    with h5py.File(model, "w") as h5:
        h5["embeddings.word_embeddings.weight"] = np.random.default_rng(0).random(
            (30_000, 384), "f4"
        )
    checkpoints = bench.folder / "run"
    checkpoints.mkdir()
    for epoch in range(3):
        shutil.copy(DEMO / f"shared_fold{epoch}.h5", checkpoints / f"epoch_{epoch}.h5")
    places = [
        (DEMO / "shapes.h5", "/images"),
        *((DEMO / "shared_fold2.h5", x) for x in ("/", "/dense_9", "/dense_9/dense_9/kernel:0")),
        (model, "/embeddings.word_embeddings.weight"),
        (checkpoints, "/"),
    ]
    pauses = screen.play("tabs", DEMO / "shapes.h5", places=places)
    screen.pauses |= {f"the {title} view": pause for title, pause in pauses.items()}


def soak(bench: Bench, screen: Screen) -> None:
    kinds = {
        "shapes.h5": ["/images", "/label"],
        "shared_fold2.h5": ["/", "/dense_9/dense_9/kernel:0", "/dense_9/dense_9/bias:0"],
    }
    files = []
    for number in range(40 + int(200 * bench.scale)):
        name, paths = list(kinds.items())[number % 2]
        files.append((shutil.copy(DEMO / name, bench.folder / f"{number}.h5"), paths))
    folds = [shutil.copy(DEMO / f"shared_fold{number}.h5", bench.folder) for number in range(2)]
    run = screen.play("soak", *folds, files=files)
    before, after, count = run["before"], run["after"], len(files) - 40
    work = f"After {count} files and {count // 4} jobs"
    growth = (after.pop("bytes") - before.pop("bytes")) / MB
    bench.report(f"{work}: memory", f"{growth:+.1f} MB", "no growth (under 10 MB)", growth < 10)
    figure = ", ".join(f"{after[key] - before[key]:+} {key}" for key in before)
    is_level = all(after[key] <= before[key] for key in before)
    bench.report(f"{work}: the rest", f"{figure}; exit status 0", "no growth", is_level)


def closing(bench: Bench, screen: Screen) -> None:
    model, count = DEMO / "shared_fold0.h5", int(200 * bench.scale)
    files = [shutil.copy(model, bench.folder / f"open{number}.h5") for number in range(count)]
    run = screen.repeated(f"Close All with {count} files", "close_all", model, files=files)
    screen.pauses[f"opening {count} files"] = run["opening"]


def names(bench: Bench, screen: Screen) -> None:
    runs = {}
    for ending in ("weight", "values"):
        file = bench.folder / f"{ending}.h5"
        with h5py.File(file, "w") as h5:
            for number in range(1000):
                h5[f"blocks.{number // 10}.part{number % 10}.{ending}"] = np.ones((4, 4), "f4")
        given = {"file": file, "is_model": ending == "weight"}
        runs[ending] = screen.repeated(
            f"1,000 tensors named {ending}", "names", DEMO / "shared_fold0.h5", **given
        )
    model, data = runs.values()
    bench.at_most("First rows of 1,000 layers", model["rows"], data["rows"], 1.5, "a data file")
    bench.note("Their names", f"after {model['names']:.2f} s; first rows {model['rows']:.2f} s")


def run(bench: Bench) -> None:
    with virtual_display(bench.folder) as display:
        screen = Screen(bench, display)
        for measure in (launch, names, groups, clicks, views, troubles, closing, soak):
            if bench.wants(measure.__name__):
                measure(bench, screen)
        if screen.pauses:
            run = screen.repeated("idle", "idle", DEMO / "shared_fold0.h5")
            idle = screen.pauses.pop("idle")
            screen.pauses["while the views load after launch"] = run["starting"]
            for name, pause in screen.pauses.items():
                figure = f"{pause * 1000:.0f} ms (idle: {idle * 1000:.0f} ms)"
                bench.report(f"Longest pause, {name}", figure, "33 ms", pause <= 0.033)


if __name__ == "__main__":
    main(run)
