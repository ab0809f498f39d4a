"""Following each layer's hidden units along a chain, to every axis that lists them."""

import re
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from h5studio.core import paths
from h5studio.core.errors import RefusedError
from h5studio.models import Layer, Weight
from h5studio.models.alignment.chain import WITHOUT_ALIGN, Chain

_MIXING = re.compile(r"Dense|Embedding|(Separable)?Conv[123]D|Conv[123]DTranspose")
_NORMALIZING = ("BatchNormalization", "LayerNormalization", "RMSNormalization", "Normalization")
_UNIT_WISE = re.compile(
    r"InputLayer|Identity|Activation|(Leaky|Thresholded)?ReLU|ELU|Softmax|Masking|"
    r"(Alpha|Gaussian)?Dropout|SpatialDropout[123]D|GaussianNoise|ActivityRegularization"
)
_SPATIAL = re.compile(r"((Max|Average)Pool(ing)?|UpSampling|ZeroPadding|Cropping)[123]D")
_GLOBAL = re.compile(r"Global(Max|Average)Pool(ing)?[123]D")
_REARRANGING = re.compile(r"reshape|permute|transpose|split|slic|getitem|shuffle|lambda")
# Each treats all units alike. `glu`, for one, pairs them up by position.
_ACTIVATIONS = re.compile(
    r"linear|(leaky_)?relu6?|[cegs]?elu|(hard_)?(silu|swish)|mish|(hard_|log_|sparse_)?sigmoid|"
    r"(hard_)?tanh|(log_)?softmax|sparsemax|soft(plus|sign)|exponential|(hard|soft|tanh)_shrink|"
    r"sparse_plus|squareplus|(Leaky)?ReLU|ELU|Softmax"
)


@dataclass(frozen=True, slots=True)
class Units:
    """The hidden units or channels that one layer makes. Their order is free."""

    layer: str
    count: int


@dataclass(frozen=True, slots=True)
class Axis:
    """An axis of a tensor that runs over `outer` × units × `inner` entries."""

    weight: Weight
    axis: int
    units: int  # the place in `Wiring.units`
    outer: int  # positions, after Flatten
    inner: int  # channels for each unit, after a depth multiplier

    def indices(self, order: NDArray[np.intp]) -> NDArray[np.intp]:
        every = np.arange(self.weight.shape[self.axis]).reshape(self.outer, -1, self.inner)
        return every[:, order].reshape(-1)


@dataclass(frozen=True, slots=True)
class Wiring:
    units: tuple[Units, ...]
    axes: tuple[Axis, ...]


@dataclass(frozen=True, slots=True)
class _Flow:
    """What is known of the tensor that passes between two layers."""

    units: int | None = None  # None where the order is fixed, as at the model's input
    inner: int = 1
    rank: int | None = None  # with the batch axis
    channels_first: bool = False
    flattened: str = ""  # where Flatten put the positions: `outer` or `inner`


def wiring_of(chain: Chain) -> Wiring:
    return _Tracer(chain).trace()


def _class_of(layer: Layer) -> str:
    """The class, from the weights where only they tell it."""
    if layer.class_name or not layer.weights:
        return layer.class_name
    roles, rank = [weight.role for weight in layer.weights], len(layer.weights[0].shape)
    if "moving_variance" in roles:
        return "BatchNormalization"
    kinds = {
        ("kernel",): "Dense" if rank == 2 else f"Conv{rank - 2}D",
        ("depthwise_kernel",): f"DepthwiseConv{rank - 2}D",
        ("depthwise_kernel", "pointwise_kernel"): f"SeparableConv{rank - 2}D",
        ("embeddings",): "Embedding",
        ("alpha",): "PReLU",
    }
    return kinds.get(tuple(role for role in roles if role != "bias"), "")


class _Tracer:
    def __init__(self, chain: Chain) -> None:
        self._chain = chain
        self._units: list[Units] = []
        self._axes: list[Axis] = []
        self._flow = _Flow()
        self._layer = Layer("")

    def trace(self) -> Wiring:
        layers = self._chain.layers
        mixing = [layer for layer in layers if _MIXING.fullmatch(_class_of(layer))]
        for layer in layers:
            self._layer = layer
            if any(weight.quantized or weight.same_as for weight in layer.weights):
                raise self._refusal("is quantized, or shares its weights with another")
            self._follow(_class_of(layer), is_last=bool(mixing) and layer is mixing[-1])
        if not self._units:
            raise RefusedError(
                "the model has no hidden Dense or convolution layer, so there is nothing to align",
                file=self._chain.file,
                advice="Average without aligning",
            )
        return Wiring(tuple(self._units), tuple(self._axes))

    def _refusal(self, why: str) -> RefusedError:
        name = self._layer.class_name
        return RefusedError(
            f"the folds cannot be aligned, because the layer {self._layer.name}"
            f"{f' ({name})' if name else ''} {why}",
            file=self._chain.file,
            advice=WITHOUT_ALIGN,
        )

    def _follow(self, kind: str, *, is_last: bool) -> None:
        layer, flow = self._layer, self._flow
        if _MIXING.fullmatch(kind):
            self._mix(kind, is_last=is_last)
        elif kind.startswith("DepthwiseConv") and layer.weights:
            (kernel,), biases = self._weights(1)
            self._depthwise(kernel)
            for bias in biases:
                self._list(bias, 0)
        elif kind in _NORMALIZING or kind == "PReLU":
            self._scale(kind)
        elif any(weight.is_averageable for weight in layer.weights):
            raise self._refusal("has weights whose units H5 Studio cannot follow")
        elif kind == "InputLayer":
            self._flow = replace(flow, rank=len(layer.output_shape or ()) or None)
        elif kind == "Flatten":
            self._flatten()
        elif kind == "Reshape":
            self._reshape()
        elif _SPATIAL.fullmatch(kind) or _GLOBAL.fullmatch(kind):
            self._enter_spatial(int(kind[-2]) + 2)
            if _GLOBAL.fullmatch(kind) and not layer.options.get("keepdims"):
                self._flow = replace(self._flow, rank=2, channels_first=False)
        elif not _UNIT_WISE.fullmatch(kind):
            self._pass_unknown(kind)
        if self._flow.units is not None:
            self._check_activation()

    def _pass_unknown(self, kind: str) -> None:
        name = paths.name(self._layer.name).lower()
        is_presumed_harmless = self._chain.is_assumed and not kind and not _REARRANGING.search(name)
        if self._flow.units is None:
            self._flow = _Flow()
        elif not is_presumed_harmless:
            raise self._refusal("may depend on the order of its inputs")

    def _check_activation(self) -> None:
        given = self._layer.options.get("activation") or "linear"
        if isinstance(given, dict):
            given = given.get("class_name")
        if not _ACTIVATIONS.fullmatch(str(given)):
            raise self._refusal(f'has the activation "{given}", which may not treat units alike')

    def _weights(self, kernels: int) -> tuple[list[Weight], list[Weight]]:
        """The kernels and the bias, if there is one."""
        weights = list(self._layer.weights)
        ranks = [len(weight.shape) for weight in weights]
        if len(ranks) < kernels or min(ranks[:kernels]) < 2 or ranks[kernels:] not in ([], [1]):
            raise self._refusal("does not have the usual kernel and bias")
        return weights[:kernels], weights[kernels:]

    def _mix(self, kind: str, *, is_last: bool) -> None:
        kernels, biases = self._weights(2 if kind.startswith("Separable") else 1)
        kernel, flow = kernels[-1], self._flow
        rank = len(kernel.shape)
        incoming, outgoing = (-1, -2) if kind.endswith("Transpose") else (-2, -1)
        if kind == "Embedding":
            if flow.units is not None:
                raise self._refusal("takes the outputs of another layer as indices")
            after = _Flow(rank=flow.rank and flow.rank + 1)
        elif kind == "Dense":
            if flow.channels_first and flow.units is not None:
                raise self._refusal("works along positions, not along the channels before it")
            if self._chain.is_assumed and (flow.rank or 0) > 2:
                self._flow = replace(flow, flattened="outer")
            self._list(kernel, rank + incoming)
            after = _Flow(rank=2 if self._chain.is_assumed else flow.rank)
        else:
            if self._layer.options.get("groups", 1) != 1:
                raise self._refusal("works in groups, which tie its channels together")
            if len(kernels) == 2:
                self._depthwise(kernels[0])
            self._enter_spatial(rank)
            self._list(kernel, rank + incoming)
            after = _Flow(rank=rank, channels_first=self._is_channels_first())
        self._flow = after
        if not is_last:
            self._units.append(Units(self._layer.name, kernel.shape[outgoing]))
            self._flow = replace(after, units=len(self._units) - 1)
            self._list(kernel, rank + outgoing)
            for bias in biases:
                self._list(bias, 0)

    def _depthwise(self, kernel: Weight) -> None:
        self._enter_spatial(len(kernel.shape))
        self._list(kernel, len(kernel.shape) - 2)
        self._flow = replace(self._flow, inner=self._flow.inner * kernel.shape[-1])

    def _is_channels_first(self) -> bool:
        return self._layer.options.get("data_format") == "channels_first"

    def _enter_spatial(self, rank: int) -> None:
        flow = self._flow
        is_across = flow.flattened or flow.channels_first != self._is_channels_first()
        if flow.units is not None and is_across:
            raise self._refusal("takes the channels before it for positions")
        self._flow = replace(flow, rank=rank, channels_first=self._is_channels_first())

    def _scale(self, kind: str) -> None:
        """Follow a layer with a few numbers for each unit."""
        flow = self._flow
        if flow.units is None:
            return
        if kind == "PReLU":
            for alpha in self._layer.weights:
                axis = 0 if flow.channels_first else len(alpha.shape) - 1
                if alpha.shape[axis] > 1:
                    self._list(alpha, axis)
            return
        given = self._layer.options.get("axis", -1)
        own = [1] if flow.channels_first else [-1, flow.rank and flow.rank - 1]
        is_fixed = self._layer.options.get("mean") is not None
        if is_fixed or not any(given in (axis, [axis]) for axis in own if axis):
            raise self._refusal("does not work along the channels alone")
        for weight in self._layer.weights:
            if len(weight.shape) > 1:
                raise self._refusal("does not work along the channels alone")
            if weight.shape:
                self._list(weight, 0)

    def _flatten(self) -> None:
        flow = self._flow
        if flow.rank == 2:
            return
        # With channels first, Keras's Flatten moves axis 1 to the end before it flattens.
        moves_axis = self._is_channels_first()
        if moves_axis and not flow.channels_first and flow.units is not None:
            raise self._refusal("takes the channels before it for positions")
        side = "inner" if flow.channels_first and not moves_axis else "outer"
        self._flow = replace(flow, rank=2, channels_first=False, flattened=side)

    def _reshape(self) -> None:
        flow, given = self._flow, self._layer.options.get("target_shape")
        shape = given if isinstance(given, list) else []
        if flow.units is None:
            self._flow = _Flow(rank=len(shape) + 1 if shape else None)
        elif len(shape) == 1:
            self._flatten()
        elif (
            shape[-1:] == [self._units[flow.units].count * flow.inner]
            and not flow.channels_first
            and flow.flattened != "inner"
        ):
            self._flow = replace(flow, rank=len(shape) + 1, flattened="")
        else:
            raise self._refusal("may move units to another axis")

    def _list(self, weight: Weight, axis: int) -> None:
        """Record that an axis runs over the units that flow here."""
        flow = self._flow
        if flow.units is None:
            return
        units = self._units[flow.units]
        channels, length = units.count * flow.inner, weight.shape[axis]
        if not channels or length % channels or (length != channels and not flow.flattened):
            raise self._refusal(
                f"takes {length} inputs where {units.layer} gives {channels}, "
                "so the model is not a plain chain"
            )
        positions = length // channels
        outer, inner = (1, positions) if flow.flattened == "inner" else (positions, 1)
        self._axes.append(Axis(weight, axis, flow.units, outer, inner * flow.inner))
