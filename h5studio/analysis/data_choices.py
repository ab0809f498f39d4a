"""What a wizard offers to pick from: datasets, a model's inputs and labels, layers and folds."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from h5studio.analysis.listing import nodes_at
from h5studio.core import paths
from h5studio.core.errors import Error
from h5studio.core.records import Family, Node
from h5studio.core.source import Source
from h5studio.core.text import shape_text
from h5studio.formats.detect import open_source
from h5studio.models import is_model, read_model
from h5studio.models.keras import config
from h5studio.models.keras.architecture import read_graph
from h5studio.models.records import Input

_MOST_OBJECTS = 5000
_LABELS = re.compile(r"(^|_)(y|labels?|targets?)($|_)", re.I)


@dataclass(frozen=True, slots=True)
class DataChoices:
    datasets: tuple[tuple[str, str], ...]  # each a path, and its shape and type
    inputs: tuple[tuple[str, str | None], ...]  # the model's, each with the likeliest dataset
    labels: str | None


def data_choices(data: Path, models: Sequence[Path]) -> DataChoices:
    """The first of `models` that states its inputs decides how many there are."""
    with open_source(data) as source:
        nodes = datasets_of(source)
    wanted = next(filter(None, map(_inputs_of, models)), (Input(),))
    likeliest = likeliest_inputs(nodes, wanted)
    taken = [node for node in likeliest if node]
    inputs = [
        (x.name, node.path if node else None) for x, node in zip(wanted, likeliest, strict=True)
    ]
    counts = {node.shape[0] for node in taken if node.shape}
    labels = [x for x in nodes if x not in taken and _is_labels(x) and (x.shape or ())[0] in counts]
    return DataChoices(
        tuple((x.path, _remark(x)) for x in nodes),
        tuple(inputs),
        labels[0].path if len(labels) == 1 else None,
    )


def every_dataset(source: Source) -> tuple[list[tuple[str, str]], str]:
    """Each path with its shape and type, and a note if there may be more."""
    nodes = [*islice(source.walk(), _MOST_OBJECTS)]
    found = [(x.path, _remark(x)) for x in nodes if x.is_dataset and not x.problem]
    note = f"Only the first {_MOST_OBJECTS:,} objects are listed. Type or drag in any other."
    return found, note * (len(nodes) == _MOST_OBJECTS)


def weighted_layers(source: Source) -> tuple[list[tuple[str, str]], str]:
    """Each layer's name, with its class and size. As `every_dataset`, but it lists all."""
    layers = [layer for layer in read_model(source).layers if layer.name and layer.weights]
    return [(x.name, f"{x.class_name}  {x.parameters_used:,}".strip()) for x in layers], ""


def likely_folds(files: Sequence[Path]) -> list[Path]:
    """The first of these that is a model, and the others with its format and shapes."""
    found: dict[object, list[Path]] = {}
    for file in files:
        with suppress(Error), open_source(file) as source:
            if is_model(source):
                layers = read_model(source).layers
                shapes = sorted(weight.shape for layer in layers for weight in layer.weights)
                found.setdefault((source.info().format, *shapes), []).append(file)
    return next(iter(found.values()), [])


def root_datasets(source: Source) -> list[tuple[str, str]]:
    names = source.names(paths.ROOT, _MOST_OBJECTS)
    nodes = nodes_at(source, [paths.join(paths.ROOT, name) for name in names])
    return [(x.name, _remark(x)) for x in nodes if x.is_dataset and x.shape]


def _remark(node: Node) -> str:
    return f"{shape_text(node.shape)}  {node.type.name if node.type else ''}"


def datasets_of(source: Source) -> list[Node]:
    """Those with rows of numbers."""
    return [node for node in islice(source.walk(), _MOST_OBJECTS) if _holds_rows(node)]


def titled(nodes: Sequence[Node]) -> list[tuple[str, str]]:
    return [(f"{x.path}  ({shape_text(x.shape or ())})", x.path) for x in nodes]


def likeliest_inputs(nodes: Sequence[Node], inputs: Sequence[Input]) -> list[Node | None]:
    taken: list[Node | None] = []
    for wanted in inputs:
        fitting = [node for node in nodes if node not in taken and fits(node, wanted)]
        fitting.sort(key=lambda node: (paths.name(node.path) != wanted.name, _is_labels(node)))
        taken.append(fitting[0] if fitting else None)
    return taken


def _inputs_of(file: Path) -> tuple[Input, ...]:
    if (configuration := config.read_file(file, "Choose a model")) is not None:
        return read_graph(configuration).inputs
    with open_source(file) as source:
        return read_model(source).graph.inputs


def _holds_rows(node: Node) -> bool:
    numbers = Family.FLOAT, Family.INTEGER, Family.BOOL
    return bool(node.is_dataset and node.shape and node.type and node.type.family in numbers)


def _is_labels(node: Node) -> bool:
    return bool(_LABELS.search(paths.name(node.path)))


def fits(node: Node, wanted: Input) -> bool:
    given, stated = ([n for n in (x or ())[1:] if n != 1] for x in (node.shape, wanted.shape))
    return not wanted.shape or (
        len(given) == len(stated)
        and all(a in (None, b) for a, b in zip(stated, given, strict=True))
    )
