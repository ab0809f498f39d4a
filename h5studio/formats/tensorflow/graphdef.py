"""A TensorFlow graph, frozen or plain, whose tensors are its constants."""

import re
from pathlib import Path

from h5studio.core.records import FileInfo, Trait
from h5studio.core.text import counted
from h5studio.files.location import FileSpan
from h5studio.files.spans import blaming
from h5studio.formats.protobuf import LENGTH_PATTERN
from h5studio.formats.tensor_tree import GRAPH_LOST, TensorSource, total_size
from h5studio.formats.tensorflow.graph import Graph

CONSTANTS_NOTE = "The tensors shown are the graph's constants."
# A node, which starts with its name and its operation.
_GRAPH = re.compile(
    rb"\x0a%b\x0a[\x80-\xff]?[\x01-\x7f][!-~]+\x12[\x01-\x7f][A-Za-z_]" % LENGTH_PATTERN
)


def recognises(path: Path, head: bytes) -> bool:
    return _GRAPH.match(head) is not None


def open_source(file: Path) -> TensorSource:
    with blaming(file):
        graph = Graph(FileSpan(file))
    if graph.variables:
        note = (
            f"This is a plain graph, with no trained weights: the values of its "
            f"{counted(graph.variables, 'variable')} are in a checkpoint. {CONSTANTS_NOTE}"
        )
        return graph_source(file, "TensorFlow graph", graph, (note,))
    note = "This graph has no variables: any weights are frozen into the constants shown."
    return graph_source(file, "Frozen TensorFlow graph", graph, (note,))


def graph_source(file: Path, title: str, graph: Graph, notes: tuple[str, ...]) -> TensorSource:
    size = total_size([file])
    traits = Trait.MODEL | Trait.CONSTANTS | (Trait.UNTRAINED if graph.variables else Trait.NONE)
    info = FileInfo(
        file,
        "graphdef",
        title,
        size,
        (file,),
        notes,
        facts=graph_facts(graph),
        traits=traits,
        unconverted=(GRAPH_LOST,),
    )
    return TensorSource(
        info, graph.constants, graph.attributes, ordered=True, computation=graph.computation
    )


def graph_facts(graph: Graph) -> tuple[tuple[str, str], ...]:
    counts = {"Nodes": graph.node_count, "Functions": graph.functions}
    return tuple((label, f"{count:,}") for label, count in counts.items() if count)
