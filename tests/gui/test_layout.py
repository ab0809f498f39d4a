"""The window's code keeps its shape."""

import ast
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import h5studio.gui
from h5studio.gui.views import catalog
from h5studio.gui.views.base import View

GUI = Path(h5studio.gui.__file__).parent


def test_few_modules_lie_outside_the_folders():
    loose = {file.stem for file in GUI.glob("*.py")} - {"__init__"}
    assert 0 < len(loose) <= 8, sorted(loose)


def test_no_folders_import_each_other_in_a_circle():
    needs = defaultdict(set)
    for file in GUI.rglob("*.py"):
        own = file.relative_to(GUI).with_suffix("").parts[0]
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("h5studio.gui"):
                needs[own] |= {f"{node.module}.{a.name}".split(".")[2] for a in node.names} - {own}
    order = list(TopologicalSorter(needs).static_order())
    assert order.index("widgets") < order.index("views") < order.index("shell")


def test_every_row_of_the_catalog_names_a_view(qtbot, workspace):
    for spec in catalog.VIEWS:
        qtbot.addWidget(view := spec.create(workspace))
        list(view.build())
        assert isinstance(view, View)
