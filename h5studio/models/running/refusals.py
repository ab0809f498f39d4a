"""What in a model cannot be run, found before any weight is read."""

import inspect
import re
from collections.abc import Iterable, Iterator
from typing import Any

from h5studio.core.records import Family
from h5studio.core.text import listed
from h5studio.models.keras.spellings import OPERATION
from h5studio.models.records import Call, Graph, Layer
from h5studio.models.running.activations import FUNCTIONS
from h5studio.models.running.operations import OPERATIONS, settings_of
from h5studio.models.running.preparing import ACTIVATIONS, role_of, roles_of
from h5studio.models.running.table import ANY, RULES

# Settings of any layer that only name it, state its input, or bear on training.
_WITHOUT_EFFECT = re.compile(
    r"name|trainable|seed|autocast|batch_shape|input_(shape|dim|length)|inputs|mask|training"
    r"|(.+_)?(init|initializer|regularizer|constraint)"
)
_FLOAT_TYPES = re.compile(r"(mixed_)?b?float(16|32|64)")
_PLAIN_FUNCTIONS = re.compile(r"(compat\.v1\.)?((__operators__|math|nn|linalg)\.)?\w+")
_MODELS = ("Sequential", "Functional", "Model")
_LIBRARIES = re.compile("(tf_)?keras|tensorflow")


def custom_classes(config: Any) -> set[str]:
    """The names of layers whose class is the author's own, even if Keras has one of that name."""
    names: set[str] = set()
    pending = [config]
    while pending:
        entry = pending.pop()
        if isinstance(entry, dict) and isinstance(entry.get("config"), dict):
            library = str(entry.get("module", "keras")).partition(".")[0]
            is_foreign = not _LIBRARIES.fullmatch(library) and entry.get("registered_name")
            if is_foreign or ">" in str(entry.get("class_name")):
                names.add(str(entry["config"].get("name")))
        if isinstance(entry, dict | list):
            pending += entry.values() if isinstance(entry, dict) else entry
    return names


def model_problems(graph: Graph) -> Iterator[str]:
    """Those that lie in the nesting, and so are gone once the graph is unrolled."""
    if graph.class_name not in _MODELS:
        yield f"model {graph.name!r} is of the custom class {graph.class_name}"
    for layer in graph.layers:
        for inner in (layer, *layer.wrapped):
            if inner.graph:
                yield from model_problems(inner.graph)
                changes = any(map(_trains, inner.graph.walk()))
                if changes and any(call.keywords.get("training") for call in layer.calls):
                    yield f"model {layer.name!r} is called with training=True"


def layer_problems(layers: Iterable[Layer], custom: set[str], *, is_theano: bool) -> Iterator[str]:
    for layer in layers:
        if layer.graph:
            yield from layer_problems(layer.graph.layers, custom, is_theano=is_theano)
            continue
        problem = next(_problems(layer, custom, is_theano), None)
        if problem:
            yield f"layer {layer.name!r} {problem}"
            continue
        inner = [x for name in ACTIVATIONS if isinstance(x := layer.options.get(name), Layer)]
        yield from layer_problems((*layer.wrapped, *inner), custom, is_theano=is_theano)


def _problems(layer: Layer, custom: set[str], is_theano: bool) -> Iterator[str]:
    is_operation = layer.kind.startswith(OPERATION)
    if layer.kind == "Lambda":
        yield "is a Lambda, and code from a file is never run"
    if layer.own_name in custom:
        yield f"is of the custom class {layer.class_name}"
    if layer.kind not in RULES:
        name = layer.options.get("function") if is_operation else None
        yield f"is a {name or layer.class_name}, which is custom or not implemented"
    if any(weight.quantized for weight in layer.weights):
        yield "has quantized weights"
    if is_theano and re.search("Conv|Pooling", layer.kind) and "Global" not in layer.kind:
        yield "was trained with Theano, whose windows differ from TensorFlow's"
    for call in layer.calls or (Call(),):
        yield from _operation_problems(layer, call) if is_operation else _call_problems(layer, call)
    yield from _weight_problems(layer)


def _trains(layer: Layer) -> bool:
    rates = (layer.options.get(name) for name in ("dropout", "recurrent_dropout"))
    is_own = layer.kind in RULES and RULES[layer.kind].trains
    return is_own or any(rates) or any(map(_trains, layer.wrapped))


def _call_problems(layer: Layer, call: Call) -> Iterator[str]:
    rule = RULES[layer.kind]
    known = rule.settings.split()
    if call.keywords.get("training") and _trains(layer):
        yield "is called with training=True"
    if any(value is not None for value in call.args[rule.arguments :]):
        yield f"is called with {len(call.args)} arguments by position, which is not implemented"
    for name, value in (*layer.options.items(), *call.keywords.items()):
        if name == "dtype":
            is_known = _is_plain_type(layer, value)
        elif name in ACTIVATIONS and name in known:
            is_known = isinstance(value, Layer | None) or str(value) in FUNCTIONS
        elif name in rule.only:
            is_known = value in rule.only[name]
        else:
            is_known = name in known or ANY in known or bool(_WITHOUT_EFFECT.fullmatch(name))
        if not is_known:
            yield f"has {name}={value!r:.60}, which is not implemented"


def _is_plain_type(layer: Layer, dtype: Any) -> bool:
    if dtype is None or _FLOAT_TYPES.fullmatch(str(dtype)):
        return True
    # Older versions give the first layer the type of the model's input.
    is_first = "batch_shape" in layer.options
    return is_first and bool(re.fullmatch(r"u?int(8|16|32|64)|bool", str(dtype)))


def _operation_problems(layer: Layer, call: Call) -> Iterator[str]:
    function = str(layer.options.get("function", "plain"))
    node = layer.options.get("node_def")
    attributes = node.get("attr", {}) if isinstance(node, dict) else {}
    if not _PLAIN_FUNCTIONS.fullmatch(function):
        yield f"is a {function}, which is not implemented"
    signature = inspect.signature(OPERATIONS[layer.kind])
    settings = settings_of(layer.kind, layer.options, call.keywords)
    for name in (*attributes, *settings):
        if name != "T" and (name in attributes or name not in signature.parameters):
            yield f"has the setting {name}, which is not implemented"
    try:
        signature.bind(*call.args, **settings)
    except TypeError:
        yield "is called in a way that is not implemented"


def _used_paths(layer: Layer) -> set[str]:
    inner = layer.graph.layers if layer.graph else layer.wrapped
    return set().union(*map(_used_paths, inner)) if inner else {w.path for w in layer.weights}


def _weight_problems(layer: Layer) -> Iterator[str]:
    if layer.wrapped:
        used = _used_paths(layer)
        extra, absent = [w.role for w in layer.weights if w.path not in used], []
    else:
        held, wanted = [role_of(layer, weight) for weight in layer.weights], roles_of(layer)
        if layer.kind == "Normalization" and layer.options.get("mean") is None:
            wanted = wanted or ["mean", "variance"]
        extra = [role for role in held if role not in wanted]
        absent = [role for role in wanted if role not in held]
    if extra:
        yield f"has weights that Keras's {layer.class_name} has not: {listed(extra)}"
    if absent:
        yield f"lacks its {listed(absent)}"
    for weight in layer.weights:
        is_float = weight.type.family is Family.FLOAT
        if weight.problem or not (is_float or weight.base_role == "count"):
            yield f"has a {weight.role} that cannot be read as floating-point numbers"
