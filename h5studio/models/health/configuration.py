"""Weights that do not have the shapes which a Keras configuration gives them."""

import contextlib
import re
from collections.abc import Iterator, Mapping
from typing import Any

from h5studio.core import paths
from h5studio.core.computation import Dims
from h5studio.core.text import shape_text
from h5studio.models import Graph, Layer, Layout, Model
from h5studio.models.health.findings import Finding
from h5studio.models.keras.roles import least_variables

_KIND = "contradiction"
_CONVOLUTION = re.compile("(Depthwise|Separable)?Conv[123]D(Transpose)?")
_GATES = {"LSTM": 4, "GRU": 3, "SimpleRNN": 1}
_SETTINGS = ("units", "filters", "kernel_size", "depth_multiplier", "input_dim", "output_dim")
_SETTINGS_OF_ATTENTION = ("num_heads", "key_dim", "value_dim")
_SETTINGS_OF_KERAS_1 = ("nb_filter", "nb_row", "nb_col")
_SWITCHES = {"bias": "use_bias", "gamma": "scale", "beta": "center"}


def contradictions(model: Model) -> list[Finding]:
    if not model.layout.is_keras or model.config is None:
        return []
    layers = list(_configured(model.graph))
    # A wrong setting also changes what reaches the next layer, which is not at fault.
    found = [finding for layer, _ in layers for finding in _misfits(layer, None)]
    found = found or [finding for layer, x in layers if x for finding in _misfits(layer, x)]
    if model.layout is Layout.LEGACY and not model.missing:
        found += _absent(model, [layer for layer, _ in layers])
    return list({finding.message: finding for finding in found}.values())


def _configured(graph: Graph) -> Iterator[tuple[Layer, Dims | None]]:
    """Each layer, with the shape that its first call takes."""

    def unwrapped(layer: Layer) -> list[Layer]:
        return [each for inner in layer.wrapped for each in (inner, *unwrapped(inner))]

    for layer in graph.layers:
        if layer.graph:
            yield from _configured(layer.graph)
            continue
        ports = layer.calls[0].inputs if layer.calls and graph.is_wired else ()
        yield layer, graph.shape(ports[0]) if ports else None
        yield from ((inner, None) for inner in unwrapped(layer))


def _misfits(layer: Layer, given: Dims | None) -> Iterator[Finding]:
    roles = [weight.role for weight in layer.weights]
    is_unclear = len({*roles}) < len(roles) or any(w.quantized or w.copy_of for w in layer.weights)
    expected: Mapping[str, Dims] = {}
    if not is_unclear:
        # Settings that are absent, or that Keras would not have written, say nothing.
        with contextlib.suppress(ArithmeticError, LookupError, TypeError, ValueError):
            expected = (
                _keras_1_convolution(layer, given)
                if "nb_filter" in layer.config
                else _shapes(layer.kind, layer.options, given)
            )
    for weight in layer.weights:
        wanted, switch = expected.get(weight.role), _SWITCHES.get(weight.role, "")
        if wanted is not None and layer.options.get(switch) is False:
            message = f"{weight.layer} has {switch}=False, but a {weight.role} is stored"
            yield Finding(weight.path, _KIND, message)
        elif wanted is not None and not _fits(weight.shape, wanted):
            known = (*_SETTINGS, *_SETTINGS_OF_ATTENTION, *_SETTINGS_OF_KERAS_1)
            names = [name for name in known if name in layer.config]
            cause = ", ".join(f"{name}={layer.config[name]}" for name in names)
            cause = f"an input of shape {given}" if given else cause
            sizes = " × ".join("?" if size is None else str(size) for size in wanted)
            message = (
                f"The configuration gives {weight.layer} {cause}, which calls for a {weight.role} "
                f"of {sizes}, but this one is {shape_text(weight.shape)}"
            )
            yield Finding(weight.path, _KIND, message)
            return


def _fits(shape: Dims, wanted: Dims) -> bool:
    pairs = zip(shape, wanted, strict=False)
    return len(shape) == len(wanted) and all(b is None or a == b for a, b in pairs)


def _shapes(kind: str, options: Mapping[str, Any], given: Dims | None) -> dict[str, Dims]:
    """By role. None stands for a length that depends on an input which is not given."""
    last = given[-1] if given else None
    if kind == "Dense":
        return {"kernel": (last, options["units"]), "bias": (options["units"],)}
    if kind == "Embedding":
        return {"embeddings": (options["input_dim"], options["output_dim"])}
    if _CONVOLUTION.fullmatch(kind):
        is_first = options.get("data_format") == "channels_first"
        return _convolution(kind, options, given[1] if given and is_first else last)
    if gates := _GATES.get(kind.removesuffix("Cell")):
        units = options["units"]
        rows = (2,) if gates == 3 and options.get("reset_after") else ()
        each = {"kernel": (last, units), "recurrent_kernel": (units, units), "bias": (units,)}
        return {
            # Keras 1 has a weight for each gate.
            **{f"gate {gate}/{role}": shape for gate in "ifcozrh" for role, shape in each.items()},
            "kernel": (last, gates * units),
            "recurrent_kernel": (units, gates * units),
            "bias": (*rows, gates * units),
        }
    if kind == "MultiHeadAttention":
        heads, keys = options["num_heads"], options["key_dim"]
        return {
            "query/kernel": (last, heads, keys),
            "key/kernel": (None, heads, keys),
            "value/kernel": (None, heads, options.get("value_dim") or keys),
        }
    if kind in ("BatchNormalization", "LayerNormalization") and given:
        (axis,) = options["axis"] if isinstance(options["axis"], list) else [options["axis"]]
        return dict.fromkeys(("gamma", "beta", "moving_mean", "moving_variance"), (given[axis],))
    return {}


def _convolution(kind: str, options: Mapping[str, Any], channels: int | None) -> dict[str, Dims]:
    window, depth = tuple(options["kernel_size"]), options.get("depth_multiplier", 1)
    spread = channels and channels * depth
    if kind.startswith("Depthwise"):
        kernel = (*window, channels, depth)
        return {"depthwise_kernel": kernel, "kernel": kernel, "bias": (spread,)}
    filters = options["filters"]
    own = channels and channels // options.get("groups", 1)
    return {
        "kernel": (*window, *((filters, channels) if "Transpose" in kind else (own, filters))),
        "depthwise_kernel": (*window, channels, depth),
        "pointwise_kernel": (*[1] * len(window), spread, filters),
        "bias": (filters,),
    }


def _keras_1_convolution(layer: Layer, given: Dims | None) -> dict[str, Dims]:
    """Only its plain 2-D and 3-D kernels kept one layout through all its releases."""
    if layer.kind not in ("Conv2D", "Conv3D"):
        return {"bias": (layer.options["filters"],)} if _CONVOLUTION.fullmatch(layer.kind) else {}
    found = _shapes(layer.kind, layer.options, given)
    if layer.options["data_format"] == "channels_first":
        *window, inputs, outputs = found["kernel"]
        found["kernel"] = (outputs, inputs, *window)
    return found


def _absent(model: Model, layers: list[Layer]) -> Iterator[Finding]:
    """Keras loads this layout by position, so other names alone do no harm."""
    configured = {layer.name for layer in model.graph.walk() if layer.config}
    if model.other or any(x.weights and x.name not in configured for x in model.layers):
        return
    for layer in layers:
        wanted, held = least_variables(layer), len(layer.weights)
        if layer.calls and held < wanted:
            message = (
                f"The configuration gives {layer.name} {wanted} weights, but the file lists {held}"
            )
            yield Finding(layer.path or paths.ROOT, _KIND, message)
