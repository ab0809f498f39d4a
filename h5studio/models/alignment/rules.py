"""Where each kind of layer puts the units that it gets, and which of its axes list them."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from h5studio.models.alignment.visit import Flow, UnfollowedError, Visit
from h5studio.models.records import Layer, Port, ports_in

# Each treats all units alike. `glu`, for one, pairs them up by position.
ALIKE = (
    r"linear|(leaky_)?relu6?|[cegs]?elu|(hard_)?(silu|swish)|mish|(hard_|log_|sparse_)?sigmoid|"
    r"(hard_)?tanh|(log_)?softmax(_v2)?|sparsemax|soft(plus|sign)|exponential|"
    r"(hard|soft|tanh)_shrink|sparse_plus|squareplus|(Leaky|Thresholded)?ReLU|ELU|Softmax"
)
_ACROSS = "does not work along the channels alone"


def _unchanged(visit: Visit) -> Flow:
    if visit.layer.kind == "Softmax" and len(visit.inputs) > 1:
        raise UnfollowedError("has a mask, which picks channels by their place")
    return visit.x


def _dense(visit: Visit) -> Flow:
    (kernel,), biases = visit.weights("kernel", "bias")
    equation = visit.get("equation", "ab,bc->ac")
    if len(kernel.shape) != 2 or not re.fullmatch(r"(.*)(\w),\2(\w)->\1\3", equation):
        raise UnfollowedError("has a kernel with more axes than a Dense layer's")
    if visit.get("bias_axes", equation[-1]) != equation[-1]:
        raise UnfollowedError("has a bias for each position")
    visit.mix(visit.x, kernel, 0)
    labels = visit.fresh(kernel.shape[1])
    visit.note([kernel, *biases], -1, labels)
    return Flow(labels)


def _embedding(visit: Visit) -> Flow:
    ((table,),) = visit.weights("embeddings")
    if any(flow.labels is not None for flow in visit.inputs):
        raise UnfollowedError("takes the outputs of another layer as indices")
    labels = visit.fresh(table.shape[1])
    visit.note([table], 1, labels)
    visit.ledger.note(table, 0, visit.ledger.fixed(table.shape[0]))
    return Flow(labels)


def _convolution(visit: Visit) -> Flow:
    depthwise, pointwise, plain, biases = visit.weights(
        "depthwise_kernel", "pointwise_kernel", "kernel", "bias"
    )
    flow, axis, groups = visit.x, visit.channels, visit.get("groups", 1)
    if axis == 1 and "dim_ordering" in visit.layer.config:
        raise UnfollowedError("has its kernel in Theano's order")
    for kernel in depthwise:
        labels = visit.along(flow, axis, kernel.shape[-2], is_mixed=True)
        visit.note([kernel], -2, labels)
        flow = Flow(labels.repeat(kernel.shape[-1]), axis)
    for kernel in (*pointwise, *plain):
        inputs, outputs = (-1, -2) if visit.layer.kind.endswith("Transpose") else (-2, -1)
        count = kernel.shape[outputs]
        if groups == 1:
            visit.mix(flow, kernel, inputs, axis)
            labels = visit.fresh(count)
        elif kernel.shape[inputs] == 1:
            labels = visit.along(flow, axis, groups, is_mixed=True).repeat(count // groups)
        else:
            why = f"the layer {visit.layer.name} works in groups, which tie its channels together"
            visit.ledger.pin(visit.along(flow, axis, groups * kernel.shape[inputs]), why)
            labels = np.concatenate([visit.fresh(count // groups) for _ in range(groups)])
        visit.note([kernel], outputs, labels)
        flow = Flow(labels, axis)
    if flow is visit.x or flow.labels is None:
        raise UnfollowedError("does not have the usual kernel and bias")
    visit.note(biases, 0, flow.labels)
    return Flow(
        flow.labels, axis, (None,) * (int(visit.layer.kind.removesuffix("Transpose")[-2]) + 2)
    )


def _spatial(visit: Visit) -> Flow:
    flow = visit.x
    if flow.labels is not None and (flow.repeats or flow.axis != flow.normal(visit.channels)):
        raise UnfollowedError("takes the channels before it for positions")
    is_flat = visit.layer.kind.startswith("Global") and not visit.get("keepdims")
    return Flow(flow.labels, -1 if is_flat else flow.axis)


def _normalization(visit: Visit) -> Flow:
    flow, weights = visit.x, [weight for weight in visit.layer.weights if weight.count > 1]
    given = visit.get("axis", -1)
    axes = given if isinstance(given, list) else [given]
    if len(axes) > 1 or visit.get("mean") is not None or any(len(w.shape) > 1 for w in weights):
        raise UnfollowedError(_ACROSS)
    if not weights and visit.layer.kind != "GroupNormalization":
        return flow
    axis = axes[0]
    if flow.labels is not None and flow.axis != flow.normal(axis):
        raise UnfollowedError(_ACROSS)
    labels = visit.along(flow, axis, weights[0].count if weights else flow.length(axis))
    visit.note(weights, 0, labels)
    if visit.layer.kind == "GroupNormalization" and visit.get("groups") not in (-1, len(labels)):
        for group in np.split(labels, visit.get("groups", 32)):
            visit.ledger.confine(group)
    return Flow(labels, flow.normal(axis), flow.shape)


def _prelu(visit: Visit) -> Flow:
    ((alpha,),), flow = visit.weights("alpha"), visit.x
    own = flow.axis if flow.axis < 0 else flow.axis - 1
    if alpha.shape[own] > 1:
        visit.note([alpha], own, visit.along(flow, flow.axis, alpha.shape[own]))
    return flow


def _rescaling(visit: Visit) -> Flow:
    if np.ndim(visit.get("scale")) or np.ndim(visit.get("offset")):
        raise UnfollowedError("has a fixed number for each channel")
    return visit.x


def _flatten(visit: Visit) -> Flow:
    flow = visit.x
    if flow.labels is None or len(flow.shape or ()) == 2:
        return Flow(flow.labels)
    if visit.channels == 1:
        # With channels first, Keras moves axis 1 to the end before it flattens.
        flow = Flow(_spatial(visit).labels, -1)
    is_inner = flow.axis != -1
    if (is_inner and flow.axis != 1) or flow.repeats == "inner":
        raise UnfollowedError("may move units to another axis")
    flat = Flow(flow.labels, repeats="inner" if is_inner else "outer")
    sizes = (visit.x.shape or (None, None))[1:]
    return flat if None in sizes else Flow(visit.along(flat, -1, math.prod(filter(None, sizes))))


def _reshape(visit: Visit) -> Flow:
    flow, stated = visit.x, visit.call.shape()
    target = list(stated[1:]) if stated else visit.get("target_shape", [])
    if flow.labels is None:
        return Flow()
    count = len(flow.labels)
    if len(target) == 1 and visit.layer.kind == "Reshape":
        return _flatten(visit)
    if flow.axis == -1 and flow.repeats != "inner" and target[-1:] == [count]:
        return Flow(flow.labels)
    width = (target or [0])[-1] or 0
    if flow.axis == -1 and not flow.repeats and width > 1 and count % width == 0:
        # As where a Dense layer makes a small image: every position gets the same order.
        first, *rest = flow.labels.reshape(-1, width)
        for other in rest:
            visit.ledger.tie(first, other)
        return Flow(first)
    is_leading = flow.axis == 1 or len(flow.shape or ()) == 2
    if is_leading and target[:1] == [count] and visit.layer.kind != "op.reshape":
        return Flow(flow.labels, 1 if target[1:] else -1)
    raise UnfollowedError("may move units to another axis")


def _permute(visit: Visit) -> Flow:
    flow = visit.x
    order = [0, *visit.get("dims")] if visit.layer.kind == "Permute" else visit.get("axes")
    axis = [at % len(order) for at in order].index(flow.axis % len(order))
    return Flow(flow.labels, -1 if axis == len(order) - 1 else axis)


def _reduction(visit: Visit) -> Flow:
    flow, given = visit.x, visit.get("axis")
    rank = flow.rank
    axes = {at % rank for at in (given if isinstance(given, list) else [given])}
    own = flow.axis % rank
    if own in axes:
        return Flow()
    if flow.axis == -1 or visit.get("keepdims"):
        return Flow(flow.labels, flow.axis)
    is_last = axes.issuperset(range(own + 1, rank))
    return Flow(flow.labels, -1 if is_last else own - sum(at < own for at in axes))


def _get_item(visit: Visit) -> Flow:
    flow, key = visit.x, visit.call.argument(1, "key", visit.get("key"))
    key = list(key) if isinstance(key, list | tuple) else [key]
    is_plain = all(isinstance(item, int | dict) for item in key)
    is_whole = isinstance(key[-1], dict) and all(end is None for end in key[-1].values())
    if not (flow.axis == -1 and is_plain and len(key) - is_whole < len(flow.shape or ())):
        raise UnfollowedError("may pick channels by their place")
    return Flow(flow.labels)


def _operands(visit: Visit) -> list[Flow]:
    given = [*visit.call.args, visit.call.keywords.get("inputs")]
    given = [x for item in given for x in (item if isinstance(item, list | tuple) else [item])]
    constants = [item for item in given if item is not None and not isinstance(item, Port)]
    is_array = any(isinstance(x, list | tuple) and not any(ports_in(x)) for x in visit.call.args)
    if is_array or not all(isinstance(item, int | float) for item in constants):
        raise UnfollowedError("has a fixed number for each channel")
    return [visit.flows[item] for item in given if isinstance(item, Port)]


def _joined(visit: Visit, flows: Sequence[Flow]) -> Flow:
    """Tensors that meet cell by cell share one order, unless one has a single channel."""
    lead = next((x for x in flows if x.labels is not None and len(x.labels) > 1), None)
    if lead is None or lead.labels is None:
        return Flow()
    if any(flow.repeats for flow in flows):
        raise UnfollowedError("joins tensors whose shapes are not known")
    for flow in flows:
        if lead.axis != -1 and len(flow.shape or ()) != len(lead.shape or ()):
            raise UnfollowedError("joins tensors with different axes")
        is_single = flow.labels is not None and len(flow.labels) == 1 and flow.axis == lead.axis
        if not is_single and not (
            flow.shape and flow.shape[lead.axis] == 1 and flow.labels is None
        ):
            visit.ledger.tie(lead.labels, visit.along(flow, lead.axis, len(lead.labels)))
    return Flow(lead.labels, lead.axis)


def _elementwise(visit: Visit) -> Flow:
    return _joined(visit, _operands(visit))


def _concatenate(visit: Visit) -> Flow:
    flows = _operands(visit)
    lead = next((flow for flow in flows if flow.labels is not None), None)
    if lead is None:
        return Flow()
    axis = visit.get("axis", -1 if visit.layer.kind == "Concatenate" else 0)
    axis = visit.call.argument(1, "axis", axis)
    if any(flow.repeats for flow in flows) or (axis >= 0 and not lead.shape):
        raise UnfollowedError("joins tensors whose shapes are not known")
    if lead.normal(axis) != lead.axis:
        return _joined(visit, flows)
    parts = [visit.along(flow, axis, flow.length(axis)) for flow in flows]
    return Flow(np.concatenate(parts), lead.axis)


def _states(visit: Visit) -> list[Flow]:
    """The initial ones, which Keras 2 lists after the input."""
    ports = ports_in((visit.call.args, visit.call.keywords.get("initial_state")))
    return [visit.flows[port] for port in ports][1:]


def _recurrent(visit: Visit) -> list[Flow]:
    kernels, recurrent, biases = visit.weights("kernel", "recurrent_kernel", "bias")
    if visit.channels == 1:
        raise UnfollowedError("has its channels first")
    labels = visit.fresh(recurrent[0].shape[-2])
    for kernel in kernels:
        visit.mix(visit.x, kernel, -2)
    visit.note(recurrent, -2, labels)
    visit.note([*kernels, *recurrent, *biases], -1, labels)
    for state in _states(visit):
        visit.ledger.tie(labels, visit.along(state, -1, len(labels), is_mixed=True))
    return [Flow(labels)] * (3 if "LSTM" in visit.layer.kind else 2)


def _wrapped(visit: Visit) -> tuple[Layer, ...]:
    inner = visit.layer.wrapped
    held = {w.path for x in inner for y in (x.graph.layers if x.graph else [x]) for w in y.weights}
    if not inner or any(weight.path not in held for weight in visit.layer.weights):
        raise UnfollowedError("has weights whose units H5 Studio cannot follow")
    return inner


def _cells(visit: Visit) -> list[Flow]:
    flow, initial = visit.x, _states(visit)
    states: list[Flow] = []
    for cell in _wrapped(visit):
        count = 2 if cell.kind == "LSTM" else 1
        flow, *ends = visit.inner(cell, [flow, *initial[:count]])
        initial, states = initial[count:], [*states, *ends]
    return [flow, *states]


def _bidirectional(visit: Visit) -> list[Flow]:
    initial = _states(visit)
    halves = initial[: len(initial) // 2], initial[len(initial) // 2 :]
    (ahead, *early), (back, *late) = (
        visit.inner(layer, [visit.x, *half])
        for layer, half in zip(_wrapped(visit), halves, strict=True)
    )
    mode = visit.layer.options.get("merge_mode", "concat")
    if mode == "concat":
        both = [visit.along(flow, -1, flow.length(-1)) for flow in (ahead, back)]
        return [Flow(np.concatenate(both)), *early, *late]
    return [*([_joined(visit, [ahead, back])] if mode else [ahead, back]), *early, *late]


def _time_distributed(visit: Visit) -> list[Flow]:
    flow = visit.x
    if flow.axis == 1 or len(visit.inputs) > 1:
        raise UnfollowedError("takes the channels before it for steps")
    shape = flow.shape and (None, *flow.shape[2:])
    step = replace(flow, axis=max(-1, flow.axis - 1), shape=shape)
    if flow.axis != -1:
        step = replace(step, port=None)
    found = visit.inner(_wrapped(visit)[0], [step])
    return [Flow(x.labels, x.axis + (x.axis > 0), repeats=x.repeats) for x in found]


def _attention(visit: Visit) -> Flow:
    query, value, key = (*(given := _operands(visit)), given[1])[:3]
    (scales,) = visit.weights("scale")
    labels = visit.along(query, -1, query.length(-1), is_mixed=True)
    visit.ledger.tie(labels, visit.along(key, -1, len(labels), is_mixed=True))
    visit.note([scale for scale in scales if scale.shape], 0, labels)
    return Flow(visit.along(value, -1, value.length(-1)))


def _multi_head(visit: Visit) -> list[Flow]:
    parts = ("query", "value", "key", "attention_output")
    found = visit.weights(*(f"{part}/{role}" for role in ("kernel", "bias") for part in parts))
    ((query,), (value,), (key,), (out,)), biases = found[:4], found[4:]
    if len(out.shape) != 3:
        raise UnfollowedError("gives several axes")
    given = [visit.call.argument(at, part) for at, part in enumerate(parts[:3])]
    for kernel, port in zip((query, value, key), given, strict=True):
        visit.mix(visit.flows[port or given[1]], kernel, 0)
    # Several heads of queries may share one of keys and values, and then they move as one.
    count, name = key.shape[1], visit.layer.name
    heads = visit.ledger.fresh(name, count, ((query, key), (value, out)))
    mask = visit.call.argument(3, "attention_mask")
    shape = visit.flows[mask].shape if isinstance(mask, Port) else None
    if mask is not None and not (shape and (len(shape) < 4 or shape[1] == 1)):
        visit.ledger.pin(heads, f"the layer {name} may have a mask for each head")
    if visit.get("return_attention_scores") and visit.flows[given[0]].rank != 3:
        visit.ledger.pin(heads, f"the layer {name} gives its scores over several axes")
    asked, offered = ([visit.fresh(x.shape[2]) for _ in range(count)] for x in (key, value))
    for kernel, own, within in zip(
        (query, value, key, out), biases, (asked, offered, asked, offered), strict=True
    ):
        axes = [(out, 0)] if kernel is out else [(kernel, 1), *((bias, 0) for bias in own)]
        for weight, axis in axes:
            shared = weight.shape[axis] // count
            visit.ledger.note(weight, axis, heads.repeat(shared * weight.shape[axis + 1]))
            labels = np.concatenate([np.tile(head, shared) for head in within])
            visit.ledger.note(weight, axis, labels, level=1)
    labels = visit.fresh(out.shape[2])
    visit.note([out, *biases[3]], -1, labels)
    return [Flow(labels), Flow(heads.repeat(query.shape[1] // count), 1)]


Rule = Callable[[Visit], Flow | list[Flow]]
WEIGHTED: dict[Rule, str] = {
    _dense: "Dense|EinsumDense",
    _embedding: "Embedding",
    _convolution: "(Separable|Depthwise)?Conv[123]D(Transpose)?",
    _normalization: "(Batch|Layer|RMS|Group)?Normalization",
    _prelu: "PReLU",
    _recurrent: "SimpleRNN|LSTM|GRU|ConvLSTM[123]D",
    _cells: "RNN",
    _bidirectional: "Bidirectional",
    _time_distributed: "TimeDistributed",
    _attention: "(Additive)?Attention",
    _multi_head: "MultiHeadAttention|Group(ed)?QueryAttention",
}
_WEIGHTLESS: dict[Rule, str] = {
    _unchanged: (
        rf"InputLayer|GiveMask|Identity|Activation|Masking|UnitNormalization|(op\.)?({ALIKE})|"
        r"(Alpha|Gaussian)?Dropout|SpatialDropout[123]D|GaussianNoise|ActivityRegularization|"
        r"op\.(identity|stop_gradient|cast|absolute|negative|exp|log|log1p|r?sqrt|square|sin|cos)"
    ),
    lambda visit: Flow(visit.x.labels, repeats=visit.x.repeats): "RepeatVector",
    _spatial: (
        "((Global)?(Max|Average)Pooling|UpSampling|ZeroPadding|Cropping)[123]D|Resizing|CenterCrop"
    ),
    _rescaling: "Rescaling",
    _flatten: "Flatten",
    _reshape: r"Reshape|op\.(reshape|expand_dims|squeeze)",
    _permute: r"Permute|op\.transpose",
    _reduction: r"op\.(mean|sum|max|min)",
    _get_item: r"op\.get_item",
    _elementwise: (
        r"Add|Subtract|Multiply|Average|Maximum|Minimum|"
        r"op\.(add|subtract|multiply|divide|power|maximum|minimum)"
    ),
    _concatenate: r"Concatenate|op\.concatenate",
}
RULES = [(kinds, rule) for rule, kinds in (WEIGHTED | _WEIGHTLESS).items()]
