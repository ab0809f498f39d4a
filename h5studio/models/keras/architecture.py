"""The graph that a configuration of Keras 1, 2 or 3 describes.

Nothing here fails on a configuration that is not as Keras writes it: the graph is then not wired.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from h5studio.core.computation import Dims
from h5studio.models.graph import INPUT, fed_to_model
from h5studio.models.keras import spellings
from h5studio.models.keras.roles import snake_case
from h5studio.models.records import OUTSIDE, Call, Graph, Input, Layer, Port, ports_in
from h5studio.models.shapes import as_dims, has_rule

Entry = dict[str, Any]  # a layer or a model: its `class_name`, its `config` and perhaps its wiring
_CONSTANT = "_CONSTANT_VALUE"
_MOST_OUTPUTS = 10_000


def read_graph(config: Any) -> Graph:
    """Without weights, and with only the shapes that are stored. Paths are those of Keras 3."""
    return _graph(config, "", "") if isinstance(config, dict) else Graph()


def entries_of(model: Entry) -> list[Entry]:
    """The model's own list of layers. Until Keras 2.2.3, that was all a Sequential model had."""
    listed = model["config"] if isinstance(model.get("config"), list) else None
    listed = settings_of(model).get("layers", listed)
    return listed if isinstance(listed, list) else []


def settings_of(entry: Entry, key: str = "config") -> dict[str, Any]:
    settings = entry.get(key)
    return settings if isinstance(settings, dict) else {}


def mentions(value: Any) -> Iterator[list[Any]]:
    """Every Keras names a tensor by a list that starts with a layer's name and two numbers."""
    if _is_mention(value):
        yield value
    if isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from mentions(item)


def _is_mention(value: Any) -> bool:
    is_like = isinstance(value, list) and [type(item) for item in value[:3]] == [str, int, int]
    return is_like and value[0] != _CONSTANT


def _is_entry(value: Any) -> bool:
    return isinstance(value, dict) and "class_name" in value


def _graph(model: Entry, scope: str, path: str) -> Graph:
    entries = list(filter(_is_entry, entries_of(model)))
    counts: Counter[str] = Counter()
    layers = tuple(_layer(entry, scope, f"{path}/layers", counts) for entry in entries)
    graph = Graph(layers, (), (), str(settings_of(model).get("name", "")), _class_name(model))
    if any("inbound_nodes" in entry for entry in entries):
        graph = _Wiring(scope).functional(graph, model, entries)
    elif graph.class_name == "Sequential" and layers:
        graph = _sequential(graph, model, entries)
    return graph if _fits(graph) else Graph(layers, (), (), graph.name, graph.class_name)


def _class_name(entry: Entry) -> str:
    return str(entry.get("class_name", "")).rpartition(">")[2]


def _layer(entry: Entry, scope: str, folder: str, counts: Counter[str]) -> Layer:
    class_name, config = _class_name(entry), settings_of(entry)
    is_operation = str(entry.get("module")).startswith(("keras.src.ops", "keras.ops"))
    key = snake_case(class_name)
    stored = f"{key}_{counts[key]}" if counts[key] else key
    counts[key] += not is_operation
    name = scope + (str(entry.get("name") or config.get("name") or stored) or "layer")
    path = "" if is_operation or class_name == INPUT else f"{folder}/{stored}"
    kind = spellings.kind_of(class_name, config, is_operation=is_operation)
    is_model = class_name != "Merge" and any(map(_is_entry, entries_of(entry)))
    options = spellings.options_of(kind, config)
    return Layer(
        name,
        class_name,
        path,
        config=config,
        kind=kind,
        options={key: _plain(value) for key, value in options.items()},
        scope=scope,
        graph=_graph(entry, f"{name}/", path) if is_model else None,
        wrapped=tuple(_layer(x, f"{name}/", path, Counter()) for x in _wrapped(class_name, config)),
    )


def _wrapped(class_name: str, config: dict[str, Any]) -> list[Entry]:
    found = [config.get(key) for key in ("layer", "backward_layer", "cell")]
    found += config["cells"] if isinstance(config.get("cells"), list) else []
    entries = [entry for entry in found if isinstance(entry, dict) and _is_entry(entry)]
    if class_name != "Bidirectional" or not entries:
        return entries
    forward = settings_of(entries[0])
    if class_name in str(forward):
        return []  # one inside another means nothing, and would double the work at each level
    backward = entries[0] | {"config": forward | {"go_backwards": not forward.get("go_backwards")}}
    return [*entries, backward][:2]


def _plain(value: Any) -> Any:
    """A value that JSON could not hold, from the object that stands for it."""
    if not isinstance(value, dict):
        return value
    config = value.get("config")
    match value.get("class_name"):
        case "__tuple__" | "TensorShape":
            items = value.get("items", settings_of(value).get("value", config))
            return [_plain(item) for item in items] if isinstance(items, list) else value
        case "__tensor__" | "__numpy__":
            return settings_of(value).get("value")
        case "__ellipsis__":
            return ...
        case "__slice__":
            return _plain(config)
    if value.keys() == {"start", "stop", "step"} and not any(mentions(value)):
        return slice(value["start"], value["stop"], value["step"])
    return value


def _input(layer: Layer) -> Input:
    name = layer.own_name if layer.class_name == INPUT else ""
    dtype = layer.options.get("dtype") if name else ""
    return Input(name, as_dims(layer.options.get("batch_shape")), str(dtype or ""))


def _sequential(graph: Graph, model: Entry, entries: list[Entry]) -> Graph:
    first = graph.layers[0]
    inputs = first.graph.inputs if first.graph and first.graph.inputs else (_input(first),)
    if built := as_dims(_plain(settings_of(model).get("build_input_shape"))) or _built(model):
        inputs = (replace(inputs[0], shape=inputs[0].shape or built), *inputs[1:])
    ports = [Port(OUTSIDE, 0, number) for number in range(len(inputs))]
    layers = []
    for layer, following in zip(graph.layers, [*entries[1:], {}], strict=True):
        # The next layer may have been built for another model, so a rule is trusted more.
        shapes = () if has_rule(layer) else (_built(following),)
        call = Call((ports if len(ports) > 1 else ports[0],), shapes=shapes)
        layers.append(replace(layer, calls=(call,)))
        ends = len(layer.graph.outputs) if layer.graph else 1
        ports = [Port(layer.name, 0, number) for number in range(max(1, ends))]
    return replace(graph, layers=tuple(layers), inputs=inputs, outputs=tuple(ports))


def _built(entry: Entry) -> Dims | None:
    return as_dims(_plain(settings_of(entry, "build_config").get("input_shape")))


class _Wiring:
    """Reads the calls of one functional model."""

    def __init__(self, scope: str) -> None:
        self._scope = scope
        self._shapes: dict[Port, Dims | None] = {}

    def functional(self, graph: Graph, model: Entry, entries: list[Entry]) -> Graph:
        settings = settings_of(model)
        starts = {x.name: x for x in graph.layers if x.class_name == INPUT}
        listed = [port.layer for port in ports_in(self._decoded(settings.get("input_layers")))]
        order = list(dict.fromkeys([*filter(starts.__contains__, listed), *starts]))
        calls = {name: [Call((Port(OUTSIDE, 0, at),))] for at, name in enumerate(order)}
        for layer, entry in zip(graph.layers, entries, strict=True):
            nodes = entry.get("inbound_nodes")
            nodes = nodes if isinstance(nodes, list) and layer.name not in starts else []
            calls.setdefault(layer.name, [self._call(layer, node) for node in nodes])
        outputs = tuple(ports_in(self._decoded(settings.get("output_layers"))))
        outputs = outputs or (Port(graph.layers[-1].name),)
        numbers = _call_numbers(calls, outputs)

        def renumbered(port: Port) -> Port:
            return replace(port, call=numbers.get((port.layer, port.call), port.call))

        stored: dict[tuple[str, int], dict[int, Dims | None]] = {}
        for port, shape in self._shapes.items():
            if 0 <= port.output < _MOST_OUTPUTS:
                stored.setdefault((port.layer, renumbered(port).call), {})[port.output] = shape

        def finished(name: str) -> Iterator[Call]:
            for number, call in enumerate(calls[name]):
                known = stored.get((name, number), {})
                shapes = tuple(map(known.get, range(max(known, default=-1) + 1)))
                yield replace(call.rewired(renumbered), shapes=shapes)

        return replace(
            graph,
            layers=tuple(replace(x, calls=tuple(finished(x.name))) for x in graph.layers),
            inputs=tuple(_input(starts[name]) for name in order),
            outputs=tuple(map(renumbered, outputs)),
        )

    def _call(self, layer: Layer, node: Any) -> Call:
        if isinstance(node, dict) and isinstance(node.get("args"), list):
            args, keywords = tuple(map(self._decoded, node["args"])), settings_of(node, "kwargs")
        else:
            # Before Keras 3: the first argument, in which each tensor carries the other arguments.
            first = self._decoded(node)
            args = (first[0] if isinstance(first, list) and len(first) == 1 else first,)
            keywords = _carried_keywords(node)
        keywords = {key: self._decoded(value) for key, value in keywords.items()}
        if layer.kind.startswith(spellings.OPERATION):
            args, keywords = spellings.operands(args, keywords)
        return Call(args, keywords)

    def _decoded(self, value: Any) -> Any:
        value = _plain(value)
        if _is_mention(value):
            return Port(self._scope + (value[0] or "?"), value[1], value[2])
        if isinstance(value, list):
            is_constant = value[:1] == [_CONSTANT] and len(value) > 2
            return value[2] if is_constant else [self._decoded(item) for item in value]
        if not isinstance(value, dict):
            return value
        if value.get("class_name") != "__keras_tensor__":
            return {key: self._decoded(item) for key, item in value.items()}
        port = self._decoded(settings_of(value).get("keras_history"))
        if isinstance(port, Port):
            self._shapes[port] = as_dims(_plain(settings_of(value).get("shape")))
        return port


def _carried_keywords(node: Any) -> dict[str, Any]:
    while node and isinstance(node, list | dict):
        if isinstance(node, list) and isinstance(node[0], str):
            return node[3] if len(node) > 3 and isinstance(node[3], dict) else {}
        node = node[0] if isinstance(node, list) else next(iter(node.values()))
    return {}


def _call_numbers(
    calls: dict[str, list[Call]], outputs: tuple[Port, ...]
) -> dict[tuple[str, int], int]:
    """Number calls from 0. Versions differ in whether they count those outside this model."""
    used: dict[str, set[int]] = {name: set() for name in calls}
    for port in (*outputs, *(p for own in calls.values() for call in own for p in call.inputs)):
        used.get(port.layer, set()).add(port.call)
    return {
        (name, old): new
        for name, numbers in used.items()
        if len(numbers) == len(calls[name])
        for new, old in enumerate(sorted(numbers))
    }


def _fits(graph: Graph) -> bool:
    """Whether each nested model gets all its inputs, and is asked only for outputs that it has."""
    ends = {x.name: len(x.graph.outputs) for x in graph.layers if x.graph and x.graph.steps}
    ends |= {layer.name: 1 for layer in graph.layers if layer.class_name == INPUT}
    ports = [*graph.outputs, *(p for x in graph.layers for call in x.calls for p in call.inputs)]
    return (
        bool(graph.steps)
        and all(0 <= port.output < ends.get(port.layer, _MOST_OUTPUTS) for port in ports)
        and all(
            len(fed_to_model(call)) >= len(layer.graph.inputs)
            for layer in graph.layers
            if layer.graph
            for call in layer.calls
        )
    )
