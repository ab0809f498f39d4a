"""Writing what a model, or one of its layers, gives for each row of a data file."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np

from h5studio.analysis.scoring import Data, data_of, load_runnable
from h5studio.core import progress
from h5studio.core.errors import RefusedError
from h5studio.core.options import LAYER
from h5studio.core.output_values import OutputTensor
from h5studio.core.plans import Outcome, Report, Sealed
from h5studio.core.sizes import format_size
from h5studio.core.text import counted, listed, shape_text
from h5studio.files.output import Staging
from h5studio.files.plan import Plan
from h5studio.files.stamps import Stamp
from h5studio.formats import new_arrays
from h5studio.formats.detect import open_source
from h5studio.formats.table import is_named_as_array
from h5studio.hdf5.protection import protected
from h5studio.models.running.batches import Runnable, outputs_of, paired, probe
from h5studio.models.running.invocation import Array


@dataclass(frozen=True, slots=True)
class Prediction:
    model: Path
    data: Path
    inputs: tuple[str, ...]
    layer: str | None
    like: Path | None
    spare_rows: bool

    @contextmanager
    def opened(self) -> Iterator[tuple[Data, Runnable, list[OutputTensor], tuple[Stamp, ...]]]:
        """The tensors have no values yet."""
        with open_source(self.model) as model, open_source(self.data) as source:
            files = *model.info().files, *source.info().files, *filter(None, [self.like])
            stamps = tuple(map(Stamp.of, files))
            data = data_of(source, self.inputs, spare_rows=self.spare_rows)
            network, _ = load_runnable(model, self.layer, self.like)
            pairs = zip(_paths(network.output_names), probe(network, data.rows)[0], strict=True)
            count = len(data.rows[0])
            tensors = [
                OutputTensor(path, (count, *y.shape[1:]), y.dtype, tuple) for path, y in pairs
            ]
            yield data, network, tensors, stamps


def _paths(names: Sequence[str]) -> list[str]:
    """The outputs of one layer are numbered."""
    plain = [re.sub(r"[^\w-]", "_", name)[:200] or "output" for name in names]
    found: list[str] = []
    for place, name in enumerate(plain):
        path = f"/{name}_{plain[:place].count(name)}" if plain.count(name) > 1 else f"/{name}"
        while path in found:
            path += "_"
        found.append(path)
    return found


@protected
def plan(
    model: Path,
    data: Path,
    inputs: Sequence[str],
    out: Path,
    *,
    layer: str | None = None,
    like: Path | None = None,
    spare_rows: bool = False,
    force: bool = False,
) -> Plan[Prediction]:
    output = out.absolute()
    is_single = is_named_as_array(output)
    if not (is_single or new_arrays.writer_of_several(output)):
        problem = "its name does not say which format to write"
        raise RefusedError(problem, file=output, advice=f"End it with {new_arrays.ENDINGS}")
    work = Prediction(model, data, tuple(inputs), layer, like, spare_rows)
    with work.opened() as (found, network, tensors, stamps):
        if is_single and len(tensors) > 1:
            raise RefusedError(
                f"the model has {len(tensors)} outputs: {listed(network.output_names, most=20)}",
                file=model,
                advice=f"Choose one with {LAYER}, or write them all to a .npz or .h5 file",
            )
        size = sum(tensor.nbytes for tensor in tensors)
        pairs = paired(network, found.rows)
        given = [rows.path + f" for {x.name}" * bool(x.name and pairs[1:]) for x, rows in pairs]
        facts = [("From", f"{data.name}: {listed(given, most=20)}")]
        for name, tensor in zip(network.output_names, tensors, strict=True):
            values = f"{shape_text(tensor.shape)}, {tensor.dtype}"
            facts += [("Layer", name), ("Values", values + f", as {tensor.name}" * (not is_single))]
        facts.append(("To", f"{output} ({format_size(size)})"))
    headline = f"Run {model.name} on {counted(len(found.rows[0]), 'row')}"
    report = Report(headline, tuple(facts), notes=found.notes, warnings=found.warnings)
    needed = size if is_single else 2 * size
    return Plan(report, stamps, (output,), Sealed(work), force, needed_bytes=needed)


def run(plan: Plan[Prediction]) -> Outcome:
    work, (output,) = plan.work.open(), plan.outputs
    with ExitStack() as stack:
        staging = stack.enter_context(Staging(plan.inputs, force=plan.force))
        data, network, tensors = stack.enter_context(work.opened())[:3]
        file, write_several = staging.add(output), new_arrays.writer_of_several(output)
        streams: list[IO[bytes]]
        if not write_several:
            streams, (only,) = [stack.enter_context(open(file, "wb"))], tensors
            header = {"descr": only.dtype.str, "fortran_order": False, "shape": only.shape}
            np.lib.format.write_array_header_1_0(streams[0], header)
        else:  # the outputs come side by side, and are stored one after another
            streams = [stack.enter_context(TemporaryFile(dir=file.parent)) for _ in tensors]
        progress.begin(f"Running {work.model.name}", len(data.rows[0]), "rows")
        for _, outputs in outputs_of(network, data.rows):
            for stream, tensor, y in zip(streams, tensors, outputs, strict=True):
                stream.write(np.ascontiguousarray(y, tensor.dtype).data)
        if write_several:
            progress.begin(f"Writing {output.name}", sum(tensor.nbytes for tensor in tensors))
            pairs = zip(tensors, streams, strict=True)
            tensors = [replace(x, blocks=partial(_read_back, own, x.dtype)) for x, own in pairs]
            write_several(file, tensors)
    return Outcome(Report(f"Wrote {output} ({format_size(output.stat().st_size)})"), (output,))


def _read_back(stream: IO[bytes], dtype: np.dtype[Any]) -> Iterator[Array]:
    stream.seek(0)
    while block := stream.read(1 << 22):
        yield np.frombuffer(block, dtype)
