"""Recurrent layers, and the layers that wrap another."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from h5studio.models.running.activations import activated
from h5studio.models.running.invocation import Array, Invocation, Tensor, UnfitError, tensors_in
from h5studio.models.running.plain import product
from h5studio.models.running.windows import correlated, patches, windows

# From what one step adds to the gates, and the states before it, to the states after it.
# The first state is also the output.
Cell = Callable[[Array, list[Array]], list[Array]]
_DROPS_MASKS = (3, 16)


def _handed_on(use: Invocation, mask: Array | None) -> Array | None:
    return mask if use.keras < _DROPS_MASKS else None


def _initial_states(use: Invocation) -> list[Tensor]:
    """Keras 2 lists them after the input."""
    return list(tensors_in((use.args, use.keywords.get("initial_state"))))[1:]


def _gate(use: Invocation, x: Array) -> Any:
    return activated(use, x, "recurrent_activation")


def _lstm_cell(use: Invocation, recur: Callable[[Array], Array]) -> Cell:
    def cell(given: Array, states: list[Array]) -> list[Array]:
        admit, forget, new, emit = np.split(given + recur(states[0]), 4, -1)
        memory = _gate(use, forget) * states[1] + _gate(use, admit) * activated(use, new)
        return [_gate(use, emit) * activated(use, memory), memory]

    return cell


def _projected(use: Invocation, gates: int, bias: Array | None) -> Array:
    kernel = use.weights["kernel"]
    use.expect("units", kernel.shape[-1] // gates)
    if use.x.ndim != 3:
        raise UnfitError(f"needs 2 axes in each row, and gets {use.x.ndim - 1}")
    return product(use.x, kernel, bias)


def simple_rnn(use: Invocation) -> list[Tensor]:
    def cell(given: Array, states: list[Array]) -> list[Array]:
        return [activated(use, given + states[0] @ use.weights["recurrent_kernel"])]

    return _unrolled(use, cell, _projected(use, 1, use.weights.get("bias")), gates=1)


def lstm(use: Invocation) -> list[Tensor]:
    cell = _lstm_cell(use, lambda h: h @ use.weights["recurrent_kernel"])
    return _unrolled(use, cell, _projected(use, 4, use.weights.get("bias")), gates=4)


def gru(use: Invocation) -> list[Tensor]:
    recurrent, bias, late_bias = use.weights["recurrent_kernel"], use.weights.get("bias"), 0
    resets_after, cut = use.get("reset_after"), 2 * len(recurrent)
    if resets_after and bias is not None:
        bias, late_bias = bias

    def cell(given: Array, states: list[Array]) -> list[Array]:
        (h,) = states
        own = h @ recurrent + late_bias if resets_after else h @ recurrent[:, :cut]
        keep, reset = (_gate(use, x) for x in np.split(given[:, :cut] + own[:, :cut], 2, -1))
        past = reset * own[:, cut:] if resets_after else (reset * h) @ recurrent[:, cut:]
        return [keep * h + (1 - keep) * activated(use, given[:, cut:] + past)]

    return _unrolled(use, cell, _projected(use, 3, bias), gates=3)


def conv_lstm(use: Invocation) -> list[Tensor]:
    x, recurrent, ones = use.x, use.weights["recurrent_kernel"], [1] * use.rank
    use.expect("filters", recurrent.shape[-2])
    given = correlated(patches(use, x.reshape(-1, *x.shape[2:])), use.weights["kernel"])
    given += use.weights.get("bias", 0)
    cell = _lstm_cell(
        use, lambda h: correlated(windows(h, recurrent.shape[:-2], ones, ones, "same"), recurrent)
    )
    return _unrolled(use, cell, given.reshape(*x.shape[:2], *given.shape[1:]), gates=4)


def _unrolled(use: Invocation, cell: Cell, given: Array, gates: int) -> list[Tensor]:
    use.scratch_bytes = given.nbytes
    mask, steps = use.mask, range(given.shape[1])
    zeros = output = np.zeros((len(given), *given.shape[2:-1], given.shape[-1] // gates), use.dtype)
    states = [use.floats(x) for x in _initial_states(use)] or [zeros] * (2 if gates == 4 else 1)
    outputs = []
    for step in reversed(steps) if use.get("go_backwards") else steps:
        new = cell(given[:, step], states)
        if mask is None:
            output, states = new[0], new
        else:
            kept = mask[:, step].reshape(len(given), *[1] * (zeros.ndim - 1))
            output = np.where(kept, new[0], zeros if use.get("zero_output_for_mask") else output)
            states = [np.where(kept, *pair) for pair in zip(new, states, strict=True)]
        if use.get("return_sequences"):
            outputs.append(output)
    result = Tensor(np.stack(outputs, 1), _handed_on(use, mask)) if outputs else Tensor(output)
    return [result, *map(Tensor, states if use.get("return_state") else ())]


def rnn(use: Invocation) -> list[Tensor]:
    """Each cell goes over the whole sequence in turn, which gives what a stack of them does."""
    x, mask, initial = use.x, use.mask, _initial_states(use)
    states: list[Tensor] = []
    if use.get("go_backwards"):
        x, mask = x[:, ::-1], None if mask is None else mask[:, ::-1]
    settings = {"zero_output_for_mask": use.get("zero_output_for_mask")}
    settings |= {"return_sequences": True, "return_state": True}
    for cell in use.layer.wrapped:
        count = 2 if cell.kind == "LSTM" else 1
        own, initial = initial[:count], initial[count:]
        output, *ends = use.apply(cell, (Tensor(x, mask), own), settings)
        x, states = output.values, [*states, *ends]
    whole = Tensor(x, _handed_on(use, use.mask))
    result = whole if use.get("return_sequences") else Tensor(x[:, -1])
    return [result, *(states if use.get("return_state") else ())]


def bidirectional(use: Invocation) -> list[Tensor]:
    given, initial = Tensor(use.x, use.mask), _initial_states(use)
    is_sequence = bool(use.layer.wrapped[0].options.get("return_sequences"))
    halves = initial[: len(initial) // 2], initial[len(initial) // 2 :]
    settings = {"zero_output_for_mask": is_sequence and use.keras >= (2,)}
    (ahead, *early), (back, *late) = (
        use.apply(layer, (given, half), settings)
        for layer, half in zip(use.layer.wrapped, halves, strict=True)
    )
    a, b = ahead.values, back.values[:, ::-1] if is_sequence else back.values
    use.scratch_bytes = 4 * a.shape[-1] * given.values[..., 0].nbytes
    merges: dict[str | None, Callable[[], list[Array]]] = {
        "concat": lambda: [np.concatenate([a, b], -1)],
        "sum": lambda: [a + b],
        "mul": lambda: [a * b],
        "ave": lambda: [(a + b) / 2],
        None: lambda: [a, b],
    }
    merged = merges[use.layer.options.get("merge_mode", "concat")]()
    return [*(replace(ahead, values=y) for y in merged), *early, *late]


def time_distributed(use: Invocation) -> list[Tensor]:
    def folded(x: Array) -> Array:
        return x.reshape(-1, *x.shape[2:])

    def unfolded(y: Array) -> Array:
        return y.reshape(*x.shape[:2], *y.shape[1:])

    x, mask = use.first.values, use.mask
    inner_mask = folded(mask) if mask is not None and mask.ndim > 2 else None
    results = []
    for y in use.apply(use.layer.wrapped[0], (Tensor(folded(x), inner_mask),), {}):
        own: Any = None if mask is None else mask.reshape(*x.shape[:2], -1).any(-1)
        own = own if y.mask is None or use.is_keras_3 else unfolded(y.mask)
        results.append(Tensor(unfolded(y.values), _handed_on(use, own)))
    return results
