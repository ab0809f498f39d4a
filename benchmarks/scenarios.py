"""What benchmarks/window.py has the real window do. Each `yield` is a turn of its event loop."""

import gc
import json
import os
import threading
import time
from pathlib import Path

import psutil
from PySide6.QtWidgets import QApplication

from benchmarks.harness import peak_of
from h5studio.gui.shell.window import MainWindow

GIVEN = json.loads(os.environ.get("SCENARIO", "{}"))


class Watch:
    """Notes the longest pause of the event loop, and the most memory held by all processes."""

    def __init__(self):
        (self.window,) = (w for w in QApplication.topLevelWidgets() if isinstance(w, MainWindow))
        self.workspace = self.window.workspace
        self.pause, self.memory = 0.0, 0
        self._last, self._measured = time.monotonic(), 0.0

    def until(self, condition, seconds=600):
        deadline = time.monotonic() + seconds
        while True:
            yield
            now = time.monotonic()
            self.pause = max(self.pause, now - self._last)
            if now - self._measured > 0.25:
                self._measured = now
                self.memory = max(self.memory, family_memory())
            self._last = time.monotonic()
            if condition() or now > deadline:
                return

    def paint(self):
        self.workspace.backend.turns.paint(self.window)

    def rest(self, seconds):
        yield from self.until(lambda: False, seconds)

    def settle(self, seconds=600):
        for _ in range(3):
            yield from self.until(lambda: self.workspace.backend.is_idle, seconds / 3)

    def ready(self):
        yield from self.until(lambda: self.window.tree.rows.roots)
        self.pause = 0.0
        yield from self.until(lambda: hasattr(self.window, "details") and self.workspace.subject)
        yield from self.settle()
        yield from self.rest(1.5)
        self.starting, self.pause = self.pause, 0.0

    def click(self, file, path):
        drawn = []
        connection = self.window.pane.drawn.connect(lambda: drawn.append(time.monotonic()))
        began = time.monotonic()
        self.workspace.go_to(Path(file), path)
        yield from self.until(lambda: drawn)
        self.window.pane.drawn.disconnect(connection)
        return drawn[0] - began

    def result(self, **figures):
        return {"pause": self.pause, "memory": max(self.memory, family_memory()), **figures}


def family_memory():
    """The peaks of the window and its children, added up, with shared libraries in each."""
    total, window = 0, psutil.Process()
    for process in (window, *window.children()):
        try:
            total += peak_of(process)
        except OSError:
            continue
    return total


def graph():
    from PySide6.QtCore import QPointF

    watch, times = Watch(), {}
    window, workspace = watch.window, watch.workspace

    def is_all_up():
        view = getattr(getattr(window, "pane", None), "view", None)
        signs = {
            "rows": window.tree.rows.roots,
            "named": any(map(workspace.outlines.shown, workspace.files)),
            "drawn": hasattr(view, "canvas") and view.canvas.scene,
        }
        if any(signs[name] for name in signs.keys() - times.keys()):
            watch.paint()
        for name in filter(signs.get, signs):
            times.setdefault(name, time.monotonic() - GIVEN["began"])
        return len(times) == len(signs)

    yield from watch.until(lambda: hasattr(window, "tree"))
    yield from watch.until(is_all_up)
    yield from watch.ready()
    window.pane.view.fold_all(False)
    yield from watch.settle()
    canvas = window.pane.view.canvas
    for zoom in (1, 0.45, 0.1):
        canvas.zoom = zoom
        canvas.move_to(QPointF())
        yield from watch.rest(0.2)
        watch.pause = 0.0
        for _ in range(150):
            canvas.move_to(canvas.origin - QPointF(0, 30))
            yield from watch.rest(0.008)
        times[f"pause at {zoom}"] = watch.pause
    return times


def idle():
    watch = Watch()
    yield from watch.ready()
    yield from watch.rest(3)
    return watch.result(starting=watch.starting)


def names():
    watch = Watch()
    yield from watch.ready()
    file, roots, began = Path(GIVEN["file"]), watch.window.tree.rows.roots, time.monotonic()
    watch.workspace.open([file])
    yield from watch.until(lambda: len(roots) > 1 and roots[1].children)
    watch.paint()
    rows = time.monotonic() - began
    yield from watch.until(lambda: roots[1].is_outlined or not GIVEN["is_model"])
    watch.paint()
    named = time.monotonic() - began
    yield from watch.settle()
    return watch.result(rows=rows, names=named)


def expand():
    watch = Watch()
    yield from watch.ready()
    tree = watch.window.tree
    group = tree.rows.roots[0].children[0]
    assert group.children is None
    began = time.monotonic()
    tree.expand(tree.rows.index_of(group))
    yield from watch.until(lambda: group.children)
    watch.paint()
    first = time.monotonic() - began
    yield from watch.until(lambda: not tree.rows.is_loading(group))
    ordered = time.monotonic() - began
    yield from watch.settle(seconds=9)  # adding up the sizes goes on for minutes
    return watch.result(seconds=first, ordered=ordered)


def click():
    """A small dataset of the same kind comes first, so that neither pays for building the view."""
    watch = Watch()
    yield from watch.ready()
    times = {}
    for path in ("/first", "/small", "/large"):
        times[path] = yield from watch.click(GIVEN["file"], path)
        yield from watch.settle(seconds=9)
    return watch.result(small=times["/small"], large=times["/large"])


def tabs():
    """The longest pause as each view is first shown, by its title."""
    watch, pauses = Watch(), {}
    yield from watch.ready()
    pane = watch.window.pane
    for file, path in GIVEN["places"]:
        watch.pause = 0.0
        yield from watch.click(file, path)
        for title in [pane.title, *pane.titles]:
            if title not in pauses:
                pane.choose(title)
                yield from watch.settle(seconds=9)
                pauses[title], watch.pause = watch.pause, 0.0
    return pauses


def damaged():
    watch = Watch()
    yield from watch.ready()
    yield from watch.click(GIVEN["file"], "/text")
    yield from watch.settle()
    yield from watch.click(GIVEN["file"], "/sound")
    return watch.result(blamed=len(watch.workspace.backend._reader.blamed))


def close_all():
    watch = Watch()
    yield from watch.ready()
    files = [Path(file) for file in GIVEN["files"]]
    watch.workspace.open(files)
    yield from watch.settle()
    assert len(watch.workspace.files) > len(files)
    opening, watch.pause = watch.pause, 0.0
    watch.window.bars.actions["close-all"].trigger()
    yield from watch.settle()
    assert not watch.workspace.files
    return watch.result(opening=opening)


def run_wizard(watch, wizard):
    watch.window.tools.show(wizard)
    yield from watch.until(lambda: wizard.isVisible() and not wizard.is_planning)
    wizard.start_button.click()
    yield from watch.until(lambda: wizard.job is None)
    outputs = wizard.outcome.outputs
    wizard.reject()
    return outputs


def jobs():
    from h5studio.gui.wizards.average import AverageWizard
    from h5studio.gui.wizards.split import SplitWizard

    watch = Watch()
    yield from watch.ready()
    folds = list(watch.workspace.files)
    yield from run_wizard(watch, SplitWizard(watch.workspace, folds[:1]))
    yield from run_wizard(watch, AverageWizard(watch.workspace, folds))
    yield from watch.settle()
    return watch.result()


def held():
    gc.collect()
    window = psutil.Process()
    family = [window, *window.children()]
    return {
        "bytes": sum(process.memory_info().rss for process in family),
        "handles": sum(process.num_fds() for process in family),
        "processes": len(family),
        "threads": threading.active_count(),
        "widgets": len(QApplication.allWidgets()),
    }


def soak():
    """An hour's use in brief. What is held is noted after a first round, and at the end."""
    from h5studio.gui.wizards.average import AverageWizard

    watch = Watch()
    yield from watch.ready()
    folds, counts = list(watch.workspace.files), []
    for round_files in (GIVEN["files"][:40], GIVEN["files"][40:]):
        for number, (file, paths) in enumerate(round_files):
            for path in paths:
                yield from watch.click(file, path)
            watch.workspace.close(Path(file))
            if number % 4 == 0:
                for output in (yield from run_wizard(watch, AverageWizard(watch.workspace, folds))):
                    output.unlink()
        yield from watch.settle()
        yield from watch.rest(1)
        counts.append(held())
    return {"before": counts[0], "after": counts[1]}
