"""Dense layers, convolutions, embeddings and normalisation."""

import re

from h5studio.models.anatomy.records import CHANNELS, INPUTS, UNITS, Anatomy, Sheet, Sort, sheet_of
from h5studio.models.axes import Order, likely_order
from h5studio.models.records import Layer, Model, Weight

TAPS = {
    1: ("filter position",),
    2: ("filter row", "filter column"),
    3: ("filter depth", "filter row", "filter column"),
}
_STATISTICS = {"moving_mean", "moving_variance", "running_mean", "running_var"}
_NORM = re.compile(r"(?i).*norm(ali[sz]ation)?(_\w+|[0-9]*)|(ln|bn|gn)([0-9]*|_\w+)")
_EMBEDDING = re.compile(
    r"(?i)(\w*_)?(emb|embd|embed|embeddings?)[0-9]*|embed_(tokens|positions|in)"
    r"|wte|wpe|shared|relative_attention_bias"
)
_LINEAR = re.compile(r"(?i).*(proj|fc|lin|dense|head|classifier|ffn_|attn|qkv).*|w[io0-9](_[01])?")
_CONV1D = ("c_attn", "q_attn", "c_proj", "c_fc")
_BUILT_IN = re.compile(r"|Dense|TimeDistributed|(Separable|Depthwise)?Conv[123]D(Transpose)?")
_NO_ORDER = "The file does not say which axis holds the inputs."


def last_name(layer: Layer) -> str:
    return re.split(r"[./]", layer.name)[-1]


def normalisation(layer: Layer) -> Anatomy | None:
    roles = {weight.base_role for weight in layer.weights}
    is_named = (
        _NORM.fullmatch(layer.kind or layer.class_name or last_name(layer))
        or {"gamma", "beta"} == roles
    )
    has_kernel = any(weight.is_kernel and weight.role != "weight" for weight in layer.weights)
    is_flat = all(len(weight.shape) < 2 for weight in layer.weights)
    if has_kernel or not (roles & _STATISTICS or (is_named and (is_flat or layer.kind))):
        return None
    return Anatomy(Sort.NORMALISATION, tuple(sheet_of(x, CHANNELS) for x in layer.weights))


def embedding(layer: Layer) -> Anatomy | None:
    is_named = _EMBEDDING.fullmatch(last_name(layer)) and not layer.weight("bias")
    table = layer.weight("embeddings") or layer.weight("embedding")
    table = table or (layer.weight("weight") if is_named else None)
    if table is None or len(table.shape) != 2:
        return None
    return Anatomy(Sort.EMBEDDING, (sheet_of(table, "entries", "dimensions"),))


def linear(model: Model, layer: Layer) -> Anatomy:
    if weight := layer.weight("weight"):
        return _outputs_first(model, layer, weight)
    if not _BUILT_IN.fullmatch(layer.kind):
        return Anatomy(Sort.PLAIN, (), ("What this layer's axes mean is not known here.",))
    kind = layer.wrapped[0].kind if layer.wrapped else layer.kind or layer.class_name
    kernels = [weight for weight in layer.weights if weight.role.endswith("kernel")]
    sheets = [_keras_kernel(weight, kind, layer.weight("bias")) for weight in kernels]
    return with_bias(layer, sheets, _NO_ORDER * any(not sheet.axes for sheet in sheets))


def _keras_kernel(weight: Weight, kind: str, bias: Weight | None) -> Sheet:
    shape = weight.shape
    if len(shape) == 2:
        return sheet_of(weight, INPUTS, UNITS)
    taps = TAPS.get(len(shape) - 2, ())
    order = likely_order(shape, weight.role, kind)
    if order is Order.DEPTHWISE:
        return sheet_of(weight, *taps, CHANNELS, "multiplier", cut=-2)
    # Without the class, only a bias tells a convolution from a transposed one.
    is_told = bias is not None and len(set(shape[-2:])) == 2 and len(shape) > 3
    if order is Order.KERAS_TRANSPOSED or (is_told and bias and bias.shape == shape[-2:-1]):
        return sheet_of(weight, *taps, "filters", INPUTS)
    is_known = "Conv" in kind or (is_told and bias and bias.shape == shape[-1:])
    return sheet_of(weight, *taps, INPUTS, "filters") if is_known else sheet_of(weight)


def has_inputs_first(model: Model, layer: Layer) -> bool:
    """GPT-2's Conv1D has. Other models give the same names to a Linear, so shapes decide."""
    weight, bias = layer.weight("weight"), layer.weight("bias")
    if layer.class_name == "MatMul":
        return True
    if weight and bias and len(set(weight.shape)) == 2:
        return bias.shape == weight.shape[1:]
    if last_name(layer) not in _CONV1D:
        return False
    packed = (x.weight("weight") for x in model.layers if x.name.endswith("c_attn"))
    return any(x and x.shape[1:] == (3 * x.shape[0],) for x in packed)


def _outputs_first(model: Model, layer: Layer, weight: Weight) -> Anatomy:
    shape, bias = weight.shape, layer.weight("bias")
    if len(shape) == 2:
        if has_inputs_first(model, layer):
            note = "Inputs come first, unlike in PyTorch's Linear."
            return with_bias(layer, [sheet_of(weight, INPUTS, UNITS)], note)
        if bias.shape == shape[:1] if bias else _LINEAR.fullmatch(last_name(layer)):
            return with_bias(layer, [sheet_of(weight, UNITS, INPUTS)], "In PyTorch's order.")
        return Anatomy(
            Sort.PLAIN, (), ("The file does not say if this is a Linear or an Embedding.",)
        )
    taps = TAPS.get(len(shape) - 2)
    if not taps or (len(shape) == 3 and "conv" not in layer.name.lower() and not bias):
        return Anatomy(Sort.PLAIN, ())
    if likely_order(shape, weight.role, "") is not Order.PYTORCH:
        return Anatomy(Sort.PLAIN, (), (_NO_ORDER,))
    is_told = bias is not None and shape[0] != shape[1]
    is_transposed = re.search(r"(?i)transpose|deconv|upconv|conv_?t(?![a-z])", layer.name)
    if (bias and bias.shape != shape[:1]) or (is_transposed and not is_told):
        sheet = sheet_of(weight, INPUTS, "filters", *taps, cut=1)
        return with_bias(layer, [sheet], "In the order of PyTorch's ConvTranspose.")
    note = "In PyTorch's order." if is_told else "Taken as PyTorch's Conv, not its ConvTranspose."
    return with_bias(layer, [sheet_of(weight, "filters", INPUTS, *taps, cut=1)], note)


def with_bias(layer: Layer, sheets: list[Sheet], note: str) -> Anatomy:
    named = (axis for sheet in sheets[::-1] for axis in sheet.axes)
    outputs = next((axis for axis in named if axis in (UNITS, "filters", CHANNELS)), "")
    if outputs and (bias := layer.weight("bias")):
        sheets.append(sheet_of(bias, outputs))
    return Anatomy(Sort.PLAIN, tuple(sheets), (note,) * bool(note))
