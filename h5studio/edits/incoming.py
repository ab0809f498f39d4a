"""Checked edits that bring in data from another file, which is read at the save."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from h5studio.core import paths
from h5studio.core.attribute_names import TYPE_MARK
from h5studio.core.errors import RefusedError
from h5studio.core.plans import Sealed
from h5studio.core.records import Kind, Trait
from h5studio.core.source import Source
from h5studio.edits import attributes, origins, structure
from h5studio.edits.pending import Pending, proposing
from h5studio.edits.steps import Import, Paste, Step, joined
from h5studio.files.journal import recover
from h5studio.files.stamps import Stamp
from h5studio.formats.delimited.options import CsvOptions
from h5studio.hdf5.editing import stored_values as stored
from h5studio.hdf5.editing.pasting import left_behind
from h5studio.hdf5.tensor_writer import tree_paths


def bring(
    source: Source, to: str, file: Path, path: str | None = None, csv: CsvOptions | None = None
) -> Step:
    """Copy the object at `path` of a file of any format, or else all that the file holds."""
    recover(file)
    stamp = Stamp.of(file)
    if stamp.file.samefile(source.file):
        raise RefusedError("this is the file being edited", file=file, advice="Duplicate instead")
    other = origins.opened(stamp, csv)
    path = paths.normalize(path or paths.ROOT)
    if Trait.NATIVE in other.info().traits:
        return _paste(source, to, stamp, other, path)
    found = [node.path for node in other.walk(path) if node.is_dataset]
    if not found:
        raise RefusedError("it holds no data", file=file, path=path, advice="Choose another file")
    if other.node(path).is_dataset or (path == paths.ROOT and len(found) == 1):
        places = {found[0]: to}
    else:
        renamed = tree_paths(found)
        places = {at: f"{to}/{renamed.get(at, at)[len(path) :]}" for at in found}
    makers = [partial(_import, to, stamp, csv, at) for at, to in places.items()]
    step = structure.each(source, "", makers)
    what = file.name if path == paths.ROOT else f"{path} of {file.name}"
    label = f"Import {what} as {paths.normalize(to)}"
    return replace(step, label=label, warnings=(*step.warnings, *other.info().warnings))


def _import(to: str, stamp: Stamp, csv: CsvOptions | None, path: str, pending: Pending) -> Step:
    other = origins.opened(stamp, csv)
    node = other.dataset(path)
    with proposing(pending, to):
        place, parents, _ = structure.vacancy(pending, to)
        if node.shape is None or node.type is None or node.type.holds_references:
            raise RefusedError(f"{path} has no values to import", advice="Choose another dataset")
        dtype = other.read_region(path, tuple(range(min(1, size)) for size in node.shape)).dtype
        stored.type_for(dtype)
    change = Import(place, node.shape, Sealed(dtype), stamp, path, csv)
    steps = [Step("", (*parents, change), node.nbytes)]
    for item in other.attributes(path):
        carry = partial(attributes.set_attribute, name=item.name, value=item.value)
        try:
            steps += [structure.on_new(pending, change, carry)] if item.name != TYPE_MARK else []
        except RefusedError as error:
            steps.append(Step("", (), warnings=(f"An attribute is left out: {error.problem}.",)))
    return joined("", steps)


def _paste(source: Source, to: str, stamp: Stamp, other: Source, path: str) -> Step:
    with proposing(other, path) as stored_tree:
        if path != paths.ROOT:
            group = stored_tree.tree.own_way(paths.parent(path))
            path = paths.join(group.path, paths.name(path))
    is_link = other.node(path, follow=False).kind is Kind.LINK
    warnings = [] if is_link else left_behind(other, path)
    with proposing(source, to) as pending:
        place, parents, _ = structure.vacancy(pending, to)
    label = f"Copy {path} of {stamp.file.name} to {place}"
    change = Paste(place, stamp, path)
    return Step(label, (*parents, change), structure.stored_size(other, path), tuple(warnings))
