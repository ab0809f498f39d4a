"""A folder of pictures, as arrays. Subfolders are classes, or sets that hold classes."""

import os
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from h5studio.core import progress
from h5studio.core.errors import ReadError, RefusedError, reason
from h5studio.core.text import natural_key

if TYPE_CHECKING:
    from PIL.Image import Image

CROP, PAD, STRETCH = "crop", "pad", "stretch"
GREY, COLOUR, TRANSPARENT, DEEP, FLOAT = "L", "RGB", "RGBA", "I;16", "F"
MOST_PIXELS = 8192 * 8192

# Pillow has others, of which some start a program.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
_ENDINGS = {".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm"}
_SETS = {"train", "training", "val", "valid", "validation", "dev", "test", "testing"}
_CLUTTER = {"__macosx", "thumbs.db", "desktop.ini"}
_MOST_FILES = 2_000_000
_ORIENTATION = 0x0112


@dataclass(frozen=True)
class Form:
    """What every picture is made into."""

    height: int
    width: int
    mode: str
    fit: str = CROP


@dataclass(frozen=True)
class Listing:
    sets: dict[str, list[tuple[str, int]]]  # each file and its label, which is -1 without a class
    classes: list[str]
    others: list[str]  # files that are not named as pictures


@dataclass(frozen=True)
class Survey:
    count: int
    sets: list[str]
    classes: list[str]
    sizes: list[
        tuple[tuple[int, int], int]
    ]  # heights and widths with their counts, commonest first
    mode: str  # the plainest that holds them all
    bad: list[str]


def is_picture_name(name: str) -> bool:
    return os.path.splitext(name)[1].lower() in _ENDINGS


def files_in(folder: Path) -> Iterator[str]:
    """From `folder`, with `/` between the names. Hidden ones are passed over, and loops end."""

    def refuse(error: OSError) -> None:
        problem = f"the folder cannot be read: {reason(error)}"
        raise ReadError(problem, file=error.filename, advice="Check its permissions")

    def shown(names: list[str]) -> list[str]:
        kept = (name for name in names if name[0] != "." and name.lower() not in _CLUTTER)
        return sorted(kept, key=natural_key)

    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        here = Path(parent).relative_to(folder)
        above = {(folder / each).resolve() for each in (here, *here.parents)}
        folders[:] = [n for n in shown(folders) if Path(parent, n).resolve() not in above]
        yield from ((here / name).as_posix() for name in shown(names))
        progress.advance(0)


def list_folder(folder: Path) -> Listing:
    """Classes are numbered in the order of `sorted`, as Keras and torchvision do."""
    pictures: list[str] = []
    others: list[str] = []
    for name in files_in(folder):
        (pictures if is_picture_name(name) else others).append(name)
        if len(pictures) + len(others) > _MOST_FILES:
            problem = f"it holds over {_MOST_FILES:,} files"
            raise RefusedError(problem, file=folder, advice="Import its subfolders one by one")
    if not pictures:
        advice = "Choose a folder of PNG, JPEG, BMP, GIF, TIFF or WebP files"
        raise RefusedError("it holds no pictures", file=folder, advice=advice)
    tops = {name.partition("/")[0].lower() for name in pictures if "/" in name}
    has_sets = bool(tops) and tops <= _SETS

    def place(name: str) -> list[str]:
        return [*[""] * (not has_sets), *name.split("/")[:-1], "", ""][:2]

    classes = sorted({place(name)[1] for name in pictures} - {""})
    labels = {name: label for label, name in enumerate(classes)}
    sets: dict[str, list[tuple[str, int]]] = {}
    for name in pictures:
        group, kind = place(name)
        sets.setdefault(group, []).append((name, labels.get(kind, -1)))
    return Listing(sets, classes, others)


def survey(folder: Path) -> Survey:
    """From the headers alone, so more files may prove to be damaged."""
    listing, bad, modes = list_folder(folder), [], set()
    names = [name for files in listing.sets.values() for name, _ in files]
    sizes: Counter[tuple[int, int]] = Counter()
    progress.begin("Looking at the pictures", len(names), "files")
    for name in names:
        try:
            with _opened(folder / name) as image:
                is_turned = image.format == "JPEG" and image.getexif().get(_ORIENTATION, 1) > 4
                sizes[image.size if is_turned else (image.height, image.width)] += 1
                modes.add(_mode_of(image))
        except ReadError:
            bad.append(name)
        progress.advance()
    if not sizes:
        problem = f"none of its pictures can be read, such as {bad[0]}"
        raise RefusedError(problem, file=folder, advice="Choose another folder")
    mode = next(mode for mode in (COLOUR, TRANSPARENT, FLOAT, DEEP, GREY) if mode in modes)
    sets = [*filter(None, listing.sets)]
    return Survey(sizes.total(), sets, listing.classes, sizes.most_common(), mode, bad)


def layout_of(form: Form) -> tuple[tuple[int, ...], str]:
    """The shape and type of one picture."""
    channels = (len(form.mode),) * (form.mode in (COLOUR, TRANSPARENT))
    return (form.height, form.width, *channels), {DEEP: "u2", FLOAT: "f4"}.get(form.mode, "u1")


def read_picture(file: Path, form: Form) -> tuple[NDArray[Any], tuple[int, int]]:
    """The pixels, upright, and the height and width that they had. Raises `ReadError`."""
    from PIL import Image, ImageOps

    with _opened(file) as stored:
        if getattr(stored, "n_frames", 1) > 1 and stored.format != "MPO":
            raise ValueError("it holds several frames")
        image = ImageOps.exif_transpose(stored)
        is_wide = form.mode in (DEEP, FLOAT)
        if (mode := _mode_of(image)) in (DEEP, FLOAT):
            if not is_wide or (mode, form.mode) == (FLOAT, DEEP):
                raise ValueError("its values do not fit the chosen type")
            image = Image.fromarray(np.asarray(image).astype(np.float32))
        else:
            image = image.convert(TRANSPARENT if image.mode == "P" else image.mode)
            image = image.convert(FLOAT if is_wide else form.mode)
        before, size = (image.height, image.width), (form.width, form.height)
        if image.size != size:
            fits: dict[str, Any] = {CROP: ImageOps.fit, PAD: ImageOps.pad}
            image = fits.get(form.fit, Image.Image.resize)(image, size, Image.Resampling.BILINEAR)
        pixels = np.asarray(image)
    return (pixels.round() if form.mode == DEEP else pixels).astype(layout_of(form)[1]), before


def _mode_of(image: "Image") -> str:
    if image.mode.startswith(DEEP):
        return DEEP
    if image.mode in ("I", FLOAT):
        return FLOAT
    if image.has_transparency_data:
        return TRANSPARENT
    return GREY if image.mode in ("1", GREY) else COLOUR


@contextmanager
def _opened(file: Path) -> Iterator["Image"]:
    from PIL import Image, UnidentifiedImageError

    try:
        if not file.is_file():
            raise ValueError("it is not a file")
        with warnings.catch_warnings(action="ignore"), Image.open(file, formats=_FORMATS) as image:
            yield image
    except UnidentifiedImageError:
        raise ReadError("it is not a picture", file=file) from None
    except Exception as error:  # decoders raise errors of every kind
        raise ReadError(reason(error), file=file) from error
