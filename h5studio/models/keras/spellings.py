"""What each version of Keras calls a layer and its settings, in the words of Keras 3."""

import re
from typing import Any

from h5studio.models.keras.roles import snake_case

OPERATION = "op."

_CLASSES = (
    (r"(?:Atrous)?Convolution([123]D(?:Transpose)?)", r"Conv\1"),
    (r"(Separable|Depthwise)Convolution([12]D)", r"\1Conv\2"),
    (r"Deconvolution([23]D)", r"Conv\1Transpose"),
    (r"(Global)?MaxPool([123]D)", r"\1MaxPooling\2"),
    (r"(Global)?AvgPool([123]D)", r"\1AveragePooling\2"),
    (r"(?:Sync)?BatchNormalization(?:V[12])?", "BatchNormalization"),
    (r"TimeDistributedDense", "Dense"),
    (r"Model", "Functional"),
)
_MERGES = {
    "sum": "Add",
    "mul": "Multiply",
    "ave": "Average",
    "max": "Maximum",
    "concat": "Concatenate",
    "dot": "Dot",
}
_SETTINGS = {
    "batch_input_shape": "batch_shape",
    "input_dtype": "dtype",
    "nb_filter": "filters",
    "filter_length": "kernel_size",
    "subsample": "strides",
    "subsample_length": "strides",
    "atrous_rate": "dilation_rate",
    "border_mode": "padding",
    "pool_length": "pool_size",
    "inner_activation": "recurrent_activation",
    "concat_axis": "axis",
    "dot_axes": "axes",
}
# These words mean something else in other layers.
_SETTINGS_OF = (
    (r"Dense|MaxoutDense|LSTM|GRU|SimpleRNN", {"output_dim": "units", "bias": "use_bias"}),
    (r"(Separable)?Conv[123]D(Transpose)?|LocallyConnected[12]D", {"bias": "use_bias"}),
    (r"(Max|Average)Pooling1D", {"stride": "strides"}),
    (r"UpSampling1D", {"length": "size"}),
    (r"LeakyReLU", {"alpha": "negative_slope"}),
    (r"(Spatial)?Dropout([123]D)?", {"p": "rate"}),
)
_KERNEL_SIDES = ("nb_row", "nb_col", "kernel_dim1", "kernel_dim2", "kernel_dim3")
_OPERATIONS = {
    "add_v2": "add",
    "sub": "subtract",
    "mul": "multiply",
    "pow": "power",
    "abs": "absolute",
    "getitem": "get_item",
    "clip_by_value": "clip",
    "swish": "silu",
    "mat_mul": "matmul",
    **dict.fromkeys(("truediv", "true_divide", "real_div"), "divide"),
    **dict.fromkeys(("concat", "concat_v2"), "concatenate"),
}
_KEYWORDS = {"perm": "axes", "shape": "newshape", "slice_spec": "key"}


def operation_kind(name: str) -> str:
    name = snake_case(name).removeprefix("reduce_")
    return OPERATION + _OPERATIONS.get(name, name)


def kind_of(class_name: str, config: dict[str, Any], *, is_operation: bool) -> str:
    if class_name in ("TFOpLambda", "SlicingOpLambda"):
        return operation_kind(str(config.get("function")).rpartition(".")[2])
    if class_name == "TensorFlowOpLayer" and isinstance(config.get("node_def"), dict):
        # Its other operands are among the settings, where a rule would miss them.
        is_complete = not config.get("constants")
        return operation_kind(str(config["node_def"].get("op"))) if is_complete else class_name
    if is_operation:
        return operation_kind(class_name)
    if class_name == "Merge" and "layers" not in config:
        return _MERGES.get(str(config.get("mode")), class_name)
    for old, new in _CLASSES:
        if found := re.fullmatch(old, class_name):
            return found.expand(new)
    return class_name


def options_of(kind: str, config: dict[str, Any]) -> dict[str, Any]:
    names = _SETTINGS | next((own for of, own in _SETTINGS_OF if re.fullmatch(of, kind)), {})
    options = {names.get(key, key): value for key, value in config.items() if key != "layers"}
    if sides := [options.pop(key) for key in _KERNEL_SIDES if key in options]:
        options["kernel_size"] = sides
    if order := options.pop("dim_ordering", None):
        options["data_format"] = "channels_first" if order == "th" else "channels_last"
    for key in ("dtype", "activation", "recurrent_activation"):
        if isinstance(options.get(key), dict):
            options[key] = _named(options[key])
    return options


def _named(value: dict[str, Any]) -> Any:
    """Keras 3 spells out a policy or a function where Keras 2 gives its name."""
    config = value.get("config")
    if value.get("class_name") == "function" and isinstance(config, str):
        return config
    is_policy = str(value.get("class_name")) in ("Policy", "DTypePolicy", "FloatDTypePolicy")
    return config.get("name") if is_policy and isinstance(config, dict) else value


def operands(
    args: tuple[Any, ...], keywords: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The arguments of an operation. Keras 2 keeps the second operand among the keywords."""
    rest = {_KEYWORDS.get(key, key): value for key, value in keywords.items() if key != "name"}
    return (*args, *(rest.pop(key) for key in ("x", "y", "x1", "x2") if key in rest)), rest
