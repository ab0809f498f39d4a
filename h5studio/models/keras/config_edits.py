"""Renaming or removing a layer in the JSON with which Keras describes a whole model.

Only one model is touched: a nested one has names of its own. An empty new name removes.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from h5studio.core.attribute_names import CONFIG
from h5studio.models.keras.architecture import entries_of, mentions, settings_of

_BY_OUTPUT = ("loss", "loss_weights", "metrics", "weighted_metrics", "sample_weight_mode")


class _CannotRemoveError(Exception):
    pass


def edited(
    name: str, text: str, renamed: Mapping[str, str], within: Sequence[str] = ()
) -> tuple[str, list[str]]:
    """The new text of one of the `EDITORS`' attributes, or nothing if it stays; and warnings.

    `within` names the nested models that lead to the layers.
    """
    config, warnings = json.loads(text), []
    untouched = json.dumps(config)
    for old, new in renamed.items():
        try:
            model = config
            for outer in within:
                model = {item["config"].get("name"): item for item in entries_of(model)}[outer]
            EDITORS[name](model, old, new)
            _edit_training(settings_of(model, "compile_config"), old, new)
        except _CannotRemoveError as error:
            warnings.append(f"model_config still holds the layer {old}, because {error}.")
        except (AttributeError, LookupError, TypeError):
            warnings.append(f"{name} is not as Keras writes it, and still names {old}.")
    text = json.dumps(config)
    return "" if text == untouched else text, warnings


def _edit_model(model: Any, old: str, new: str) -> None:
    layers = entries_of(model)
    if not layers:
        raise LookupError
    layer = next((item for item in layers if item["config"].get("name") == old), None)
    if layer is None:
        return
    wiring = [item.get("inbound_nodes") for item in layers]
    wiring += [settings_of(model).get(key) for key in ("input_layers", "output_layers")]
    uses = [end for end in mentions(wiring) if end[0] == old]
    if new:
        layer["config"]["name"] = new
        layer.update({"name": new} if "name" in layer else {})
        for end in uses:
            end[0] = new
        return
    feeds = list(mentions(layer.get("inbound_nodes")))
    if uses and (len(feeds) != 1 or any(end[1:3] != [0, 0] for end in uses)):
        raise _CannotRemoveError("it does not have exactly one input to pass on")
    if layers[0] is layer and any(key.startswith("batch_") for key in layer["config"]):
        raise _CannotRemoveError("it gives the model's input shape")
    for end in uses:
        end[:3] = feeds[0][:3]
    layers.remove(layer)


def _edit_training(config: Any, old: str, new: str) -> None:
    for key in _BY_OUTPUT:
        by_name = config.get(key)
        if isinstance(by_name, dict) and old in by_name and "class_name" not in by_name:
            renamed = {new if name == old else name: value for name, value in by_name.items()}
            config[key] = {name: value for name, value in renamed.items() if name}


EDITORS: dict[str, Callable[[Any, str, str], None]] = {
    CONFIG: _edit_model,
    "training_config": _edit_training,
}
