"""Feeding the rows of datasets to a network, in batches of bounded size."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from h5studio.core import paths, progress, regions
from h5studio.core.errors import RefusedError
from h5studio.core.records import Shape
from h5studio.core.source import Source
from h5studio.core.text import counted, listed
from h5studio.models.records import Input
from h5studio.models.running.invocation import Array

BATCH_BYTES = 32 << 20
_ROWS_COMPARED = 3


class Runnable(Protocol):
    @property
    def file(self) -> Path: ...

    @property
    def inputs(self) -> tuple[Input, ...]: ...

    @property
    def output_names(self) -> list[str]: ...

    def measured(self, inputs: Sequence[Array]) -> tuple[list[Array], int]: ...


@dataclass(frozen=True, slots=True)
class Rows:
    """A dataset of numbers, rows first. `shape` leaves out spare rows."""

    source: Source
    path: str
    shape: Shape
    is_placed: bool = False  # chosen for one input, whatever it is called

    def __len__(self) -> int:
        return self.shape[0]

    def read(self, rows: range) -> Array:
        values = self.source.read_region(self.path, (rows, *regions.whole(self.shape[1:])))
        return values if values.dtype.kind in "biuf" else values.astype("f4")  # such as bfloat16

    def refusal(self, problem: str, advice: str) -> RefusedError:
        return RefusedError(problem, file=self.source.file, path=self.path, advice=advice)


def row_text(shape: Sequence[int | None]) -> str:
    return " × ".join("any" if size is None else str(size) for size in shape) or "one value"


def paired(network: Runnable, data: Sequence[Rows]) -> list[tuple[Input, Rows]]:
    """A dataset that is named as an input goes to that input; the others go in order."""
    if len(data) != len(network.inputs):
        known = listed([repr(item.name) for item in network.inputs if item.name])
        raise RefusedError(
            f"the model has {counted(len(network.inputs), 'input')}{known and f', {known},'} "
            f"and gets {counted(len(data), 'dataset')}",
            file=network.file,
            advice="Give one dataset for each input, in this order",
        )
    given = ["" if rows.is_placed else paths.name(rows.path) for rows in data]
    named = {x.name: given.index(x.name) for x in network.inputs if given.count(x.name or "/") == 1}
    others = iter([rows for at, rows in enumerate(data) if at not in named.values()])
    return [
        (x, data[named.pop(x.name)] if x.name in named else next(others)) for x in network.inputs
    ]


def inputs_for(network: Runnable, data: Sequence[Rows], rows: range) -> list[Array]:
    """These rows of each dataset, as the network's inputs take them."""
    return [_fitted(network, *pair, rows) for pair in paired(network, data)]


def _fitted(network: Runnable, wanted: Input, data: Rows, rows: range) -> Array:
    name = f"input {wanted.name!r}" if wanted.name else "the input"
    name, advice = f"{name} of {network.file.name}", "Choose the dataset that this input takes"
    given, shape = data.shape[1:], (wanted.shape or data.shape)[1:]
    # Like Keras, add or drop a last axis of length 1.
    if len(given) == len(shape) + 1 and given[-1] == 1:
        given = given[:-1]
    elif len(given) == len(shape) - 1 and shape[-1] == 1:
        given = (*given, 1)
    if len(given) != len(shape) or any(
        a not in (None, b) for a, b in zip(shape, given, strict=True)
    ):
        got = row_text(data.shape[1:])
        raise data.refusal(f"{name} expects rows of {row_text(shape)}, and got {got}", advice)
    values = data.read(rows).reshape(len(rows), *given)
    if not wanted.dtype.startswith(("int", "uint", "bool")):
        return values if values.dtype.kind == "f" else values.astype("f8")
    with np.errstate(invalid="ignore"):
        whole = values.astype(wanted.dtype)
    if (wrong := values[whole != values]).size:
        problem = f"{name} expects {wanted.dtype}, and got {values.dtype} such as {wrong[0]:g}"
        raise data.refusal(problem, advice)
    return whole


def probe(network: Runnable, data: Sequence[Rows]) -> tuple[list[Array], int]:
    """Try the first rows. Gives the outputs for one, and how many rows make a batch."""
    first = inputs_for(network, data, range(1))
    alone, peak = network.measured(first)
    count = min(_ROWS_COMPARED, len(data[0]))
    together = network.measured(inputs_for(network, data, range(count)))[0]
    for name, one, some in zip(network.output_names, alone, together, strict=True):
        is_own = one.shape[:1] == (1,) and some.shape == (count, *one.shape[1:])
        slack = 0.01 * (1 + np.abs(one[np.isfinite(one)]).max(initial=0))
        if not is_own or not np.allclose(one, some[:1], 0, slack, equal_nan=True):
            raise RefusedError(
                f"what {name!r} gives for a row depends on the other rows of its batch",
                file=network.file,
                advice="Choose an earlier layer, or run the model in its own library",
            )
    return alone, max(1, BATCH_BYTES // max(1, peak, sum(x.nbytes for x in first)))


def outputs_of(network: Runnable, data: Sequence[Rows]) -> Iterator[tuple[range, list[Array]]]:
    """Each batch of rows with its outputs. Advances the progress by rows."""
    size, count = probe(network, data)[1], len(data[0])
    for start in range(0, count, size):
        rows = range(start, min(count, start + size))
        yield rows, network.measured(inputs_for(network, data, rows))[0]
        progress.advance(len(rows))
