"""Every layer's activations for one row, and the classes that the model takes it for."""

import time

import numpy as np

from h5studio.analysis.activations.feeding import Fed
from h5studio.analysis.activations.records import Activation, Feed, Guess, RowRun, Use
from h5studio.analysis.activations.tiles import activation_of, picture_of
from h5studio.core.source import Source
from h5studio.models.running.batches import inputs_for
from h5studio.models.running.invocation import Array
from h5studio.models.running.network import Network

_PIXELS_A_LAYER, _PIXELS = 1 << 18, 24 << 20
_GUESSES = 5
_QUICK_SECONDS = 0.25


def run_row(model: Source, data: Source, feed: Feed, row: int) -> RowRun:
    """A row past the end stands for the last."""
    began = time.thread_time()
    fed = Fed.of(model, data, feed)
    network, count = fed.network, len(fed.inputs[0])
    row = min(row, count - 1)
    given = inputs_for(network, fed.inputs, range(row, row + 1))
    layers: dict[Use, Activation] = {}
    ending = None
    if isinstance(network, Network):
        pixels = max(1, min(_PIXELS_A_LAYER, _PIXELS // max(1, len(network.steps))))
        values = network.start(given)
        for layer, number in network.steps:
            y = network.advance((layer, number), values)[0].values
            is_first = fed.channels_first[layer.name]
            layers[layer.name, number] = activation_of(_own(y), is_first, pixels)
        port = network.graph.outputs[feed.output]
        output, ending = _own(values[port].values), (port.layer, port.call)
    else:
        output = _own(network.measured(given)[0][feed.output])
    label = fed.labels.read(range(row, row + 1))[0] if fed.labels else None
    guesses, are_shares, label_text = _guesses(fed, output, label)
    is_first = fed.channels_first[""]
    return RowRun(
        row,
        count,
        {
            item.name: activation_of(x[0], is_first, _PIXELS_A_LAYER)
            for item, x in zip(network.inputs, given, strict=True)
        },
        picture_of(given[0][0]),
        layers,
        network.output_names,
        activation_of(output, fed.channels_first[ending[0]] if ending else True, _PIXELS_A_LAYER),
        ending,
        guesses,
        are_shares,
        label_text,
        fed.notes,
        bool(layers) and time.thread_time() - began < _QUICK_SECONDS,
    )


def _own(y: Array) -> Array:
    """Without the axis of rows, which a constant lacks."""
    return y[0] if y.shape[:1] == (1,) else y


def _guesses(fed: Fed, output: Array, label: Array | None) -> tuple[list[Guess], bool, str]:
    """Also whether they are probabilities, and the label as text."""
    y, wanted = output.astype("f8").ravel(), np.ravel([] if label is None else label).astype("f8")
    text = ", ".join(f"{x:.6g}" for x in wanted[:4]) + ", …" * (len(wanted) > 4)
    if not y.size or max(output.shape, default=1) != y.size:
        return [], False, text
    is_bounded = bool(((y >= 0) & (y <= 1)).all())
    if y.size == 1:
        is_class = len(wanted) == 1 and wanted[0] in (0, 1) and "binary" in fed.compiled.lower()
        name = fed.class_names(2)[int(wanted[0])] if is_class else text
        return [Guess("Output", float(y[0]), False)], False, name
    names = fed.class_names(y.size)
    right: list[int] = []
    if len(wanted) == 1 and wanted[0] % 1 == 0 and 0 <= wanted[0] < y.size:
        right = [int(wanted[0])]
    elif len(wanted) == y.size and np.isin(wanted, (0, 1)).all():
        right = np.flatnonzero(wanted).tolist()
    order = np.argsort(-y, kind="stable")[:_GUESSES].tolist()
    guesses = [Guess(names[at], float(y[at]), at in right) for at in order]
    are_shares = is_bounded and bool(abs(y.sum() - 1) < 1e-3)
    return guesses, are_shares, ", ".join(names[at] for at in right[:_GUESSES]) or text
