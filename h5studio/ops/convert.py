"""Converting the tensors of any format to HDF5, safetensors, PyTorch or npz."""

from dataclasses import dataclass
from pathlib import Path

from h5studio.conventions.decoded import decoded, decoding_of
from h5studio.conventions.rows_in_use import RowsInUse
from h5studio.core import progress
from h5studio.core.errors import RefusedError, StrPath
from h5studio.core.output_values import Alterations
from h5studio.core.plans import Outcome, Report, Sealed, Table
from h5studio.core.records import FileInfo, Node, Trait
from h5studio.core.sizes import format_size
from h5studio.core.source import Source
from h5studio.core.text import counted, listed
from h5studio.files.output import Staging
from h5studio.files.plan import Plan
from h5studio.files.stamps import Stamp
from h5studio.formats.detect import format_of, open_source
from h5studio.formats.table import Format, format_named
from h5studio.formats.tensor_tree import total_size
from h5studio.hdf5.protection import protected
from h5studio.models import Layout, is_model, loader_problem, name_for, read_model
from h5studio.models.keras.averages import AVERAGES_DROPPED, keeps_averages
from h5studio.ops.table import CONVERT
from h5studio.ops.tensor_list import Choice, can_copy, choose, write_chosen


@dataclass(frozen=True, slots=True)
class Conversion:
    file: Path
    target: Format
    dropped: frozenset[str]  # with all below them
    choice: Choice | None  # None where the file is copied
    count: int
    size: int


@protected
def plan(
    file: StrPath,
    out: StrPath,
    *,
    drop_optimizer: bool = False,
    spare_rows: bool = False,
    force: bool = False,
) -> Plan[Conversion]:
    output = Path(out).absolute()
    target = _target_of(output, file)
    writer = target.module.writer()
    with open_source(file) as source:
        info = source.info()
        inputs = tuple(map(Stamp.of, info.files))
        advice = "End the name with .weights.h5, .safetensors or .npz"
        is_copy = can_copy(target, source, output, advice)
        progress.begin("Listing the objects")
        nodes = list(source.walk())
        model = read_model(source, nodes) if drop_optimizer or is_model(source) else None
        roots = frozenset(model.optimizer_roots if model and drop_optimizer else ())
        drops = Alterations(roots).drops
        kept = [node for node in nodes if not drops(node.path)]
        gone = [node for node in nodes if node.is_dataset and drops(node.path)]
        if model and gone and not model.weights:
            raise RefusedError(
                "all its tensors look like optimizer state, so no weights would be left",
                file=source.file,
                advice=f"Leave out {CONVERT.option('drop_optimizer')}",
            )
        files = writer.outputs(source, output) if is_copy else (output,)
        in_use = RowsInUse(source, spare_rows=spare_rows)
        if is_copy:
            writer.check_copy(source)
            choice, count = None, sum(node.is_dataset and not node.link for node in kept)
            unpacked = sum(original.size for original in source.originals())
            size = max(0, max(info.size, unpacked) - _stored(gone))
        else:
            if not writer.is_tree:  # and so has no place for last_index
                kept = [in_use.trim(node) for node in kept]
            choice = choose(source, kept, writer)
            _refuse_nothing(source, choice, target)
            count, size = len(choice.entries), sum(entry.nbytes for entry in choice.entries)
        drops_averages = model and gone and keeps_averages(source, model)
        is_flat = choice and choice.lost_attributes
        scaled = [x.path for x in kept if is_flat and x.is_dataset and source.scaling(x.path)]
        encoded = _encoded(source, kept) if is_flat and not scaled else []
    work = Conversion(Path(file).absolute(), target, roots, choice, count, size)
    notes, warnings = _losses(info, work)
    if scaled:
        warnings.append(
            f"{target.title} has no place for the scales of {listed(scaled, most=3)}, "
            "so their real values are lost. Convert to HDF5, which keeps the scales."
        )
    if encoded:
        warnings.append(
            f"Written as stored, without the attributes that decode them: {listed(encoded)}. "
            "Export writes a dataset's decoded values."
        )
    notes += in_use.summary
    warnings += [f"{path}: {text}" for path, text in in_use.warnings.items()]
    if drop_optimizer and not gone:
        notes.append("It holds no optimizer state, so none is dropped.")
    elif model and model.optimizer and not drop_optimizer:
        state = format_size(sum(weight.nbytes for weight in model.optimizer))
        notes.append(f"{state} of it is optimizer state, which only further training needs.")
    if drops_averages:
        warnings.append(AVERAGES_DROPPED)
    layout = model.file_layout if model else Layout.PLAIN
    if is_copy and target.is_native and (problem := loader_problem(output.name, layout)):
        warnings.append(f"{problem}. Name it {name_for(layout, output.name)}.")
    if Trait.UNTRAINED in info.traits:
        warnings.append("Only constants are written: the trained weights are not in this file.")
    report = Report(
        f"Convert {counted(count, 'tensor')} to {target.title}",
        _facts(info, output, size, gone),
        _tables(choice, gone),
        tuple(notes),
        tuple(warnings),
    )
    return Plan(report, inputs, files, Sealed(work), force, needed_bytes=size * writer.room)


def _encoded(source: Source, nodes: list[Node]) -> list[str]:
    view = decoded(source)
    found = (decoding_of(view, node.path) for node in nodes)
    return [each.stored.path for each in found if each and each.changes_values]


def _target_of(output: Path, file: StrPath) -> Format:
    target = format_named(output)
    if target and not target.is_written:
        target = format_named(output, format_of(file))
    if target is None or not target.is_written:
        raise RefusedError(
            "its name does not say which format to write",
            file=output,
            advice="End it with .h5, .safetensors, .pt or .npz; to write one dataset as .npy "
            "or CSV, use Export",
        )
    return target


def _stored(nodes: list[Node]) -> int:
    own = [node for node in nodes if not node.link and not node.same_as]
    return sum(node.nbytes if node.stored_bytes is None else node.stored_bytes for node in own)


def _refuse_nothing(source: Source, choice: Choice, target: Format) -> None:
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
    notes: list[str] = []
    warnings, title = list(info.warnings), work.target.title
    if info.is_part:
        warnings.append("This is one part of a split file. Merge the parts to convert all of it.")
    if info.format != work.target.key:
        notes += info.unconverted
    if choice := work.choice:
        if lost := [path for path, _ in choice.left_out if path not in info.expendable]:
            count = counted(len(lost), "object")
            warnings.append(f"{title} cannot hold {count}, left out: {listed(lost, most=3)}.")
        if choice.renamed:
            rule = work.target.module.writer().naming_rule
            notes.append(f"{counted(len(choice.renamed), 'tensor')} renamed. {rule}")
        if names := choice.lost_attributes:
            examples = listed(list(dict.fromkeys(names)), most=4)
            notes.append(
                f"{title} has no place for {counted(len(names), 'attribute')}: {examples}."
            )
    return notes, warnings


def run(plan: Plan[Conversion]) -> Outcome:
    work, output = plan.work.open(), plan.outputs[0]
    writer = work.target.module.writer()
    notes: list[str] = []
    with Staging(plan.inputs, force=plan.force) as staging, open_source(work.file) as source:
        source.verify()
        progress.begin(f"Writing {output.name}", work.size)
        if work.choice is None:
            notes = writer.stage(source, output, staging.add, Alterations(work.dropped))
        else:
            write_chosen(source, staging.add(output), writer, work.choice)
    written = f"{counted(work.count, 'tensor')}, {format_size(total_size(plan.outputs))}"
    return Outcome(Report(f"Wrote {output} ({written})", notes=tuple(notes)), (output,))
