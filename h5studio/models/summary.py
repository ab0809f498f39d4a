"""A model's layers as Keras's summary lists them."""

from typing import Any

from h5studio.models.graph import INPUT
from h5studio.models.keras.architecture import settings_of
from h5studio.models.keras.roles import class_from_name, snake_case
from h5studio.models.records import Graph, Layer, Model
from h5studio.models.running.refusals import custom_classes


def listed_layers(graph: Graph) -> list[Layer]:
    """Keras lists no input layer for a Sequential model."""
    return [x for x in graph.layers if (graph.class_name, x.class_name) != ("Sequential", INPUT)]


def summary_of(graph: Graph) -> list[dict[str, Any]]:
    """Ready for JSON, under the author's names."""
    layers = listed_layers(graph)
    names = {layer.name: layer.own_name for layer in layers}
    return [
        {
            "name": layer.own_name,
            "type": layer.class_name,
            "inputs": [names[name] for name in layer.inputs if name in names],
            "output_shape": None if layer.output_shape is None else list(layer.output_shape),
            "parameters": layer.parameters_used,
            "weights": list({w.counts_as or w.path: w.path for w in layer.weights}.values()),
        }
        | ({"layers": summary_of(layer.graph)} if layer.graph else {})
        for layer in layers
    ]


def trainable_count(model: Model) -> int | None:
    """None unless the configuration tells of every weight whether it is trained."""
    if not model.graph_known or model.missing or model.homes:
        return None
    counts: dict[str, int] = {}
    custom = custom_classes(model.config)
    pending = [(x, settings_of(model.config).get("trainable", True)) for x in model.graph.layers]
    while pending:
        layer, outer = pending.pop()
        is_trained = layer.config.get("trainable", outer)
        if layer.graph:
            pending += [(inner, is_trained and outer) for inner in layer.graph.layers]
        elif layer.weights:
            # Versions of Keras disagree on a layer that is thawed inside a frozen one.
            if (is_trained and not outer) or layer.own_name in custom or not _is_plain(layer):
                return None
            if is_trained and layer.kind != "Normalization":
                learned = (w for w in layer.weights if not w.base_role.startswith("moving_"))
                counts |= {weight.counts_as or weight.path: weight.count for weight in learned}
    placed = {weight.path for layer in model.graph.walk() for weight in layer.weights}
    return sum(counts.values()) if all(w.path in placed for w in model.weights) else None


def _is_plain(layer: Layer) -> bool:
    """Whether its `trainable` holds for all its weights but the statistics."""
    own = layer.config.get("trainable", True)
    return (
        bool(class_from_name(snake_case(layer.kind)))
        and not (layer.config.get("lora_rank") or any(w.quantized for w in layer.weights))
        and all(
            not x.graph and x.config.get("trainable", own) == own and _is_plain(x)
            for x in layer.wrapped
        )
    )
