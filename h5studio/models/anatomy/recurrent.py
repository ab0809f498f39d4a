"""The gates of an LSTM or a GRU, in each framework's order."""

import re
from dataclasses import replace

from h5studio.models.anatomy.records import (
    INPUTS,
    UNITS,
    Anatomy,
    Sheet,
    Sort,
    equal_parts,
    sheet_of,
)
from h5studio.models.anatomy.simple import TAPS
from h5studio.models.records import Layer

_LSTM = ("input", "forget", "cell", "output")
_KERAS = {4: ("LSTM", _LSTM), 3: ("GRU", ("update", "reset", "candidate"))}
_PYTORCH = {4: ("LSTM", _LSTM), 3: ("GRU", ("reset", "update", "candidate"))}
_WRAPPERS = ("", "Bidirectional", "RNN", "TimeDistributed", "StackedRNNCells")
_STATE, _GATED = "previous state", "units by gate"


def recurrent(layer: Layer) -> Anatomy | None:
    sheets: list[Sheet] = []
    notes = []
    for weight in layer.weights:
        if weight.base_role == "recurrent_kernel" and len(weight.shape) >= 2 and weight.count:
            notes.append(_keras(layer, weight.role.removesuffix("recurrent_kernel"), sheets))
        elif weight.role.startswith("weight_hh") and len(weight.shape) == 2 and weight.count:
            notes.append(_pytorch(layer, weight.role.removeprefix("weight_hh"), sheets))
    sort = Sort.RECURRENT if any(sheet.parts for sheet in sheets) else Sort.PLAIN
    return Anatomy(sort, tuple(sheets), (*filter(None, dict.fromkeys(notes)),)) if sheets else None


def _cells(layer: Layer) -> set[str]:
    own = set() if layer.kind in _WRAPPERS else {layer.kind}
    return own.union(*map(_cells, layer.wrapped))


def _keras(layer: Layer, prefix: str, sheets: list[Sheet]) -> str:
    state = layer.weight(f"{prefix}recurrent_kernel")
    assert state is not None
    units, total = state.shape[-2:]
    cell, gates = _KERAS.get(0 if total % units else total // units, ("", ()))
    note = f"Gates in the order of Keras's {cell}."
    if not (cells := _cells(layer)):
        note += "" if cell.lower() in state.path else " Only the shapes say that it is one."
    elif not all(re.fullmatch(f"(Conv)?{cell}(Cell|[123]D)?", each) for each in cells):
        gates = ()
    if not gates:
        note = "" if total == units else "The order of this cell's gates is not known."
    outputs, taps = _GATED if gates else UNITS, TAPS.get(len(state.shape) - 2, ())
    for role, axes in (
        ("kernel", (*taps, INPUTS, outputs)),
        ("recurrent_kernel", (*taps, _STATE, outputs)),
        ("bias", (outputs,)),
    ):
        weight = layer.weight(prefix + role)
        if weight and weight.shape[-1:] == (total,):
            if role == "bias" and weight.shape == (2, total):  # reset_after
                axes = ("input, recurrent", outputs)
            sheet = sheet_of(weight, *axes, is_curves=role == "bias")
            sheets.append(replace(sheet, parts=equal_parts(gates, units)))
    return note


def _pytorch(layer: Layer, suffix: str, sheets: list[Sheet]) -> str:
    state, projection = layer.weight(f"weight_hh{suffix}"), layer.weight(f"weight_hr{suffix}")
    assert state is not None
    total, units = state.shape[0], (projection or state).shape[-1] or 1
    cell, gates = _PYTORCH.get(0 if total % units else total // units, ("", ()))
    outputs = _GATED if gates else UNITS
    for role, axes in (
        ("weight_ih", (outputs, INPUTS)),
        ("weight_hh", (outputs, _STATE)),
        ("bias_ih", (outputs,)),
        ("bias_hh", (outputs,)),
    ):
        weight = layer.weight(role + suffix)
        if weight and weight.shape[:1] == (total,) and len(weight.shape) == len(axes):
            sheet = sheet_of(weight, *axes)
            sheets.append(
                replace(sheet, parts=equal_parts(gates, units), side=int(sheet.is_curves))
            )
    if projection:
        sheets.append(sheet_of(projection, "projected state", UNITS))
    return f"Gates in the order of PyTorch's {cell}." if gates else ""
