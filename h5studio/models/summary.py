"""A model's layers as Keras's summary lists them."""

from typing import Any

from h5studio.models.graph import INPUT
from h5studio.models.records import Graph, Layer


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
