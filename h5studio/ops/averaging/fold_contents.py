"""Learning what each fold holds, and where its plain floats lie in its file."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from h5py import h5d

from h5studio.core import progress
from h5studio.core.errors import ReadError, RefusedError
from h5studio.core.records import Kind, Node
from h5studio.core.source import Source
from h5studio.core.text import encode
from h5studio.files.blocks import BlockReader
from h5studio.hdf5.reading.source import Hdf5Source
from h5studio.models import Model, read_model
from h5studio.models.reading import list_objects
from h5studio.ops.averaging.fold import PLAIN_FLOATS, Run

_MOST_COMPARED_BYTES = 16 << 20


@dataclass(frozen=True, slots=True)
class FoldContents:
    model: Model
    external_links: tuple[str, ...]  # that lead to something other than a weight of the model
    runs: dict[str, Run]
    structure: tuple[range, ...] = ()  # all the file's bytes but the values, if they are few
    is_self_contained: bool = False  # and tidy, so that a copy of its bytes stands anywhere


def survey_all(sources: Sequence[Source]) -> list[FoldContents]:
    """Folds saved by one program mostly differ in nothing but values, and are then read once."""
    progress.begin("Reading the folds", len(sources), "files")
    surveys: list[FoldContents] = []
    for source in sources:
        if surveys and _is_plain_file(source) and _has_structure(source.file, surveys[0]):
            surveys.append(replace(surveys[0], model=replace(surveys[0].model, file=source.file)))
        else:
            surveys.append(_survey(source))
        progress.advance()
    return surveys


def _survey(source: Source) -> FoldContents:
    if source.info().is_part:
        raise RefusedError(
            "this is one part of a split file, not a fold",
            file=source.file,
            advice="Merge the parts first",
        )
    nodes = list_objects(source)
    for node in nodes:
        if node.problem and not node.link and node.type is None:
            raise ReadError(node.problem, file=source.file, path=node.path)
    model = read_model(source, nodes)
    if not model.weights and not model.missing:
        raise RefusedError(
            "this file holds no weights", file=source.file, advice="Give files of trained models"
        )
    leaving = (node.path for node in nodes if node.link and node.link.file and node.link.leads_to)
    external = tuple(path for path in leaving if not model.weight_at(path))
    if isinstance(source, Hdf5Source) and _is_plain_file(source):
        return FoldContents(model, external, *_located(source, nodes))
    return FoldContents(model, external, {})


def _is_plain_file(source: Source) -> bool:
    return type(source) is Hdf5Source and source.h5.driver == "sec2" and source.h5.mode == "r"


def _located(
    source: Hdf5Source, nodes: Sequence[Node]
) -> tuple[dict[str, Run], tuple[range, ...], bool]:
    runs, extents, user_block = {}, {}, source.h5.userblock_size
    unplaced = {node.path for node in nodes if node.is_dataset and node.count}
    for node in nodes:
        if node.kind is not Kind.DATASET or node.problem or not node.stored_bytes:
            continue
        progress.working_on(source.file, node.path)
        dataset = h5d.open(source.h5.id, encode(node.path))
        # Behind a user block, "no offset" comes as a number within that block.
        offset = dataset.get_offset() or 0
        if offset <= user_block or node.stored_bytes != node.nbytes or node.shape is None:
            continue
        extents[offset] = offset + node.stored_bytes
        unplaced.discard(node.path)
        standard = PLAIN_FLOATS.get(node.dtype or "")
        if standard is not None and dataset.get_type().equal(standard):
            runs[node.path] = Run(offset, node.shape, np.dtype(node.dtype).newbyteorder("<"))
    starts = sorted(extents)
    ends = [0, *(extents[start] for start in starts)]
    info = source.info()
    gaps = tuple(map(range, ends, [*starts, info.size]))
    # What a link leads to may depend on the folder.
    is_whole = not any(node.link or node.problem for node in nodes)
    is_small = sum(map(len, gaps)) <= _MOST_COMPARED_BYTES
    structure = gaps if is_whole and is_small else ()
    is_closed = not (info.is_being_written or info.is_truncated)
    return runs, structure, bool(structure) and is_closed and not unplaced


def _has_structure(file: Path, first: FoldContents) -> bool:
    if not first.structure or file.stat().st_size != first.structure[-1].stop:
        return False
    with BlockReader(first.model.file) as ours, BlockReader(file) as theirs:
        gaps = ((gap.start, len(gap)) for gap in first.structure if gap)
        return all(ours.read(*gap) == theirs.read(*gap) for gap in gaps)
