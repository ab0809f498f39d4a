"""A Keras model with its weights in memory, run one call of a layer at a time."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from h5studio.core import progress
from h5studio.core.errors import NotFoundError, RefusedError, reason
from h5studio.core.source import Source
from h5studio.core.text import counted, listed, shape_text
from h5studio.models.keras.config import text_of
from h5studio.models.records import OUTSIDE, Graph, Input, Layer, Model, Port, Weight
from h5studio.models.running import refusals
from h5studio.models.running.activations import activated
from h5studio.models.running.invocation import (
    Array,
    Invocation,
    Tensor,
    UnfitError,
    Version,
    tensors_in,
)
from h5studio.models.running.preparing import prepared, weights_of
from h5studio.models.running.table import RULES

Step = tuple[Layer, int]  # a layer, and which of its calls
Values = dict[Port, Tensor]
_MISFITS = (ArithmeticError, AttributeError, LookupError, StopIteration, TypeError, ValueError)
_MOST_PROBLEMS = 5


@dataclass(frozen=True)
class Network:
    """`run` does it all. To stop between layers, `start` and then `advance` through `steps`."""

    file: Path
    graph: Graph  # without nesting
    weights: Mapping[str, Array]  # by path, in `dtype`
    keras: Version
    dtype: np.dtype[Any]

    @classmethod
    def load(
        cls,
        source: Source,
        model: Model,
        *,
        layer: str = "",
        read: Callable[[Weight], Array] | None = None,
    ) -> Self:
        """Refuses what cannot be run before it reads a weight.

        With `layer`, the network ends there, and what comes after does not matter. `read` gives
        the values of a weight, if they are to come from another file.
        """
        if not model.graph_known:
            raise RefusedError(
                "this file does not say how its layers are connected, so it cannot be run",
                file=model.file,
                advice="Use a whole Keras model, as model.save() writes it",
            )
        keras = version_of(source, model)
        graph = prepared(model.graph, keras)
        if layer:
            graph = replace(graph, outputs=(_port_named(model, graph, layer),))
        is_double = any(x.options.get("dtype") == "float64" for x in graph.layers)
        network = cls(model.file, graph, {}, keras, np.dtype("f8" if is_double else "f4"))
        layers = list({step[0].name: step[0] for step in network.steps}.values())
        _refuse_problems(source, model, layers, keras)
        weights = {weight.path: weight for each in layers for weight in each.weights}
        progress.begin("Reading the weights", sum(weight.nbytes for weight in weights.values()))
        values = {}
        for path, weight in weights.items():
            values[path] = read(weight) if read else source.read(path)
            progress.advance(weight.nbytes)
        return network.with_weights(values)

    def with_weights(self, changes: Mapping[str, Array]) -> Self:
        """The same network with other values at some paths. The rest are not copied."""
        given = {path: np.asarray(values, self.dtype) for path, values in changes.items()}
        weights = (weight for layer in self.graph.layers for weight in layer.weights)
        copies = {w.path: given[w.counts_as] for w in weights if w.counts_as in given}
        return replace(self, weights={**self.weights, **copies, **given})

    @property
    def inputs(self) -> tuple[Input, ...]:
        return self.graph.inputs

    @property
    def output_names(self) -> list[str]:
        return [port.layer for port in self.graph.outputs]

    @cached_property
    def steps(self) -> tuple[Step, ...]:
        """The calls that the outputs depend on, each after those that feed it."""
        needed = {(port.layer, port.call) for port in self.graph.outputs}
        for layer, number in reversed(self.graph.steps):
            if (layer.name, number) in needed:
                needed.update((port.layer, port.call) for port in layer.calls[number].inputs)
        return tuple(step for step in self.graph.steps if (step[0].name, step[1]) in needed)

    @cached_property
    def _last_uses(self) -> dict[Port, tuple[str, int] | None]:
        last: dict[Port, tuple[str, int] | None] = {
            port: (layer.name, number)
            for layer, number in self.steps
            for port in layer.calls[number].inputs
        }
        # The caller's own arrays stay in view, so that no layer writes over them.
        given = (Port(OUTSIDE, 0, number) for number in range(len(self.inputs)))
        return last | dict.fromkeys((*given, *self.graph.outputs))

    def start(self, inputs: Sequence[Array | Tensor]) -> Values:
        """The values before the first step, from an array for each input, rows first."""
        return {
            Port(OUTSIDE, 0, number): x if isinstance(x, Tensor) else self._tensor(x)
            for number, x in enumerate(inputs)
        }

    def bind(self, step: Step, values: Values) -> Invocation:
        """What this call is given: `.x`, `.args`, `.mask`, `.weights` by role, and its settings."""
        call = step[0].calls[step[1]].rewired(values.__getitem__)
        return self._invocation(step[0], call.args, call.keywords)

    def advance(self, step: Step, values: Values) -> list[Tensor]:
        """Run one call. Its outputs join `values`, and what no later step needs leaves."""
        return self._advance(step, values, overwrite=False)[0]

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        """The outputs for one batch."""
        return self.measured(inputs)[0]

    def measured(self, inputs: Sequence[Array]) -> tuple[list[Array], int]:
        """The outputs, and the most bytes that the activations took at one time."""
        outputs, peak = self._run(inputs)
        return [tensor.values for tensor in outputs], peak

    def _run(self, inputs: Sequence[Array | Tensor]) -> tuple[list[Tensor], int]:
        values = self.start(inputs)
        peaks = [self._advance(step, values, overwrite=True)[1] for step in self.steps]
        return [values[port] for port in self.graph.outputs], max(peaks, default=0)

    def _advance(self, step: Step, values: Values, *, overwrite: bool) -> tuple[list[Tensor], int]:
        layer, number = step
        try:
            use = self.bind(step, values)
        except KeyError:
            problem = f"layer {layer.name!r} takes an output that the layer before it has not"
            raise RefusedError(problem, file=self.file, advice="Save the model again") from None
        held = sum(tensor.values.nbytes for tensor in values.values())
        for port in layer.calls[number].inputs:
            if self._last_uses[port] == (layer.name, number):
                values.pop(port, None)
        if overwrite and layer.calls[number].inputs:
            x = use.first.values
            is_shared = any(np.may_share_memory(x, other.values) for other in values.values())
            use.may_overwrite = x.flags.writeable and not is_shared
        self._scratch.clear()
        outputs = self._results(use)
        if layer.kind == "MultiHeadAttention" and use.is_keras_3:
            # Keras 3 takes the mask off this layer's inputs, for later layers too.
            seen = {id(x.values) for x in tensors_in((use.args, dict(use.keywords)))}
            values.update({p: Tensor(x.values) for p, x in values.items() if id(x.values) in seen})
        ports = (Port(layer.name, number, at) for at in range(len(outputs)))
        values.update((p, x) for p, x in zip(ports, outputs, strict=True) if p in self._last_uses)
        progress.advance(0)
        return outputs, held + sum(x.values.nbytes for x in outputs) + max(self._scratch)

    @cached_property
    def _scratch(self) -> list[int]:
        """What the current call, and each that it wraps, needed on the way."""
        return []

    def _invocation(self, layer: Layer, args: Any, keywords: Mapping[str, Any]) -> Invocation:
        weights = weights_of(layer, self.weights, self.keras)
        return Invocation(layer, args, keywords, weights, self.keras, self.dtype, self._apply)

    def _apply(self, layer: Layer, args: Any, keywords: Mapping[str, Any]) -> list[Tensor]:
        if not layer.graph:
            return self._results(self._invocation(layer, args, keywords))
        outputs, peak = replace(self, graph=layer.graph)._run(args)
        self._scratch.append(peak)
        return outputs

    def _results(self, use: Invocation) -> list[Tensor]:
        rule = RULES[use.layer.kind]
        try:
            with np.errstate(all="ignore"):
                y = rule.function(use)
                if rule.activates:
                    y = activated(use, y, out=y)
                mask = use.mask if 0 < rule.keeps_mask <= self.keras[0] else None
                self._scratch.append(use.scratch_bytes)
                return list(map(partial(self._tensor, mask=mask), y if type(y) is list else [y]))
        except _MISFITS as error:
            raise self._misfit(use, error) from error

    def _tensor(self, y: Any, mask: Array | None = None) -> Tensor:
        y, mask = (y.values, y.mask) if isinstance(y, Tensor) else (np.asarray(y), mask)
        return Tensor(np.asarray(y, self.dtype) if y.dtype.kind == "f" else y, mask)

    def _misfit(self, use: Invocation, error: Exception) -> RefusedError:
        problem = str(error)
        if not isinstance(error, UnfitError):
            rows = (shape_text(x.values.shape[1:]) for x in tensors_in(use.args))
            problem = f"cannot work on rows of {listed(list(rows))}: {reason(error)}"
        return RefusedError(
            f"layer {use.layer.name!r} {problem}",
            file=self.file,
            advice="Check that the data is what this model was trained on, and that Keras loads it",
        )


def version_of(source: Source, model: Model) -> Version:
    metadata = dict(model.documents).get("metadata", {})
    stated = text_of(source.attrs().get("keras_version", metadata.get("keras_version"))) or ""
    if found := re.match(r"([1-9])\.([0-9]{1,4})", stated):
        return int(found[1]), int(found[2])
    text = str(model.config)
    if "__keras_tensor__" in text or "'batch_shape'" in text:
        return (3, 0)
    return (1, 2) if "'W_regularizer'" in text else (2, 15)


def _refuse_problems(source: Source, model: Model, layers: list[Layer], keras: Version) -> None:
    backend = text_of(source.attrs().get("backend"))
    # Keras 1 did not record its backend, but only TensorFlow's names end in `:0`.
    is_unmarked = keras < (2,) and not all(w.path.endswith(":0") for w in model.weights)
    is_theano = backend == "theano" or (not backend and is_unmarked)
    custom = refusals.custom_classes(model.config)
    problems = [
        *refusals.model_problems(model.graph),
        *refusals.layer_problems(layers, custom, is_theano=is_theano),
    ]
    if problems:
        more = len(problems) - _MOST_PROBLEMS
        shown = [*problems[:_MOST_PROBLEMS], *([f"and {more:,} more"] if more > 0 else [])]
        raise RefusedError(
            f"this model cannot be run: {'; '.join(shown)}",
            file=model.file,
            advice="Run it in Keras, or export it to ONNX",
        )


def _ports_of(layers: Iterable[Layer], flat: Graph) -> Iterator[Port]:
    for layer in layers:
        if layer.graph:
            ends = dict.fromkeys(port.layer for port in layer.graph.outputs)
            yield from _ports_of(map(layer.graph.layer, ends), flat)
        elif any(layer.name == other.name for other in flat.layers):
            for number, call in enumerate(flat.layer(layer.name).calls):
                yield from (Port(layer.name, number, at) for at in range(len(call.shapes) or 1))


def _port_named(model: Model, flat: Graph, name: str) -> Port:
    """`NAME:1` is the second result of a layer that is called twice or has several outputs."""
    layers = list(model.graph.walk())
    stem, _, number = name.rpartition(":")
    if any(name in (x.name, x.own_name) for x in layers) or not number.isdecimal():
        stem, number = name, ""
    found = [x for x in layers if x.name == stem] or [x for x in layers if x.own_name == stem]
    ports = list(_ports_of(found, flat))
    if not ports:
        names = [layer.name for layer in layers]
        near = get_close_matches(stem, names) or names
        problem = f"there is no layer {stem!r} with an output"
        raise NotFoundError(problem, file=model.file, advice=f"Choose one such as {listed(near)}")
    if len(found) > 1:
        advice = f"Choose one of {listed([layer.name for layer in found])}"
        raise RefusedError(f"several layers are called {stem!r}", file=model.file, advice=advice)
    if int(number or 0) >= len(ports) or (not number and len(ports) > 1):
        raise RefusedError(
            f"layer {stem!r} gives {counted(len(ports), 'result')}",
            file=model.file,
            advice=f"Choose one of {listed([f'{stem}:{at}' for at in range(len(ports))])}",
        )
    return ports[int(number or 0)]
