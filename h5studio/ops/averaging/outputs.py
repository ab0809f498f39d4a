"""Choosing the output's format from its name, and suggesting a name that its loader accepts."""

import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from h5studio.core.errors import RefusedError
from h5studio.models import Layout, keras_loader, loader_problem, name_for
from h5studio.ops.converting.targets import Target

_NOT_WRITTEN = (".json", ".pb", ".index", ".ckpt", ".npy", ".pt", ".pth", ".onnx", ".csv", ".zip")


def target_of(output: Path, first_format: str, suggested: str) -> Target:
    ending = output.suffix.lower()
    if ending in _NOT_WRITTEN:
        raise RefusedError(
            f"Average does not write {ending} files",
            file=output,
            advice=f"Choose a name such as {suggested}; HDF5 and .safetensors suit any model",
        )
    if ending in Target.KERAS.endings and first_format != "keras":
        raise RefusedError(
            "a .keras file needs the model's configuration, so the first fold must be one too",
            file=output,
            advice=f"Choose a name such as {suggested}",
        )
    return next((target for target in Target if ending in target.endings), Target.HDF5)


def suggested_name(files: Sequence[Path], first_format: str, layout: Layout, word: str) -> str:
    """`shared_fold0.h5` and `shared_fold1.h5` give `shared_mean.h5`."""
    stems = zip(*(file.name.partition(".")[0] for file in files), strict=False)
    shared = "".join(chars[0] for chars in takewhile(lambda chars: len({*chars}) == 1, stems))
    stem = re.sub(r"(?i)[-_. ]*(fold|seed|run|epoch|ckpt|checkpoint)?[-_. 0-9]*$", "", shared)
    name = f"{stem}_{word}" if len(stem) > 2 else word
    is_kept = first_format in ("keras", "safetensors", "npz")
    return f"{name}.{first_format}" if is_kept else name_for(layout, name)


def guessed_name(files: Sequence[Path], word: str) -> str:
    """The suggestion that the names of the files alone lead to."""
    layout = keras_loader(files[0].name) or Layout.PLAIN
    return suggested_name(files, files[0].suffix.removeprefix("."), layout, word)


def naming_warnings(output: Path, target: Target, layout: Layout) -> list[str]:
    if target is Target.KERAS and output.suffix not in target.endings:
        return [f"Keras will not load {output.name}: the ending .keras must be in lower case."]
    problem = loader_problem(output.name, layout) if target is Target.HDF5 else ""
    if not problem:
        return []
    stem = output.name if output.suffix.lower() in (".h5", ".hdf5") else output.stem
    return [f"Keras will not load {output.name}. {problem}. Name it {name_for(layout, stem)}."]
