"""What the rule for a layer is given: one call, and the units that flow into it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from h5studio.core.computation import Dims
from h5studio.models.alignment.wiring import Labels, Ledger
from h5studio.models.records import Call, Layer, Port, Weight, ports_in
from h5studio.models.running.preparing import role_of


class UnfollowedError(Exception):
    """The message completes "the layer x …"."""


@dataclass(frozen=True, slots=True)
class Flow:
    """What is known of a tensor between layers."""

    labels: Labels | None = None  # None where the order is fixed, as at the model's input
    axis: int = -1  # of the labels. The last is always -1
    shape: Dims | None = None
    repeats: str = ""  # after Flatten, if the shape is unknown: `outer` or `inner`
    port: Port | None = None

    @property
    def rank(self) -> int:
        if not self.shape:
            raise UnfollowedError("takes a tensor whose shape is not known")
        return len(self.shape)

    def length(self, axis: int) -> int:
        if self.labels is not None and not self.repeats and self.axis == self.normal(axis):
            return len(self.labels)
        if not (self.shape and (length := self.shape[axis])):
            raise UnfollowedError("takes a tensor whose shape is not known")
        return length

    def normal(self, axis: int) -> int:
        if not self.shape:
            return axis
        axis = range(len(self.shape))[axis]
        return -1 if axis == len(self.shape) - 1 else axis


@dataclass(frozen=True, slots=True)
class Visit:
    """One call of a layer."""

    ledger: Ledger
    layer: Layer
    call: Call
    flows: dict[Port, Flow]
    inner: Callable[[Layer, Sequence[Flow]], list[Flow]]  # follows a layer or model that it wraps

    @property
    def inputs(self) -> list[Flow]:
        return [self.flows[port] for port in self.call.inputs]

    @property
    def x(self) -> Flow:
        return self.flows[(*ports_in(self.call.args), *self.call.inputs)[0]]

    @property
    def channels(self) -> int:
        return 1 if self.get("data_format") == "channels_first" else -1

    def get(self, name: str, default: Any = None) -> Any:
        value = self.call.keywords.get(name, self.layer.options.get(name))
        return default if value is None else value

    def weights(self, *roles: str) -> list[list[Weight]]:
        """Those of each role, of which Keras 1 has one for each gate. There may be no others."""
        held = [(role_of(self.layer, weight), weight) for weight in self.layer.weights]
        if any(role not in roles for role, _ in held):
            raise UnfollowedError("has weights whose units H5 Studio cannot follow")
        return [[weight for role, weight in held if role == wanted] for wanted in roles]

    def along(self, flow: Flow, axis: int, length: int, *, is_mixed: bool = False) -> Labels:
        """The labels of an axis that is `length` long."""
        if flow.labels is not None and flow.axis != flow.normal(axis):
            why = f"the layer {self.layer.name} works along positions, not along its channels"
            self.ledger.pin(flow.labels, why)
            return self.ledger.fixed(length)
        if flow.labels is None:
            return self.ledger.fixed(length)
        labels, times = flow.labels, length // len(flow.labels)
        if flow.repeats:
            labels = labels.repeat(times) if flow.repeats == "inner" else np.tile(labels, times)
        if len(labels) != length:
            given = f"{self.ledger.maker(flow.labels)} gives {len(flow.labels)}"
            raise UnfollowedError(f"takes {length} inputs where {given}")
        if is_mixed and flow.port:
            self.ledger.watch(flow.port, flow.axis, labels)
        return labels

    def mix(self, flow: Flow, kernel: Weight, axis: int, along: int = -1) -> None:
        self.ledger.note(kernel, axis, self.along(flow, along, kernel.shape[axis], is_mixed=True))

    def note(self, weights: Sequence[Weight], axis: int, labels: Labels) -> None:
        """Gates lie one after the other, each with all the units."""
        for weight in weights:
            gates, rest = divmod(weight.shape[axis], len(labels))
            if rest:
                raise ValueError("the lengths differ")
            self.ledger.note(weight, axis, np.tile(labels, gates))

    def fresh(self, count: int) -> Labels:
        return self.ledger.fresh(self.layer.name, count)
