"""Converting the tensors of any format to HDF5, safetensors or npz."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from h5studio.conventions.last_index import RowsInUse
from h5studio.core import paths, progress
from h5studio.core.attribute_names import CONFIG, METADATA, VARIABLES
from h5studio.core.errors import RefusedError, StrPath
from h5studio.core.plans import Outcome, Plan, Report, Sealed, Table
from h5studio.core.records import FileInfo, Node
from h5studio.core.sizes import format_size
from h5studio.core.source import Source
from h5studio.core.text import counted, listed
from h5studio.files.output import Staging, Stamp, check_outputs, remove_leftovers, temporary_in
from h5studio.formats.detect import open_source
from h5studio.formats.keras_archive import KerasArchive, open_weights
from h5studio.formats.keras_shards import KerasShards
from h5studio.formats.keras_zip import write_keras
from h5studio.formats.table import KERAS_WEIGHTS
from h5studio.formats.tensorflow.bundle import OBJECT_GRAPH
from h5studio.hdf5.clone import Clone, create_file
from h5studio.hdf5.reading.files import open_file
from h5studio.hdf5.reading.named_files import protect_named_files
from h5studio.hdf5.tensor_writer import write_attributes
from h5studio.models import Layout, is_model, loader_problem, name_for, read_model
from h5studio.ops.converting.targets import Target, target_of
from h5studio.ops.converting.tensors import Choice, choose, refuse_unreadable, write_chosen

_MADE_OF_HDF5 = ("hdf5", "keras", "keras-shards")


@dataclass(frozen=True, slots=True)
class Conversion:
    file: Path
    target: Target
    dropped: frozenset[str]  # with all below them
    choice: Choice | None  # None where HDF5 is cloned
    count: int
    size: int


def plan(
    file: StrPath,
    out: StrPath,
    *,
    drop_optimizer: bool = False,
    spare_rows: bool = False,
    force: bool = False,
) -> Plan[Conversion]:
    output = Path(out).absolute()
    target = target_of(output)
    with open_source(file) as source:
        info = source.info()
        inputs = tuple(map(Stamp.of, info.files))
        check_outputs([output], inputs, force=force)
        protect_named_files(output, inputs)
        if target is Target.KERAS and info.format != "keras":
            raise RefusedError(
                f"a .keras model needs Keras's configuration, which {info.title} does not have",
                file=output,
                advice="End the name with .weights.h5, .safetensors or .npz",
            )
        progress.begin("Listing the objects")
        nodes = list(source.walk())
        model = read_model(source, nodes) if drop_optimizer or is_model(source) else None
        roots = frozenset(model.optimizer_roots if model and drop_optimizer else ())
        kept = [node for node in nodes if not _is_within(roots, node.path)]
        is_clone = info.format in _MADE_OF_HDF5 and target in (Target.HDF5, Target.KERAS)
        in_use = RowsInUse(source, spare_rows=spare_rows)
        if target in (Target.NPZ, Target.SAFETENSORS):  # which have no place for last_index
            kept = [in_use.trim(node) for node in kept]
        choice = None if is_clone else choose(source, kept, target)
        gone = [node for node in nodes if node.is_dataset and _is_within(roots, node.path)]
        is_untrained = info.format == "graphdef" and source.attrs()[VARIABLES] > 0
        if choice is None:
            if info.format == "keras-shards":
                refuse_unreadable(source, kept)
            _open_hdf5(source, _hdf5_files(source)[0]).close()  # refuses a truncated file
            count = sum(node.is_dataset and not node.link for node in kept)
            size = _cloned_size(source, gone)
        else:
            _refuse_nothing(source, choice, target)
            count, size = len(choice.entries), sum(entry.nbytes for entry in choice.entries)
    check_outputs([output], inputs, force=force, needed_bytes=size * (1 + (target is Target.KERAS)))
    work = Conversion(Path(file).absolute(), target, roots, choice, count, size)
    notes, warnings = _losses(info, work)
    notes += in_use.summary
    warnings += [f"{path}: {text}" for path, text in in_use.warnings.items()]
    if drop_optimizer and not gone:
        notes.append("It holds no optimizer state, so none is dropped.")
    elif model and model.optimizer and not drop_optimizer:
        state = format_size(sum(weight.nbytes for weight in model.optimizer))
        notes.append(f"{state} of it is optimizer state, which only further training needs.")
    layout = model.layout if model else Layout.PLAIN
    if is_clone and target is Target.HDF5 and (problem := loader_problem(output.name, layout)):
        warnings.append(f"{problem}. Name it {name_for(layout, output.name)}.")
    if is_untrained:
        warnings.append("Only constants are written: the trained weights are not in this file.")
    report = Report(
        f"Convert {counted(count, 'tensor')} to {target.title}",
        _facts(info, output, size, gone),
        _tables(choice, gone),
        tuple(notes),
        tuple(warnings),
    )
    return Plan(report, inputs, (output,), Sealed(work), force)


def _is_within(roots: frozenset[str], path: str) -> bool:
    return bool(roots) and not roots.isdisjoint(paths.lineage(path))


def _cloned_size(source: Source, gone: list[Node]) -> int:
    size = source.info().size
    if isinstance(source, KerasArchive):
        size = max(size, source.contents.open(KERAS_WEIGHTS).size)
    return max(0, size - _stored(gone))


def _stored(nodes: list[Node]) -> int:
    own = [node for node in nodes if not node.link and not node.same_as]
    return sum(node.nbytes if node.stored_bytes is None else node.stored_bytes for node in own)


def _refuse_nothing(source: Source, choice: Choice, target: Target) -> None:
    if not choice.entries:
        kinds = listed(list(dict.fromkeys(what for _, what in choice.left_out)), most=3)
        raise RefusedError(
            f"it has no tensor that {target.title} can hold" + f", only {kinds}" * bool(kinds),
            file=source.file,
            advice="Choose another format, or export a dataset as CSV"
            if kinds
            else "Check the file",
        )


def _facts(
    info: FileInfo, output: Path, size: int, gone: list[Node]
) -> tuple[tuple[str, str], ...]:
    facts = [
        ("From", f"{info.file.name or info.file} ({info.title}, {format_size(info.size)})"),
        ("To", f"{output} (about {format_size(size)})"),
    ]
    if gone:
        dropped = f"{counted(len(gone), 'tensor')} of optimizer state, {format_size(_stored(gone))}"
        facts.append(("Dropped", dropped))
    return tuple(facts)


def _tables(choice: Choice | None, gone: list[Node]) -> tuple[Table, ...]:
    choice = choice or Choice()
    dropped = tuple((node.path, format_size(node.nbytes)) for node in gone)
    tables = (
        Table("Left out", ("Object", "What it is"), tuple(choice.left_out)),
        Table("Renamed", ("Tensor", "New name"), tuple(choice.renamed.items())),
        Table("Changed", ("Tensor", "How"), tuple(choice.changed)),
        Table("Dropped", ("Optimizer state", "Size"), dropped),
    )
    return tuple(table for table in tables if table.rows)


def _losses(info: FileInfo, work: Conversion) -> tuple[list[str], list[str]]:
    """Notes on what has no place in the target, and warnings where that is data."""
    notes, warnings, title = [], list(info.warnings), work.target.title
    if info.is_part:
        warnings.append("This is one part of a split file. Merge the parts to convert all of it.")
    if info.format in ("graphdef", "saved_model"):
        notes.append("The graph is not converted, so the result cannot be run by itself.")
    if info.format == "keras" and work.target is not Target.KERAS:
        notes += info.notes[1:]
    if choice := work.choice:
        if lost := [path for path, _ in choice.left_out if path != f"/{OBJECT_GRAPH}"]:
            count = counted(len(lost), "object")
            warnings.append(f"{title} cannot hold {count}, left out: {listed(lost, most=3)}.")
        if choice.renamed:
            notes.append(f"{counted(len(choice.renamed), 'tensor')} renamed. {choice.rule}")
        if names := choice.lost_attributes:
            examples = listed(list(dict.fromkeys(names)), most=4)
            notes.append(
                f"{title} has no place for {counted(len(names), 'attribute')}: {examples}."
            )
    return notes, warnings


def run(plan: Plan[Conversion]) -> Outcome:
    work, (output,) = plan.work.open(), plan.outputs
    notes: list[str] = []
    with Staging(plan.inputs, force=plan.force) as staging, open_source(work.file) as source:
        file = staging.add(output)
        source.verify()
        progress.begin(f"Writing {output.name}", work.size)
        if work.choice is not None:
            write_chosen(source, file, work.target, work.choice)
        elif work.target is Target.KERAS:
            notes = _write_model(source, file, work)
        else:
            notes = _clone(source, file, functools.partial(_is_within, work.dropped))
    written = f"{counted(work.count, 'tensor')}, {format_size(output.stat().st_size)}"
    return Outcome(Report(f"Wrote {output} ({written})", notes=tuple(notes)), (output,))


def _hdf5_files(source: Source) -> list[Path]:
    return source.shards if isinstance(source, KerasShards) else [source.file]


def _open_hdf5(source: Source, file: Path) -> Any:
    return open_weights(file) if isinstance(source, KerasArchive) else open_file(file)


def _clone(
    source: Source, file: Path, skip: Callable[[str], bool], *, documents: bool = True
) -> list[str]:
    first, *others = _hdf5_files(source)
    with _open_hdf5(source, first) as original, create_file(file, like=original) as copy:
        clone = Clone(copy)
        clone.copy(original, skip=skip)
        notes = clone.finish()
        for shard in others:
            with open_file(shard) as original:
                clone = Clone(copy)
                clone.copy(original, skip=skip)
                notes += clone.finish()
        if documents and isinstance(source, KerasArchive):
            items = source.attributes(paths.ROOT)
            write_attributes(copy, [item for item in items if item.name in (CONFIG, METADATA)])
    return notes


def _write_model(source: Source, file: Path, work: Conversion) -> list[str]:
    weights = temporary_in(file.parent)
    try:
        notes = _clone(
            source, weights, functools.partial(_is_within, work.dropped), documents=False
        )
        progress.begin("Packing the model", work.size)
        write_keras(file, work.file, weights)
    finally:
        remove_leftovers([weights])
    return notes
