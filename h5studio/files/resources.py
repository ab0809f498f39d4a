"""Where the icons, demo files and manual are."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]


def resource(*names: str) -> Path:
    # A wheel has them inside the package; a checkout has them beside it.
    packaged = _PACKAGE / "resources"
    return (packaged if packaged.is_dir() else _PACKAGE.parent / "resources").joinpath(*names)


def manual_folder() -> Path:
    return resource().with_name("docs")
