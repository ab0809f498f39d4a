"""Every kind of layer that can be run: its function, its settings and its weights."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from h5studio.models.running import activations, attention, merges, plain, recurrent, windows
from h5studio.models.running.invocation import Invocation, Tensor
from h5studio.models.running.operations import OPERATIONS, operation
from h5studio.models.shape_rules import dimensional

ANY = "*"
GIVE_MASK = "GiveMask"  # stands where the call of a nested model gives its input a mask


@dataclass(frozen=True, slots=True)
class Rule:
    """A setting or an argument that is listed nowhere is refused."""

    function: Callable[[Invocation], Any]  # gives an array or a `Tensor`, or a list of them
    settings: str = ""  # implemented, or without effect once the model is trained
    weights: str = ""  # roles. `bias?use_bias` is there unless that setting is off
    only: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)  # the values implemented
    activates: bool = False  # the function gives what goes into the layer's `activation`
    keeps_mask: int = 0  # from this version of Keras on
    trains: bool = False  # `training=True` changes what it gives
    arguments: int = 1  # how many it takes by position


def _unchanged(use: Invocation) -> Any:
    return use.first.values


_OFF = (None, False)
_AFFINE = "kernel bias?use_bias"
_GATED = "kernel recurrent_kernel bias?use_bias"
_SCALED = "gamma?scale beta?center"
_WINDOW = "kernel_size strides dilation_rate data_format activation use_bias"
_PADDED = {"padding": ("valid", "same", "causal", "VALID", "SAME")}
_UNGROUPED = {"padding": ("valid", "same", "VALID", "SAME"), "groups": (1,)}
# Keras adds the low-rank update to the kernel when it saves a model.
_FULL_PRECISION = {"quantization_config": (None,)}
_LORA = "lora_rank lora_alpha"
_LOOP = "return_sequences return_state go_backwards unroll zero_output_for_mask initial_state"
_CELL = (
    f"{_LOOP} activation recurrent_activation use_bias unit_forget_bias dropout recurrent_dropout "
    "implementation consume_less dropout_W dropout_U use_cudnn"
)
_STATELESS = {"stateful": _OFF, "time_major": _OFF, "constants": (None,)}
_MERGE = "mode mode_type output_shape output_shape_type output_mask_type axis axes"  # of Keras 1
_PLAIN_MERGE: dict[str, tuple[Any, ...]] = {"output_mask": (None,), "arguments": (None, {})}
_SCORES = "dropout use_causal_mask return_attention_scores"
_HEADS = " ".join(
    f"{part}/kernel {part}/bias?use_bias" for part in ("query", "key", "value", "attention_output")
)
_RANDOM = (
    "RandomFlip RandomRotation RandomZoom RandomTranslation RandomContrast RandomBrightness "
    "RandomHeight RandomWidth"
)
_NOISE = "Dropout AlphaDropout GaussianDropout GaussianNoise " + dimensional("SpatialDropout{}D")

_TABLE = {
    "InputLayer": Rule(lambda use: use.first, "optional sparse", only={"ragged": _OFF}),
    GIVE_MASK: Rule(lambda use: Tensor(use.first.values, use.mask)),
    "Identity": Rule(_unchanged, keeps_mask=3),
    "ActivityRegularization": Rule(_unchanged, "l1 l2", keeps_mask=1),
    _NOISE: Rule(_unchanged, ANY, keeps_mask=1, trains=True),
    _RANDOM: Rule(_unchanged, ANY, trains=True),
    # Products
    "Dense": Rule(
        plain.dense,
        f"units activation use_bias {_LORA}",
        _AFFINE,
        _FULL_PRECISION,
        activates=True,
        keeps_mask=1,
    ),
    "EinsumDense": Rule(
        plain.einsum_dense,
        f"equation output_shape activation bias_axes {_LORA}",
        "kernel bias?bias_axes",
        _FULL_PRECISION,
        activates=True,
    ),
    "Embedding": Rule(
        plain.embedding, f"output_dim mask_zero dropout {_LORA}", "embeddings", _FULL_PRECISION
    ),
    "Masking": Rule(plain.masking, "mask_value"),
    # Windows
    dimensional("Conv{}D"): Rule(
        windows.convolution, f"filters groups {_WINDOW} {_LORA}", _AFFINE, _PADDED, activates=True
    ),
    dimensional("DepthwiseConv{}D"): Rule(
        windows.depthwise,
        f"depth_multiplier {_WINDOW}",
        "depthwise_kernel bias?use_bias",
        _UNGROUPED,
        activates=True,
    ),
    dimensional("SeparableConv{}D"): Rule(
        windows.separable,
        f"filters depth_multiplier {_WINDOW}",
        "depthwise_kernel pointwise_kernel bias?use_bias",
        _UNGROUPED | _PADDED,
        activates=True,
    ),
    dimensional("Conv{}DTranspose"): Rule(
        windows.transposed, f"filters output_padding {_WINDOW}", _AFFINE, _UNGROUPED, activates=True
    ),
    dimensional("MaxPooling{}D"): Rule(
        windows.max_pooling, "pool_size strides data_format", only=_UNGROUPED
    ),
    dimensional("AveragePooling{}D"): Rule(
        windows.average_pooling, "pool_size strides data_format", only=_UNGROUPED
    ),
    dimensional("GlobalMaxPooling{}D", "GlobalAveragePooling{}D"): Rule(
        windows.global_pooling, "data_format keepdims"
    ),
    # Normalisations
    "BatchNormalization": Rule(
        plain.batch_normalization,
        "axis epsilon center scale momentum synchronized fused renorm_clipping renorm_momentum",
        f"{_SCALED} moving_mean moving_variance",
        {"mode": (0,), "renorm": _OFF},
        keeps_mask=1,
        trains=True,
    ),
    "LayerNormalization": Rule(
        plain.layer_normalization,
        "axis epsilon center scale",
        _SCALED,
        {"rms_scaling": _OFF},
        keeps_mask=1,
    ),
    "GroupNormalization": Rule(
        plain.group_normalization, "groups axis epsilon center scale", _SCALED, keeps_mask=1
    ),
    "RMSNormalization": Rule(plain.rms_normalization, "axis epsilon", "scale"),
    "UnitNormalization": Rule(plain.unit_normalization, "axis", keeps_mask=1),
    "Normalization": Rule(
        plain.normalization, "axis mean variance invert", "mean variance count", keeps_mask=3
    ),
    "Rescaling": Rule(plain.rescaling, "scale offset", keeps_mask=3),
    # Activations
    "Activation": Rule(
        lambda use: activations.activated(use, use.x, out=use.out), "activation", keeps_mask=1
    ),
    "ReLU": Rule(activations.relu_layer, "max_value negative_slope threshold", keeps_mask=1),
    "LeakyReLU": Rule(
        lambda use: activations.leaky_relu(use.x, use.get("negative_slope", 0.3)),
        "negative_slope",
        keeps_mask=1,
    ),
    "PReLU": Rule(
        lambda use: activations.leaky_relu(use.x, use.weights["alpha"]),
        "shared_axes",
        "alpha",
        keeps_mask=1,
    ),
    "ELU": Rule(lambda use: activations.elu(use.x, use.get("alpha", 1)), "alpha", keeps_mask=1),
    "ThresholdedReLU": Rule(
        lambda use: np.where(use.x > use.get("theta", 1), use.x, 0), "theta", keeps_mask=1
    ),
    "Softmax": Rule(activations.softmax_layer, "axis robust_masking", keeps_mask=1, arguments=2),
    # Shapes
    "Flatten": Rule(plain.flatten, "data_format"),
    "Reshape": Rule(
        lambda use: use.first.values.reshape(len(use.first.values), *use.get("target_shape")),
        "target_shape",
    ),
    "Permute": Rule(lambda use: use.first.values.transpose(0, *use.get("dims")), "dims"),
    "RepeatVector": Rule(lambda use: use.first.values[:, None].repeat(use.get("n"), 1), "n"),
    dimensional("ZeroPadding{}D"): Rule(plain.zero_padding, "padding data_format"),
    dimensional("Cropping{}D"): Rule(plain.cropping, "cropping data_format"),
    "CenterCrop": Rule(plain.center_crop, "height width data_format"),
    dimensional("UpSampling{}D"): Rule(
        plain.up_sampling, "size data_format", only={"interpolation": ("nearest", "bilinear")}
    ),
    "Resizing": Rule(
        plain.resizing,
        "height width data_format fill_mode fill_value",
        only={
            "interpolation": ("nearest", "bilinear"),
            **dict.fromkeys(("crop_to_aspect_ratio", "pad_to_aspect_ratio", "antialias"), _OFF),
        },
    ),
    # Merges
    "Add Subtract Multiply Average Maximum Minimum": Rule(
        merges.elementwise, _MERGE, only=_PLAIN_MERGE
    ),
    "Concatenate": Rule(merges.concatenate, _MERGE, only=_PLAIN_MERGE),
    "Dot": Rule(merges.dot, f"normalize {_MERGE}", only=_PLAIN_MERGE),
    # Sequences
    "SimpleRNN": Rule(recurrent.simple_rnn, f"units {_CELL}", _GATED, _STATELESS, arguments=2),
    "LSTM": Rule(recurrent.lstm, f"units {_CELL}", _GATED, _STATELESS, arguments=2),
    "GRU": Rule(recurrent.gru, f"units reset_after {_CELL}", _GATED, _STATELESS, arguments=2),
    dimensional("ConvLSTM{}D"): Rule(
        recurrent.conv_lstm,
        f"filters kernel_size strides dilation_rate {_CELL}",
        _GATED,
        _STATELESS | _UNGROUPED | {"data_format": ("channels_last",)},
        arguments=2,
    ),
    "RNN": Rule(recurrent.rnn, f"cell {_LOOP}", only=_STATELESS, arguments=2),
    "Bidirectional": Rule(
        recurrent.bidirectional,
        "layer backward_layer initial_state",
        only=_STATELESS | {"merge_mode": ("concat", "sum", "mul", "ave", None)},
        arguments=2,
    ),
    "TimeDistributed": Rule(recurrent.time_distributed, "layer"),
    "Attention AdditiveAttention": Rule(
        attention.attention,
        f"use_scale causal {_SCORES}",
        "scale?use_scale",
        {"score_mode": ("dot",)},
    ),
    "MultiHeadAttention GroupedQueryAttention GroupQueryAttention": Rule(
        attention.multi_head,
        "num_heads num_query_heads num_key_value_heads key_dim value_dim head_dim use_bias "
        "output_shape attention_axes query_shape key_shape value_shape softmax_robust_masking "
        "flash_attention query value key query_mask value_mask key_mask attention_mask "
        f"{_SCORES}",
        _HEADS,
        {"use_gate": _OFF, "sliding_window": (None,)},
        arguments=3,
    ),
    " ".join(OPERATIONS): Rule(operation),
}
RULES = {kind: rule for kinds, rule in _TABLE.items() for kind in kinds.split()}
