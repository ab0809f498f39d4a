"""Checkpoints, SavedModels and graphs as sources, each saying what it holds and lacks."""

import functools
from pathlib import Path

from h5studio.core.errors import NotFoundError, ReadError
from h5studio.core.numpy_types import TEXT
from h5studio.core.records import Attribute, FileInfo
from h5studio.core.text import counted
from h5studio.files.output import Stamp
from h5studio.files.spans import DamageError, FileSpan
from h5studio.formats.tensor_tree import TensorSource, blaming, damage_text, total_size
from h5studio.formats.tensorflow.bundle import OBJECT_GRAPH, Bundle
from h5studio.formats.tensorflow.graph import Graph, keras_config, served_outputs, signatures
from h5studio.formats.tensorflow.locate import STATE_FILE, find_index
from h5studio.formats.tensorflow.protobuf import Message, repeated

_CONSTANTS = "The tensors shown are the graph's constants."


def open_checkpoint(path: Path) -> TensorSource:
    index, notes = find_index(path)
    meta = index.with_suffix(".meta")
    if not index.is_file():
        if path == meta:
            return _open_meta_graph(meta, index)
        raise NotFoundError(
            f"this is part of a TensorFlow checkpoint whose index, {index.name}, is missing",
            file=path,
            advice="Put that file in the same folder; it has the names and shapes",
        )
    bundle = Bundle(index)
    version = 2 if any(tensor.name == OBJECT_GRAPH for tensor in bundle.tensors) else 1
    has_meta = meta.is_file()
    graph = f"the graph is in {meta.name}" if has_meta else "it has no graph"
    notes.insert(0, f"A checkpoint holds the values of variables; {graph}.")
    # The `checkpoint` file decides which one is read, so a change to it is a change to this source.
    state = path / STATE_FILE if path.is_dir() else path
    files = tuple(dict.fromkeys([*bundle.files, *filter(Path.is_file, (meta, state))]))
    title = f"TensorFlow {version} checkpoint"
    info = FileInfo(
        path, "tf-checkpoint", title, total_size(files), files, tuple(notes), tuple(bundle.warnings)
    )

    @functools.cache
    def attributes() -> list[Attribute]:
        try:
            return Graph(_read_message(meta).payload(2)).attributes() if has_meta else []
        except DamageError as error:
            return [Attribute(meta.name, None, TEXT, None, damage_text(error))]

    return TensorSource(info, bundle.tensors, attributes)


def _read_message(file: Path) -> Message:
    return Message.of(FileSpan(Stamp.of(file)))


def _open_meta_graph(meta: Path, index: Path) -> TensorSource:
    with blaming(meta):
        graph = Graph(_read_message(meta).payload(2))
    notes = (
        f"This is the graph of a checkpoint and has no trained weights: they are in {index.name} "
        f"and its data files, which are not in this folder. {_CONSTANTS}",
    )
    return _graph_source(meta, "TensorFlow MetaGraph", graph, notes)


def open_graph(file: Path) -> TensorSource:
    with blaming(file):
        graph = Graph(FileSpan(Stamp.of(file)))
    if graph.variables:
        note = (
            f"This is a plain graph, with no trained weights: the values of its "
            f"{counted(graph.variables, 'variable')} are in a checkpoint. {_CONSTANTS}"
        )
        return _graph_source(file, "TensorFlow graph", graph, (note,))
    note = "This graph has no variables: any weights are frozen into the constants shown."
    return _graph_source(file, "Frozen TensorFlow graph", graph, (note,))


def _graph_source(file: Path, title: str, graph: Graph, notes: tuple[str, ...]) -> TensorSource:
    size = total_size([file])
    info = FileInfo(file, "graphdef", title, size, (file,), notes, facts=_graph_facts(graph))
    return TensorSource(
        info, graph.constants, graph.attributes, ordered=True, computation=graph.computation
    )


def _graph_facts(graph: Graph) -> tuple[tuple[str, str], ...]:
    counts = {"Nodes": graph.node_count, "Functions": graph.functions}
    return tuple((label, f"{count:,}") for label, count in counts.items() if count)


def open_saved_model(path: Path) -> TensorSource:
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
            attributes += keras_config(FileSpan(Stamp.of(metadata)))
        except DamageError as error:
            warnings.append(f"{metadata.name} cannot be read: {damage_text(error)}")
    if bundle:
        note = "A SavedModel holds a graph, its signatures and the values of its variables."
    elif graph.variables:
        note = f"This is a SavedModel without its trained weights. {_CONSTANTS}"
        warnings.append(
            f"variables/variables.index is missing. Put its folder beside {model.name}."
        )
    else:
        note = "This SavedModel has no variables: any weights are frozen into the constants shown."
    own = [file for file in (model, metadata) if file.is_file()]
    files = (*own, *(bundle.files if bundle else ()))
    title = "TensorFlow SavedModel"
    info = FileInfo(
        path, "saved_model", title, total_size(files), files, (note,), tuple(warnings), facts
    )
    tensors = bundle.tensors if bundle else graph.constants
    computation = functools.partial(graph.computation, tensors)
    return TensorSource(
        info, tensors, lambda: attributes, ordered=not bundle, computation=computation
    )


def _read_saved_graph(model: Path) -> tuple[Graph, list[Attribute], tuple[tuple[str, str], ...]]:
    with blaming(model):
        metas = list(repeated(FileSpan(Stamp.of(model)), 2))
        if not metas:
            raise DamageError("it holds no graph")
        graph, about = Graph(metas[0].payload(2), served_outputs(metas[0])), metas[0].message(1)
        facts = (("TensorFlow version", about.text(5)), ("Tags", ", ".join(about.texts(4))))
        return graph, [*signatures(metas), *graph.attributes()], (*facts, *_graph_facts(graph))
