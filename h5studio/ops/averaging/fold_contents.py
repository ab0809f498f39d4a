"""Learning what each fold holds, and where its plain floats lie in its file."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from h5studio.core import progress
from h5studio.core.errors import ReadError, RefusedError
from h5studio.core.placement import Placement
from h5studio.core.records import Trait
from h5studio.core.source import Source
from h5studio.files.location import OpenSpan
from h5studio.models import Model, read_model
from h5studio.models.reading import list_objects


@dataclass(frozen=True, slots=True)
class FoldContents:
    model: Model
    external_links: tuple[str, ...]  # that lead to something other than a weight of the model
    placement: Placement


def read_contents(sources: Sequence[Source]) -> list[FoldContents]:
    """Folds saved by one program mostly differ in nothing but values, and are then read once."""
    progress.begin("Reading the folds", len(sources), "files")
    found: list[FoldContents] = []
    for source in sources:
        if found and _has_structure(source, found[0]):
            found.append(replace(found[0], model=replace(found[0].model, file=source.file)))
        else:
            found.append(_contents_of(source, found[0] if found else None))
        progress.advance()
    return found


def _contents_of(source: Source, first: FoldContents | None) -> FoldContents:
    source.info().require_whole()
    if obstacle := source.info().not_averageable:
        raise RefusedError(obstacle, file=source.file, advice="Average the plain originals instead")
    nodes = list_objects(source)
    for node in nodes:
        if node.problem and not node.link and node.type is None:
            raise ReadError(node.problem, file=source.file, path=node.path)
    placement = source.placement(nodes)
    if first and placement.digest and placement.digest == first.placement.digest:
        return replace(first, model=replace(first.model, file=source.file), placement=placement)
    model = read_model(source, nodes)
    if not model.weights and not model.missing:
        raise RefusedError(
            "this file holds no weights", file=source.file, advice="Give files of trained models"
        )
    leaving = (node.path for node in nodes if node.link and node.link.file and node.link.leads_to)
    external = tuple(path for path in leaving if not model.weight_at(path))
    return FoldContents(model, external, placement)


def _has_structure(source: Source, first: FoldContents) -> bool:
    info, structure = source.info(), first.placement.structure
    if not structure or Trait.PLACED not in info.traits or info.size != structure[-1].stop:
        return False
    with OpenSpan(first.model.file) as ours, OpenSpan(source.file) as theirs:
        gaps = ((gap.start, len(gap)) for gap in structure if gap)
        return all(ours.read(*gap) == theirs.read(*gap) for gap in gaps)
