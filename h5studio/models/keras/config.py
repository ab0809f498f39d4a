"""Keras's JSON configuration, flattened into wired layers."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from h5studio.core.attribute_names import CONFIG
from h5studio.core.text import decode
from h5studio.models.keras.roles import snake_case
from h5studio.models.records import Layer

MAX_NESTING = 200


def text_of(value: Any) -> str | None:
    """The text of an attribute that holds one string, however it is stored."""
    if getattr(value, "size", None) == 1:
        value = value.item()
    return decode(value) if isinstance(value, str | bytes) else None


def read_documents(attrs: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The attributes that are JSON objects, and notes on a configuration that is not."""
    documents, notes = {}, []
    for name, value in attrs.items():
        text = (text_of(value) or "").encode("utf-8", "surrogatepass")
        try:
            document = json.loads(text) if b"{" in text else None
        except (ValueError, RecursionError):
            document = None
        if isinstance(document, dict) and _is_shallow(document):
            documents[name] = document
        elif name == CONFIG:
            notes.append(
                f"The model's configuration is not JSON of at most {MAX_NESTING} levels, "
                "so classes and connections are not taken from it."
            )
    return documents, notes


def _is_shallow(document: Any) -> bool:
    level = [document]
    for _ in range(MAX_NESTING):
        level = [
            child
            for item in level
            for child in (item.values() if isinstance(item, dict) else item)
            if isinstance(child, dict | list)
        ]
        if not level:
            return True
    return False


def outline(config: Any) -> list[Layer]:
    """The layers of a configuration in order, without weights, each with its Keras 3 path."""
    return _flatten(config, "", "", ())[0] if isinstance(config, dict) else []


def _children(entry: Mapping[str, Any]) -> list[dict[str, Any]]:
    settings = entry.get("config")
    listed = settings.get("layers") if isinstance(settings, dict) else settings
    if not isinstance(listed, list):
        return []
    return [child for child in listed if isinstance(child, dict) and "class_name" in child]


def _flatten(
    model: Mapping[str, Any], prefix: str, path: str, feeding: tuple[str, ...] | None
) -> tuple[list[Layer], tuple[str, ...]]:
    """The layers of one model and the names of its outputs."""
    children = _children(model)
    is_chain = not any("inbound_nodes" in child for child in children)
    is_wired = not is_chain or model.get("class_name") == "Sequential"
    layers: list[Layer] = []
    outputs: dict[str, tuple[str, ...]] = {}
    classes: Counter[str] = Counter()
    previous = feeding
    for child in children:
        settings = child["config"] if isinstance(child.get("config"), dict) else {}
        class_name = str(child["class_name"]).rpartition(">")[2]
        key = snake_case(class_name)
        own_path = f"{path}/layers/{key}" + (f"_{classes[key]}" if classes[key] else "")
        classes[key] += 1
        own = str(child.get("name") or settings.get("name") or own_path.rpartition("/")[2])
        inputs = previous if is_wired else None
        if not is_chain:
            sources = list(_sources(child.get("inbound_nodes")))
            inputs = tuple(name for s in sources for name in outputs.get(s, (prefix + s,)))
            inputs = inputs or feeding
        layer = Layer(prefix + own, class_name, own_path, (), settings, inputs)
        if _children(child) and class_name != "Merge":
            inner, outputs[own] = _flatten(child, layer.name + "/", own_path, inputs)
            layers += inner
        elif class_name == "InputLayer" and prefix:
            outputs[own] = inputs or ()
        else:
            layers.append(replace(layer, path="") if class_name == "InputLayer" else layer)
            outputs[own] = (layer.name,)
        previous = outputs[own]
    settings = model["config"] if isinstance(model.get("config"), dict) else {}
    ends = [name for s in _sources(settings.get("output_layers")) for name in outputs.get(s, ())]
    return layers, tuple(ends or previous or ())


def _sources(inbound: Any) -> Iterator[str]:
    """Every Keras names a tensor by a list that starts with a layer's name and two numbers."""
    if isinstance(inbound, list):
        if [type(item) for item in inbound[:3]] == [str, int, int]:
            yield inbound[0]
        for item in inbound:
            yield from _sources(item)
    elif isinstance(inbound, dict):
        yield from _sources(list(inbound.values()))
