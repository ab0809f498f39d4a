"""A new file, and the data that is dropped into one: arrays, tables and folders of pictures."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from h5studio.analysis.runs.order import find_run
from h5studio.core import paths, progress
from h5studio.core.errors import Error, ReadError, RefusedError
from h5studio.core.source import Source
from h5studio.core.text import counted, listed
from h5studio.edits import incoming, structure
from h5studio.edits.pending import proposing
from h5studio.edits.steps import Step
from h5studio.files import output
from h5studio.formats import image_folders
from h5studio.formats.detect import format_of
from h5studio.formats.image_folders import Form, Listing
from h5studio.formats.incoming import is_csv
from h5studio.formats.table import is_named_as_array, is_named_as_data
from h5studio.hdf5.clone.files import create_file
from h5studio.hdf5.picture_writer import PictureWriter

_MOST_LOOKED_AT = 2000


def write_empty(file: Path, *, force: bool) -> None:
    output.check_outputs([file], [], force=force)
    with output.Staging(force=force) as staging, create_file(staging.add(file)):
        pass


def data_among(files: Sequence[Path]) -> list[Path]:
    """Those that could become datasets. A folder that can be opened is not one of them."""
    return [file for file in files if _is_data(file)]


def _is_data(file: Path) -> bool:
    if not file.is_dir():
        return is_named_as_array(file) or (is_named_as_data(file) and is_csv(file))
    with suppress(Error):
        format_of(file)
        return False
    names = islice(image_folders.files_in(file), _MOST_LOOKED_AT)
    return find_run(file) is None and any(map(image_folders.is_picture_name, names))


def bring_pictures(source: Source, group: str, folder: Path, form: Form, scratch: Path) -> Step:
    """Decode them into `scratch`, which the edit reads from until it is saved."""
    if not 0 < form.height * form.width <= image_folders.MOST_PIXELS:
        raise RefusedError("that is no size for a picture", advice="Write it as in 224 × 224")
    listing = image_folders.list_folder(folder)
    names = [name for name in listing.sets if name]
    if "" in listing.sets:
        names += ["images", "file_names", *["labels", "class_names"] * bool(listing.classes)]
    for name in names:  # before the long part
        with proposing(source, paths.join(group, name)) as pending:
            structure.vacancy(pending, paths.join(group, name))
    try:
        names, count, warnings = _decode(folder, listing, form, scratch)
    except (OSError, RuntimeError) as error:
        raise output.write_failure(error, scratch.parent) from error
    makers = [
        partial(incoming.bring, to=paths.join(group, name), file=scratch, path=name)
        for name in names
    ]
    label = f"Import {counted(count, 'picture')} from {folder.name}"
    return replace(structure.each(source, label, makers), label=label, warnings=tuple(warnings))


def _decode(
    folder: Path, listing: Listing, form: Form, file: Path
) -> tuple[list[str], int, list[str]]:
    """The names at the top of the file, how many pictures it holds, and what to know of them."""
    shape, dtype = image_folders.layout_of(form)
    total = sum(map(len, listing.sets.values()))
    size = total * int(np.prod(shape)) * np.dtype(dtype).itemsize
    output.check_outputs([file], [], force=True, needed_bytes=size)
    progress.begin("Decoding pictures", total, "files")
    bad: list[str] = []
    resized: list[str] = []
    unlabelled: list[str] = []
    file.unlink(missing_ok=True)
    with create_file(file) as h5:
        for group, files in listing.sets.items():
            writer = PictureWriter(h5.require_group(group or "/"), len(files), shape, dtype)
            kept, labels, sizes, left_out = [], [], [], []
            for name, label in files:
                try:
                    pixels, before = image_folders.read_picture(folder / name, form)
                except ReadError as error:
                    left_out.append(f"{name} ({error.problem})")
                else:
                    writer.add(pixels)
                    kept.append(name)
                    labels.append(label)
                    sizes.append(before)
                    resized += [name] * (before != shape[:2])
                    unlabelled += [name] * (label < 0 < len(listing.classes))
                progress.advance()
            writer.finish(file_names=kept)
            if listing.classes:
                writer.finish(labels=np.array(labels, np.int64), class_names=listing.classes)
            if set(sizes) - {shape[:2]}:
                writer.finish(original_sizes=np.array(sizes, np.int32))
            if left_out:
                writer.finish(left_out=left_out)
            bad += left_out
        names = sorted(h5, key=lambda name: name == "images")  # the window goes to the last
    if len(bad) == total:
        problem = f"none of its pictures can be read: {listed(bad, most=3)}"
        raise RefusedError(problem, file=folder, advice="Choose another folder or type")
    remarks = (
        (bad, "left out, and listed in left_out"),
        (resized, f"made {form.height} × {form.width} ({form.fit}), as original_sizes records"),
        (unlabelled, "in no class folder, and labelled -1"),
        (listing.others, "passed over, as not named like pictures"),
    )
    warnings = [
        f"{counted(len(files), 'file')} {what}: {listed(files, most=5)}."
        for files, what in remarks
        if files
    ]
    return names, total - len(bad), warnings
