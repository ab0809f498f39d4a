"""A model's layers and totals, as `h5studio layers` gives them."""

from typing import Any

from h5studio.core import progress
from h5studio.core.errors import RefusedError
from h5studio.core.source import Source
from h5studio.core.text import counted, listed
from h5studio.models import Model, is_model, list_objects, read_model
from h5studio.models.reading import UNORDERED
from h5studio.models.summary import summary_of, trainable_count


def list_layers(source: Source) -> tuple[str, dict[str, Any], int | None, list[str]]:
    """A heading, the layers ready for JSON, the trainable parameters if known, and warnings."""
    info = source.info()
    info.require_whole()
    progress.begin("Listing layers")
    nodes = list_objects(source)
    model = read_model(source, nodes) if is_model(source, nodes) else None
    if model is None or not (model.graph.layers or model.missing):
        raise RefusedError(
            "no layers of a model were found in this file",
            file=source.file,
            advice="To see what it holds, use h5studio ls",
        )
    found: dict[str, Any] = {"parameters": model.parameters, "layers": summary_of(model.graph)}
    # Wiring gives the order that the names do not.
    notes = [x for x in model.notes if not (model.graph.is_wired and x.startswith(UNORDERED))]
    if notes := [*_wiring_notes(model), *notes]:
        found["notes"] = notes
    warnings = list(info.warnings)
    if lost := [*model.missing, *(n.path for n in nodes if n.problem and n.type is None)]:
        lost = list(dict.fromkeys(lost))
        warnings.append(
            f"The counts leave out {counted(len(lost), 'object')} that the file names but does "
            f"not give: {listed(lost, most=3)}."
        )
    name = f': "{model.graph.name}"' if model.graph.name else ""
    return model.title + name, found, trainable_count(model), warnings


def _wiring_notes(model: Model) -> list[str]:
    graphs = [x.graph for x in model.graph.layers if x.graph] if len(model.homes) > 1 else []
    if all(graph.is_wired for graph in graphs or [model.graph]):
        return []
    return ["This file has no wiring: it does not say what feeds each layer, nor its output shape."]
