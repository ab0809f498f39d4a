"""A SavedModel: a folder with a graph, its signatures and a checkpoint of its variables."""

import functools
import re
from collections.abc import Sequence
from pathlib import Path

from h5studio.core.errors import ReadError
from h5studio.core.records import Attribute, Family, FileInfo, Trait
from h5studio.core.text import decode
from h5studio.files.location import FileSpan, is_file
from h5studio.files.spans import DamageError, blaming, damage_text
from h5studio.formats.protobuf import LENGTH_PATTERN, repeated
from h5studio.formats.tensor_tree import GRAPH_LOST, TensorSource, total_size
from h5studio.formats.tensorflow.bundle import OBJECT_GRAPH, Bundle
from h5studio.formats.tensorflow.graph import Graph, keras_config, served_outputs, signatures
from h5studio.formats.tensorflow.graphdef import (
    CONSTANTS_NOTE,
    graph_facts,
)

# Schema version 1, then a meta graph.
_SAVED_MODEL = re.compile(rb"\x08\x01\x12%b[\x0a\x12]" % LENGTH_PATTERN)


def recognises(path: Path, head: bytes) -> bool:
    if not head:
        parts = ("saved_model.pb", "variables/variables.index")
        return any(is_file(path / part) for part in parts)
    if path.name in ("fingerprint.pb", "keras_metadata.pb"):
        return is_file(path.with_name("saved_model.pb"))
    return _SAVED_MODEL.match(head) is not None


class _SavedModel(TensorSource):
    graph: Graph

    def word_lists(self) -> dict[str, Sequence[str]]:
        """A lookup table is filled from a constant, so no variable holds its words."""
        with blaming(self.file):
            return {
                f"the constant {x.name}": [decode(word) for word in x.read((range(x.shape[0]),))]
                for x in self.graph.constants
                if x.read and x.type and x.type.family is Family.TEXT and x.shape
                if len(x.shape) == 1 and x.shape[0] > 1 and not x.name.startswith("save")
            }


def open_source(path: Path) -> TensorSource:
    folder = path if path.is_dir() else path.parent
    is_companion = path.name in ("fingerprint.pb", "keras_metadata.pb")
    model = folder / "saved_model.pb" if path.is_dir() or is_companion else path
    index = folder / "variables" / "variables.index"
    bundle = Bundle(index) if index.is_file() else None
    warnings = list(bundle.warnings) if bundle else []
    try:
        graph, attributes, facts = _read_saved_graph(model)
    except ReadError as error:
        if not bundle:
            raise
        graph, attributes, facts = Graph(b""), [], ()
        warnings.append(f"The graph in {model.name} cannot be read: {error.explanation}")
    metadata = folder / "keras_metadata.pb"
    if metadata.is_file():
        try:
            attributes += keras_config(FileSpan(metadata))
        except DamageError as error:
            warnings.append(f"{metadata.name} cannot be read: {damage_text(error)}")
    if bundle:
        note = "A SavedModel holds a graph, its signatures and the values of its variables."
    elif graph.variables:
        note = f"This is a SavedModel without its trained weights. {CONSTANTS_NOTE}"
        warnings.append(
            f"variables/variables.index is missing. Put its folder beside {model.name}."
        )
    else:
        note = "This SavedModel has no variables: any weights are frozen into the constants shown."
    own = [file for file in (model, metadata) if file.is_file()]
    files = (*own, *(bundle.files if bundle else ()))
    title = "TensorFlow SavedModel"
    info = FileInfo(
        path,
        "saved_model",
        title,
        total_size(files),
        files,
        (note,),
        tuple(warnings),
        facts,
        traits=Trait.MODEL | Trait.VARIABLES,
        unconverted=(GRAPH_LOST,),
        expendable=(f"/{OBJECT_GRAPH}",),
    )
    tensors = bundle.tensors if bundle else graph.constants
    computation = functools.partial(graph.computation, tensors)
    source = _SavedModel(
        info, tensors, lambda: attributes, ordered=not bundle, computation=computation
    )
    source.graph = graph
    return source


def _read_saved_graph(model: Path) -> tuple[Graph, list[Attribute], tuple[tuple[str, str], ...]]:
    with blaming(model):
        metas = list(repeated(FileSpan(model), 2))
        if not metas:
            raise DamageError("it holds no graph")
        graph, about = Graph(metas[0].payload(2), served_outputs(metas[0])), metas[0].message(1)
        facts = (("TensorFlow version", about.text(5)), ("Tags", ", ".join(about.texts(4))))
        return graph, [*signatures(metas), *graph.attributes()], (*facts, *graph_facts(graph))
