"""Choosing an output's format from its name, and suggesting a name that its loader accepts."""

import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from h5studio.core.errors import RefusedError
from h5studio.files.unrecognised import UNREAD_ENDINGS
from h5studio.formats.table import HDF5, Format, format_named
from h5studio.models import Layout, keras_loader, loader_problem, name_for

_ENDING = re.compile(r"(\.weights|\.safetensors(?=\.index))?(\.index)?(\.[^.]*)?\Z", re.IGNORECASE)


def target_of(output: Path, first: Format, suggested: str) -> Format:
    """A name that suggests no format gets HDF5, or that of folds which go by any name."""
    target = format_named(output, first) or (first if first.has_any_name else HDF5)
    if not target.is_written or output.suffix.lower() in UNREAD_ENDINGS:
        raise RefusedError(
            f"H5 Studio does not write {output.suffix.lower()} files",
            file=output,
            advice=f"Choose a name such as {suggested}; HDF5 and .safetensors suit any model",
        )
    return target


def suggested_name(files: Sequence[Path], first: Format | None, layout: Layout, word: str) -> str:
    """`shared_fold0.h5` and `shared_fold1.h5` give `shared_mean.h5`."""
    stems = zip(*(file.name.partition(".")[0] for file in files), strict=False)
    shared = "".join(chars[0] for chars in takewhile(lambda chars: len({*chars}) == 1, stems))
    stem = re.sub(r"(?i)[-_. ]*(fold|seed|run|epoch|ckpt|checkpoint)?[-_. 0-9]*$", "", shared)
    name = f"{stem}_{word}" if len(stem) > 2 else word
    if first and first.is_written and not first.is_native:
        return name + "".join(first.endings[:1])
    return name_for(layout, name)


def guessed_name(files: Sequence[Path], word: str) -> str:
    """The suggestion that the names of the files alone lead to."""
    layout = keras_loader(files[0].name) or Layout.PLAIN
    return suggested_name(files, format_named(files[0]), layout, word)


def naming_warnings(output: Path, target: Format, layout: Layout) -> list[str]:
    if problem := target.module.writer().name_problem(output.name):
        return [problem]
    problem = loader_problem(output.name, layout) if target.is_native else ""
    if not problem:
        return []
    stem = output.stem
    return [f"Keras will not load {output.name}. {problem}. Name it {name_for(layout, stem)}."]


def transplanted_name(target: Path) -> str:
    stem, own = _ENDING.sub("", target.name, count=1), format_named(target)
    is_kept = own is None or (own.is_written and target.suffix != ".json")
    return f"{stem}_transplanted{target.name[len(stem) :] if is_kept else HDF5.endings[0]}"


def converted_name(file: Path, ending: str = "") -> str:
    """Unless an ending is chosen, HDF5 becomes safetensors and all else becomes HDF5."""
    ending = ending or (".safetensors" if format_named(file) is HDF5 else HDF5.endings[0])
    stem = _ENDING.sub("", file.name, count=1) or "model"
    if ending in HDF5.endings and keras_loader(file.name) is Layout.V3:
        ending = name_for(Layout.V3, "")  # Keras chooses its loader by the name
    return f"{stem}_converted{ending}" if stem + ending == file.name else stem + ending
