"""Renaming or removing a layer in the JSON with which Keras describes a whole model.

Only the outermost model is touched: a nested one has names of its own. An empty new name removes.
"""

from collections.abc import Callable, Iterator
from typing import Any

_BY_OUTPUT = ("loss", "loss_weights", "metrics", "weighted_metrics", "sample_weight_mode")


class CannotRemoveError(Exception):
    pass


def edit_model(model: Any, old: str, new: str) -> None:
    body = model["config"]
    layers = body if isinstance(body, list) else body["layers"]
    layer = next((item for item in layers if item["config"].get("name") == old), None)
    if layer is None:
        return
    wiring = [item.get("inbound_nodes") for item in layers]
    if isinstance(body, dict):
        wiring += [body.get("input_layers"), body.get("output_layers")]
    uses = [end for end in _ends(wiring) if end[0] == old]
    if new:
        layer["config"]["name"] = new
        layer.update({"name": new} if "name" in layer else {})
        for end in uses:
            end[0] = new
        return
    feeds = list(_ends(layer.get("inbound_nodes")))
    if uses and (len(feeds) != 1 or any(end[1:3] != [0, 0] for end in uses)):
        raise CannotRemoveError("it does not have exactly one input to pass on")
    if layers[0] is layer and any(key.startswith("batch_") for key in layer["config"]):
        raise CannotRemoveError("it gives the model's input shape")
    for end in uses:
        end[:3] = feeds[0][:3]
    layers.remove(layer)


def edit_training(config: Any, old: str, new: str) -> None:
    for key in _BY_OUTPUT:
        by_name = config.get(key)
        if isinstance(by_name, dict) and old in by_name and "class_name" not in by_name:
            renamed = {new if name == old else name: value for name, value in by_name.items()}
            config[key] = {name: value for name, value in renamed.items() if name}


def _ends(value: Any) -> Iterator[list[Any]]:
    """Every mention of a layer's output: its name, the call's number and the tensor's."""
    if isinstance(value, list) and [type(item) for item in value[:3]] == [str, int, int]:
        yield value
    for item in value.values() if isinstance(value, dict) else value or ():
        if isinstance(item, list | dict):
            yield from _ends(item)


EDITORS: dict[str, Callable[[Any, str, str], None]] = {
    "model_config": edit_model,
    "training_config": edit_training,
}
