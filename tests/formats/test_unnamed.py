"""Outside `formats/` and `hdf5/`, code asks what a source can do, and not what it is called."""

import ast
import re
from pathlib import Path

import pytest

import h5studio
from h5studio.formats.table import EXPORTED, FORMATS

PACKAGE = Path(h5studio.__file__).parent
KEYS = {"csv", *(row.key for row in FORMATS)}
# JSON text is also read as a configuration, which is no source.
ENDINGS = tuple({*EXPORTED, *(ending for row in FORMATS for ending in row.endings)} - {".json"})
SOURCE_CLASS = re.compile(r".+Source|Keras(Archive|Shards)")
# Keras itself goes by a file's name, and this module says how.
KERAS_RULES = PACKAGE / "models" / "keras" / "loaders.py"


def namings(code):
    """The tests in `code` of a format's key, of a source's class or of a file's ending."""
    tree = ast.parse(code)
    constants = {
        node.targets[0].id: node.value
        for node in tree.body
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name)
    }
    for node in ast.walk(tree):
        called = ast.unparse(node.func) if isinstance(node, ast.Call) else ""
        if called == "isinstance":
            if SOURCE_CLASS.search(ast.unparse(node.args[1])):
                yield ast.unparse(node)
        elif isinstance(node, ast.Compare | ast.Match) or called.endswith(".endswith"):
            parts = [constants.get(getattr(part, "id", ""), part) for part in ast.walk(node)]
            found = (each for part in parts for each in ast.walk(part))
            texts = [each.value for each in found if isinstance(getattr(each, "value", 0), str)]
            if any(text in KEYS or text.endswith(ENDINGS) for text in texts):
                yield ast.unparse(node)


@pytest.mark.parametrize(
    "code",
    [
        'info.format == "hdf5"',
        'KINDS = ("npy", "npz")\nkind in KINDS',
        "isinstance(source, Hdf5Source | KerasArchive)",
        'file.suffix.lower() != ".keras"',
        'name.endswith((".weights.h5", ".x"))',
    ],
)
def test_each_way_of_naming_is_found(code):
    assert len(list(namings(code))) == 1


def test_no_format_is_named():
    found = [
        f"{file.relative_to(PACKAGE)}: {naming}"
        for file in PACKAGE.rglob("*.py")
        if file.relative_to(PACKAGE).parts[0] not in ("formats", "hdf5") and file != KERAS_RULES
        for naming in namings(file.read_text("utf-8"))
    ]
    assert not found, "\n".join(found)
